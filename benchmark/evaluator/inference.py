"""Computes every interval and p-value of the benchmark, from bootstrap resamples and seeds.

A mean is uncertain through the examples and through the seed. For a table of S seeds by n examples:

    V_i = the variance over examples of the mean over seeds, / n
    V_s = the variance over seeds of the mean over examples, / S
    V_e = the residual mean square, / (S n), which is part of both
    V   = V_i + max(V_s - V_e, 0)

The mean over √V is referred to Student's t. V_i and V_e come from the bootstrap resamples that all methods on the same
examples share, so this also serves statistics that are no means, and every stored result.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from benchmark.evaluator.metric import UNBOUNDED, Metric

ALPHA = 0.05
FEWEST_UNITS = 10  # examples; fewer give no interval and no test
ROUNDING = 1e-12  # a smaller difference counts as 0
# Few seeds often agree by luck, and V_s - V_e then understates their part. So it weighs more in the degrees of freedom.
SEED_WEIGHT = 5
Interval = tuple[float, float] | tuple[None, None]


@dataclass(frozen=True)
class Sample:
    """The values and resamples, in each seed, of one method's metric or of a difference between two methods."""

    values: Float[np.ndarray, "seed"]
    resamples: Float[np.ndarray, "seed draw"] | None
    """None if it is no statistic of the examples."""
    units: int
    """The number of examples."""
    is_rate: bool = False
    """Whether it is a mean of zeros and ones."""

    @classmethod
    def of(cls, seeds: Sequence[Metric], may_be_rate: bool = True) -> Self:
        """Stack a metric's results over seeds. Seeds that agree in every resample count as one."""
        values = np.array([seed.value or 0 for seed in seeds], dtype=float)
        units = min(seed.n for seed in seeds)
        if any(seed.resamples is None for seed in seeds):
            return cls(values, None, units)
        resamples = np.array([seed.resamples for seed in seeds], dtype=float)
        if (values == values[0]).all() and (resamples == resamples[0]).all():  # the seed plays no part
            values, resamples = values[:1], resamples[:1]
        return cls(values, resamples, units, may_be_rate and all(map(_is_rate, seeds)))

    @property
    def mean(self) -> float:
        return float(self.values.sum() / len(self.values))


@dataclass(frozen=True)
class Estimate:
    """A mean with the parts of its variance: V_i of the examples, V_s of the seeds and the residual V_e.

    `example_freedom` and `seed_freedom` are the degrees of freedom of V_i and V_s.
    """

    value: float
    units: int | None
    """The number of examples, or None if it is no statistic of the examples."""
    example_variance: float
    example_freedom: float
    seed_variance: float
    residual_variance: float
    seed_freedom: float
    pseudo_variance: float = 0
    """The part of `example_variance` that `between_rates` adds. It falls with the square of the units."""

    @classmethod
    def of(cls, sample: Sample) -> Self:
        """Estimate a sample's mean and the parts of its variance."""
        seeds = len(sample.values)
        by_seed = seed_variance(sample.values)
        seed_freedom = max(seeds - 1, 1)
        draws = sample.resamples
        if draws is None:
            return cls(sample.mean, None, 0, math.inf, by_seed, 0, seed_freedom)
        is_defined = np.isfinite(draws).all(axis=0)
        if not is_defined.all():
            draws = draws[:, is_defined]
        units, count = sample.units, draws.shape[1]
        if units < 2 or count < 2:
            return cls(sample.mean, 0, 0, math.inf, by_seed, 0, seed_freedom)
        draws = draws - draws.sum(axis=1, keepdims=True) / count
        average = draws.sum(axis=0) / seeds
        scale = units / (units - 1) / (count - 1)
        residual = scale * float(np.square(draws - average).sum()) / (seeds * (seeds - 1)) if seeds > 1 else 0
        freedom = 1 / (1 / (units - 1) + 1 / (count - 1))  # few resamples make the variance less certain too
        return cls(sample.mean, units, scale * float(average @ average), freedom, by_seed, residual, seed_freedom)

    @classmethod
    def of_difference(cls, first: Sample, second: Sample, *, same_seeds: bool) -> Self:
        """Estimate `first - second`, paired by example and, if both ran the `same_seeds`, by seed."""
        sides = [side for side in (first, second) if side.resamples is not None]
        units = min(side.units for side in sides or (first, second))
        is_paired = same_seeds or min(len(first.values), len(second.values)) == 1

        def subtract(one: Sample, other: Sample) -> Sample:
            values = one.values - other.values
            if not sides:
                return Sample(values, None, units)
            ours, theirs = (np.zeros((1, 1)) if side.resamples is None else side.resamples for side in (one, other))
            draws = ours - theirs
            return Sample(values, np.broadcast_to(draws, (len(values), draws.shape[1])), units)

        if is_paired:
            difference = cls.of(subtract(first, second))
        else:
            parts = [cls.of(first), cls.of(second)]
            between = sum(part.seed_variance for part in parts)
            spread = sum(part.seed_variance**2 / part.seed_freedom for part in parts)
            difference = replace(
                cls.of(subtract(_averaged(first), _averaged(second))),
                seed_variance=between,
                residual_variance=sum(part.residual_variance for part in parts),
                seed_freedom=between**2 / spread if spread else 1,
            )
        return difference.between_rates() if first.is_rate and second.is_rate else difference

    def between_rates(self) -> Self:
        """Widen a difference of two rates, as if one more example favoured each side.

        Two rates that agree on a few examples may still differ.
        """
        added = 2 / self.units**2 if self.units else 0
        return replace(self, example_variance=self.example_variance + added, pseudo_variance=added)

    @property
    def is_testable(self) -> bool:
        """Whether it has ten examples or, if it is no statistic of the examples, seeds that differ."""
        return self.seed_variance > 0 if self.units is None else self.units >= FEWEST_UNITS

    @property
    def added_by_seeds(self) -> float:
        return max(self.seed_variance - self.residual_variance, 0)

    @property
    def variance(self) -> float:
        return self.example_variance + self.added_by_seeds

    @property
    def freedom(self) -> float:
        """Satterthwaite's degrees of freedom."""
        variance = self.variance
        if not variance:
            return math.inf
        of_seeds = min(SEED_WEIGHT * self.added_by_seeds, self.seed_variance, variance) / variance
        return 1 / ((self.example_variance / variance) ** 2 / self.example_freedom + of_seeds**2 / self.seed_freedom)

    def p_value(self, tests: int = 1) -> float | None:
        """Return the two-sided p-value against 0, with Bonferroni's correction for this number of `tests`."""
        from scipy.special import stdtr

        if not self.is_testable:
            return None
        if abs(self.value) < ROUNDING or not self.variance:
            return float(abs(self.value) < ROUNDING)
        return min(1.0, 2 * tests * float(stdtr(self.freedom, -abs(self.value) / math.sqrt(self.variance))))

    def interval(self, tests: int = 1) -> Interval:
        """Return the 95% interval, with Bonferroni's correction for this number of `tests`."""
        if not self.is_testable:
            return None, None
        half_width = float(critical_value(self.freedom, tests)) * math.sqrt(self.variance)
        return self.value - half_width, self.value + half_width


