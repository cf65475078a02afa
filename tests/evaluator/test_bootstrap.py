import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from benchmark.evaluator.bootstrap import (
    CompactWeights,
    auc,
    bootstrap_weights,
    estimate,
    mean_draws,
    mean_where_defined,
    paired_difference,
    split_draws,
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
    np.testing.assert_array_equal(np.asarray(compact), plain)
    for weights in (plain, compact):
        assert [len(block) for block in split_draws(weights, 16)] == [16, 16, 9]
        np.testing.assert_array_equal(np.concatenate(list(split_draws(weights, 16))), plain)
    for factor in (values, values[:, 0], values > 0):
        np.testing.assert_allclose(compact @ factor, plain @ factor)


def test_compact_weights_give_each_group_the_same_weight():
    groups = np.array([0, 1, 1, 1, 2, 1])
    plain, compact = bootstrap_weights(6, 40), CompactWeights(6, 40, groups)
    for group in range(3):
        plain[:, groups == group] /= plain[:, groups == group].sum(axis=1, keepdims=True).clip(min=1)
    np.testing.assert_array_equal(np.asarray(compact), plain)
    np.testing.assert_array_equal(compact[5:9, groups > 0], plain[5:9, groups > 0])
    np.testing.assert_allclose(compact @ groups, plain @ groups)


def test_a_paired_difference_uses_only_inputs_that_have_both_values():
    first, second = np.array([1, 2, np.nan, 4, 3, 1]), np.array([2, 2, 1, np.nan, 6, 3])
    metric, p_value = paired_difference("difference", first, second, bootstrap_weights(6, 200))
    assert (metric.value, metric.n, metric.low, p_value) == (-1.5, 4, None, None)
    first, second, weights = np.tile(first, 4), np.tile(second, 4) - 1, bootstrap_weights(24, 2000)
    metric, p_value = paired_difference("difference", first, second, weights)
    assert p_value == pytest.approx(stats.ttest_rel(first, second, nan_policy="omit").pvalue, rel=0.3)
    assert (metric.high < 0) == (p_value < 0.05)
    assert paired_difference("difference", first, first, weights)[1] == 1


def test_auc_equals_scikit_learns_in_every_resample_with_ties():
    generator, weights = np.random.default_rng(0), bootstrap_weights(60, 20)
    scores, truth = generator.integers(8, size=60).astype(float), generator.random(60) < 0.5
    expected = [roc_auc_score(truth, scores, sample_weight=own) for own in weights]
    assert auc(scores, truth, ~truth, weights) == pytest.approx(expected)
