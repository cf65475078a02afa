"""What one column of a table shows: each row's mean, and its verdict against the best method."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import combinations
from statistics import fmean, median
from typing import Literal

import numpy as np

from benchmark.evaluator.inference import (
    ALPHA,
    FEWEST_UNITS,
    Estimate,
    Sample,
    critical_value,
    interval_of,
    seed_variance,
)
from benchmark.evaluator.metric import UNBOUNDED, Definition, Metric

Verdict = Literal["worse", "as good", "undecided"]
Standing = Literal["beats every method", "matches the best", "is beaten"]
FEWEST_SEEDS = 3
SCATTERS = 10  # times the usual variance between seeds: such a method is not pooled with the others
POWER = 0.84  # standard errors to spare, for a chance of 80% that more data decides
GROWTH = np.geomspace(1.1, 1e5, 60)


@dataclass(frozen=True)
class Difference:
    """A mean less that of the best method, with its corrected 95% interval."""

    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Summary:
    value: float
    low: float | None
    high: float | None
    seeds: int
    p_value: float | None = None
    """Against the best method, corrected within the column. None for the best itself, and where there is no test."""
    rivals_best: bool = False
    """It is the best method, or not shown to be worse."""
    _: KW_ONLY
    units: int = 0
    is_best: bool = False
    """It is the method with the best mean, or one of several with exactly that mean."""
    difference: Difference | None = None
    verdict: Verdict | None = None
    """None for the best method, for a control, from fewer than ten units, and where the row cannot be compared."""
    standing: Standing | None = None
    """What a control has in place of a verdict."""
    more_units: int | None = None
    more_seeds: int | None = None
    """For an undecided verdict, how many more of either would probably decide it."""
    few_seeds: bool = False
    """The verdict involves a seeded method that ran with fewer than three seeds."""

    @property
    def outcome(self) -> str | None:
        """`best`, a method's verdict or a control's standing."""
        return "best" if self.is_best else self.verdict or self.standing


@dataclass(frozen=True)
class Entry:
    """One row's part in a column."""

    sample: Sample
    seeds: tuple[int, ...]
    is_seeded: bool = True

    @property
    def varies(self) -> bool:
        return len(self.sample.values) > 1

    @property
    def has_few_seeds(self) -> bool:
        """Two seeds that agree in every resample show that a method is not seeded."""
        return len(self.seeds) < FEWEST_SEEDS and (self.varies or (self.is_seeded and len(self.seeds) == 1))


class Contest:
    """Differences among rows. Three seeds say little of one method's variance, so those that vary alike pool theirs."""

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self.entries = entries
        varying = [label for label, entry in entries.items() if entry.varies]
        levels = {pair: self._variance_of_one_seed(*pair) for pair in combinations(varying, 2)}
        self.pooled: set[str] = set()
        if len(varying) > 2:
            usual = {label: median(level for pair, level in levels.items() if label in pair) for label in varying}
            alike = {label for label in varying if usual[label] <= SCATTERS * median(usual.values())}
            if len(alike) > 2:
                self.pooled = alike
                self.level = fmean(level for pair, level in levels.items() if alike.issuperset(pair))
                self.freedom = sum(len(entries[label].seeds) - 1 for label in alike) / 2  # half: they differ somewhat

    def difference(self, first: str, second: str) -> Estimate:
        one, other = self.entries[first], self.entries[second]
        found = Estimate.of_difference(one.sample, other.sample, same_seeds=one.seeds == other.seeds)
        varying = [label for label in (first, second) if self.entries[label].varies]
        if not varying or not self.pooled.issuperset(varying):
            return found
        floor = self.level * sum(1 / len(self.entries[label].seeds) for label in varying)
        return replace(
            found, seed_variance=max(found.seed_variance, floor), seed_freedom=max(found.seed_freedom, self.freedom)
        )

    def _variance_of_one_seed(self, first: str, second: str) -> float:
        one, other = self.entries[first], self.entries[second]
        if one.seeds == other.seeds:
            variance = seed_variance(one.sample.values - other.sample.values)
        else:
            variance = seed_variance(one.sample.values) + seed_variance(other.sample.values)
        return variance / (1 / len(one.seeds) + 1 / len(other.seeds))


def summarise(seeds: Sequence[Metric], bounds: tuple[float, float] = UNBOUNDED) -> Summary:
    """Return the mean of one metric over seeds, with its 95% interval."""
    return summary_of(seeds, Sample.of(seeds, may_be_rate=bounds in ((0, 1), UNBOUNDED)), bounds)


def summary_of(
    seeds: Sequence[Metric], sample: Sample, bounds: tuple[float, float], *, of_two_rates: bool = False
) -> Summary:
    first = seeds[0]
    if sample.resamples is None and all(seed == first for seed in seeds):  # any interval is the metric's own work
        low, high = (first.low, first.high) if first.n >= FEWEST_UNITS else (None, None)
    else:
        is_count = isinstance(first.value, int) and sample.resamples is None
        low, high = interval_of(sample, (0, first.n) if is_count else bounds, of_two_rates=of_two_rates)
    return Summary(sample.mean, low, high, len(seeds), units=sample.units)


