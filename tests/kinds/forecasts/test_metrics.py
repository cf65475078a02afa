"""The metrics of forecasts, on invented populations."""

from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from benchmark.errors import UserError
from benchmark.evaluator.bootstrap import auc, bootstrap_weights
from benchmark.evaluator.explained import measure
from benchmark.evaluator.kind import SharedSettings
from benchmark.kinds.forecasts.explained import ExplainedForecasts
from benchmark.kinds.forecasts.explanation import Forecasts
from benchmark.kinds.forecasts.metrics import DEFINITIONS, auroc_contrasts
from benchmark.kinds.forecasts.statistics import mean_effect, random_folds, targets


def population():
    """90 models of two heads. One layer is never NESTED, and the first model of each cell has not converged."""
    generator = np.random.default_rng(0)
    models = pd.DataFrame({"layers": np.repeat([1, 2, 3], 30), "weight_decay": np.tile(np.repeat([0, 0.1, 1], 10), 3)})
    accuracy = np.where(models["layers"] > 1, generator.uniform(0.3, 1, 90), generator.uniform(0, 0.6, 90))
    first_symbol = (models["layers"] == 1) & (accuracy >= 0.5)
    stalled = models.index % 10 == 0
    rules = np.select([stalled, first_symbol, accuracy >= 0.8], ["UNCONVERGED", "FIRST-SYMBOL", "NESTED"], "MIXED")
    models = models.assign(ood_accuracy=np.where(stalled, 1, accuracy), id_accuracy=1 - stalled / 2, rule=rules)
    for name in ("id_hierarchical", "ood_detector", "ood_sign_matching"):
        models[f"{name}_by_head"] = list(by_head := generator.random((90, 2)))
        models[name] = by_head.max(axis=1)
    for name in ("id_uniform_effect", "id_mean_effect", "ood_uniform_effect", "ood_mean_effect"):
        models[name], models[f"{name}_by_head"] = generator.normal(0, 0.03, 90), list(generator.normal(0, 0.1, (90, 2)))
    return models


def score_forecasts(models, forecasts, resamples):
    explained = ExplainedForecasts(SimpleNamespace(examples=models), None, forecasts, SharedSettings(resamples))
    explained.is_control = True  # an invented population has no heads to draw
    return measure(explained, DEFINITIONS)


MODELS = population()
KEPT = MODELS[MODELS["rule"] != "UNCONVERGED"]
DEEP = KEPT[KEPT["layers"] > 1]
SCORE = (MODELS["ood_accuracy"] + np.random.default_rng(1).normal(0, 0.15, 90)).round(1).to_numpy()
SCORES = score_forecasts(MODELS, Forecasts(SCORE[:, None], threshold=0.8), 50)


def test_auroc_counts_ties_as_half_and_weighs_models_as_scikit_learn_does():
    assert auc(np.array([0.9, 0.4, 0.4, 0.1]), np.arange(4) < 2, np.arange(4) >= 2, np.ones((1, 4))) == [0.875]
    labels, weights = (MODELS["rule"] == "NESTED").to_numpy(), bootstrap_weights(90, 3)
    expected = [roc_auc_score(labels, SCORE, sample_weight=own) for own in weights]
    assert auc(SCORE, labels, ~labels, weights) == pytest.approx(expected)


def test_random_splits_are_stratified_and_hold_no_unconverged_model():
    target = targets(MODELS)["nested"]
    folds = list(random_folds(target))
    assert len({frozenset(fold.test) for fold in folds}) == 50
    for fold in folds:
        assert (len(fold.train), sorted([*fold.train, *fold.test])) == (45, KEPT.index.tolist())
        assert abs(target.labels[fold.train].sum() - target.labels.sum() * 5 / 9) < 1
    metric = SCORES.metrics["auroc_nested_random"]
    assert metric.value == pytest.approx(np.mean([roc_auc_score(target.labels[f.test], SCORE[f.test]) for f in folds]))
    assert metric.low < metric.value < metric.high
    assert (metric.n, SCORES.metrics["auroc_nested_deep_random"].n, SCORES.metrics["converged"].value) == (81, 54, 0.9)


def test_a_cell_of_one_class_is_listed_and_never_filled_in():
    expected = [
        roc_auc_score(cell["rule"] == "NESTED", SCORE[cell.index])
        for _, cell in DEEP.groupby(["layers", "weight_decay"])
    ]
    assert list(SCORES.details["folds"]["auroc_nested_cell"].values()) == pytest.approx([None] * 3 + expected)
    assert SCORES.metrics["auroc_nested_cell"].value == pytest.approx(np.mean(expected))


def test_first_symbol_passes_the_accuracy_target_and_not_the_rule_target():
    own, first_symbol = targets(MODELS), MODELS["rule"] == "FIRST-SYMBOL"
    assert first_symbol.any()
    assert ((own["acc"].labels != own["rule"].labels) == first_symbol).all()


