"""Statistics over a population of models: what is forecast, held-out prediction, and the effects of ablation.

`models` is always the subject's table with a row for each model.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from sklearn.base import clone
from sklearn.model_selection import StratifiedShuffleSplit

from benchmark.evaluator.bootstrap import Weights, mean_where_defined, p_against_zero
from benchmark.evaluator.inference import FEWEST_UNITS
from benchmark.evaluator.metric import Metric
from benchmark.kinds.forecasts.explanation import Forecasts
from benchmark.tasks.parentheses.heads import TYPICAL
from benchmark.tasks.parentheses.strings import FIRST_SYMBOL, NESTED, UNCONVERGED

SPLITS = 50
TRAINING_SHARE = 5 / 9
Models = Int[np.ndarray, "model"]
Mask = Bool[np.ndarray, "model"]

NOTICEABLE = 0.01  # a change in accuracy
# The types of head, by what they attend to on OOD strings, with their names in tables.
HEAD_TYPES = {
    "sign_matching": "sign-matching",
    "detector": "negative-depth detector",
    "both": "both",
    "neither": "neither",
}


class Target(NamedTuple):
    """A yes-or-no property to forecast: each model's label, and the models among which it is judged."""

    labels: Mask
    among: Mask


class Fold(NamedTuple):
    """A split of the models: a predictor is fitted to the rows `train`, and judged on the rows `test`."""

    name: str
    train: Models
    test: Models

    def is_scorable(self, labels: Mask) -> bool:
        """Return whether both sides have both classes. Even a rule that fits nothing needs that, to share its folds."""
        return all(len(set(labels[side])) == 2 for side in (self.train, self.test))


def converged(models: pd.DataFrame) -> Mask:
    """Mark the models that have learnt the task in distribution."""
    return (models["rule"] != UNCONVERGED).to_numpy()


def deep(models: pd.DataFrame) -> Mask:
    """Mark the converged models of two layers or more."""
    return converged(models) & (models["layers"] > 1).to_numpy()


def targets(models: pd.DataFrame) -> dict[str, Target]:
    """Return each property that is forecast, by the name that it has in the keys of the metrics."""
    passes = models["ood_accuracy"].to_numpy() >= 0.5
    rule = models["rule"].to_numpy()
    return {
        "acc": Target(passes, converged(models)),
        "rule": Target(passes & (rule != FIRST_SYMBOL), converged(models)),
        "nested": Target(rule == NESTED, converged(models)),
        "nested_deep": Target(rule == NESTED, deep(models)),
    }


def random_folds(target: Target) -> Iterator[Fold]:
    """Yield 50 stratified random splits, or none if a class has fewer than two models."""
    rows, labels = np.flatnonzero(target.among), target.labels[target.among]
    if np.bincount(labels, minlength=2).min() >= 2:
        splitter = StratifiedShuffleSplit(SPLITS, train_size=round(TRAINING_SHARE * len(rows)), random_state=0)
        for number, (train, test) in enumerate(splitter.split(rows, labels)):
            yield Fold(str(number), rows[train], rows[test])


def cell_folds(target: Target, models: pd.DataFrame) -> Iterator[Fold]:
    """Yield a fold for each pair of depth and weight decay, which holds out all models that have it."""
    for (layers, decay), cell in models[target.among].groupby(["layers", "weight_decay"]):
        test = cell.index.to_numpy()
        yield Fold(f"{depth_name(layers)}, decay {decay:g}", np.setdiff1d(np.flatnonzero(target.among), test), test)


def depth_name(layers: int) -> str:
    """Return "1 layer", "2 layers" and so on."""
    return f"{layers} layers" if layers > 1 else f"{layers} layer"


def predict(forecasts: Forecasts, labels: Mask, fold: Fold) -> Float[np.ndarray, "model"]:
    """Return the forecast for each of the fold's test models, whose labels play no part in it."""
    features = forecasts.features
    if forecasts.learner is None:
        return features[fold.test, 0]
    fitted = clone(forecasts.learner).fit(features[fold.train], labels[fold.train])
    return fitted.predict_proba(features[fold.test])[:, 1]


def types_of(sign_matching: np.ndarray, detector: np.ndarray) -> np.ndarray:
    """Return the type of each head, or of each model's best heads, from its scores in the two tests."""
    matches, detects = sign_matching >= TYPICAL, detector >= TYPICAL
    return np.select([matches & detects, matches, detects], ["both", "sign_matching", "detector"], "neither")


def model_types(models: pd.DataFrame) -> np.ndarray:
    """Return each model's type, by its best heads on OOD strings."""
    return types_of(models["ood_sign_matching"].to_numpy(), models["ood_detector"].to_numpy())


def effects(models: pd.DataFrame, column: str, head_type: str, scope: str = "all") -> Float[np.ndarray, "model"]:
    """Return the ablation effect in `column` for each deep model of this type, and NaN for the other models.

    With the `scope` "all", all heads are ablated at once. With "each", a model's effect is the mean over its heads of
    this type, ablated one at a time.
    """
    if scope == "all":
        return np.where(deep(models) & (model_types(models) == head_type), models[column], np.nan)
    heads = zip(*(models[f"{name}_by_head"] for name in (column, "ood_sign_matching", "ood_detector")), strict=True)
    chosen = [by_head[types_of(*shares) == head_type] for by_head, *shares in heads]
    return np.where(deep(models), [of_type.mean() if len(of_type) else np.nan for of_type in chosen], np.nan)


def mean_effect(name: str, values: Float[np.ndarray, "model"], weights: Weights) -> tuple[Metric, float | None]:
    """Return the mean effect as the metric `name`, and its p-value. A rare type has too few models for a test."""
    metric = mean_where_defined(name, values, weights, "no converged deep model is of this type")
    return metric, p_against_zero(metric)


def ablation_rows(models: pd.DataFrame, weights: Weights) -> Iterator[dict[str, Any]]:
    """Yield a row of the ablation table for each scope, type of head and way of ablating that some model has."""
    for scope, head_type, ablation in product(("all", "each"), HEAD_TYPES, ("uniform", "mean")):
        ood, in_distribution = (
            effects(models, f"{split}_{ablation}_effect", head_type, scope) for split in ("ood", "id")
        )
        chosen = np.isfinite(ood)
        if chosen.any():
            effect, p_value = mean_effect(f"ablation_{head_type}", ood, weights)
            yield {
                "scope": scope,
                "type": head_type,
                "ablation": ablation,
                "ood_accuracy": models["ood_accuracy"][chosen].mean(),
                "effect": effect.to_json(),
                "up": int((ood > NOTICEABLE).sum()),
                "down": int((ood < -NOTICEABLE).sum()),
                "p_value": p_value,
                "id_accuracy_after": (models["id_accuracy"] + in_distribution)[chosen].mean(),
            }


def gap_p_value(gap: Metric, sides: Sequence[int]) -> float | None:
    """Return the p-value of a gap between two groups with the sizes `sides`, or None if either is too small."""
    return p_against_zero(gap) if min(sides) >= FEWEST_UNITS else None
