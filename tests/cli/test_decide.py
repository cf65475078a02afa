"""A sweep that stops explaining once its verdicts are decided."""

import shlex

import pytest

import benchmark
from benchmark.report.findings import seeds_sentence
from benchmark.results import sequential
from benchmark.results.folders import find_results
from scripts.simulate_tests import wrong_on_stopping


def test_the_looks_double_up_to_the_largest_sample():
    assert [sequential.sample_sizes(most) for most in (10, 49, 50, 872)] == [
        [10],
        [49],
        [25, 50],
        [27, 54, 109, 218, 436, 872],
    ]


@pytest.mark.parametrize("case", ["equal", "at the margin"])
def test_stopping_early_keeps_the_error_rate(case):
    assert wrong_on_stopping(case, 400, 1, 150) <= 0.05


@pytest.mark.warm
def test_it_stops_at_the_first_look_that_decides(cli, bench, monkeypatch):
    monkeypatch.setattr(sequential, "FIRST_LOOK", 5)
    sweep = *bench.defaults, "method=saliency,attention", "method.extras=[]", "method.controls=[]"
    code, printed = cli("decide", *sweep, "dataset.explain_size=24")
    # Six texts are too few for a verdict, and the tiny model's methods all lie within the margin.
    assert (code, "Every verdict is decided" in printed) == (0, True)
    assert {result.config["dataset"]["explain_size"] for result in find_results(bench.output_dir)} == {6, 12}
    assert "two or more methods" in cli("decide", *bench.defaults, "method=pca,ica")[1]


@pytest.mark.warm
def test_the_command_that_a_verdict_gives_adds_the_seeds_that_fit_seeds_would(cli, bench):
    sweep = *bench.defaults, "-m", "method=kmeans", "method.controls=[]"
    cli(*sweep)
    command = seeds_sentence(*benchmark.compare(bench.output_dir), "recovery").partition(": ")[2]
    assert cli(*shlex.split(command)[3:])[0] == 0
    paths = {result.path: result.seed for result in find_results(bench.output_dir)}
    assert "3 ok" in cli(*sweep, "fit_seeds=3")[1]
    assert sorted(paths.values()) == [0, 1, 2]
    assert {result.path for result in find_results(bench.output_dir)} == paths.keys()
