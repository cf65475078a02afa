from itertools import combinations, islice

import numpy as np
import pytest

from benchmark.errors import UserError
from benchmark.kinds.token_sets.explanation import ARROW, TAIL
from benchmark.methods.causal import discover_graph
from benchmark.methods.causal.icd import SCHEDULES, Icd
from benchmark.methods.causal.independence import FisherZ, IndependenceTest, attention_correlation
from benchmark.methods.causal.orientation import Orientation
from benchmark.methods.causal.pag import Pag, as_set
from benchmark.methods.causal.paths import Budget, pi_sets
from tests.methods.causal import oracles
from tests.methods.causal.oracles import DSeparation, drawn


def random_problem(seed, ordered):
    """A DAG with hidden common causes and, unless it is ordered, sometimes a selected common effect."""
    generator = np.random.default_rng(seed)
    size = int(generator.integers(4, 9))
    order = list(range(size)) if ordered else generator.permutation(size).tolist()
    edges = [pair for pair in combinations(order, 2) if generator.random() < 2 / size]
    for latent in range(size, size + int(generator.integers(1, 4))):
        edges += [(latent, child) for child in generator.choice(size, 2, replace=False).tolist()]
    selection = [99] if seed % 3 == 0 and not ordered else []
    edges += [(parent, node) for node in selection for parent in generator.choice(size, 2, replace=False).tolist()]
    return DSeparation(size, edges, selection)


def random_correlation(seed, size=12):
    scores = 2 * np.random.default_rng(seed).normal(size=(size, size))
    return attention_correlation(np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True))


def stress(size):
    return (np.eye(size) + 1) / 2


@pytest.mark.parametrize("ordered", [False, True])
def test_no_mark_contradicts_the_true_graph(ordered):
    seen = np.zeros(4, dtype=int)
    for seed in range(60):
        truth = random_problem(seed, ordered)
        whole, frozen = (Icd(truth, ordered, schedule, Budget()).run().marks for schedule in SCHEDULES)
        early = Icd(truth, ordered, "sequential", Budget()).run(max_order=1).marks
        assert (whole == frozen).all()
        for a, b in combinations(range(truth.nodes), 2):
            # If any set separates two nodes, their observed ancestors do.
            ancestors = truth.ancestors([a, b, *truth.selection]) & set(range(truth.nodes)) - {a, b}
            assert (whole[a, b] == 0) == truth.separated(a, b, tuple(sorted(ancestors))), seed
        for marks in (whole, early):
            for a, b in np.argwhere(marks >= ARROW).tolist():
                assert (marks[a, b] == TAIL) == (b in truth.ancestors([a, *truth.selection])), seed
        seen += np.bincount(whole.ravel(), minlength=4)
    assert seen.min() > 20


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("ordered", [False, True])
def test_the_replay_on_bitsets_equals_one_test_at_a_time(ordered, schedule):
    for seed in range(3):
        matrix = random_correlation(seed)
        found = discover_graph(matrix, n_eff=300, ordered=ordered, schedule=schedule, max_order=1)
        test = FisherZ(matrix, 300, 0.01)
        separators, p_values = oracles.first_two_orders(matrix, test, ordered, schedule == "frozen")
        assert found.separators == separators
        assert found.tests == [len(own) for own in p_values]
        assert found.close_tests == sum(0.005 < p < 0.02 for own in p_values for p in own) > 0


def test_all_forms_of_the_test_equal_the_inverse_matrix():
    matrix = random_correlation(0)
    test, sets = FisherZ(matrix, 100, 0.01), np.array([[2, 3, 4], [9, 5, 7]])
    expected = [abs(oracles.partial_correlation(matrix, 0, 1, own)) for own in sets]
    np.testing.assert_allclose(test.given(0, 1, sets), expected)
    np.testing.assert_allclose(test.given_none(), IndependenceTest.given_none(test), atol=1e-12)
    np.testing.assert_allclose(test.given_one(3), IndependenceTest.given_one(test, 3), atol=1e-7)


def test_the_correlation_of_attention_is_the_cosine_of_its_rows():
    np.testing.assert_allclose(attention_correlation([[1, 0], [0.5, 0.5]]), [[1, 0.5**0.5], [0.5**0.5, 1]])


def test_equal_rows_count_as_dependent_and_never_raise():
    matrix = attention_correlation(np.ones((5, 5)))
    assert FisherZ(matrix, 64, 0.01).p_value(0, 1, [2, 3]) == 0
    assert np.count_nonzero(discover_graph(matrix, n_eff=64).marks) == 20


def test_a_one_sided_test_drops_negative_dependence():
    matrix = [[1, -0.8], [-0.8, 1]]
    assert discover_graph(matrix, n_eff=100).marks.any()
    assert not discover_graph(matrix, n_eff=100, one_sided=True).marks.any()


def test_orders_without_a_degree_of_freedom_are_not_run():
    assert len(discover_graph(attention_correlation(np.ones((6, 6))), n_eff=6).tests) == 3


def test_one_node_is_a_graph():
    assert discover_graph([[1.0]], n_eff=64).marks.tolist() == [[0]]


class Listed(IndependenceTest):
    """Nodes 0 and 1 are independent given the listed sets, with these strengths. All else is dependent."""

    nodes = 5

    def __init__(self, strengths):
        self.strengths = strengths

    def given(self, x, y, sets):
        return np.array([self.strengths.get(tuple(own), 1) if {x, y} == {0, 1} else 1 for own in sets.tolist()])

    def threshold(self, order, alpha_times=1):
        return 0.5


