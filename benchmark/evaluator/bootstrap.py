"""The bootstrap: a statistic on the examples, and on resamples of them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from benchmark.evaluator.catalogue import define
from benchmark.evaluator.inference import FEWEST_UNITS, Sample, interval_of
from benchmark.evaluator.metric import Definition, Metric

# A statistic is computed once for each row of a weight matrix: row 0 is the sample itself, the rest are resamples.
Weights = Float[np.ndarray, "draw example"]
Draws = Float[np.ndarray, "draw"]
DRAWS_AT_ONCE = 16


def bootstrap_weights(examples: int, resamples: int) -> Weights:
    """Return how often each example is drawn. All methods get the same draws, which pairs their resamples."""
    return next(weight_blocks(examples, resamples, 1 + resamples))


def weight_blocks(examples: int, resamples: int, draws: int) -> Iterator[Weights]:
    """Yield the same weights, `draws` rows at a time."""
    generator = np.random.default_rng(0)
    for start in range(0, 1 + resamples, draws):
        block = np.ones((min(draws, 1 + resamples - start), examples))
        for draw in block[start == 0 :]:
            draw[:] = np.bincount(generator.integers(examples, size=examples), minlength=examples)
        yield block


class CompactWeights:
    """The same weights at a byte each. They become floats a few draws at a time, or where they are indexed."""

    def __init__(self, examples: int, resamples: int) -> None:
        blocks = weight_blocks(examples, resamples, DRAWS_AT_ONCE)
        self._counts = np.concatenate([block.astype(np.uint8) for block in blocks])
        self.shape = self._counts.shape

    def __len__(self) -> int:
        return len(self._counts)

    def __getitem__(self, index: Any) -> Weights:
        return self._counts[index].astype(np.float64)

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        starts, values = range(0, len(self), DRAWS_AT_ONCE), values.astype(np.float64, copy=False)
        return np.concatenate([self[start : start + DRAWS_AT_ONCE] @ values for start in starts])


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, giving NaN where there is nothing to divide by."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def mean_of_defined(values: Float[np.ndarray, "draw item"]) -> Draws:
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
    """Return the chance that a positive outscores a negative, with ties as ½, in each draw."""
    order = np.flatnonzero(negative)[np.argsort(scores[negative])]
    below = np.pad(weights[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    ranked, positives = scores[order], scores[positive]
    beaten = below[:, ranked.searchsorted(positives, "left")] + below[:, ranked.searchsorted(positives, "right")]
    return ratio((weights[:, positive] * beaten).sum(axis=1), 2 * weights[:, positive].sum(axis=1) * below[:, -1])


def mean_where_defined(name: str, values: Float[np.ndarray, "example"], weights: Weights | int, why: str) -> Metric:
    """Return the mean of the values that are not NaN, or an undefined metric that says `why` there are none.

    Given a number of resamples for `weights`, it never holds them all: for many examples, that is most of the memory.
    """
    defined = np.isfinite(values)
    blocks = weight_blocks(len(values), weights, DRAWS_AT_ONCE) if isinstance(weights, int) else [weights]
    draws = np.concatenate([ratio(block @ np.where(defined, values, 0), block @ defined) for block in blocks])
    return estimate(name, draws, int(defined.sum()), if_undefined=why)


def estimate(name: str, draws: Draws, n: int, *, centre: bool = False, if_undefined: str = "no examples") -> Metric:
    """Turn a statistic's draws into a metric with its interval.

    Use `centre` for a statistic that picks a best fit or a maximum: repeated rows inflate it in every
    resample, so the resamples give its spread but not its place.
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
    return Metric(None, None, None, 0, define(name).better, note=why)
