import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmark.evaluator.bootstrap import bootstrap_weights, estimate, mean_draws
from benchmark.evaluator.metric import Metric
from benchmark.results.compare import compare, paired_test, summarise
from benchmark.results.record import RESAMPLES
from tests.conftest import COMPOSER

WEIGHTS = bootstrap_weights(200, 2000)
DIFFICULTY = np.random.default_rng(0).uniform(0.2, 0.7, size=200)
CELL = COMPOSER.cell(["method=ica"])


def mean_of(values):
    return estimate("racc", mean_draws(WEIGHTS, values), len(values))


def scored(gain, seed):
    return mean_of(DIFFICULTY + gain + np.random.default_rng(seed).normal(0, 0.02, size=200))


@pytest.fixture
def store(tmp_path):
    def write(method, metric, seed=0, control=None, comparable="same", finished="1", recipe="r", weights="w", **config):
        folder = tmp_path / method / f"{seed}-{comparable}-{finished}"
        provenance = {"subject": weights, "subject_recipe": "s", "method_recipe": recipe, "finished": finished}
        controls = {"kmeans": {"racc": control}} if control else {}
        result = CELL.result(
            folder, "ok", comparable=comparable, metrics={"racc": metric}, controls=controls, provenance=provenance
        )
        result.method, result.seed, result.config = method, seed, CELL.config | {"model": CELL.config["model"] | config}
        result.write(folder)
        pd.DataFrame({"racc": metric.resamples, "kmeans/racc": (control or metric).resamples}).to_parquet(
            folder / RESAMPLES
        )
        return folder

    return write


def test_with_one_seed_it_is_the_paired_t_test():
    first, second = DIFFICULTY, DIFFICULTY + np.random.default_rng(1).normal(0.004, 0.02, size=200)
    expected = stats.ttest_rel(first, second).pvalue
    assert 0.001 < expected < 0.5 < stats.ttest_ind(first, second).pvalue
    assert paired_test([mean_of(first)], [mean_of(second)]) == pytest.approx(expected, rel=0.3)


def test_with_no_variation_over_examples_it_is_welchs_test():
    first, second = [0.5, 0.6, 0.58], [0.4, 0.47, 0.41, 0.3]
    seeds = [[Metric(value, None, None, 1, "higher") for value in own] for own in (first, second)]
    assert paired_test(*seeds) == pytest.approx(stats.ttest_ind(first, second, equal_var=False).pvalue)
    summary = summarise(seeds[0])
    assert (summary.low, summary.high) == pytest.approx(stats.ttest_1samp(first, 0).confidence_interval())


def test_lucky_seeds_are_rarely_taken_for_a_difference():
    generator = np.random.default_rng(0)

    def seeds():
        return [scored(generator.normal(0, 0.03), generator) for _ in range(3)]

    assert np.mean([paired_test(seeds(), seeds()) < 0.05 for _ in range(300)]) < 0.08


def test_the_interval_of_a_count_stays_within_what_there_is_to_count():
    assert summarise([Metric(alive, None, None, 20, "higher") for alive in (18, 19, 20)]).high == 20


def test_identical_results_do_not_differ():
    assert paired_test([scored(0, 0)], [scored(0, 0)]) == 1


def test_leaders_are_the_best_method_and_those_not_shown_to_be_worse(store, tmp_path):
    for seed in range(3):
        for number, (method, gain) in enumerate({"best": 0.1, "close": 0.099, "worse": 0.05}.items()):
            store(method, scored(gain, [seed, number]), seed, control=scored(0.2, [seed, 9]))
    (comparison,) = compare(tmp_path)
    racc = {row.label: row.summaries["racc"] for row in comparison.rows}
    assert {name: own.rivals_best for name, own in racc.items()} == {
        "best": True,
        "close": True,
        "worse": False,
        "kmeans": True,
    }
    assert [row.is_control for row in comparison.rows] == [False, False, False, True]
    assert racc["worse"].value == pytest.approx(np.mean([scored(0.05, [seed, 2]).value for seed in range(3)]))
    assert {own.seeds for own in racc.values()} == {3}
    assert (racc["worse"].verdict, racc["kmeans"].standing) == ("worse", "beats every method")
    assert sorted(racc[name].outcome for name in ("best", "close")) in (["as good", "best"], ["best", "undecided"])


def test_other_examples_or_code_are_never_pooled_and_a_seed_counts_once(store, tmp_path):
    store("ica", scored(0, 0), finished="1")
    store("ica", scored(0.1, 0), finished="2")
    store("pca", scored(0, 0), recipe="old")
    store("pca", scored(0, 0), seed=1, recipe="new")
    store("ica", scored(0, 0), comparable="other", tail="context")
    context, isolated = compare(tmp_path)
    assert (context.title.split(", ")[-1], isolated.title.split(", ")[-1]) == (
        "model.tail=context",
        "model.tail=isolated",
    )
    assert [row.label for row in isolated.rows] == ["ica", "pca [new]", "pca [old]"]
    assert (isolated.rows[0].summaries["racc"].seeds, isolated.rows[0].summaries["racc"].value) == (
        1,
        scored(0.1, 0).value,
    )


@pytest.mark.parametrize("name", ["result.json", RESAMPLES])
def test_a_damaged_result_is_named_and_passed_over(store, tmp_path, capsys, name):
    store("ica", scored(0, 0))
    (damaged := store("pca", scored(0, 0)) / name).write_text("{")
    assert [row.label for row in compare(tmp_path)[0].rows] == ["ica"]
    assert f"{damaged} is damaged" in capsys.readouterr().err


def test_a_classifier_that_was_tuned_again_to_other_weights_gets_its_own_table(store, tmp_path):
    store("ica", scored(0, 0), weights="first")
    store("pca", scored(0, 0), weights="second")
    assert [own.title.split(", ")[-1] for own in compare(tmp_path)] == ["classifier first", "classifier second"]
