"""`ExplainedForecasts`, which a metric of forecasts is given, and the example heads that its page draws."""

from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.stats import rankdata

from benchmark.errors import require
from benchmark.evaluator.bootstrap import auc, estimate, mean_of_defined, ratio
from benchmark.evaluator.explained import Explained
from benchmark.evaluator.metric import Metric, NotMeasuredError
from benchmark.kinds.forecasts.explanation import Forecasts
from benchmark.kinds.forecasts.statistics import (
    Mask,
    ablation_rows,
    cell_folds,
    converged,
    deep,
    effects,
    gap_p_value,
    mean_effect,
    model_types,
    predict,
    random_folds,
    targets,
)
from benchmark.progress import progress
from benchmark.tasks.parentheses.heads import TYPICAL, is_mixed
from benchmark.tasks.parentheses.strings import spell
from benchmark.tasks.parentheses.subject import Population

# Why an AUROC has no value, by the way of splitting.
UNSCORABLE = {
    "random": "too few converged models in one of the two classes",
    "cell": "no cell holds both classes while the other cells do too",
}


class ExplainedForecasts(Explained):
    """What a metric of forecasts is given: a forecast beside how the models turned out.

    An example is a model, and `models` has a row for each. Intervals resample the models, and keep the fitted
    predictors.
    """

    explanation: Forecasts

    explanation_type = Forecasts
    no_value = "no converged model has two layers or more"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.models = models = self.subject.examples
        _check_features(self.explanation, len(models))
        self.converged = converged(models)
        self.deep = deep(models)
        self.targets = targets(models)
        self.has_hierarchical_head = models["id_hierarchical"].to_numpy() >= TYPICAL

    @property
    def head_score(self) -> Float[np.ndarray, "model"]:
        """Each model's one feature, for a forecast that is a score with a threshold."""
        if self.explanation.threshold is None:
            raise NotMeasuredError("the forecast is no score with a threshold")
        return self.explanation.features[:, 0]

    @property
    def reaches(self) -> Mask:
        """Whether each model's score reaches the threshold."""
        return self.head_score >= self.explanation.threshold

    def ablation_effect(self, head_type: str) -> Metric:
        """Return the mean change in OOD accuracy under uniform attention, for the deep models of one type."""
        changes = effects(self.models, "ood_uniform_effect", head_type)
        return mean_effect(f"ablation_{head_type}", changes, self.weights)[0]

    @cached_property
    def held_out(self) -> dict[str, Metric]:
        """Each AUROC by its metric's name, as a mean over folds. It records that of every fold, or None."""
        runs = [
            (f"auroc_{name}_{scheme}", UNSCORABLE[scheme], target.labels, list(folds))
            for name, target in self.targets.items()
            for scheme, folds in (("random", random_folds(target)), ("cell", cell_folds(target, self.models)))
        ]
        metrics = {}
        self.scores.details["folds"] = {}
        with progress("Predicting for held-out models", len(runs)) as advance:
            for name, why, labels, folds in runs:
                scorable = [fold for fold in folds if fold.is_scorable(labels)]
                draws = np.empty((len(self.weights), len(scorable)))
                for column, fold in zip(draws.T, scorable, strict=True):
                    forecast = predict(self.explanation, labels, fold)
                    column[:] = auc(forecast, labels[fold.test], ~labels[fold.test], self.weights[:, fold.test])
                tested = len({model for fold in scorable for model in fold.test})
                metrics[name] = estimate(name, mean_of_defined(draws), tested, if_undefined=why)
                values = {fold.name: value for fold, value in zip(scorable, draws[0].tolist(), strict=True)}
                self.scores.details["folds"][name] = {fold.name: values.get(fold.name) for fold in folds}
                advance(1)
        return metrics

    def gap(self, name: str, among: Mask) -> Metric:
        """Return the OOD accuracy of the models `among` that reach the threshold, minus that of the others."""
        accuracy = self.models["ood_accuracy"].to_numpy()
        sides = among & self.reaches, among & ~self.reaches
        sizes = [int(side.sum()) for side in sides]
        above, below = (ratio(self.weights @ (accuracy * side), self.weights @ side) for side in sides)
        gap = estimate(name, above - below, int(among.sum()), if_undefined="the threshold does not divide the models")
        if gap.value is not None:
            self.scores.details["gaps"][name] = {
                "models": sizes,
                "ood_accuracy": [above[0], below[0]],
                "p_value": gap_p_value(gap, sizes),
            }
        return gap

    def spearman(self, name: str, pairs: Float[np.ndarray, "model 2"]) -> Metric:
        """Return the metric `name` as the rank correlation of the two columns of `pairs`, among deep models."""

        def correlation(counts: np.ndarray) -> float:
            ranks = rankdata(pairs[self.deep].repeat(counts.astype(int), axis=0), axis=0)
            first, second = (ranks - (len(ranks) + 1) / 2).T
            return float(ratio(first @ second, np.sqrt((first @ first) * (second @ second))))

        draws = np.array([correlation(counts) for counts in self.weights[:, self.deep]])
        return estimate(name, draws, int(self.deep.sum()), if_undefined="the deep models do not differ in it")

    def summarise(self) -> None:
        """Record the ablation table, the threshold, and each model's type and head scores."""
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

    def describe(self) -> None:
        self.scores.details["exhibits"] = example_heads(self.subject, self.explanation)


def _check_features(forecasts: Forecasts, models: int) -> None:
    shape = np.shape(forecasts.features)
    require(
        len(shape) == 2 and shape[0] == models,
        f"Forecasts.features needs {models} rows, one for each model, not the shape {shape}.",
    )
    require(np.isfinite(forecasts.features).all(), "Forecasts.features must be finite.")
    require(forecasts.learner is not None or shape[1] == 1, f"Forecasts with {shape[1]} features need a learner.")


def example_heads(population: Population, forecasts: Forecasts) -> list[dict[str, Any]]:
    """Return the attention of the best-scoring head, and of the clearest head of each OOD type, on one string.

    That is the first ID or OOD string that has both negative and other depths.
    """
    models, data = population.examples, population.data
    wanted = [
        ("The best-scoring head", forecasts.head_scores or models["id_hierarchical_by_head"], -np.inf, "id"),
        ("A negative-depth detector", models["ood_detector_by_head"], TYPICAL, "ood"),
        ("A sign-matching head", models["ood_sign_matching_by_head"], TYPICAL, "ood"),
    ]
    shown = []
    for title, by_head, lowest_score, split in wanted:
        strings = getattr(data, split)
        candidates = [
            (score, row, number)
            for row in np.flatnonzero(converged(models))
            for number, score in enumerate(by_head[row])
            if score >= lowest_score
        ]
        if candidates and is_mixed(strings).any():
            score, row, number = max(candidates)
            member = population.familiar.members[row]
            head = member.heads_on(strings[is_mixed(strings)][:1])[number]
            (text,) = spell(head.steps)
            shown.append(
                {
                    "title": title,
                    "model": member.name,
                    "layer": head.layer,
                    "head": head.index,
                    "score": float(score),
                    "split": split,
                    "text": text,
                    "depths": head.depths[0, : len(text)].tolist(),
                    "attention": head.on_symbols[0, : len(text)].tolist(),
                }
            )
    return shown