def test_sequential_keeps_the_first_separator_and_frozen_the_weakest_dependence():
    test = Listed({(2, 4): 0.4, (3, 4): 0.1})
    kept = {schedule: Icd(test, False, schedule, Budget()).run().separators for schedule in SCHEDULES}
    assert kept == {"sequential": {(0, 1): (2, 4)}, "frozen": {(0, 1): (3, 4)}}


def test_candidates_go_by_cost_then_root_then_members():
    search = Icd(Listed({}), False, "sequential", Budget())
    search.source, search.ancestors = Pag.of(drawn("0oo1 0oo4 0oo5 1oo2 1oo3 3oo4 0oo6 4oo7 0oo3 6oo1")), {}
    from_x, from_y = [(3, 4), (3, 5), (3, 6), (4, 5), (4, 6), (5, 6)], [(2, 3), (2, 6)]
    assert search._candidates(0, 1, 2) == from_x + from_y


@pytest.mark.parametrize(
    ("rule", "before", "after"),
    [
        ("r1", "0o>1 1oo2", "0o>1 1->2"),
        ("r2", "0->1 1<>2 0oo2", "0->1 1<>2 0o>2"),
        ("r3", "0o>1 2o>1 0oo3 2oo3 3oo1", "0o>1 2o>1 0oo3 2oo3 3o>1"),
        ("r5", "0oo1 1oo2 2oo3 3oo0", "0--1 1--2 2--3 3--0"),
        ("r5", "0oo1 1oo2 2oo3 3oo0 0oo2", None),
        ("r6", "0--1 1o>2 0o>2", "0--1 1->2 0->2"),
        ("r7", "0-o1 1oo2", "0-o1 1-o2"),
        ("r8", "0->1 1->2 0o>2", "0->1 1->2 0->2"),
        ("r8", "0-o1 1->2 0o>2", "0-o1 1->2 0->2"),
        ("r8", "0o>1 1->2 0o>2", None),
        ("r9", "0o>3 0->1 1->2 2->3", "0->3 0->1 1->2 2->3"),
        ("r9", "0o>3 0->1 1<>2 2->3", None),
        ("r10", "0o>3 1->3 2->3 0oo1 0oo2", "0->3 1->3 2->3 0oo1 0oo2"),
        ("r10", "0o>3 1->3 2->3 0<o1 0oo2", None),
    ],
)
def test_each_rule_alone(rule, before, after):
    orientation = Orientation(Pag.of(drawn(before)), {}, Budget())
    orientation.apply([getattr(orientation, rule)])
    assert (orientation.graph.marks == drawn(after or before)).all()


@pytest.mark.parametrize(("separator", "after"), [([1, 2, 3], "2<o3 3->4"), ([1, 2], "2<>3 3<>4")])
def test_a_discriminating_path_decides_by_the_separator(separator, after):
    path = "0o>1 1<>2 1->4 2->4"
    orientation = Orientation(Pag.of(drawn(f"{path} 2<o3 3oo4")), {(0, 4): as_set(separator)}, Budget())
    orientation.apply([orientation.r4])
    assert (orientation.graph.marks == drawn(f"{path} {after}")).all()


def test_grown_sets_equal_those_that_the_definition_admits():
    for seed in range(25):
        marks = oracles.random_marks(np.random.default_rng(seed), 7, 0.45)
        grown = [sorted(nodes for _, nodes in own) for own in islice(pi_sets(marks, 0, Budget()), 5)]
        assert grown == [own for size in range(1, 6) if (own := oracles.rooted_by_filtering(marks, 0, size))], seed


def test_influence_passes_colliders_only_and_ends_at_max_range():
    marks = drawn("0<>1 1<>2 2<>3 3->4")
    assert list(pi_sets(marks, 0, Budget())) == [[(1, (1,))], [(3, (1, 2))], [(6, (1, 2, 3))]]
    assert list(pi_sets(marks, 0, Budget(), max_range=2)) == [[(1, (1,))], [(3, (1, 2))]]


def test_the_sets_listed_before_the_budget_ends_are_kept():
    budget = Budget(max_sets=8)
    assert [len(own) for own in pi_sets(Pag.complete(6).marks, 0, budget)] == [5, 3]
    assert budget.reached == "max_sets"


def test_the_stress_matrix_returns_within_the_budgets():
    found = discover_graph(stress(60), n_eff=768)
    assert (found.stopped_by, np.count_nonzero(found.marks)) == ("max_sets", 60 * 59)
    assert found.tests[:2] == [1770, 1770 * 58]
    assert 0 < found.tests[2] <= 100_000


def test_each_budget_is_named_when_it_ends_the_search():
    assert discover_graph(stress(6), n_eff=768).stopped_by is None
    short = discover_graph(stress(6), n_eff=768, max_order=2)
    assert (short.stopped_by, len(short.tests)) == ("max_order", 3)
    assert discover_graph(stress(60), n_eff=768, max_sets=None, max_seconds=0.1).stopped_by == "max_seconds"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: attention_correlation(np.ones((2, 3))), "must be square"),
        (lambda: attention_correlation([[1, np.nan], [0, 1]]), "must be finite"),
        (lambda: attention_correlation([[1, 0], [0, 0]]), "no row of zeros"),
        (lambda: discover_graph([[0.9, 0.1], [0.5, 0.5]], n_eff=64), "use attention_correlation"),
        (lambda: discover_graph(np.eye(2), n_eff=3), "n_eff must be at least 4"),
        (lambda: discover_graph(np.eye(2), n_eff=64, alpha=1), "alpha must lie between"),
        (lambda: discover_graph(np.eye(2), n_eff=64, schedule="frozn"), "Did you mean 'frozen'"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(UserError, match=message):
        call()
