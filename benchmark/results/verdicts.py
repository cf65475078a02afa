"""The statistics of one column of a table: each row's mean over seeds, and its verdict against the best method."""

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
from benchmark.evaluator.metric import Definition, Metric

Verdict = Literal["better", "worse", "as good", "undecided"]
Standing = Literal["beats every method", "matches the best", "is beaten"] | Verdict
FEWEST_SEEDS = 3  # for a verdict on a method that is fitted
MAX_POOLED_RATIO = 10  # a method whose variance between seeds is over this times the median is not pooled
MAX_EQUAL_RATIO = 3  # if a pooled method's is over this times the median, the pool adds no degrees of freedom
POWER = 0.84  # standard errors to spare, for a chance of 80% that more data decides
GROWTH = np.geomspace(1.1, 1e5, 60)  # the factors by which `data_needed` tries to grow a sample


@dataclass(frozen=True)
class Difference:
    """A row's mean minus that of the best method or the focus, with its corrected 95% interval."""

    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Summary:
    """One row's figure in one column: its mean over seeds, the 95% interval, and how it compares with the best."""

    value: float
    low: float | None
    high: float | None
    seeds: int
    p_value: float | None = None
    """Against the best method, corrected within the column. None for the best itself, and where there is no test."""
    rivals_best: bool = False
    """Whether it is the best method, or not shown to be worse."""
    _: KW_ONLY
    units: int = 0
    """The sample size: how many texts, or whatever else the metric counts."""
    is_best: bool = False
    """Whether it is the method with the best mean, or one of several with exactly that mean."""
    difference: Difference | None = None
    verdict: Verdict | None = None
    """None for a control, the row that others are tested against, and where untested. `better` needs a focus."""
    standing: Standing | None = None
    """What a control has in place of a verdict."""
    more_units: int | None = None
    more_seeds: int | None = None
    """For an undecided verdict, how many more of either would probably decide it."""
    few_seeds: bool = False
    """Whether it has no verdict because it, or the row that it is tested against, was fitted with too few seeds."""
    is_reference: bool = False
    """Whether it is a control that wins this metric by construction, and so is not tested."""

    def untested(self) -> "Summary":
        """Return the mean and its interval alone."""
        return Summary(self.value, self.low, self.high, self.seeds, units=self.units)

    @property
    def outcome(self) -> str | None:
        """`best`, a method's verdict or a control's standing. Against a focus, the best has a verdict too."""
        is_ahead_of_focus = self.verdict and self.difference and self.difference.value
        return "best" if self.is_best and not is_ahead_of_focus else self.verdict or self.standing


@dataclass(frozen=True)
class Entry:
    """What the tests need of one row in one column: its values and resamples, and the seeds that gave them."""

    sample: Sample
    seeds: tuple[int, ...]
    fits_once: bool = False

    @property
    def varies(self) -> bool:
        """Whether its seeds gave different results."""
        return len(self.sample.values) > 1

    @property
    def has_few_seeds(self) -> bool:
        """Whether it is fitted, and ran with too few seeds to show how much that matters."""
        return self.fits_once and len(self.seeds) < FEWEST_SEEDS


