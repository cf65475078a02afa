"""The statistics of one column of a table: each row's mean over seeds, and its verdict against the best method."""

import math
from collections.abc import Iterator, Mapping, Sequence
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
from benchmark.results.record import Result

Verdict = Literal["worse", "as good", "undecided"]
Standing = Literal["beats every method", "matches the best", "is beaten"]
FEWEST_SEEDS = 3  # below this, a verdict on a seeded method carries a caveat
MAX_POOLED_RATIO = 10  # a method whose variance between seeds is over this times the median is not pooled
POWER = 0.84  # standard errors to spare, for a chance of 80% that more data decides
GROWTH = np.geomspace(1.1, 1e5, 60)  # the factors by which `data_needed` tries to grow a sample


@dataclass(frozen=True)
class Difference:
    """A row's mean minus that of the best method, with its corrected 95% interval."""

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
    """None for the best method, for a control, from fewer than ten units, and where the row cannot be compared."""
    standing: Standing | None = None
    """What a control has in place of a verdict."""
    more_units: int | None = None
    more_seeds: int | None = None
    """For an undecided verdict, how many more of either would probably decide it."""
    few_seeds: bool = False
    """Whether the verdict involves a seeded method that ran with fewer than three seeds."""

    @property
    def outcome(self) -> str | None:
        """`best`, a method's verdict or a control's standing."""
        return "best" if self.is_best else self.verdict or self.standing


@dataclass(frozen=True)
class Entry:
    """What the tests need of one row in one column: its values and resamples, and the seeds that gave them."""

    sample: Sample
    seeds: tuple[int, ...]
    is_seeded: bool = True

    @property
    def varies(self) -> bool:
        """Whether its seeds gave different results."""
        return len(self.sample.values) > 1

    @property
    def has_few_seeds(self) -> bool:
        """Whether it depends on the seed and ran with too few. Two seeds that agree throughout show it does not."""
        return len(self.seeds) < FEWEST_SEEDS and (self.varies or (self.is_seeded and len(self.seeds) == 1))


class Contest:
    """Estimates the difference between any two rows of a column.

    Three seeds say little of one method's variance, so the rows whose seeds vary alike pool theirs.
    """

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self.entries = entries
        varying = [label for label, entry in entries.items() if entry.varies]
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

    def difference(self, first: str, second: str) -> Estimate:
        """Return the mean of the row `first` minus that of `second`, with at least the pooled variance of seeds."""
        one, other = self.entries[first], self.entries[second]
        found = Estimate.of_difference(one.sample, other.sample, same_seeds=one.seeds == other.seeds)
        varying = [label for label in (first, second) if self.entries[label].varies]
        if not varying or not self.pooled.issuperset(varying):
            return found
        floor = self.pooled_variance * sum(1 / len(self.entries[label].seeds) for label in varying)
        return replace(
            found,
            seed_variance=max(found.seed_variance, floor),
            seed_freedom=max(found.seed_freedom, self.pooled_freedom),
        )

    def _variance_of_one_seed(self, first: str, second: str) -> float:
        one, other = self.entries[first], self.entries[second]
        if one.seeds == other.seeds:
            variance = seed_variance(one.sample.values - other.sample.values)
        else:
            variance = seed_variance(one.sample.values) + seed_variance(other.sample.values)
        return variance / (1 / len(one.seeds) + 1 / len(other.seeds))


def is_contested(definition: Definition) -> bool:
    """Return whether methods are ranked and tested on a metric."""
    return definition.ranked and not definition.of_subject and definition.better != "neither"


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
) -> dict[str, Summary]:
    """Return the summaries of these methods and controls, each tested against the best method.

    The methods are one family of tests for Bonferroni's correction, and the controls another.

    Args:
        summaries: Each row's mean, by label.
        methods: The methods that can be compared, by label.
        controls: The same for controls. They change no method's verdict.
        definition: The metric's, for its direction and margin.
        looks: How often a growing sample is to be judged. The looks share the error rate of the methods' family.
    """
    sign = 1 if definition.better == "higher" else -1
    best = max(methods, key=lambda label: sign * summaries[label].value)
    margin = definition.margin_at(summaries[best].value)
    judged = {best: replace(summaries[best], is_best=True, rivals_best=True)}

    contest = Contest(methods)
    tests = looks * math.comb(len(methods), 2)
    for label in methods:
        if label != best:
            gap = contest.difference(label, best)
            summary = _against_best(summaries[label], gap, tests, sign)
            summary = _with_verdict(summary, gap, (methods[label], methods[best]), margin, tests)
            judged[label] = replace(summary, is_best=summary.value == summaries[best].value)
    if controls:
        judged |= _judge_controls(summaries, methods, controls, best, sign)
    return judged


