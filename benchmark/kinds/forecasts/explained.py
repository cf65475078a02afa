"""A forecast beside how the models turned out. Intervals resample the models, and keep the fits."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.stats import rankdata

from benchmark.errors import require
from benchmark.evaluator.bootstrap import estimate, mean_of_defined, ratio
from benchmark.evaluator.explained import Explained
from benchmark.evaluator.metric import Definition, Metric, NotMeasuredError
from benchmark.evaluator.scores import Scores
from benchmark.evaluator.settings import EvaluatorSettings
from benchmark.kinds.forecasts.ablations import ablation_rows, effects, mean_effect, model_types
from benchmark.kinds.forecasts.differences import auroc_contrasts, gap_p_value
from benchmark.kinds.forecasts.example_heads import exhibits
from benchmark.kinds.forecasts.explanation import Forecasts
from benchmark.kinds.forecasts.held_out import (
    Mask,
    auroc_draws,
    cell_folds,
    converged,
    deep,
    predict,
    random_folds,
    targets,
)
from benchmark.progress import progress
from benchmark.tasks.parentheses.heads import TYPICAL

UNSCORABLE = {
    "random": "too few converged models in one of the two classes",
    "cell": "no cell holds both classes while the other cells do too",
}


class ExplainedForecasts(Explained):
    """What a metric of forecasts is given. `models` has a row for each model, and an example is a model."""

    no_value = "no converged model has two layers or more"

    def __init__(
        self,
        subject: Any,
        explainer: Any,
        explanation: Forecasts,
        settings: EvaluatorSettings,
        extras: Sequence[str] | None = (),
    ) -> None:
        super().__init__(subject, explainer, explanation, settings, extras)
        self.models = models = subject.examples
        _check(explanation, len(models))
        self.converged, self.deep, self.targets = converged(models), deep(models), targets(models)
        self.has_hierarchical_head = models["id_hierarchical"].to_numpy() >= TYPICAL

    @property
    def head_score(self) -> Float[np.ndarray, "model"]:
        if self.explanation.threshold is None:
            raise NotMeasuredError("the forecast is no score with a threshold")
        return self.explanation.features[:, 0]

    @property
    def reaches(self) -> Mask:
        return self.head_score >= self.explanation.threshold

    def ablation_effect(self, head_type: str) -> Metric:
        changes = effects(self.models, "ood_uniform_effect", head_type)
        return mean_effect(f"ablation_{head_type}", changes, self.weights)[0]

    @cached_property
    def held_out(self) -> dict[str, Metric]:
        """Each mean AUROC. The details get that of every fold: None for one that cannot be scored."""
        runs = [
            (f"auroc_{name}_{scheme}", UNSCORABLE[scheme], target.labels, list(folds))
            for name, target in self.targets.items()
            for scheme, folds in (("random", random_folds(target)), ("cell", cell_folds(target, self.models)))
        ]
        metrics, self.scores.details["folds"] = {}, {}
        with progress("Predicting for held-out models", len(runs)) as advance:
            for name, why, labels, folds in runs:
                scorable = [fold for fold in folds if fold.is_scorable(labels)]
                draws = np.empty((len(self.weights), len(scorable)))
                for column, fold in zip(draws.T, scorable, strict=True):
                    forecast = predict(self.explanation, labels, fold)
                    column[:] = auroc_draws(forecast, labels[fold.test], self.weights[:, fold.test])
                tested = len({model for fold in scorable for model in fold.test})
                metrics[name] = estimate(name, mean_of_defined(draws), tested, if_undefined=why)
                values = {fold.name: value for fold, value in zip(scorable, draws[0].tolist(), strict=True)}
                self.scores.details["folds"][name] = {fold.name: values.get(fold.name) for fold in folds}
                advance(1)
        return metrics

    def gap(self, name: str, among: Mask) -> Metric:
        accuracy, sides = self.models["ood_accuracy"].to_numpy(), (among & self.reaches, among & ~self.reaches)
        above, below = (ratio(self.weights @ (accuracy * side), self.weights @ side) for side in sides)
        gap = estimate(name, above - below, int(among.sum()), if_undefined="the threshold does not divide the models")
        if gap.value is not None:
            self.scores.details["gaps"][name] = {
                "models": [int(side.sum()) for side in sides],
                "ood_accuracy": [above[0], below[0]],
                "p_value": gap_p_value(gap, [int(side.sum()) for side in sides]),
            }
        return gap

    def spearman(self, name: str, pairs: Float[np.ndarray, "model 2"]) -> Metric:
        """Return the rank correlation among deep models."""

        def correlation(counts: np.ndarray) -> float:
            ranks = rankdata(pairs[self.deep].repeat(counts.astype(int), axis=0), axis=0)
            first, second = (ranks - (len(ranks) + 1) / 2).T
            return float(ratio(first @ second, np.sqrt((first @ first) * (second @ second))))

        draws = np.array([correlation(counts) for counts in self.weights[:, self.deep]])
        return estimate(name, draws, int(self.deep.sum()), if_undefined="the deep models do not differ in it")

    def score(self, definitions: Mapping[str, Definition]) -> Scores:
        models, forecasts = self.models, self.explanation
        self.scores.details["ablations"] = list(ablation_rows(models, self.weights))
        if forecasts.threshold is not None:
            self.scores.details |= {"threshold": forecasts.threshold, "gaps": {}}
        has_heads = forecasts.head_scores is not None
        self.scores.explanation = {
            "head_type": model_types(models),
            "head_score": forecasts.features[:, 0] if has_heads else models["id_hierarchical"],
            "head_scores": forecasts.head_scores if has_heads else models["id_hierarchical_by_head"],
        }
        return super().score(definitions)

    def describe(self) -> None:
        self.scores.details["exhibits"] = exhibits(self.subject, self.explanation)


def contrasts(scores: Scores, control: Scores) -> dict[str, dict[str, Any]]:
    """Return each AUROC less the control's, paired by model, with its p-value."""
    return auroc_contrasts(scores.metrics, control.metrics)


def _check(forecasts: Forecasts, models: int) -> None:
    shape = np.shape(forecasts.features)
    require(
        len(shape) == 2 and shape[0] == models, f"Forecasts.features needs {models} rows, one a model: not {shape}."
    )
    require(np.isfinite(forecasts.features).all(), "Forecasts.features must be finite.")
    require(forecasts.learner is not None or shape[1] == 1, f"Forecasts with {shape[1]} features need a learner.")
