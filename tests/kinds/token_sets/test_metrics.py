import numpy as np
import pytest
from scipy.stats import kurtosis

from benchmark.kinds.token_sets.explained import Rationale, against_top_k, verified
from benchmark.kinds.token_sets.explanation import Graph, LearnedGraph, TokenSet
from benchmark.kinds.token_sets.graphs import graph_diagnostics, noisy, overlaps, value_diagnostics
from benchmark.methods.causal.greedy import GreedySet
from benchmark.models.removal import Engine
from benchmark.tasks.classification.cases import text_cases
from tests import tiny
from tests.methods.causal.oracles import drawn
from tests.methods.causal.toy import Toy


def sigmoid(gap):
    return 1 / (1 + np.exp(-gap))


@pytest.mark.parametrize("claimed", [(2,), (0, 1), ()])
def test_a_set_that_does_not_flip_or_removes_the_target_is_never_reported(claimed):
    toy = Toy.flipped_by([[1], [0, 1]], np.eye(3))
    found, after = verified(toy, TokenSet(claimed, "found", 1), "pad")
    assert (found.positions, found.status, after) == (None, "not_confirmed", None)


def test_alternatives_are_checked_too():
    toy = Toy.flipped_by([[1], [3]], np.eye(4))
    found, after = verified(toy, TokenSet((1,), "found", 3, alternatives=[(2,), (3,)]), "pad")
    assert (found.positions, found.alternatives, after.gap) == ((1,), [(3,)], -1)


def test_a_set_is_scored_against_as_many_top_tokens():
    toy = Toy.linear([2, -1, 0.5], attention_row=[0.1, 0.3, 0.6])
    figures = against_top_k(toy, (1,), GreedySet(), "mask", None)
    assert figures == pytest.approx(
        {
            "comprehensiveness": sigmoid(1.5) - sigmoid(-0.5),
            "top_k_comprehensiveness": sigmoid(1.5) - sigmoid(1),
            "comprehensiveness_over_top_k": sigmoid(1) - sigmoid(-0.5),
            "sufficiency": sigmoid(1.5) - sigmoid(2),
            "top_k_sufficiency": sigmoid(1.5) - sigmoid(0.5),
            "sufficiency_over_top_k": sigmoid(0.5) - sigmoid(2),
        },
        abs=1e-6,
    )


def test_rationale_overlap_counts_words(checkpoint):
    text = "the team's coach won"  # [CLS] the team ' s coach won [SEP]
    (case,) = text_cases(Engine(tiny.classifier(checkpoint("bert"))).inputs([text]))
    figures = against_top_k(case, (1, 2, 4), GreedySet(), "pad", Rationale(text, [[4, 10], [11, 16], [17, 20]]))
    assert figures["rationale_f1"] == pytest.approx(2 * 1 / (2 + 3))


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
