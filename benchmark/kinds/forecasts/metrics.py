"""The metrics of forecasts.

ID is in distribution, and OOD out of it. Deep models have two layers or more. All metrics but `converged` leave out
unconverged models. Intervals resample the models, with the fitted predictors held fixed. A random split is stratified,
and tests on 4/9 of the models. A fold with one class on either side is listed as unscorable, for all predictors alike.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmark.evaluator.bootstrap import Values, difference, p_against_zero
from benchmark.evaluator.catalogue import built_in_metric, catalogue_of
from benchmark.evaluator.metric import SIGNED, Metric, NotMeasuredError

if TYPE_CHECKING:
    from benchmark.kinds.forecasts.explained import ExplainedForecasts

DEFINITIONS = catalogue_of("forecasts")
metric = built_in_metric("forecasts", "models")
of_population = partial(metric, better="neither", of_subject=True)
of_threshold = partial(metric, better="higher", ours=True, ranked=False)

# A short label, and what is predicted.
TARGETS = {
    "acc": ("OOD ≥ 0.5", "an OOD accuracy of 0.5 or more"),
    "rule": ("not first symbol", "an OOD accuracy of 0.5 or more by another rule than FIRST-SYMBOL"),
    "nested": ("NESTED", "the rule NESTED"),
    "nested_deep": ("NESTED, deep", "the rule NESTED, among the models of two layers or more"),
}
# A short label, and which models are held out.
SCHEMES = {
    "random": ("random", "for the held-out models of 50 random splits"),
    "cell": ("new cell", "within each held-out pair of depth and weight decay"),
}
THRESHOLD_TARGETS = ("acc", "nested")


@of_population("converged", label="Converged")
def converged(forecast: ExplainedForecasts) -> Values:
    """Share of models with an ID accuracy of 0.99 or more. The others are set aside."""
    return forecast.converged


@of_population("nested_share", label="Deep models that are NESTED")
def nested_share(forecast: ExplainedForecasts) -> Values:
    """Share of deep models that follow the rule NESTED: their OOD accuracy is 0.8 or more."""
    return np.where(forecast.deep, forecast.targets["nested"].labels, np.nan)


@of_population("hierarchical_share", label="Deep models with an ID hierarchical head")
def hierarchical_share(forecast: ExplainedForecasts) -> Values:
    """Share of deep models with a head that passes the published test for hierarchy on ID strings."""
    return np.where(forecast.deep, forecast.has_hierarchical_head, np.nan)


def ablation_effect(forecast: ExplainedForecasts, head_type: str) -> Metric:
    """Change in OOD accuracy when all attention is made uniform, in deep models whose heads are of this type."""
    return forecast.ablation_effect(head_type)


for head_type, type_name in (
    ("sign_matching", "sign-matching"),
    ("detector", "negative-depth detector"),
    ("neither", "neither"),
):
    of_population(
        f"ablation_{head_type}",
        label=f"Ablation effect, {type_name}",
        meaning=ablation_effect.__doc__,
        bounds=SIGNED,
    )(partial(ablation_effect, head_type=head_type))


@of_population("ablation_agreement", label="Uniform against mean ablation", bounds=SIGNED)
def ablation_agreement(forecast: ExplainedForecasts) -> Metric:
    """Spearman's correlation between the effects of uniform and of mean ablation, among deep models.

    Mean ablation gives each head its mean pattern over the OOD strings.
    """
    return forecast.spearman(
        "ablation_agreement", forecast.models[["ood_uniform_effect", "ood_mean_effect"]].to_numpy()
    )


def auroc(forecast: ExplainedForecasts, name: str) -> Metric:
    """Return one of the held-out AUROCs, which are computed together."""
    return forecast.held_out[name]


HELD_OUT = {}  # the definitions of the AUROCs
for (target, (label, what)), (scheme, (held, how)) in product(TARGETS.items(), SCHEMES.items()):
    name = f"auroc_{target}_{scheme}"
    metric(
        name,
        label=f"AUROC {label}, {held}",
        better="higher",
        meaning=f"AUROC of predicting {what}, {how}. Chance is 0.5.",
        ours=target != "acc",
        headline=target != "rule" and (target, scheme) != ("nested_deep", "cell"),
    )(partial(auroc, name=name))
    HELD_OUT[name] = DEFINITIONS[name]


def define_threshold_metrics(target: str) -> None:
    """Define the precision and the recall with which a score's threshold predicts one of the `TARGETS`."""
    label, what = TARGETS[target]

    @of_threshold(
        f"precision_{target}",
        label=f"Precision, {label}",
        meaning=f"Of the models whose score reaches the threshold, the share with {what}.",
    )
    def precision(forecast: ExplainedForecasts) -> Values:
        labels, among = forecast.targets[target]
        return _share(labels, among & forecast.reaches)

    @of_threshold(
        f"recall_{target}",
        label=f"Recall, {label}",
        meaning=f"Of the models with {what}, the share whose score reaches the threshold.",
    )
    def recall(forecast: ExplainedForecasts) -> Values:
        labels, among = forecast.targets[target]
        return _share(forecast.reaches, among & labels)


for target in THRESHOLD_TARGETS:
    define_threshold_metrics(target)


@of_threshold("ood_gap", label="OOD gap", bounds=SIGNED, ours=False)
def ood_gap(forecast: ExplainedForecasts) -> Metric:
    """OOD accuracy of the models whose score reaches the threshold, minus that of the others."""
    return forecast.gap("ood_gap", forecast.converged)


@of_threshold("ood_gap_deep", label="OOD gap, deep", bounds=SIGNED)
def ood_gap_deep(forecast: ExplainedForecasts) -> Metric:
    """OOD accuracy of the deep models whose score reaches the threshold, minus that of the other deep ones."""
    return forecast.gap("ood_gap_deep", forecast.deep)


@of_threshold("correlation_deep", label="Correlation, deep", bounds=SIGNED)
def correlation_deep(forecast: ExplainedForecasts) -> Metric:
    """Spearman's correlation between the score and OOD accuracy, among deep models."""
    return forecast.spearman("correlation_deep", np.c_[forecast.head_score, forecast.models["ood_accuracy"]])


def auroc_contrasts(metrics: Mapping[str, Metric], control: Mapping[str, Metric]) -> dict[str, dict[str, Any]]:
    """Return each AUROC of a method minus that of a control, paired by model, with its p-value."""
    contrasts = {}
    for name in HELD_OUT:
        if metrics[name].resamples is not None and control[name].resamples is not None:
            gap = replace(difference(f"{name}_difference", metrics[name], control[name]), better=metrics[name].better)
            contrasts[name] = {"difference": gap.to_json(), "p_value": p_against_zero(gap)}
    return contrasts


def _share(hits: np.ndarray, among: np.ndarray) -> Values:
    if not among.any():
        raise NotMeasuredError("no such model")
    return np.where(among, hits, np.nan)