def paired_test(first: Sequence[Metric], second: Sequence[Metric]) -> float:
    """Return the two-sided p-value for equal means, given one metric for each seed of two methods.

    Equally many seeds are paired in the order given. With fewer than ten units nothing is shown, and the answer is 1.
    """
    difference = Estimate.of_difference(Sample.of(first), Sample.of(second), same_seeds=len(first) == len(second))
    return 1.0 if (p_value := difference.p_value()) is None else p_value


def judge(
    summaries: Mapping[str, Summary],
    methods: Mapping[str, Entry],
    controls: Mapping[str, Entry],
    definition: Definition,
    looks: int = 1,
) -> dict[str, Summary]:
    """Set these methods and controls against the best method. Each of the two groups is a family of tests.

    If a growing sample is to be judged several times, its `looks` share the error rate of the methods' family.
    """
    sign = 1 if definition.better == "higher" else -1
    best = max(methods, key=lambda label: sign * summaries[label].value)
    margin = definition.margin_at(summaries[best].value)
    judged = {best: replace(summaries[best], is_best=True, rivals_best=True)}

    contest, tests = Contest(methods), looks * math.comb(len(methods), 2)
    for label in [label for label in methods if label != best]:
        gap = contest.difference(label, best)
        summary = _against_best(summaries[label], gap, tests, sign)
        if summary.difference and summary.difference.low is not None and summary.difference.high is not None:
            few_seeds = methods[label].has_few_seeds or methods[best].has_few_seeds
            reach = max(-summary.difference.low, summary.difference.high)
            verdict: Verdict = "worse" if not summary.rivals_best else "as good" if reach <= margin else "undecided"
            seeds = min((len(entry.seeds) for entry in (methods[label], methods[best]) if entry.varies), default=1)
            more_units, more_seeds = what_decides(gap, margin, tests, seeds) if verdict == "undecided" else (None, None)
            summary = replace(
                summary, verdict=verdict, few_seeds=few_seeds, more_units=more_units, more_seeds=more_seeds
            )
        judged[label] = replace(summary, is_best=summary.value == summaries[best].value)

    contest, tests = Contest({**methods, **controls} if controls else {}), len(methods) * len(controls)

    def beats(control: str, method: str) -> bool:
        gap = contest.difference(control, method)
        return sign * gap.value > 0 and (p_value := gap.p_value(tests)) is not None and p_value < ALPHA

    for label in controls:
        summary = _against_best(summaries[label], contest.difference(label, best), tests, sign)
        if summary.p_value is not None:
            wins = summary.p_value < ALPHA and all(beats(label, method) for method in methods)
            standing: Standing = "matches the best" if summary.rivals_best else "is beaten"
            summary = replace(summary, standing="beats every method" if wins else standing)
        judged[label] = summary
    return judged


def what_decides(gap: Estimate, margin: float, tests: int, seeds: int) -> tuple[int | None, int | None]:
    """Return how many more units and seeds would probably end in another verdict, if the difference stays as it is.

    It grows whichever brings the larger variance, and both if that alone cannot suffice.
    """
    room, same = max(abs(gap.value), margin - abs(gap.value)), np.ones_like(GROWTH)
    larger = (same, GROWTH) if gap.added_by_seeds > gap.example_variance else (GROWTH, same)
    for unit_growth, seed_growth in (larger, (GROWTH, GROWTH)):
        by_example = (gap.example_variance - gap.pseudo_variance * (1 - 1 / unit_growth)) / unit_growth
        by_seed = gap.added_by_seeds / seed_growth
        seed_freedom = gap.seed_freedom * (seeds * seed_growth - 1) / (seeds - 1) if seeds > 1 else gap.seed_freedom
        spread = by_example**2 / (gap.example_freedom * unit_growth) + by_seed**2 / seed_freedom
        variance = by_example + by_seed
        if (enough := (critical_value(variance**2 / spread, tests) + POWER) * np.sqrt(variance) <= room).any():
            step = enough.argmax()
            return _more(gap.units or 0, unit_growth[step]), _more(seeds, seed_growth[step])
    return None, None


def _more(count: int, growth: float) -> int | None:
    """Round up to two digits."""
    more = math.ceil(count * (growth - 1))
    step = 10 ** max(len(str(more)) - 2, 0)
    return math.ceil(more / step) * step or None


def _against_best(summary: Summary, gap: Estimate, tests: int, sign: int) -> Summary:
    p_value = gap.p_value(tests)
    is_worse = p_value is not None and p_value < ALPHA and sign * gap.value < 0
    return replace(
        summary, p_value=p_value, rivals_best=not is_worse, difference=Difference(gap.value, *gap.interval(tests))
    )
