"""The metrics of token sets."""

from benchmark.core.metrics.base import Definition

DEFINITIONS: dict[str, Definition] = {}
