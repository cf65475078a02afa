"""The graph code against the authors' implementation."""

from itertools import islice

import numpy as np
import pytest

from benchmark.methods.causal import discover_graph
from benchmark.methods.causal.abcd import Abcd
from benchmark.methods.causal.icd import SCHEDULES, Icd
from benchmark.methods.causal.independence import FisherZ, attention_correlation
from benchmark.methods.causal.paths import Budget, pi_sets
from tests.methods.causal.oracles import GOLDEN, DSeparation
from tests.methods.causal.toy import Toy


def cases(key="pag"):
    chosen = [case for case in GOLDEN["cases"] if key in case["expected"]]
    return pytest.mark.parametrize("case", chosen, ids=[case["id"] for case in chosen])


def correlation(case):
    if case["kind"] == "corr":
        return np.array(case["corr"])
    return attention_correlation(case["attention"])[np.ix_(case["nodes"], case["nodes"])]


def discover(case, schedule):
    if case["kind"] == "dsep":
        test = DSeparation(case["n"], case["edges"], case["selection"])
        return Icd(test, case["ordered"], schedule, Budget()).run(selection_rules=case["selection_rules"])
    settings = {key: case[key] for key in ("n_eff", "alpha", "ordered", "selection_rules")}
    return discover_graph(correlation(case), schedule=schedule, max_order=None, max_sets=None, **settings)


@cases()
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_graphs_and_sets_are_exact(case, schedule):
    found, expected = discover(case, schedule), case["expected"]
    assert ["".join(map(str, row)) for row in found.marks] == expected["pag"]
    assert [[i, j, list(found.separators[i, j])] for i, j, _ in expected["sepsets"]] == expected["sepsets"]
    sizes = [[[list(nodes), cost] for cost, nodes in own] for own in pi_sets(found.marks, case["target"], Budget())]
    assert list(islice([*sizes, [], [], []], len(expected["pi_sets"]))) == expected["pi_sets"]
    assert found.tests[0] == expected["ci_tests"]["by_order"][0]
    assert schedule == "frozen" or sum(found.tests) <= 1.25 * expected["ci_tests"]["max"]


@cases("p_values")
def test_p_values(case):
    test = FisherZ(correlation(case), case["n_eff"], case["alpha"])
    for x, y, given, expected in case["expected"]["p_values"]:
        assert test.p_value(x, y, given) == pytest.approx(expected, abs=1e-7)


@cases("cleann")
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_cleann_finds_all_minimal_sets(case, schedule):
    toy = Toy.flipped_by(case["flip_sets"], case["attention"], removable=case["nodes"][1:], n_eff=case["n_eff"])
    method = Abcd(schedule=schedule, alpha=case["alpha"], max_set_size=case["max_set_size"], returns="all_minimal")
    found, expected = method.explain_one(toy), [tuple(nodes) for nodes, _ in case["expected"]["cleann"]]
    assert [found.positions, *found.alternatives] == (expected or [None])
    assert method.varied(returns="first").explain_one(toy).positions == found.positions