def test_a_learner_never_sees_the_models_that_it_predicts():
    class Recalling(BaseEstimator):
        calls: ClassVar = []

        def fit(self, features, labels):
            self.known = dict(zip(features[:, 0], labels, strict=True))
            return self

        def predict_proba(self, features):
            self.calls.append(len(self.known))
            return np.array([[0, self.known.get(row, 0.5)] for row in features[:, 0]])

    scores = score_forecasts(MODELS, Forecasts(np.arange(90.0)[:, None], Recalling()), 50)
    assert {own.value for name, own in scores.metrics.items() if name.startswith("auroc")} == {0.5}
    assert set(Recalling.calls) == {45, 72, 30}
    assert scores.metrics.keys() == SCORES.metrics.keys()
    found, cells = (
        auroc_contrasts(SCORES.metrics, scores.metrics),
        [*SCORES.details["folds"]["auroc_nested_cell"].values()][3:],
    )
    assert found["auroc_nested_cell"]["difference"]["value"] == pytest.approx(np.mean(cells) - 0.5)
    for contrast in found.values():
        assert (contrast["p_value"] < 0.05) == (contrast["difference"]["low"] * contrast["difference"]["high"] > 0)


def test_the_statistics_of_a_score_agree_with_scipy_and_scikit_learn():
    value, reaches = {name: own.value for name, own in SCORES.metrics.items()}, SCORE[KEPT.index] >= 0.8
    assert value["precision_nested"] == pytest.approx(precision_score(KEPT["rule"] == "NESTED", reaches))
    assert value["recall_acc"] == pytest.approx(recall_score(KEPT["ood_accuracy"] >= 0.5, reaches))
    sides = KEPT["ood_accuracy"][reaches], KEPT["ood_accuracy"][~reaches]
    assert value["ood_gap"] == pytest.approx(sides[0].mean() - sides[1].mean())
    welch = stats.ttest_ind(*sides, equal_var=False).confidence_interval()
    assert (SCORES.metrics["ood_gap"].low, SCORES.metrics["ood_gap"].high) == pytest.approx(welch, abs=0.03)
    assert value["correlation_deep"] == pytest.approx(stats.spearmanr(SCORE[DEEP.index], DEEP["ood_accuracy"])[0])
    agreement = stats.spearmanr(DEEP["ood_uniform_effect"], DEEP["ood_mean_effect"])[0]
    assert value["ablation_agreement"] == pytest.approx(agreement)


def test_ablations_are_grouped_by_the_ood_type_of_converged_deep_models_and_of_their_heads():
    rows = {(row["scope"], row["type"], row["ablation"]): row for row in SCORES.details["ablations"]}
    detectors = DEEP.query("ood_detector >= 0.8 and ood_sign_matching < 0.8")
    effects, row = detectors["ood_uniform_effect"], rows["all", "detector", "uniform"]
    assert SCORES.metrics["ablation_detector"].to_json() == row["effect"]
    assert (row["effect"]["value"], row["effect"]["n"]) == pytest.approx((effects.mean(), len(effects)))
    assert (row["up"], row["down"]) == ((effects > 0.01).sum(), (effects < -0.01).sum())
    assert row["p_value"] == pytest.approx(stats.ttest_1samp(effects, 0).pvalue, abs=0.05)
    assert row["id_accuracy_after"] == pytest.approx(1 + detectors["id_uniform_effect"].mean())

    heads = DEEP.explode([name for name in DEEP if name.endswith("by_head")])
    heads = heads.query("ood_sign_matching_by_head >= 0.8 and ood_detector_by_head < 0.8")
    expected = heads["ood_mean_effect_by_head"].groupby(level=0).mean().mean()
    assert rows["each", "sign_matching", "mean"]["effect"]["value"] == pytest.approx(expected)


def test_with_no_converged_model_every_figure_is_undefined_and_says_why():
    scores = score_forecasts(MODELS.assign(rule="UNCONVERGED"), Forecasts(SCORE[:, None], threshold=0.8), 20)
    assert scores.metrics.pop("converged").value == 0
    assert all(own.value is None and own.note for own in scores.metrics.values())


@pytest.mark.parametrize(
    ("features", "message"),
    [(np.ones(90), "needs 90 rows"), (np.ones((90, 2)), "need a learner"), (np.full((90, 1), np.nan), "finite")],
)
def test_misshapen_forecasts_are_refused(features, message):
    with pytest.raises(UserError, match=message):
        score_forecasts(MODELS, Forecasts(features), 20)


def test_an_effect_on_one_model_has_no_interval():
    effect, _ = mean_effect("ablation_detector", np.array([np.nan, 0.1, np.nan]), bootstrap_weights(3, 20))
    assert (effect.value, effect.low, effect.high, effect.n) == (0.1, None, None, 1)
