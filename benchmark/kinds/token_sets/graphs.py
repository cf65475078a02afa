"""Checks of the causal graphs that ABCD learns from attention, for the extras `diagnostics` and `stability`.

`diagnose` gathers evidence on what ABCD assumes: independent Gaussian noises, faithfulness, and outputs that stand for
their inputs. `stability` measures how a graph and its set change with settings and noise that should hardly matter.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.sparse.csgraph import shortest_path

from benchmark.evaluator.bootstrap import mean_of_defined
from benchmark.kinds.token_sets.explanation import ARROW, TAIL, Graph, LearnedGraph, TokenSet
from benchmark.progress import progress
from benchmark.tasks.classification.cases import Case, Maps

NOISE = {"noise_low": 0.01, "noise_high": 0.05}
EDIT_ATTEMPTS = 10


def diagnose(case: Case, graphs: Sequence[LearnedGraph], explainer: Any) -> dict[str, float]:
    """Return one input's diagnostics by metric, as means over the `graphs` that the `explainer` learnt for it."""
    maps, values = (
        case.attention(explainer.settings.layer, explainer.settings.head),
        case.values(explainer.settings.layer, explainer.settings.head),
    )
    value_graphs = explainer.varied(noise="values").graphs(case)
    first = len(case.ids) % maps.shape[1]  # a soft prompt comes first in the model, and last in the maps
    rows = [
        graph_diagnostics(graph)
        | value_diagnostics(own_values)
        | {"value_graph_overlap": jaccard(edges(graph), edges(other)), "sink_share": attention[:, first].mean()}
        for graph, other, attention, own_values in zip(graphs, value_graphs, maps, values, strict=True)
    ]
    means = mean_of_defined(np.array([[row[name] for row in rows] for name in rows[0]]))
    return dict(zip(rows[0], means.tolist(), strict=True)) | {"recovered_share": case.recovered_share()}


def value_diagnostics(values: Float[np.ndarray, "token channel"]) -> dict[str, float]:
    """Return how correlated and how far from Gaussian the rows of a head's value matrix are."""
    standard = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)
    pairs = (standard @ standard.T / values.shape[1])[np.triu_indices(len(values), 1)]
    return {"value_correlation": _share(np.abs(pairs).sum(), len(pairs)), "value_kurtosis": (standard**4).mean() - 3}


def graph_diagnostics(graph: LearnedGraph) -> dict[str, float]:
    """Return a graph's cycles, its borderline tests and its other signs of broken assumptions, by metric."""
    marks = graph.marks
    directed = (marks == ARROW) & (marks.T == TAIL)
    bidirected = (marks == ARROW) & (marks.T == ARROW)
    leads_to = np.isfinite(shortest_path(directed.astype(float), method="D"))
    return {
        "ambiguous_triples": graph.ambiguous_triples(),
        "cyclic_edges": (directed & leads_to.T).sum(),
        "almost_cycles": (bidirected & (leads_to | leads_to.T)).sum() / 2,
        "close_tests": _share(graph.close_tests, sum(graph.tests)),
        # Capped where float64 ends, so that a singular matrix stays in the mean.
        "log_condition": np.log10(min(np.linalg.cond(graph.correlation), 1 / np.finfo(float).eps)),
        "bidirected_share": _share(bidirected.sum(), (marks > 0).sum()),
        "reachable_share": _share(graph.reachable, len(marks) - 1),
    }


def _share(part: float, whole: int) -> float:
    return part / whole if whole else np.nan


def stability(cases: Sequence[Case], sets: Sequence[TokenSet], explainer: Any) -> list[dict[str, float]]:
    """Return, for the first inputs, the `overlaps` of their `sets` with what the search finds under each change.

    The tokens of all `cases` are the vocabulary from which an edit draws.
    """
    vocabulary = [case.ids[position] for case in cases for position in case.removable]
    rows = []
    with progress("Measuring stability", len(sets)) as advance:
        for case, found in zip(cases, sets, strict=False):
            row: dict[str, float] = {}
            for change, other in _variations(case, explainer, vocabulary):
                row |= {f"{name}_overlap_{change}": value for name, value in overlaps(found, other).items()}
            rows.append(row)
            advance(1)
    return rows


def overlaps(first: TokenSet, second: TokenSet) -> dict[str, float]:
    """Return the Jaccard overlaps of two searches' edges, target's neighbours and sets.

    The overlap of the sets is NaN if both searches failed, and 0 if one did.
    """
    pairs = list(zip(first.graphs, cycle(second.graphs)))
    sets = [set(found.positions or ()) for found in (first, second)]
    return {
        "skeleton": float(np.mean([jaccard(edges(a), edges(b)) for a, b in pairs])),
        "neighbours": float(np.mean([jaccard(_neighbours(a), _neighbours(b)) for a, b in pairs])),
        "set": jaccard(*sets) if any(sets) else np.nan,
    }


def jaccard(first: set[Any], second: set[Any]) -> float:
    """Return the intersection over the union, which is 1 for two empty sets."""
    return len(first & second) / len(first | second) if first or second else 1.0


def edges(graph: Graph) -> set[tuple[int, int]]:
    """Return a graph's edges without their marks, as pairs of token positions."""
    return {(graph.positions[i], graph.positions[j]) for i, j in np.argwhere(np.triu(graph.marks)).tolist()}


def _neighbours(graph: Graph) -> set[int]:
    return {graph.positions[node] for node in np.flatnonzero(graph.marks[graph.target])}


def _variations(case: Case, explainer: Any, vocabulary: list[int]) -> Iterator[tuple[str, TokenSet]]:
    """Yield the name of each change, and what the search finds under it."""
    config = case.config
    generator = case.generator(explainer.seed)
    settings: dict[str, dict[str, Any]] = {
        "alpha_low": {"alpha": 0.001},
        "alpha_high": {"alpha": 0.05},
        "n_eff": {"n_eff": max(4, config.hidden_size // config.num_attention_heads)},
        "head": {
            "head": int(generator.integers(config.num_attention_heads)) if explainer.settings.head == "mean" else "mean"
        },
        "schedule": {"schedule": "frozen" if explainer.settings.schedule == "sequential" else "sequential"},
    }
    layer = explainer.settings.layer or config.num_hidden_layers
    if layer > 1:
        settings["layer"] = {"layer": layer - 1}
    if not explainer.is_ordered(case):
        settings["numbering"] = {"numbering": "random", "seed": explainer.seed + 1}
    for change, varied in settings.items():
        yield change, explainer.varied(**varied).explain_one(case)
    for change, sigma in NOISE.items():
        yield change, explainer.explain_one(case.with_attention(partial(noisy, sigma=sigma, generator=generator)))
    for _ in range(EDIT_ATTEMPTS if case.removable else 0):
        edited = case.with_token(generator.choice(case.removable), generator.choice(vocabulary))
        if edited.ids != case.ids and edited.intact.prediction == case.prediction:
            yield "edit", explainer.explain_one(edited)
            break


def noisy(maps: Maps, sigma: float, generator: np.random.Generator) -> Maps:
    """Return attention maps with log-normal noise of this `sigma`, and rows that again sum to 1."""
    weights = maps * generator.lognormal(sigma=sigma, size=maps.shape)
    return weights / weights.sum(axis=2, keepdims=True)
