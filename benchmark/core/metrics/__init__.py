"""A measured figure, what a metric means, and the catalogue of each kind's metrics."""

from benchmark.core.metrics.base import Definition, Direction, Metric, NotMeasuredError
from benchmark.core.metrics.catalogue import catalogues, define, metric

__all__ = ["Definition", "Direction", "Metric", "NotMeasuredError", "catalogues", "define", "metric"]
