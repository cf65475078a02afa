"""Differences between two methods on the same examples."""

import numpy as np
from jaxtyping import Float

from benchmark.core.metrics import Metric
from benchmark.core.statistics import Weights, estimate, mean_where_defined, undefined

Values = Float[np.ndarray, "example"]


def paired_difference(name: str, first: Values, second: Values, weights: Weights) -> tuple[Metric, float | None]:
    """Return the mean of `first - second` where both are defined, and the p-value of Wilcoxon's signed-rank test."""
    from scipy.stats import wilcoxon

    differences = first - second
    metric = mean_where_defined(name, differences, weights, "no example has a value for both")
    if metric.value is None:
        return metric, None
    unequal = differences[np.isfinite(differences) & (differences != 0)]
    return metric, float(wilcoxon(unequal).pvalue) if len(unequal) else 1.0


def difference(name: str, first: Metric, second: Metric) -> Metric:
    """Return `first - second` for two metrics on the same examples. They were resampled alike, so resamples pair up."""
    if first.value is None or second.value is None:
        return undefined(name, str(first.note or second.note))
    return estimate(name, np.append(first.value - second.value, first.resamples - second.resamples), first.n)