class Contest:
    """Estimates the difference between any two rows of a column.

    Three seeds say little of one method's variance, so the rows whose seeds vary alike pool theirs.
    """

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self.entries = entries
        varying = [label for label, entry in entries.items() if entry.varies and not entry.has_few_seeds]
        variances = {pair: self._variance_of_one_seed(*pair) for pair in combinations(varying, 2)}
        self.pooled: set[str] = set()
        if len(varying) > 2:
            usual = {
                label: median(variance for pair, variance in variances.items() if label in pair) for label in varying
            }
            alike = {label for label in varying if usual[label] <= MAX_POOLED_RATIO * median(usual.values())}
            if len(alike) > 2:
                self.pooled = alike
                self.pooled_variance = fmean(variance for pair, variance in variances.items() if alike.issuperset(pair))
                # Halved, since the methods' variances are only roughly equal.
                self.pooled_freedom = sum(len(entries[label].seeds) - 1 for label in alike) / 2
                if max(usual[label] for label in alike) > MAX_EQUAL_RATIO * median(usual.values()):
                    self.pooled_freedom = 0  # an unstable method whose seeds agree by luck may be hiding in the pool

    def difference(self, first: str, second: str) -> Estimate:
        """Return the mean of the row `first` minus that of `second`, with at least the pooled variance of seeds."""
        one, other = self.entries[first], self.entries[second]
        found = Estimate.of_difference(one.sample, other.sample, same_seeds=one.seeds == other.seeds)
        varying = [label for label in (first, second) if self.entries[label].varies]
        if one.fits_once or other.fits_once:
            # Few fits may agree by luck, so none of their spread is put down to the examples.
            found = replace(found, residual_variance=0)
        if not varying or not self.pooled.issuperset(varying):
            return found
        floor = self.pooled_variance * sum(1 / len(self.entries[label].seeds) for label in varying)
        return replace(
            found,
            seed_variance=max(found.seed_variance, floor),
            seed_freedom=max(found.seed_freedom, self.pooled_freedom),
        )

    def is_ahead(self, first: str, second: str, sign: int, tests: int) -> bool:
        """Return whether `first` is shown to beat `second`. `sign` is 1 if higher is better, and else -1."""
        if self.has_few_seeds(first, second):
            return False
        gap = self.difference(first, second)
        p_value = gap.p_value(tests)
        return sign * gap.value > 0 and p_value is not None and p_value < ALPHA

    def has_few_seeds(self, *labels: str) -> bool:
        """Return whether any of these rows has too few seeds for a verdict."""
        return any(self.entries[label].has_few_seeds for label in labels)

    def _variance_of_one_seed(self, first: str, second: str) -> float:
        one, other = self.entries[first], self.entries[second]
        if one.seeds == other.seeds:
            variance = seed_variance(one.sample.values - other.sample.values)
        else:
            variance = seed_variance(one.sample.values) + seed_variance(other.sample.values)
        return variance / (1 / len(one.seeds) + 1 / len(other.seeds))


def is_contested(definition: Definition) -> bool:
    """Return whether methods are ranked and tested on a metric."""
    return definition.is_contested


def summary_of(
    seeds: Sequence[Metric], sample: Sample, bounds: tuple[float, float], *, of_two_rates: bool = False
) -> Summary:
    """Return a row's mean over seeds with its 95% interval, and no verdict yet.

    Args:
        seeds: The metric in each seed.
        sample: The same values and resamples, gathered by `Sample.of`.
        bounds: The metric's range, to which the interval is clipped.
        of_two_rates: Whether the metric is one rate minus another.
    """
    first = seeds[0]
    if sample.resamples is None and all(seed == first for seed in seeds):  # the metric computed its own interval
        low, high = (first.low, first.high) if first.n >= FEWEST_UNITS else (None, None)
    else:
        is_count = isinstance(first.value, int) and sample.resamples is None
        low, high = interval_of(sample, (0, first.n) if is_count else bounds, of_two_rates=of_two_rates)
    return Summary(sample.mean, low, high, len(seeds), units=sample.units)


def judge(
    summaries: Mapping[str, Summary],
    methods: Mapping[str, Entry],
    controls: Mapping[str, Entry],
    definition: Definition,
    looks: int = 1,
    focus: str | None = None,
) -> dict[str, Summary]:
    """Return the summaries of these methods and controls, each tested against the best method or the `focus`.

    The methods are one family of tests for Bonferroni's correction, and the controls another.

    Args:
        summaries: Each row's mean, by label.
        methods: The methods that can be compared, by label.
        controls: The same for controls. They change no method's verdict.
        definition: The metric's, for its direction and margin.
        looks: How often a growing sample is to be judged. The looks share the error rate of the methods' family.
        focus: The label of the method to test against. If it is not among `methods`, nothing is tested.
    """
    best = max(methods, key=lambda label: definition.sign * summaries[label].value)
    margin = definition.margin_at(summaries[best].value)
    judged = {
        label: replace(summaries[label], is_best=summaries[label].value == summaries[best].value) for label in methods
    }
    against = focus or best
    if against not in methods:
        return judged
    judged[against] = replace(judged[against], rivals_best=True)

    contest = Contest(methods)
    # The best was chosen by the data, so any pair could have been tested. A focus was chosen beforehand.
    tests = looks * (len(methods) - 1 if focus else math.comb(len(methods), 2))
    if any(entry.fits_once for entry in methods.values()):
        tests = max(tests, 3)  # on three seeds, a lone test errs in up to 8% of simulated tables
    for label in methods.keys() - {against}:
        judged[label] = _tested(judged[label], contest, (label, against), definition.sign, margin, tests)

    contest = Contest({**methods, **controls}) if controls else contest
    for label in controls:
        tests = len(controls) * (1 if focus else len(methods))
        summary = _tested(summaries[label], contest, (label, against), definition.sign, margin, tests)
        standing: Standing | None = summary.verdict
        if standing == "better" and all(contest.is_ahead(label, m, definition.sign, len(controls)) for m in methods):
            standing = "beats every method"
        elif standing == "as good" and against == best:
            standing = "matches the best"
        elif standing == "worse":
            standing = "is beaten"
        judged[label] = replace(summary, verdict=None, standing=standing, more_units=None, more_seeds=None)
    return judged


