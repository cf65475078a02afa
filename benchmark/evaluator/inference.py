"""The one procedure behind every interval and test.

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
FEWEST_UNITS = 10
ROUNDING = 1e-12
# Few seeds often agree by luck, and V_s - V_e then understates their part. So it weighs more in the degrees of freedom.
SEED_WEIGHT = 5
Interval = tuple[float, float] | tuple[None, None]


@dataclass(frozen=True)
class Sample:
    """One metric of one method, or a difference of two, in each seed."""

    values: Float[np.ndarray, "seed"]
    resamples: Float[np.ndarray, "seed draw"] | None
    """None if it is no statistic of the examples."""
    units: int
    is_rate: bool = False

    @classmethod
    def of(cls, seeds: Sequence[Metric], may_be_rate: bool = True) -> Self:
        values, units = np.array([seed.value or 0 for seed in seeds], dtype=float), min(seed.n for seed in seeds)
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
    """A mean with the parts of its variance."""

    value: float
    units: int | None
    """None if it is no statistic of the examples."""
    example_variance: float
    example_freedom: float
    seed_variance: float
    residual_variance: float
    seed_freedom: float
    pseudo_variance: float = 0
    """The part of `example_variance` that `between_rates` adds. It falls with the square of the units."""

    @classmethod
    def of(cls, sample: Sample) -> Self:
        seeds, units = len(sample.values), sample.units
        by_seed = seed_variance(sample.values), max(seeds - 1, 1)
        if (draws := sample.resamples) is None:
            return cls(sample.mean, None, 0, math.inf, by_seed[0], 0, by_seed[1])
        if not (is_defined := np.isfinite(draws).all(axis=0)).all():
            draws = draws[:, is_defined]
        if units < 2 or (count := draws.shape[1]) < 2:
            return cls(sample.mean, 0, 0, math.inf, by_seed[0], 0, by_seed[1])
        draws = draws - draws.sum(axis=1, keepdims=True) / count
        average = draws.sum(axis=0) / seeds
        scale = units / (units - 1) / (count - 1)
        residual = scale * float(np.square(draws - average).sum()) / (seeds * (seeds - 1)) if seeds > 1 else 0
        freedom = 1 / (1 / (units - 1) + 1 / (count - 1))  # few resamples make the variance less certain too
        return cls(sample.mean, units, scale * float(average @ average), freedom, by_seed[0], residual, by_seed[1])

    @classmethod
    def of_difference(cls, first: Sample, second: Sample, *, same_seeds: bool) -> Self:
        """Return `first - second`, paired by example and, if both ran the same seeds, by seed."""
        sides = [side for side in (first, second) if side.resamples is not None]
        units = min(side.units for side in sides or (first, second))
        is_paired = same_seeds or min(len(first.values), len(second.values)) == 1

        def subtract(one: Sample, other: Sample) -> Sample:
            values = one.values - other.values
            if not sides:
                return Sample(values, None, units)
            ours, theirs = (np.zeros((1, 1)) if side.resamples is None else side.resamples for side in (one, other))
            return Sample(values, np.broadcast_to(draws := ours - theirs, (len(values), draws.shape[1])), units)

        if is_paired:
            found = cls.of(subtract(first, second))
        else:
            parts = [cls.of(first), cls.of(second)]
            between = sum(part.seed_variance for part in parts)
            spread = sum(part.seed_variance**2 / part.seed_freedom for part in parts)
            found = replace(
                cls.of(subtract(_averaged(first), _averaged(second))),
                seed_variance=between,
                residual_variance=sum(part.residual_variance for part in parts),
                seed_freedom=between**2 / spread if spread else 1,
            )
        return found.between_rates() if first.is_rate and second.is_rate else found

    def between_rates(self) -> Self:
        """Count one more example in favour of each side, since two rates that agree on few may still differ."""
        added = 2 / self.units**2 if self.units else 0
        return replace(self, example_variance=self.example_variance + added, pseudo_variance=added)

    @property
    def is_testable(self) -> bool:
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
        if not (variance := self.variance):
            return math.inf
        of_seeds = min(SEED_WEIGHT * self.added_by_seeds, self.seed_variance, variance) / variance
        return 1 / ((self.example_variance / variance) ** 2 / self.example_freedom + of_seeds**2 / self.seed_freedom)

    def p_value(self, tests: int = 1) -> float | None:
        """Return the two-sided p-value against 0, with Bonferroni's correction for so many tests."""
        from scipy.special import stdtr

        if not self.is_testable:
            return None
        if abs(self.value) < ROUNDING or not self.variance:
            return float(abs(self.value) < ROUNDING)
        return min(1.0, 2 * tests * float(stdtr(self.freedom, -abs(self.value) / math.sqrt(self.variance))))

    def interval(self, tests: int = 1) -> Interval:
        """Return the 95% interval, with the same correction."""
        if not self.is_testable:
            return None, None
        reach = float(critical_value(self.freedom, tests)) * math.sqrt(self.variance)
        return self.value - reach, self.value + reach


def interval_of(sample: Sample, bounds: tuple[float, float] = UNBOUNDED, *, of_two_rates: bool = False) -> Interval:
    """Return the 95% interval of one method's mean: Wilson's for a rate, and none from fewer than ten units."""
    estimate = Estimate.of(sample).between_rates() if of_two_rates else Estimate.of(sample)
    if sample.is_rate and estimate.is_testable:
        rate = estimate.value
        if len(sample.values) == 1 or not estimate.variance:
            return wilson(rate, sample.units, float(critical_value(math.inf)))
        return wilson(rate, rate * (1 - rate) / estimate.variance, float(critical_value(estimate.freedom)))
    low, high = estimate.interval()
    if low is None or high is None:
        return None, None
    return float(max(low, bounds[0])), float(min(high, bounds[1]))


def wilson(rate: float, units: float, critical: float) -> tuple[float, float]:
    pull = critical**2 / units
    centre, reach = rate + pull / 2, math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return min(max((centre - reach) / (1 + pull), 0.0), rate), max(min((centre + reach) / (1 + pull), 1.0), rate)


def critical_value(freedom: Any, tests: int = 1) -> Any:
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
    """Tell a mean of zeros and ones by its resamples: of all values from 0 to 1, only those vary by p(1 - p)."""
    rate, units = metric.value or 0, metric.n
    if not 0 <= rate <= 1 or not units or abs(rate * units - round(rate * units)) > 1e-4:
        return False
    draws = metric.resamples[np.isfinite(metric.resamples)]
    if not len(draws) or draws.min() < 0 or draws.max() > 1:
        return False
    return bool(draws.var() >= rate * (1 - rate) / units * math.exp(-6 * math.sqrt(2 / len(draws))))
