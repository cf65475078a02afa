import numpy as np
import pytest
from scipy import stats

from benchmark.evaluator.bootstrap import (
    CompactWeights,
    bootstrap_weights,
    estimate,
    holm,
    mean_draws,
    mean_where_defined,
)


def test_the_interval_of_a_mean_agrees_with_scipy():
    values = np.random.default_rng(1).beta(1, 4, size=300)
    metric = estimate("racc", mean_draws(bootstrap_weights(300, 4000), values), 300)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (metric.value, metric.n, metric.better) == (pytest.approx(values.mean()), 300, "higher")
    assert (metric.low, metric.high) == pytest.approx(expected, abs=0.0005)


def test_an_undefined_value_is_none_with_its_reason():
    metric = estimate("concept_sim", np.full(21, np.nan), 5, if_undefined="no pairs")
    assert metric.to_json() == {
        "value": None,
        "low": None,
        "high": None,
        "n": 0,
        "better": "higher",
        "note": "no pairs",
    }


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.7, 0.8]) == [1, 1]
    assert holm([]) == []


def test_a_mean_in_blocks_of_draws_equals_that_from_all_weights_and_skips_gaps():
    values = np.array([1.0, np.nan, 0, 0.5, 0.25])
    whole, blocked = (mean_where_defined("accuracy", values, own, "") for own in (bootstrap_weights(5, 50), 50))
    assert (whole.value, whole.n) == (0.4375, 4)
    np.testing.assert_allclose(blocked.resamples, whole.resamples)


def test_compact_weights_act_as_the_plain_ones():
    plain, compact = bootstrap_weights(30, 40), CompactWeights(30, 40)
    values = np.random.default_rng(0).normal(size=(30, 3))
    assert (len(compact), compact.shape) == (41, plain.shape)
    np.testing.assert_array_equal(compact[5:9, values[:, 0] > 0], plain[5:9, values[:, 0] > 0])
    for factor in (values, values[:, 0], values > 0):
        np.testing.assert_allclose(compact @ factor, plain @ factor)
