"""The metrics of translations."""

from benchmark.core.metrics.base import Definition

DEFINITIONS: dict[str, Definition] = {}
