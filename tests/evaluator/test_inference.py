from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmark.evaluator.bootstrap import bootstrap_weights, mean_where_defined
from benchmark.evaluator.inference import Estimate, Sample
from benchmark.results.compare import paired_test, summarise


def mean_of(values, name="racc", resamples=2000):
    return mean_where_defined(name, np.array(values, dtype=float), bootstrap_weights(len(values), resamples), "")


def test_the_variances_from_resamples_are_those_of_the_two_way_table():
    generator = np.random.default_rng(0)
    table = generator.normal(size=40) + generator.normal(size=(4, 1)) + generator.normal(size=(4, 40))
    residuals = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    found = Estimate.of(Sample.of([mean_of(row, "score") for row in table]))
    assert found.example_variance == pytest.approx(table.mean(axis=0).var(ddof=1) / 40, rel=0.08)
    assert found.seed_variance == pytest.approx(table.mean(axis=1).var(ddof=1) / 4)
    assert found.residual_variance == pytest.approx((residuals**2).sum() / (3 * 39) / (4 * 40), rel=0.08)


@pytest.mark.parametrize(("hits", "total"), [(9, 10), (10, 10), (0, 25), (37, 200)])
@pytest.mark.parametrize("resamples", [20, 1000])
def test_a_rate_gets_wilsons_interval_even_with_gaps(hits, total, resamples):
    expected = stats.binomtest(hits, total).proportion_ci(method="wilson")
    for gaps in (0, 15):
        metric = mean_of([1] * hits + [0] * (total - hits) + [np.nan] * gaps, resamples=resamples)
        summary = summarise([metric, metric])
        assert (metric.low, metric.high) == (summary.low, summary.high) == pytest.approx(expected)


@pytest.mark.parametrize("rate", [0, 1])
def test_a_rate_at_its_bound_in_every_seed_gets_wilsons_interval_though_its_resamples_differ(rate):
    seeds = [replace(mean_of([rate] * 20), resamples=np.abs(rate - np.linspace(0, top, 50))) for top in (0.1, 0.2, 0.3)]
    summary = summarise(seeds)
    assert (summary.low, summary.high) == pytest.approx(stats.binomtest(20 * rate, 20).proportion_ci(method="wilson"))


def test_shares_that_add_up_to_a_whole_number_are_no_rate():
    shares = [0.4, 0.6] * 10
    metric = mean_of(shares)
    assert (metric.low, metric.high) == pytest.approx(stats.ttest_1samp(shares, 0).confidence_interval(), abs=0.003)


@pytest.mark.parametrize("units", [1, 3, 9])
def test_below_ten_units_there_is_no_interval_and_no_difference(units):
    first, second = (mean_of(level + 0.001 * np.arange(units)) for level in (0.3, 0.8))
    assert (first.low, first.high, summarise([first, second]).low) == (None, None, None)
    assert paired_test([first], [second]) == 1


def test_what_a_seed_adds_to_both_methods_changes_nothing():
    generator = np.random.default_rng(0)
    gains = generator.normal(0.5, 1, (2, 3, 50)) + np.reshape([0.4, 0], (2, 1, 1))
    scores = gains + np.reshape([10, 20, 30], (3, 1))
    p_values = [paired_test(*([mean_of(row, "score") for row in table] for table in both)) for both in (gains, scores)]
    assert p_values[0] == pytest.approx(p_values[1])
    assert p_values[0] < 0.1


def test_two_rates_that_agree_on_few_examples_may_still_differ():
    perfect = Sample.of([mean_of([1] * 10)])
    low, high = Estimate.of_difference(perfect, perfect, same_seeds=True).interval()
    assert low == -high < -0.25