def winning_controls(result: Result) -> Iterator[str]:
    """Yield a warning for each main metric on which a control is shown to beat the method of one result.

    The metrics must still hold their resamples. A warning has no figures, so that it is the same for every seed.
    """
    for name, definition in result.definitions.items():
        if not (definition.headline and is_contested(definition)) or result.metrics[name].value is None:
            continue
        sign = 1 if definition.better == "higher" else -1
        method = Sample.of([result.metrics[name]], definition.may_be_rate)
        gaps = {
            control: Estimate.of_difference(Sample.of([metrics[name]], definition.may_be_rate), method, same_seeds=True)
            for control, metrics in result.controls.items()
            if name in metrics and metrics[name].value is not None
        }
        leads = {control: sign * gap.value for control, gap in gaps.items() if _is_ahead(gap, len(gaps), sign)}
        if leads:
            strongest = max(leads, key=lambda control: leads[control])
            yield f"The control {strongest} beats this method on {definition.label}."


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


def _against_best(summary: Summary, gap: Estimate, tests: int, sign: int) -> Summary:
    """Add the p-value and the interval of `gap` to a summary. `sign` is 1 if higher is better, and else -1."""
    p_value = gap.p_value(tests)
    is_worse = p_value is not None and p_value < ALPHA and sign * gap.value < 0
    return replace(
        summary, p_value=p_value, rivals_best=not is_worse, difference=Difference(gap.value, *gap.interval(tests))
    )


def _with_verdict(summary: Summary, gap: Estimate, pair: tuple[Entry, Entry], margin: float, tests: int) -> Summary:
    """Add a method's verdict to its summary, if its difference has an interval. `pair` is the method and the best."""
    difference = summary.difference
    if difference is None or difference.low is None or difference.high is None:
        return summary
    summary = replace(summary, few_seeds=any(entry.has_few_seeds for entry in pair))
    if not summary.rivals_best:
        return replace(summary, verdict="worse")
    if max(-difference.low, difference.high) <= margin:
        return replace(summary, verdict="as good")
    seeds = min((len(entry.seeds) for entry in pair if entry.varies), default=1)
    more_units, more_seeds = data_needed(gap, margin, tests, seeds)
    return replace(summary, verdict="undecided", more_units=more_units, more_seeds=more_seeds)


def _judge_controls(
    summaries: Mapping[str, Summary], methods: Mapping[str, Entry], controls: Mapping[str, Entry], best: str, sign: int
) -> dict[str, Summary]:
    """Return the controls' summaries with their standings against the method labelled `best`."""
    contest = Contest({**methods, **controls})
    tests = len(methods) * len(controls)
    judged = {}
    for label in controls:
        summary = _against_best(summaries[label], contest.difference(label, best), tests, sign)
        if summary.p_value is None:
            judged[label] = summary
        elif summary.p_value < ALPHA and all(_is_ahead(contest.difference(label, m), tests, sign) for m in methods):
            judged[label] = replace(summary, standing="beats every method")
        else:
            judged[label] = replace(summary, standing="matches the best" if summary.rivals_best else "is beaten")
    return judged


def _is_ahead(gap: Estimate, tests: int, sign: int) -> bool:
    """Return whether a difference points the better way and is significant among that many tests."""
    if not sign * gap.value > 0:
        return False
    p_value = gap.p_value(tests)
    return p_value is not None and p_value < ALPHA
