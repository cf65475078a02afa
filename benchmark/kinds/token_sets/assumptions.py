"""Evidence on what ABCD assumes: independent Gaussian noises, faithfulness, and outputs that stand for their inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.sparse.csgraph import shortest_path

from benchmark.evaluator.bootstrap import mean_of_defined
from benchmark.kinds.token_sets.explanation import ARROW, TAIL, LearnedGraph
from benchmark.kinds.token_sets.stability import edges, jaccard
from benchmark.tasks.classification.cases import Case


def diagnose(case: Case, graphs: Sequence[LearnedGraph], explainer: Any) -> dict[str, float]:
    """Return one input's diagnostics, as means over its graphs."""
    maps, values = case.attention(explainer.layer, explainer.head), case.values(explainer.layer, explainer.head)
    allowing = explainer.varied(noise="values").graphs(case)
    first = len(case.ids) % maps.shape[1]  # a soft prompt comes first in the model, and last in the maps
    rows = [
        graph_figures(graph)
        | value_figures(own_values)
        | {"value_graph_overlap": jaccard(edges(graph), edges(other)), "sink_share": attention[:, first].mean()}
        for graph, other, attention, own_values in zip(graphs, allowing, maps, values, strict=True)
    ]
    means = mean_of_defined(np.array([[row[name] for row in rows] for name in rows[0]]))
    return dict(zip(rows[0], means.tolist(), strict=True)) | {"recovered_share": case.recovered_share()}


def value_figures(values: Float[np.ndarray, "token channel"]) -> dict[str, float]:
    standard = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)
    pairs = (standard @ standard.T / values.shape[1])[np.triu_indices(len(values), 1)]
    return {"value_correlation": _share(np.abs(pairs).sum(), len(pairs)), "value_kurtosis": (standard**4).mean() - 3}


def graph_figures(graph: LearnedGraph) -> dict[str, float]:
    marks = graph.marks
    directed, bidirected = (marks == ARROW) & (marks.T == TAIL), (marks == ARROW) & (marks.T == ARROW)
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
