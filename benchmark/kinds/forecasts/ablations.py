"""Ablation effects, grouped by the type that heads have on OOD strings."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from benchmark.evaluator.bootstrap import Weights, mean_where_defined
from benchmark.evaluator.metric import Metric
from benchmark.evaluator.paired import p_against_zero
from benchmark.kinds.forecasts.held_out import deep
from benchmark.kinds.forecasts.metrics import HEAD_TYPES
from benchmark.tasks.parentheses.heads import TYPICAL

NOTICEABLE = 0.01


def types_of(sign_matching: np.ndarray, detector: np.ndarray) -> np.ndarray:
    """Name the type of heads, or of models by their best heads, from these two shares."""
    matches, detects = sign_matching >= TYPICAL, detector >= TYPICAL
    return np.select([matches & detects, matches, detects], ["both", "sign_matching", "detector"], "neither")


def model_types(models: pd.DataFrame) -> np.ndarray:
    return types_of(models["ood_sign_matching"].to_numpy(), models["ood_detector"].to_numpy())


def effects(models: pd.DataFrame, column: str, kind: str, scope: str = "all") -> Float[np.ndarray, "model"]:
    """Return the effect on each deep model of this type, and NaN for the others.

    With the scope "each", a model's effect is the mean over its heads of this type, ablated one at a time.
    """
    if scope == "all":
        return np.where(deep(models) & (model_types(models) == kind), models[column], np.nan)
    heads = zip(*(models[f"{name}_by_head"] for name in (column, "ood_sign_matching", "ood_detector")), strict=True)
    chosen = [by_head[types_of(*shares) == kind] for by_head, *shares in heads]
    return np.where(deep(models), [of_type.mean() if len(of_type) else np.nan for of_type in chosen], np.nan)


def mean_effect(name: str, values: Float[np.ndarray, "model"], weights: Weights) -> tuple[Metric, float | None]:
    """Return the mean effect and its p-value against 0. A rare type has too few models for a test or an interval."""
    metric = mean_where_defined(name, values, weights, "no converged deep model is of this type")
    return metric, p_against_zero(metric)


def ablation_rows(models: pd.DataFrame, weights: Weights) -> Iterator[dict[str, Any]]:
    for scope, kind, ablation in product(("all", "each"), HEAD_TYPES, ("uniform", "mean")):
        ood, familiar = (effects(models, f"{split}_{ablation}_effect", kind, scope) for split in ("ood", "id"))
        if (chosen := np.isfinite(ood)).any():
            effect, p_value = mean_effect(f"ablation_{kind}", ood, weights)
            yield {
                "scope": scope,
                "type": kind,
                "ablation": ablation,
                "ood_accuracy": models["ood_accuracy"][chosen].mean(),
                "effect": effect.to_json(),
                "up": int((ood > NOTICEABLE).sum()),
                "down": int((ood < -NOTICEABLE).sum()),
                "p_value": p_value,
                "id_accuracy_after": (models["id_accuracy"] + familiar)[chosen].mean(),
            }
