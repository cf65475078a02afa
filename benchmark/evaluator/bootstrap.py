"""The bootstrap: computes a statistic on the examples and on resamples of them, and makes a `Metric` of it.

A statistic is computed once for each *draw*, a row of a weight matrix that says how often each example counts. Draw 0
is the sample itself, and the others are resamples. All methods get the same draws, so their differences are paired.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from benchmark.evaluator.catalogue import define
from benchmark.evaluator.inference import FEWEST_UNITS, Estimate, Sample, interval_of
from benchmark.evaluator.metric import Definition, Metric

Values = Float[np.ndarray, "example"]
Weights = Float[np.ndarray, "draw example"]
Draws = Float[np.ndarray, "draw"]
DRAWS_AT_ONCE = 16

FALLBACK_RESAMPLES = 1000  # for a paired difference whose weights hold no resamples


def bootstrap_weights(examples: int, resamples: int) -> Weights:
    """Return how often each example counts in each draw. The result is the same in every call."""
    return next(weight_blocks(examples, resamples, 1 + resamples))


def weight_blocks(examples: int, resamples: int, draws: int) -> Iterator[Weights]:
    """Yield the rows of `bootstrap_weights`, `draws` at a time, without ever holding them all."""
    generator = np.random.default_rng(0)
    for start in range(0, 1 + resamples, draws):
        block = np.ones((min(draws, 1 + resamples - start), examples))
        resampled = block[1:] if start == 0 else block  # the first draw is the sample itself
        for draw in resampled:
            draw[:] = np.bincount(generator.integers(examples, size=examples), minlength=examples)
        yield block


def split_draws(weights: "Weights | CompactWeights", draws: int) -> Iterator[Weights]:
    """Yield existing weights `draws` rows at a time, to bound the memory of what is computed from them."""
    for start in range(0, len(weights), draws):
        yield weights[start : start + draws]


class CompactWeights:
    """Stands in for `bootstrap_weights` in an eighth of the memory, by keeping each count in one byte.

    Indexing it, or multiplying it with `@`, makes floats of only the draws that are needed at that moment. With
    `groups`, the number of each example's group, the weights of each group add up to 1 in every draw that has it.
    """

    def __init__(self, examples: int, resamples: int, groups: Int[np.ndarray, "example"] | None = None) -> None:
        self.shape = 1 + resamples, examples
        self._counts = np.empty(self.shape, np.uint8)
        for counts, draw in zip(self._counts, weight_blocks(examples, resamples, 1), strict=True):
            counts[:] = draw
        self._groups = groups
        if groups is not None:
            self._totals = np.array([np.bincount(groups, counts) for counts in self._counts]).clip(min=1)

    def __len__(self) -> int:
        return len(self._counts)

    def __getitem__(self, index: Any) -> Weights:
        if self._groups is None:
            return self._counts[index].astype(np.float64)
        draws, examples = index if isinstance(index, tuple) else (index, slice(None))
        return self._counts[index] / self._totals[draws][..., self._groups[examples]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Weights:
        return self[:].astype(dtype or np.float64, copy=False)

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        values = values.astype(np.float64, copy=False)
        return np.concatenate([block @ values for block in split_draws(self, DRAWS_AT_ONCE)])


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, giving NaN where there is nothing to divide by."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def mean_of_defined(values: Float[np.ndarray, "draw item"]) -> Draws:
    """Return each draw's mean over the items that are not NaN."""
    return ratio(np.nansum(values, axis=1), np.isfinite(values).sum(axis=1))


def mean_draws(weights: Weights, values: np.ndarray) -> np.ndarray:
    """Return the mean over examples, the first axis of `values`, in each draw."""
    return weights @ values / weights.shape[1]


