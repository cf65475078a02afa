"""Scoring a forecast against how the models turned out. Intervals resample the models, and keep the fits."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu, rankdata

from benchmark.core.errors import require
from benchmark.core.forecasts import Forecasts
from benchmark.core.metrics import Metric
from benchmark.core.metrics.forecasts import HELD_OUT, OF_SCORES, THRESHOLD_TARGETS
from benchmark.core.paired import paired_difference
from benchmark.core.progress import progress
from benchmark.core.scores import Scores
from benchmark.core.statistics import (
    Weights,
    bootstrap_weights,
    estimate,
    mean_of_defined,
    mean_where_defined,
    ratio,
    undefined,
)
from benchmark.evaluator.forecasts.ablations import ablation_rows, effects, mean_effect, model_types
from benchmark.evaluator.forecasts.held_out import (
    Mask,
    auroc_draws,
    cell_folds,
    converged,
    deep,
    predict,
    random_folds,
    targets,
)
from benchmark.tasks.parentheses.heads import TYPICAL
from benchmark.tasks.parentheses.rules import NESTED

NO_DEEP_MODEL = "no converged model has two layers or more"
UNSCORABLE = {
    "random": "too few converged models in one of the two classes",
    "cell": "no cell holds both classes while the other cells do too",
}


def score_forecasts(models: pd.DataFrame, forecasts: Forecasts, resamples: int) -> Scores:
    _check(forecasts, len(models))
    weights = bootstrap_weights(len(models), resamples)
    scores = Scores(_describe(models, weights), details={"ablations": list(ablation_rows(models, weights))})
    _add_held_out(scores, models, forecasts, weights)
    scores.metrics |= {name: undefined(name, "the forecast is no score with a threshold") for name in OF_SCORES}
    if forecasts.threshold is not None:
        _add_thresholded(scores, models, forecasts.features[:, 0], forecasts.threshold, weights)
    has_heads = forecasts.head_scores is not None
    scores.explanation = {
        "head_type": model_types(models),
        "head_score": forecasts.features[:, 0] if has_heads else models["id_hierarchical"],
        "head_scores": forecasts.head_scores if has_heads else models["id_hierarchical_by_head"],
    }
    return scores


def contrasts(scores: Scores, control: Scores) -> dict[str, dict[str, Any]]:
    """Return each AUROC less the control's, paired by resample, and for held-out cells Wilcoxon's p-value."""
    found = {}
    for name in HELD_OUT:
        own, other = scores.metrics[name], control.metrics[name]
        if own.value is None or other.value is None or own.resamples is None:
            continue
        low, high = np.nanquantile(own.resamples - other.resamples, [0.025, 0.975]).tolist()
        p_value = None
        if name.endswith("cell"):  # random splits overlap, so a test over them would mean nothing
            ours, theirs = (np.array([*side.details["folds"][name].values()], float) for side in (scores, control))
            _, p_value = paired_difference(name, ours, theirs, np.ones((1, len(ours))))
        difference = Metric(own.value - other.value, low, high, own.n, own.better)
        found[name] = {"difference": difference.to_json(), "p_value": p_value}
    return found


def _check(forecasts: Forecasts, models: int) -> None:
    shape = np.shape(forecasts.features)
    require(
        len(shape) == 2 and shape[0] == models, f"Forecasts.features needs {models} rows, one a model: not {shape}."
    )
    require(np.isfinite(forecasts.features).all(), "Forecasts.features must be finite.")
    require(forecasts.learner is not None or shape[1] == 1, f"Forecasts with {shape[1]} features need a learner.")


def _describe(models: pd.DataFrame, weights: Weights) -> dict[str, Metric]:
    values = {
        "converged": converged(models).astype(float),
        "nested_share": np.where(deep(models), models["rule"] == NESTED, np.nan),
        "hierarchical_share": np.where(deep(models), models["id_hierarchical"] >= TYPICAL, np.nan),
    }
    metrics = {name: mean_where_defined(name, own, weights, NO_DEEP_MODEL) for name, own in values.items()}
    for kind in ("sign_matching", "detector", "neither"):
        name, own = f"ablation_{kind}", effects(models, "ood_uniform_effect", kind)
        metrics[name], _ = mean_effect(name, own, weights)
    pair = models[["ood_uniform_effect", "ood_mean_effect"]].to_numpy()
    return metrics | {"ablation_agreement": _spearman("ablation_agreement", pair, deep(models), weights)}


def _add_held_out(scores: Scores, models: pd.DataFrame, forecasts: Forecasts, weights: Weights) -> None:
    """Add each mean AUROC, and to the details that of every fold: None for one that cannot be scored."""
    runs = [
        (f"auroc_{name}_{scheme}", UNSCORABLE[scheme], target.labels, list(folds))
        for name, target in targets(models).items()
        for scheme, folds in (("random", random_folds(target)), ("cell", cell_folds(target, models)))
    ]
    scores.details["folds"] = {}
    with progress("Predicting for held-out models", len(runs)) as advance:
        for name, why, labels, folds in runs:
            scorable = [fold for fold in folds if fold.is_scorable(labels)]
            draws = np.empty((len(weights), len(scorable)))
            for column, fold in zip(draws.T, scorable, strict=True):
                column[:] = auroc_draws(predict(forecasts, labels, fold), labels[fold.test], weights[:, fold.test])
            tested = len({model for fold in scorable for model in fold.test})
            scores.metrics[name] = estimate(name, mean_of_defined(draws), tested, if_undefined=why)
            values = {fold.name: value for fold, value in zip(scorable, draws[0].tolist(), strict=True)}
            scores.details["folds"][name] = {fold.name: values.get(fold.name) for fold in folds}
            advance(1)


def _add_thresholded(
    scores: Scores, models: pd.DataFrame, score: np.ndarray, threshold: float, weights: Weights
) -> None:
    reaches, accuracy, metrics = score >= threshold, models["ood_accuracy"].to_numpy(), scores.metrics
    for target in THRESHOLD_TARGETS:
        labels, among = targets(models)[target]
        for name, hits, of in ((f"precision_{target}", labels, reaches), (f"recall_{target}", reaches, labels)):
            metrics[name] = mean_where_defined(name, np.where(among & of, hits, np.nan), weights, "no such model")

    scores.details |= {"threshold": threshold, "gaps": {}}
    for name, among in (("ood_gap", converged(models)), ("ood_gap_deep", deep(models))):
        sides = among & reaches, among & ~reaches
        above, below = (ratio(weights @ (accuracy * side), weights @ side) for side in sides)
        why = "the threshold does not divide the models"
        metrics[name] = estimate(name, above - below, int(among.sum()), if_undefined=why)
        if metrics[name].value is not None:
            scores.details["gaps"][name] = {
                "models": [int(side.sum()) for side in sides],
                "ood_accuracy": [above[0], below[0]],
                "p_value": mannwhitneyu(*(accuracy[side] for side in sides)).pvalue,
            }
    metrics["correlation_deep"] = _spearman("correlation_deep", np.c_[score, accuracy], deep(models), weights)


def _spearman(name: str, pairs: np.ndarray, among: Mask, weights: Weights) -> Metric:
    def correlation(counts: np.ndarray) -> float:
        ranks = rankdata(pairs[among].repeat(counts.astype(int), axis=0), axis=0)
        first, second = (ranks - (len(ranks) + 1) / 2).T
        return float(ratio(first @ second, np.sqrt((first @ first) * (second @ second))))

    draws = np.array([correlation(counts) for counts in weights[:, among]])
    return estimate(name, draws, int(among.sum()), if_undefined="the deep models do not differ in it")