def interval_of(sample: Sample, bounds: tuple[float, float] = UNBOUNDED, *, of_two_rates: bool = False) -> Interval:
    """Return the 95% interval of one method's mean, clipped to `bounds`.

    A rate gets Wilson's interval, and fewer than ten examples get none. Set `of_two_rates` for one rate minus another.
    """
    estimate = Estimate.of(sample).between_rates() if of_two_rates else Estimate.of(sample)
    if sample.is_rate and estimate.is_testable:
        rate = estimate.value
        if len(sample.values) == 1 or not estimate.variance or not 0 < rate < 1:
            return wilson(rate, sample.units, float(critical_value(math.inf)))
        return wilson(rate, rate * (1 - rate) / estimate.variance, float(critical_value(estimate.freedom)))
    low, high = estimate.interval()
    if low is None or high is None:
        return None, None
    return float(max(low, bounds[0])), float(min(high, bounds[1]))


def wilson(rate: float, units: float, critical: float) -> tuple[float, float]:
    """Return Wilson's interval for a rate among `units` examples, at the `critical` value of z or t."""
    shrinkage = critical**2 / units
    centre = rate + shrinkage / 2
    half_width = math.sqrt(shrinkage * rate * (1 - rate) + shrinkage**2 / 4)
    low, high = (centre - half_width) / (1 + shrinkage), (centre + half_width) / (1 + shrinkage)
    return min(max(low, 0.0), rate), max(min(high, 1.0), rate)


def critical_value(freedom: Any, tests: int = 1) -> Any:
    """Return the two-sided 5% point of Student's t, with Bonferroni's correction for this number of `tests`.

    `freedom`, the degrees of freedom, may be an array.
    """
    from scipy.special import stdtrit

    return -stdtrit(freedom, ALPHA / 2 / tests)


def seed_variance(values: Float[np.ndarray, "seed"]) -> float:
    """Return the variance of the mean of these values, which is 0 for a single one."""
    if len(values) < 2:
        return 0.0
    centred = values - values[0]  # so that equal values give exactly 0
    centred -= centred.sum() / len(values)
    return float(centred @ centred) / (len(values) * (len(values) - 1))


def _averaged(sample: Sample) -> Sample:
    resamples = None if sample.resamples is None else sample.resamples.mean(axis=0, keepdims=True)
    return Sample(np.array([sample.mean]), resamples, sample.units)


def _is_rate(metric: Metric) -> bool:
    """Return whether a metric is a mean of zeros and ones: of all values from 0 to 1, only those vary by p(1 - p)."""
    rate, units = metric.value or 0, metric.n
    if not 0 <= rate <= 1 or not units or abs(rate * units - round(rate * units)) > 1e-4:
        return False
    draws = metric.resamples[np.isfinite(metric.resamples)]
    if not len(draws) or draws.min() < 0 or draws.max() > 1:
        return False
    return bool(draws.var() >= rate * (1 - rate) / units * math.exp(-6 * math.sqrt(2 / len(draws))))