def data_needed(gap: Estimate, margin: float, tests: int, seeds: int) -> tuple[int | None, int | None]:
    """Return how many more units and seeds would probably decide a verdict, if the difference stays as it is.

    It grows whichever brings the larger variance, and both if that alone cannot suffice.

    Args:
        gap: The difference from the best method.
        margin: How far behind a method may be, and still be as good.
        tests: How many tests share the error rate.
        seeds: How many seeds the difference rests on.
    """
    # The interval decides once it leaves out 0, or lies within the margin.
    allowed_half_width = max(abs(gap.value), margin - abs(gap.value))
    same = np.ones_like(GROWTH)
    larger = (same, GROWTH) if gap.added_by_seeds > gap.example_variance else (GROWTH, same)
    for unit_growth, seed_growth in (larger, (GROWTH, GROWTH)):
        by_example = (gap.example_variance - gap.pseudo_variance * (1 - 1 / unit_growth)) / unit_growth
        by_seed = gap.added_by_seeds / seed_growth
        seed_freedom = gap.seed_freedom * (seeds * seed_growth - 1) / (seeds - 1) if seeds > 1 else gap.seed_freedom
        spread = by_example**2 / (gap.example_freedom * unit_growth) + by_seed**2 / seed_freedom
        variance = by_example + by_seed
        enough = (critical_value(variance**2 / spread, tests) + POWER) * np.sqrt(variance) <= allowed_half_width
        if enough.any():
            step = enough.argmax()
            return _increase(gap.units or 0, unit_growth[step]), _increase(seeds, seed_growth[step])
    return None, None


def _increase(count: int, growth: float) -> int | None:
    """Return how many to add to `count` for it to grow by this factor, rounded up to two digits. None for 0."""
    more = math.ceil(count * (growth - 1))
    step = 10 ** max(len(str(more)) - 2, 0)
    return math.ceil(more / step) * step or None


def _tested(summary: Summary, contest: Contest, pair: tuple[str, str], sign: int, margin: float, tests: int) -> Summary:
    """Add to the summary of the first row of `pair` its difference from the second, and any verdict."""
    gap = contest.difference(*pair)
    few_seeds = contest.has_few_seeds(*pair)
    low, high = (None, None) if few_seeds else gap.interval(tests)
    summary = replace(summary, difference=Difference(gap.value, low, high), rivals_best=True, few_seeds=few_seeds)
    p_value = gap.p_value(tests)
    if low is None or high is None or p_value is None:
        return summary
    summary = replace(summary, p_value=p_value)
    if p_value < ALPHA:
        is_better = sign * gap.value > 0
        return replace(summary, verdict="better" if is_better else "worse", rivals_best=is_better)
    if max(-low, high) <= margin:
        return replace(summary, verdict="as good")
    entries = [contest.entries[label] for label in pair]
    seeds = min((len(entry.seeds) for entry in entries if entry.varies), default=1)
    more_units, more_seeds = data_needed(gap, margin, tests, seeds)
    return replace(summary, verdict="undecided", more_units=more_units, more_seeds=more_seeds)
