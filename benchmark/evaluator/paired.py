"""Differences between two methods on the same examples, within one seed."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from benchmark.evaluator.bootstrap import Weights, estimate, mean_where_defined, undefined, with_interval
from benchmark.evaluator.catalogue import define
from benchmark.evaluator.inference import Estimate, Sample
from benchmark.evaluator.metric import Metric

Values = Float[np.ndarray, "example"]
RESAMPLES = 1000  # for a caller whose weights hold none


def paired_difference(name: str, first: Values, second: Values, weights: Weights) -> tuple[Metric, float | None]:
    """Return the mean of `first - second` where both are defined, and its p-value."""
    differences, why = first - second, "no example has a value for both"
    metric = mean_where_defined(name, differences, weights if len(weights) > 1 else RESAMPLES, why)
    of_two_rates = all(np.isin(side[np.isfinite(differences)], (0, 1)).all() for side in (first, second))
    metric = with_interval(metric, replace(define(name), of_two_rates=of_two_rates))
    return metric, p_against_zero(metric, of_two_rates=of_two_rates)


def difference(name: str, first: Metric, second: Metric) -> Metric:
    """Return `first - second` for two metrics on the same examples. They were resampled alike, so resamples pair up."""
    if first.value is None or second.value is None:
        return undefined(name, str(first.note or second.note))
    return estimate(name, np.append(first.value - second.value, first.resamples - second.resamples), first.n)


def p_against_zero(metric: Metric, *, of_two_rates: bool = False) -> float | None:
    """Return a difference's two-sided p-value, uncorrected. It is below 0.05 just if the interval leaves out 0."""
    if metric.value is None:
        return None
    found = Estimate.of(Sample.of([metric], may_be_rate=False))
    return (found.between_rates() if of_two_rates else found).p_value()
