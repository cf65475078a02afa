import numpy as np
import pytest
from scipy.stats import kurtosis

from benchmark.kinds.token_sets.explanation import Graph, LearnedGraph, TokenSet
from benchmark.kinds.token_sets.graphs import graph_diagnostics, noisy, overlaps, value_diagnostics
from tests.methods.causal.oracles import drawn


def test_overlaps_compare_tokens_not_node_numbers():
    first = TokenSet((3, 5), "found", 1, graphs=[Graph((0, 3, 5), 0, drawn("0<>1 0<>2"))])
    second = TokenSet((5,), "found", 1, graphs=[Graph((0, 5, 7), 0, drawn("0oo1 1oo2"))])
    assert overlaps(first, second) == pytest.approx({"skeleton": 1 / 3, "neighbours": 1 / 2, "set": 1 / 2})
    failed = TokenSet(None, "exhausted", 1, graphs=first.graphs)
    assert overlaps(first, failed)["set"] == 0
    assert np.isnan(overlaps(failed, failed)["set"])


def test_noise_keeps_rows_normalised_and_masked_weights_zero():
    maps = noisy(np.array([[[1, 0], [0.5, 0.5]]]), 0.05, np.random.default_rng(0))
    np.testing.assert_allclose(maps.sum(axis=2), 1)
    assert maps[0, 0, 1] == 0 and 0 < abs(maps[0, 1, 0] - 0.5) < 0.05


def test_the_figures_of_values_equal_numpy_and_scipy():
    values = np.random.default_rng(0).laplace(size=(4, 200))
    correlation = np.abs(np.corrcoef(values))[~np.eye(4, dtype=bool)].mean()
    expected = {"value_correlation": correlation, "value_kurtosis": kurtosis(values, axis=1).mean()}
    assert value_diagnostics(values) == pytest.approx(expected)


def test_cycles_in_a_graph_are_counted():
    marks = drawn("0->1 1->2 2->0 2->3 0<>3 3<>4")
    graph = LearnedGraph(tuple(range(5)), 0, marks, np.diag([1, 1, 1, 1, 100]), [10, 30], 2, None, 3, lambda: 0.25)
    assert graph_diagnostics(graph) == pytest.approx(
        {
            "ambiguous_triples": 0.25,
            "cyclic_edges": 3,
            "almost_cycles": 1,
            "close_tests": 0.05,
            "log_condition": 2,
            "bidirected_share": 1 / 3,
            "reachable_share": 0.75,
        }
    )
