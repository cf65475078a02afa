"""A stored result's intervals by today's procedure, whichever release computed it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from benchmark.evaluator.bootstrap import with_interval
from benchmark.evaluator.metric import Metric
from benchmark.results.record import DamagedResultError, Result


def restated(result: Result, resamples: Mapping[str, np.ndarray] | None = None, *, controls: bool = True) -> Result:
    """Return the result with each metric's resamples, and the interval that they give. A damaged one stays as it is."""
    try:
        columns = result.resample_columns() if resamples is None and result.metrics else resamples or {}
    except DamagedResultError:
        return result

    def restate(metrics: dict[str, Metric], prefix: str = "") -> dict[str, Metric]:
        return {
            name: with_interval(replace(metric, resamples=columns.get(prefix + name)), result.define(name))
            for name, metric in metrics.items()
        }

    of_controls = {name: restate(metrics, f"{name}/") for name, metrics in result.controls.items() if controls}
    return replace(result, metrics=restate(result.metrics), controls=result.controls | of_controls)
