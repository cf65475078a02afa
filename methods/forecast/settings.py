"""The settings of the forecasts."""

import math
from typing import Any

from benchmark.errors import require, require_positive
from benchmark.methods.settings import REQUIRED, MethodSettings, method_settings


@method_settings("forecast")
class ForecastSettings(MethodSettings):
    """Forecasts share none."""


@method_settings("head_forecast")
class HeadForecastSettings(ForecastSettings):
    version: Any = REQUIRED
    """Here it may be a string, which includes the digest of a user's scorer."""
    scorer: str = "hierarchical"
    """`hierarchical`, `detector`, `sign_matching`, or your own as `module.function`."""
    threshold: float = 0.8
    """The score from which a model counts as hierarchical."""

    def check(self) -> None:
        require(math.isfinite(self.threshold), f"method.threshold must be a finite number, not {self.threshold}.")


@method_settings("attention_statistics")
class AttentionStatisticsSettings(ForecastSettings):
    trees: int = 300
    """Of the random forest."""

    def check(self) -> None:
        require_positive("method", trees=self.trees)