def auc(
    scores: Float[np.ndarray, "example"],
    positive: Bool[np.ndarray, "example"],
    negative: Bool[np.ndarray, "example"],
    weights: Weights,
) -> Draws:
    """Return the probability that a `positive` example outscores a `negative` one, in each draw. A tie counts half."""
    order = np.flatnonzero(negative)[np.argsort(scores[negative])]
    below = np.pad(weights[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    ranked, positives = scores[order], scores[positive]
    # Twice the weight of the negatives below each positive, plus that of those which tie with it.
    beaten = below[:, ranked.searchsorted(positives, "left")] + below[:, ranked.searchsorted(positives, "right")]
    return ratio((weights[:, positive] * beaten).sum(axis=1), 2 * weights[:, positive].sum(axis=1) * below[:, -1])


def mean_where_defined(name: str, values: Values, weights: Weights | CompactWeights | int, why: str) -> Metric:
    """Return the metric `name` as the mean of the values that are not NaN. If there are none, `why` is its note.

    `weights` may be a number of resamples. They are then generated a few at a time, which saves most of the memory for
    many examples.
    """
    defined = np.isfinite(values)
    blocks = weight_blocks(len(values), weights, DRAWS_AT_ONCE) if isinstance(weights, int) else [weights]
    draws = np.concatenate([ratio(block @ np.where(defined, values, 0), block @ defined) for block in blocks])
    return estimate(name, draws, int(defined.sum()), if_undefined=why)


def estimate(name: str, draws: Draws, n: int, *, centre: bool = False, if_undefined: str = "no examples") -> Metric:
    """Return the metric `name`, with its interval, from a statistic's value in each draw.

    Args:
        name: The metric, whose definition gives the direction and the bounds.
        draws: The statistic on the sample, and then on each resample.
        n: The sample size.
        centre: Shift the resamples so that their median is the value. Use it for a statistic that picks a best fit or a
            maximum, which repeated rows inflate in every resample.
        if_undefined: The metric's note if the statistic is NaN.
    """
    value, resamples = float(draws[0]), draws[1:]
    if not np.isfinite(value):
        return undefined(name, if_undefined)
    definition = define(name)
    if not np.isfinite(resamples).any():
        return Metric(value, None, None, n, definition.better)
    if centre:
        resamples = resamples - np.nanmedian(resamples) + value
    return with_interval(Metric(value, None, None, n, definition.better, resamples=resamples), definition)


def with_interval(metric: Metric, definition: Definition) -> Metric:
    """Return the metric with the interval that its resamples give. One with no resamples keeps its own."""
    if metric.value is None or metric.resamples is None:
        return metric if metric.n >= FEWEST_UNITS else replace(metric, low=None, high=None)
    sample = Sample.of([metric], definition.may_be_rate)
    low, high = interval_of(sample, definition.bounds, of_two_rates=definition.of_two_rates)
    return replace(metric, low=low, high=high)


def undefined(name: str, why: str) -> Metric:
    """Return the metric `name` with no value, and `why` as its note."""
    return Metric(None, None, None, 0, define(name).better, note=why)


def paired_difference(name: str, first: Values, second: Values, weights: Weights) -> tuple[Metric, float | None]:
    """Return the mean of `first - second` over the examples that have both values, and its p-value against 0."""
    differences = first - second
    why = "no example has a value for both"
    metric = mean_where_defined(name, differences, weights if len(weights) > 1 else FALLBACK_RESAMPLES, why)
    of_two_rates = all(np.isin(side[np.isfinite(differences)], (0, 1)).all() for side in (first, second))
    metric = with_interval(metric, replace(define(name), of_two_rates=of_two_rates))
    return metric, p_against_zero(metric, of_two_rates=of_two_rates)


def difference(name: str, first: Metric, second: Metric) -> Metric:
    """Return `first - second` for two metrics on the same examples, paired resample by resample."""
    if first.value is None or second.value is None:
        return undefined(name, str(first.note or second.note))
    return estimate(name, np.append(first.value - second.value, first.resamples - second.resamples), first.n)


def p_against_zero(metric: Metric, *, of_two_rates: bool = False) -> float | None:
    """Return a difference's uncorrected two-sided p-value. It is below 0.05 exactly if the interval leaves out 0.

    Set `of_two_rates` for one rate minus another: see `Estimate.between_rates`.
    """
    if metric.value is None:
        return None
    mean = Estimate.of(Sample.of([metric], may_be_rate=False))
    return (mean.between_rates() if of_two_rates else mean).p_value()
