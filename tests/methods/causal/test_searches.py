import numpy as np
import pytest

from benchmark.errors import UserError
from benchmark.kinds.token_sets.explanation import Graph
from benchmark.methods.causal import base
from benchmark.methods.causal.abcd import Abcd, ambiguous_share
from benchmark.methods.causal.base import SetMethod
from benchmark.methods.causal.cleann import Cleann
from benchmark.methods.causal.controls import ExhaustiveSearch, ShuffledGraph
from benchmark.methods.causal.greedy import GreedySet
from benchmark.methods.causal.icd import Discovery
from benchmark.methods.causal.independence import FisherZ
from tests.methods.causal.oracles import GOLDEN, drawn
from tests.methods.causal.toy import Toy

ATTENTION = np.array(GOLDEN["cases"][-1]["attention"])
EVEN = np.full((6, 6), 1 / 6)


class Given(Cleann):
    """CLEANN on graphs that the test draws."""

    def __init__(self, drawings, **settings):
        super().__init__(**settings)
        self.drawings = drawings

    def graphs(self, case):
        return [Graph(tuple(range(len(marks))), 0, marks) for marks in map(drawn, self.drawings)]


def summary(found):
    return found.positions, found.status, found.queries


def test_pure_removes_in_rank_order_and_smart_puts_back_what_does_not_help():
    toy = Toy.linear([2, -1, 0.5, 3, -1], attention_row=[0.3, 0.4, 0.1, 0.1, 0.05])
    assert summary(GreedySet(procedure="pure").explain_one(toy)) == ((1, 2, 3, 4), "found", 4)
    assert summary(GreedySet(procedure="smart").explain_one(toy)) == ((1, 3, 4), "found", 4)


def test_smart_puts_back_a_token_that_leaves_the_gap_as_it_was():
    toy = Toy.linear([0, 2, -1], attention_row=[0.5, 0.3, 0.2])
    assert GreedySet(procedure="smart").explain_one(toy).positions == (2,)


@pytest.mark.parametrize("procedure", ["pure", "smart"])
def test_a_greedy_search_says_why_it_failed(procedure):
    toy = Toy(lambda removed: 9 - len(removed), EVEN)
    assert summary(GreedySet(procedure=procedure).explain_one(toy)) == (None, "exhausted", 5)
    assert summary(GreedySet(procedure=procedure, max_queries=5).explain_one(toy)) == (None, "exhausted", 5)
    assert summary(GreedySet(procedure=procedure, max_queries=3).explain_one(toy)) == (None, "max_queries", 3)
    assert summary(GreedySet(procedure=procedure, max_set_size=2).explain_one(toy)) == (None, "max_set_size", 2)


def test_cleann_tries_only_what_the_graph_proposes():
    method, toy = Given(["0<>1 1<>2 0<>3 3->4"]), Toy.flipped_by([[2], [4], [1, 2], [3, 4]], EVEN)
    assert summary(method.explain_one(toy)) == ((1, 2), "found", 4)  # after 1, 3, and the nearer pair of both
    assert summary(ExhaustiveSearch().explain_one(toy)) == ((2,), "found", 2)


@pytest.mark.parametrize(
    ("drawing", "settings", "status", "queries"),
    [
        ("1<>2", {}, "isolated_target", 0),
        ("0<>1 1<>2 2->3", {}, "exhausted", 2),
        ("0<>1 1<>2", {"max_set_size": 2}, "exhausted", 2),
        ("0<>1 1<>2 2<>3", {"max_set_size": 2}, "max_set_size", 2),
        ("0<>1 0<>2 0<>3", {"max_queries": 4}, "max_queries", 4),
        ("0<>1 0<>2 0<>3", {"max_sets": 5}, "max_sets", 5),
        ("0<>1 0<>2 0<>3", {"max_seconds": 1e-9}, "max_seconds", 0),
    ],
)
def test_no_set_is_a_result_with_its_reason(drawing, settings, status, queries):
    found = Given([drawing], **settings).explain_one(Toy.flipped_by([], EVEN))
    assert summary(found) == (None, status, queries)
    assert found.budgets == {status} - {"isolated_target", "exhausted"}


