"""The head rule of Li et al., "Can Interpretation Predict Behavior on Unseen Data?" (arXiv 2507.06445)."""

import math
from collections.abc import Callable
from numbers import Real
from pkgutil import resolve_name
from typing import Any

import numpy as np

from benchmark.errors import UserError, describe, require, require_choice
from benchmark.kinds.forecasts.explanation import Forecasts
from benchmark.methods.forecast.base import Forecaster, of_each_head
from benchmark.methods.forecast.scorers import SCORERS
from benchmark.methods.forecast.settings import HeadForecastSettings
from benchmark.tasks.parentheses.heads import Head
from benchmark.tasks.parentheses.members import InDistribution, Member
from benchmark.tasks.parentheses.task import PopulationTask
from benchmark.tasks.parentheses.transformer import Transformer


class HeadForecast(Forecaster, settings=HeadForecastSettings):
    """A model's forecast is the score of its best head, in any layer. Nothing is fitted."""

    def __post_init__(self) -> None:
        self._score = _find(self.scorer)

    def check_task(self, task: PopulationTask) -> None:
        """Try the scorer on an untrained head, so that a slip in it shows before the population is trained."""
        untrained = Member("untrained", 1, 1, 0.0, 0, 0, Transformer(1, 1, 4))
        self.score(*untrained.heads_on(task.data.load().id))

    def score(self, head: Head) -> float:
        value: Any = self._score(head)
        value = value.item() if getattr(value, "shape", None) == () else value
        require(
            isinstance(value, Real) and not math.isinf(value),
            f"method.scorer={self.scorer} must return one finite number for a head, or NaN for none. It returned "
            f"{f'an array of shape {tuple(value.shape)}' if hasattr(value, 'shape') else repr(value)[:60]}.",
        )
        return float(value)

    def explain(self, inputs: InDistribution, targets: None = None) -> Forecasts:
        scores = [np.array(of_heads) for of_heads in of_each_head(self.score, inputs)]
        for member, of_heads in zip(inputs.members, scores, strict=True):
            require(
                not np.isnan(of_heads).all(),
                f"method.scorer={self.scorer} gave NaN for every head of {member.name}. Each model needs a score.",
            )
        return Forecasts(
            np.array([[np.nanmax(of_heads)] for of_heads in scores]), head_scores=scores, threshold=self.threshold
        )


def _find(name: str) -> Callable[[Head], float]:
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
