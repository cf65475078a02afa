"""The settings of the forecasts."""

import math

from benchmark.errors import require, require_positive
from benchmark.methods.settings import MethodSettings, method_settings


@method_settings("forecast")
class ForecastSettings(MethodSettings):
    """The base of the settings below, and those of a forecaster that has none."""


@method_settings("head_forecast")
class HeadForecastSettings(ForecastSettings):
    """The settings of `HeadForecast`."""

    scorer: str = "hierarchical"
    """`hierarchical`, `detector`, `sign_matching`, or your own as `module.function`."""
    threshold: float = 0.8
    """The score from which a model counts as hierarchical."""

    def check(self) -> None:
        require(math.isfinite(self.threshold), f"method.threshold must be a finite number, not {self.threshold}.")


@method_settings("attention_statistics")
class AttentionStatisticsSettings(ForecastSettings):
    """The settings of `AttentionStatistics`."""

    trees: int = 300
    """The trees in the random forest."""

    def check(self) -> None:
        require_positive("method", trees=self.trees)
