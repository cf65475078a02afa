"""The metrics of forecasts."""

from benchmark.core.metrics.base import Definition

DEFINITIONS: dict[str, Definition] = {}
