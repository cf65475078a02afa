"""The metrics of predicted maps."""

from benchmark.core.metrics.base import Definition

DEFINITIONS: dict[str, Definition] = {}
