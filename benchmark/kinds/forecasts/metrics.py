"""The metrics of forecasts.

Deep models have two layers or more. All metrics but `converged` leave out unconverged models. Intervals resample the
models, with the fitted predictors held fixed. A random split is stratified, and tests on 4/9 of the models. A fold with
one class on either side is listed as unscorable, for all predictors alike.
"""

from __future__ import annotations

from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from benchmark.evaluator.catalogue import built_in, catalogue_of
from benchmark.evaluator.explained import Values
from benchmark.evaluator.metric import SIGNED, Metric, NotMeasuredError

if TYPE_CHECKING:
    from benchmark.kinds.forecasts.explained import ExplainedForecasts

DEFINITIONS = catalogue_of("forecasts")
metric = built_in("forecasts", "models")
of_population = partial(metric, better="neither", of_subject=True)
of_threshold = partial(metric, better="higher", ours=True, ranked=False)

# A short label, and what is predicted.
TARGETS = {
    "acc": ("OOD ≥ 0.5", "an OOD accuracy of 0.5 or more"),
    "rule": ("not first symbol", "an OOD accuracy of 0.5 or more by another rule than FIRST-SYMBOL"),
    "nested": ("NESTED", "the rule NESTED"),
    "nested_deep": ("NESTED, deep", "the rule NESTED, among the models of two layers or more"),
}
SCHEMES = {
    "random": ("random", "for the held-out models of 50 random splits"),
    "cell": ("new cell", "within each held-out pair of depth and weight decay"),
}
THRESHOLD_TARGETS = ("acc", "nested")
HEAD_TYPES = {
    "sign_matching": "sign-matching",
    "detector": "negative-depth detector",
    "both": "both",
    "neither": "neither",
}


@of_population("converged", label="Converged")
def converged(forecast: ExplainedForecasts) -> Values:
    """Models with an ID accuracy of 0.99 or more. The rest are set aside."""
    return forecast.converged


@of_population("nested_share", label="Deep models that are NESTED")
def nested_share(forecast: ExplainedForecasts) -> Values:
    """Their OOD accuracy is 0.8 or more."""
    return np.where(forecast.deep, forecast.targets["nested"].labels, np.nan)


@of_population("hierarchical_share", label="Deep models with an ID hierarchical head")
def hierarchical_share(forecast: ExplainedForecasts) -> Values:
    """By the published test."""
    return np.where(forecast.deep, forecast.has_hierarchical_head, np.nan)


def ablation_effect(forecast: ExplainedForecasts, head_type: str) -> Metric:
    """The change in OOD accuracy when all attention is made uniform, in deep models of this OOD type."""
    return forecast.ablation_effect(head_type)


for head_type in ("sign_matching", "detector", "neither"):
    of_population(
        f"ablation_{head_type}",
        label=f"Ablation effect, {HEAD_TYPES[head_type]}",
        meaning=ablation_effect.__doc__,
        bounds=SIGNED,
    )(partial(ablation_effect, head_type=head_type))


@of_population("ablation_agreement", label="Uniform against mean ablation", bounds=SIGNED)
def ablation_agreement(forecast: ExplainedForecasts) -> Metric:
    """Spearman's correlation of their effects on deep models.

    Mean ablation gives each head its mean pattern over the OOD strings.
    """
    return forecast.spearman(
        "ablation_agreement", forecast.models[["ood_uniform_effect", "ood_mean_effect"]].to_numpy()
    )


def auroc(forecast: ExplainedForecasts, name: str) -> Metric:
    return forecast.held_out[name]


HELD_OUT = {}
for (target, (label, what)), (scheme, (held, how)) in product(TARGETS.items(), SCHEMES.items()):
    metric(
        name := f"auroc_{target}_{scheme}",
        label=f"AUROC {label}, {held}",
        better="higher",
        meaning=f"Predicting {what}, {how}. Chance is 0.5.",
        ours=target != "acc",
        headline=target != "rule" and (target, scheme) != ("nested_deep", "cell"),
    )(partial(auroc, name=name))
    HELD_OUT[name] = DEFINITIONS[name]


def threshold_metrics(target: str) -> None:
    label, what = TARGETS[target]

    @of_threshold(
        f"precision_{target}",
        label=f"Precision, {label}",
        meaning=f"Of the models whose score reaches the threshold, those with {what}.",
    )
    def precision(forecast: ExplainedForecasts) -> Values:
        labels, among = forecast.targets[target]
        return _share(labels, among & forecast.reaches)

    @of_threshold(
        f"recall_{target}",
        label=f"Recall, {label}",
        meaning=f"Of the models with {what}, those whose score reaches the threshold.",
    )
    def recall(forecast: ExplainedForecasts) -> Values:
        labels, among = forecast.targets[target]
        return _share(forecast.reaches, among & labels)


for target in THRESHOLD_TARGETS:
    threshold_metrics(target)


@of_threshold("ood_gap", label="OOD gap", bounds=SIGNED, ours=False)
def ood_gap(forecast: ExplainedForecasts) -> Metric:
    """OOD accuracy of the models that reach the threshold, less the rest."""
    return forecast.gap("ood_gap", forecast.converged)


@of_threshold("ood_gap_deep", label="OOD gap, deep", bounds=SIGNED)
def ood_gap_deep(forecast: ExplainedForecasts) -> Metric:
    """The same among deep models."""
    return forecast.gap("ood_gap_deep", forecast.deep)


@of_threshold("correlation_deep", label="Correlation, deep", bounds=SIGNED)
def correlation_deep(forecast: ExplainedForecasts) -> Metric:
    """Spearman's, of score and OOD accuracy among deep models."""
    return forecast.spearman("correlation_deep", np.c_[forecast.head_score, forecast.models["ood_accuracy"]])


def _share(hits: np.ndarray, among: np.ndarray) -> Values:
    if not among.any():
        raise NotMeasuredError("no such model")
    return np.where(among, hits, np.nan)
