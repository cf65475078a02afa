"""Predicting for models that a predictor was not fitted to."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from sklearn.base import clone
from sklearn.model_selection import StratifiedShuffleSplit

from benchmark.evaluator.bootstrap import Draws, Weights, auc
from benchmark.kinds.forecasts.explanation import Forecasts
from benchmark.tasks.parentheses.rules import FIRST_SYMBOL, NESTED, UNCONVERGED

SPLITS, TRAINING_SHARE = 50, 5 / 9
Models = Int[np.ndarray, "model"]
Mask = Bool[np.ndarray, "model"]


class Target(NamedTuple):
    labels: Mask
    among: Mask


class Fold(NamedTuple):
    name: str
    train: Models
    test: Models

    def is_scorable(self, labels: Mask) -> bool:
        """Both sides need both classes. That holds for a rule that fits nothing too, so that all share their folds."""
        return all(len(set(labels[side])) == 2 for side in (self.train, self.test))


def converged(models: pd.DataFrame) -> Mask:
    return (models["rule"] != UNCONVERGED).to_numpy()


def deep(models: pd.DataFrame) -> Mask:
    return converged(models) & (models["layers"] > 1).to_numpy()


def targets(models: pd.DataFrame) -> dict[str, Target]:
    passes, rule = models["ood_accuracy"].to_numpy() >= 0.5, models["rule"].to_numpy()
    return {
        "acc": Target(passes, converged(models)),
        "rule": Target(passes & (rule != FIRST_SYMBOL), converged(models)),
        "nested": Target(rule == NESTED, converged(models)),
        "nested_deep": Target(rule == NESTED, deep(models)),
    }


def random_folds(target: Target) -> Iterator[Fold]:
    rows, labels = np.flatnonzero(target.among), target.labels[target.among]
    if np.bincount(labels, minlength=2).min() >= 2:
        splitter = StratifiedShuffleSplit(SPLITS, train_size=round(TRAINING_SHARE * len(rows)), random_state=0)
        for number, (train, test) in enumerate(splitter.split(rows, labels)):
            yield Fold(str(number), rows[train], rows[test])


def cell_folds(target: Target, models: pd.DataFrame) -> Iterator[Fold]:
    for (layers, decay), cell in models[target.among].groupby(["layers", "weight_decay"]):
        name, test = f"{layers} layer{'s' * int(layers > 1)}, decay {decay:g}", cell.index.to_numpy()
        yield Fold(name, np.setdiff1d(np.flatnonzero(target.among), test), test)


def predict(forecasts: Forecasts, labels: Mask, fold: Fold) -> Float[np.ndarray, "model"]:
    """Return the forecast for each of the fold's test models, whose labels play no part in it."""
    features = forecasts.features
    if forecasts.learner is None:
        return features[fold.test, 0]
    fitted = clone(forecasts.learner).fit(features[fold.train], labels[fold.train])
    return fitted.predict_proba(features[fold.test])[:, 1]


def auroc_draws(forecast: Float[np.ndarray, "model"], labels: Mask, weights: Weights) -> Draws:
    """Return the share of pairs of a positive and a negative model that are in order. A tie counts as half."""
    return auc(forecast, labels, ~labels, weights)