def test_all_heads_go_through_each_size_together_and_ask_nothing_twice():
    toy = Toy.flipped_by([[1, 2], [3]], EVEN)
    assert summary(Given(["0<>1 0<>2", "0<>2 0<>3"]).explain_one(toy)) == ((3,), "found", 3)
    assert toy.passes == [(1,), (2,), (3,)]
    two_heads = Toy.flipped_by([], [ATTENTION, ATTENTION.T])
    both = Abcd(head="all", max_queries=1).explain_one(two_heads).graphs
    assert [graph.tests for graph in both] == [Abcd(head=head).graphs(two_heads)[0].tests for head in (0, 1)]


def test_the_result_does_not_depend_on_the_batches_or_on_earlier_searches(monkeypatch):
    results = set()
    for batch in (1, 4, 100):
        monkeypatch.setattr(base, "SMALLEST_BATCH", batch)
        toy = Toy.flipped_by([[2, 4], [2, 5], [1, 2, 3]], EVEN)
        results |= {summary(ExhaustiveSearch().explain_one(toy)) for _ in range(2)}
        assert len(toy.passes) == len(set(toy.passes))
    assert results == {((2, 4), "found", 11)}


@pytest.mark.parametrize("kind", [Abcd, ExhaustiveSearch])
def test_max_nodes_keeps_the_most_attended_tokens_and_is_recorded(kind):
    toy, method = Toy.flipped_by([], ATTENTION), kind(max_nodes=4)
    assert method.graphs(toy)[0].positions == (0, *sorted(1 + np.argsort(-ATTENTION[0, 1:])[:3]))
    assert method.explain_one(toy).budgets == {"max_nodes"}


def test_shuffling_keeps_the_shape_of_the_graph_and_moves_its_tokens():
    toy = Toy.flipped_by([], ATTENTION)
    learned, shuffled, again, other = (
        method.graphs(toy)[0].marks for method in (Abcd(), ShuffledGraph(), ShuffledGraph(), ShuffledGraph(seed=1))
    )
    assert sorted(shuffled[0]) == sorted(learned[0])
    assert sorted(map(sorted, shuffled.tolist())) == sorted(map(sorted, learned.tolist()))
    assert (shuffled == again).all() and (shuffled != learned).any() and (shuffled != other).any()


def test_a_random_numbering_is_undone_in_the_graph():
    case = GOLDEN["cases"][-1]  # its graph is the same under every numbering
    toy = Toy.flipped_by([], ATTENTION, removable=case["nodes"][1:], n_eff=case["n_eff"])
    graph = Abcd(numbering="random", alpha=case["alpha"]).graphs(toy)[0]
    assert ["".join(map(str, row)) for row in graph.marks] == case["expected"]["pag"]


def test_a_triple_is_ambiguous_if_separating_sets_disagree_on_its_middle():
    found = Discovery(drawn("0oo1 1oo3 0oo2 2oo3 1oo2"), {(0, 3): (1,)}, [], 0, None)

    def test(with_two):
        matrix = np.array([[1, 0.6, with_two, 0.36], [0.6, 1, 0.5, 0.6], [with_two, 0.5, 1, 0.6], [0.36, 0.6, 0.6, 1]])
        return FisherZ(matrix, 1000, 0.01)

    assert ambiguous_share(found, test(0.6)) == 1  # either middle separates
    assert ambiguous_share(found, test(0.1)) == 0


def test_a_stored_method_keeps_its_settings(tmp_path):
    Abcd(alpha=0.05, head=3, max_nodes=9).save(tmp_path)
    loaded = SetMethod.load(tmp_path)
    assert type(loaded) is Abcd
    assert (loaded.settings.alpha, loaded.settings.head, loaded.settings.max_nodes) == (0.05, 3, 9)


@pytest.mark.parametrize(
    "settings",
    [{"alpha": 0}, {"n_eff": 2}, {"head": "first"}, {"head": -1}, {"removal": "drop"}, {"max_queries": 0}],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(UserError, match=f"method.{next(iter(settings))}"):
        Abcd(**settings)
