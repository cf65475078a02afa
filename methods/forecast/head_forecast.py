"""The head rule of Li et al., "Can Interpretation Predict Behavior on Unseen Data?" (arXiv 2507.06445)."""

import math
from collections.abc import Callable
from numbers import Real
from pkgutil import resolve_name
from typing import Any

import numpy as np

from benchmark.errors import UserError, describe, require, require_choice
from benchmark.kinds.forecasts.explanation import Forecasts
from benchmark.methods.forecast.base import Forecaster, measure_heads
from benchmark.methods.forecast.scorers import SCORERS
from benchmark.methods.forecast.settings import HeadForecastSettings
from benchmark.tasks.parentheses.heads import Head
from benchmark.tasks.parentheses.members import InDistribution, Member, Transformer
from benchmark.tasks.parentheses.task import PopulationTask


class HeadForecast(Forecaster):
    """Li et al. (2025): a model's forecast is the score of its best head, in any layer. Nothing is fitted."""

    settings: HeadForecastSettings
    uses_seed = False

    def __init__(self, seed: int = 0, **settings: Any) -> None:
        super().__init__(seed, **settings)
        self._score = _find_scorer(self.settings.scorer)

    def check_task(self, task: PopulationTask) -> None:
        """Try the scorer on an untrained head, so that a slip in it shows before the population is trained."""
        untrained = Member("untrained", 1, 1, 0.0, 0, 0, Transformer(1, 1, 4))
        self.score(*untrained.heads_on(task.data.load().id))

    def score(self, head: Head) -> float:
        """Return the scorer's value for a head, and refuse anything but one finite number or NaN."""
        value: Any = self._score(head)
        if getattr(value, "shape", None) == ():
            value = value.item()
        if not isinstance(value, Real) or math.isinf(value):
            returned = f"an array of shape {tuple(value.shape)}" if hasattr(value, "shape") else repr(value)[:60]
            raise UserError(
                f"method.scorer={self.settings.scorer} must return one finite number for a head, or NaN for none. "
                f"It returned {returned}."
            )
        return float(value)

    def explain(self, inputs: InDistribution, targets: None = None) -> Forecasts:
        scores = [np.array(head_scores) for head_scores in measure_heads(self.score, inputs)]
        for member, head_scores in zip(inputs.members, scores, strict=True):
            require(
                not np.isnan(head_scores).all(),
                f"method.scorer={self.settings.scorer} gave NaN for every head of {member.name}. "
                "Each model needs a score.",
            )
        best = np.array([[np.nanmax(head_scores)] for head_scores in scores])
        return Forecasts(best, head_scores=scores, threshold=self.settings.threshold)


def _find_scorer(name: str) -> Callable[[Head], float]:
    """Return a built-in scorer by its name, or import a user's `module.function`."""
    if "." not in name:
        require_choice("method.scorer", name, [*SCORERS, "or your own as module.function"])
        return SCORERS[name]
    try:
        scorer = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import method.scorer={name} ({describe(error)}). Write it as module.function, with the module in "
            "the working directory, in --config-dir or on PYTHONPATH."
        ) from None
    require(callable(scorer), f"method.scorer={name} is not a function. Write it as module.function.")
    return scorer
