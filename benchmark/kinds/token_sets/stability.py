"""How much a graph and its set change with settings and noise that should hardly matter."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from benchmark.kinds.token_sets.explanation import Graph, TokenSet
from benchmark.progress import progress
from benchmark.tasks.classification.cases import Case, Maps

NOISE = {"noise_low": 0.01, "noise_high": 0.05}
EDIT_ATTEMPTS = 10


def stability(cases: Sequence[Case], sets: Sequence[TokenSet], explainer: Any) -> list[dict[str, float]]:
    """Return, for the inputs that `sets` covers, the Jaccard overlaps with the explanation under each change."""
    vocabulary = [case.ids[position] for case in cases for position in case.removable]
    rows = []
    with progress("Measuring stability", len(sets)) as advance:
        for case, found in zip(cases, sets, strict=False):
            row: dict[str, float] = {}
            for change, other in _changed(case, explainer, vocabulary):
                row |= {f"{name}_overlap_{change}": value for name, value in overlaps(found, other).items()}
            rows.append(row)
            advance(1)
    return rows


def overlaps(first: TokenSet, second: TokenSet) -> dict[str, float]:
    """Two failures have no overlap of sets to speak of; one failure has an overlap of 0."""
    pairs = list(zip(first.graphs, cycle(second.graphs)))
    sets = [set(found.positions or ()) for found in (first, second)]
    return {
        "skeleton": float(np.mean([jaccard(edges(a), edges(b)) for a, b in pairs])),
        "neighbours": float(np.mean([jaccard(_neighbours(a), _neighbours(b)) for a, b in pairs])),
        "set": jaccard(*sets) if any(sets) else np.nan,
    }


def jaccard(first: set[Any], second: set[Any]) -> float:
    return len(first & second) / len(first | second) if first or second else 1.0


def edges(graph: Graph) -> set[tuple[int, int]]:
    return {(graph.positions[i], graph.positions[j]) for i, j in np.argwhere(np.triu(graph.marks)).tolist()}


def _neighbours(graph: Graph) -> set[int]:
    return {graph.positions[node] for node in np.flatnonzero(graph.marks[graph.target])}


def _changed(case: Case, explainer: Any, vocabulary: list[int]) -> Iterator[tuple[str, TokenSet]]:
    config, generator = case.config, case.generator(explainer.seed)
    settings: dict[str, dict[str, Any]] = {
        "alpha_low": {"alpha": 0.001},
        "alpha_high": {"alpha": 0.05},
        "n_eff": {"n_eff": max(4, config.hidden_size // config.num_attention_heads)},
        "head": {"head": int(generator.integers(config.num_attention_heads)) if explainer.head == "mean" else "mean"},
        "schedule": {"schedule": "frozen" if explainer.schedule == "sequential" else "sequential"},
    }
    if (layer := explainer.layer or config.num_hidden_layers) > 1:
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
    weights = maps * generator.lognormal(sigma=sigma, size=maps.shape)
    return weights / weights.sum(axis=2, keepdims=True)
