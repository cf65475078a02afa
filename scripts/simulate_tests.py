"""Measure false positives, power and coverage on simulated scores: `python -m scripts.simulate_tests`.

Each trial draws a table of seeds by examples for each method, resamples it as a run does, and asks the report's own
functions. It exits with 1 if a figure misses its bound.
"""

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from zlib import crc32

import numpy as np
import pandas as pd
from jaxtyping import Float

from benchmark.evaluator.bootstrap import bootstrap_weights
from benchmark.evaluator.inference import ALPHA, Sample
from benchmark.evaluator.metric import UNBOUNDED, Definition, Metric
from benchmark.results.compare import paired_test, summarise
from benchmark.results.sequential import are_decided, sample_sizes
from benchmark.results.verdicts import Entry, Summary, judge

Table = Float[np.ndarray, "seed example"]
RESAMPLES = 200  # a fifth of a run's, which is faster and no easier
SCORE = Definition("Score", "higher", "", bounds=UNBOUNDED)
METHODS = 12


@dataclass(frozen=True)
class Noise:
    """The standard deviations of normal scores by example, by seed, and by both.

    That of seeds is in units of the standard error over the examples.
    """

    example: float
    seed: float
    both: float

    def table(self, generator: np.random.Generator, seeds: int, examples: int) -> Table:
        """Draw one method's scores, with a true mean of 0."""
        return (
            self.example * generator.standard_normal(examples)
            + self.seed * generator.standard_normal((seeds, 1)) * math.sqrt(seeds / examples)
            + self.both * generator.standard_normal((seeds, examples)) * math.sqrt(seeds)
        )


NOISES = {
    "examples": Noise(1, 0, 0),
    "example × seed": Noise(0, 0, 1),
    "all three": Noise(0.7, 1, 0.7),
    "seeds 2×": Noise(0, 2, 1),  # the hardest: the seeds matter most, and three of them often hide it
    "seeds 10×": Noise(0.7, 10, 0.7),
}
# How to draw scores, their true mean, and their bounds.
SCORES: dict[str, tuple[Callable[..., np.ndarray], float, tuple[float, float]]] = {
    "normal": (lambda generator, size: generator.standard_normal(size), 0, UNBOUNDED),
    "exponential": (lambda generator, size: generator.exponential(size=size), 1, (0, math.inf)),
    "0/1 at 0.5": (lambda generator, size: generator.random(size) < 0.5, 0.5, (0, 1)),
    "0/1 at 0.9": (lambda generator, size: generator.random(size) < 0.9, 0.9, (0, 1)),
    "lognormal": (lambda generator, size: generator.lognormal(size=size), math.exp(0.5), (0, math.inf)),
}


def metrics_of(table: Table) -> list[Metric]:
    """Return a metric for each seed, with the resamples that a run would store."""
    examples = table.shape[1]
    draws = table @ _weights(examples)
    return [Metric(float(row[0]), None, None, examples, "higher", resamples=row[1:]) for row in draws / examples]


def verdicts(tables: list[Table], definition: Definition = SCORE, looks: int = 1) -> list[Summary]:
    """Return each method's summary in one column of a report."""
    samples = {str(method): Sample.of(metrics_of(table)) for method, table in enumerate(tables)}
    # One seed is simulated only for methods that are not fitted.
    seeds = len(tables[0])
    entries = {label: Entry(sample, tuple(range(seeds)), fits_once=seeds > 1) for label, sample in samples.items()}
    means = {label: Summary(sample.mean, None, None, len(sample.values)) for label, sample in samples.items()}
    judged = judge(means, entries, {}, definition, looks)
    return [judged[label] for label in samples]


def false_positives(noise: str, examples: int, seeds: int, trials: int) -> float:
    """Return how often two equal methods differ."""
    generator = _generator("pair", noise, examples, seeds)
    pairs = ([metrics_of(NOISES[noise].table(generator, seeds, examples)) for _ in range(2)] for _ in range(trials))
    return sum(paired_test(*pair) < ALPHA for pair in pairs) / trials


def some_worse(noise: str, examples: int, seeds: int, trials: int) -> float:
    """Return how often any of twelve equal methods is worse. With `unequal`, their seeds scatter from 0.3× to 10×."""
    generator = _generator("column", noise, examples, seeds)
    unequal = [Noise(0.7, scatter, 0.7) for scatter in np.geomspace(0.3, 10, METHODS)]
    noises = unequal if noise == "unequal" else [NOISES[noise]] * METHODS
    columns = (verdicts([each.table(generator, seeds, examples) for each in noises]) for _ in range(trials))
    return sum(any(summary.verdict == "worse" for summary in column) for column in columns) / trials


def one_of_two_worse(noise: str, examples: int, seeds: int, trials: int) -> float:
    """Return how often either of two equal methods is worse. With only two, no others help to judge their seeds."""
    generator = _generator("two", noise, examples, seeds)
    columns = (verdicts([NOISES[noise].table(generator, seeds, examples) for _ in range(2)]) for _ in range(trials))
    return sum(any(summary.verdict == "worse" for summary in column) for column in columns) / trials


def wrong_on_stopping(case: str, most: int, seeds: int, trials: int) -> float:
    """Return how often `decide` stops with a wrong verdict on four methods: all equal, or one just past the margin."""
    generator = _generator("stopping", case, most, seeds)
    sizes = sample_sizes(most)
    definition = replace(SCORE, margin=0.25)
    lag = 0.2501 if case == "at the margin" else 0

    def errs() -> bool:
        tables = [NOISES["examples"].table(generator, seeds, most) for _ in range(4)]
        tables[0] -= lag
        for size in sizes:
            found = verdicts([table[:, :size] for table in tables], definition, len(sizes))
            if are_decided({str(method): summary for method, summary in enumerate(found)}):
                break
        if lag and found[0].verdict == "as good":
            return True
        return any(summary.verdict == "worse" for summary in (found[1:] if lag else found))

    return sum(errs() for _ in range(trials)) / trials


def power(noise: str, examples: int, seeds: int, trials: int) -> float:
    """Return how often one of five methods is worse, if it lags by five standard errors of a difference."""
    generator = _generator("power", noise, examples, seeds)
    parts = NOISES[noise]
    lag = 5 * math.sqrt(2 * (parts.example**2 + parts.seed**2 + parts.both**2) / examples)

    def is_found() -> bool:
        tables = [parts.table(generator, seeds, examples) for _ in range(5)]
        tables[0] -= lag
        return verdicts(tables)[0].verdict == "worse"

    return sum(is_found() for _ in range(trials)) / trials


def coverage(scores: str, examples: int, seeds: int, trials: int) -> float:
    """Return how often an interval holds the true mean. Each seed draws half of the examples' scores anew."""
    generator = _generator("coverage", scores, examples, seeds)
    draw, truth, bounds = SCORES[scores]

    def covers() -> bool:
        is_anew = generator.random((seeds, examples)) < 0.5
        table = np.where(is_anew, draw(generator, (seeds, examples)), draw(generator, examples))
        summary = summarise(metrics_of(table.astype(float)), bounds)
        return summary.low is not None and summary.high is not None and summary.low <= truth <= summary.high

    return sum(covers() for _ in range(trials)) / trials


def bound(measure: Callable[..., float], case: str, examples: int, seeds: int) -> tuple[float, float]:
    """Return the range that a figure must lie in. Two seeds, lognormal scores and power have none."""
    if measure is coverage:
        return (0, 1) if case == "lognormal" or seeds == 2 else (0.88 if examples < 30 else 0.91, 1)
    if measure is power or seeds == 2:
        return 0, 1
    return (0.025, 0.065) if measure is false_positives and seeds == 1 else (0, 0.09)


def grid(trials: int) -> Iterator[tuple[Callable[..., float], str, int, int, int]]:
    """Yield each case to measure: the function, its noise or scores, and the numbers of examples, seeds and trials.

    One seed says nothing of the variance between seeds, so it is tried only where there is none. With
    two seeds, a fitted method gets no verdict.
    """
    for examples in (10, 30, 100, 1000):
        yield false_positives, "examples", examples, 1, 2 * trials
    for seeds, noise, examples in product((2, 3, 4, 5), list(NOISES)[1:], (10, 30, 1000)):
        yield false_positives, noise, examples, seeds, trials
    for examples in (10, 30, 1000):
        yield some_worse, "examples", examples, 1, trials // 4
    for seeds, noise, examples in product((3, 5), [*list(NOISES)[1:], "unequal"], (10, 1000)):
        yield some_worse, noise, examples, seeds, trials // 8
    for noise, examples in product(list(NOISES)[1:], (30, 1000)):
        yield one_of_two_worse, noise, examples, 3, trials // 2
    for case, most in product(("equal", "at the margin"), (200, 1600)):
        yield wrong_on_stopping, case, most, 1, trials // 4
    for seeds, noise in [(1, "examples"), *product((3, 5), list(NOISES)[1:])]:
        yield power, noise, 100, seeds, trials // 8
    for seeds, scores, examples in product((1, 2, 3, 5), SCORES, (10, 30, 1000)):
        yield coverage, scores, examples, seeds, trials


def main(arguments: list[str] | None = None) -> None:
    """Print a table of rates for each measure, and exit with 1 if any misses its bound."""
    parser = argparse.ArgumentParser(prog="python -m scripts.simulate_tests", description=__doc__)
    parser.add_argument("--trials", type=int, default=2000, help="for each pair; a column of methods gets fewer")
    lines, missed = [], []
    for measure, case, examples, seeds, trials in grid(max(8, parser.parse_args(arguments).trials)):
        rate = measure(case, examples, seeds, trials)
        low, high = bound(measure, case, examples, seeds)
        lines.append({"measure": measure.__name__, "seeds": seeds, "case": case, "n": examples, "rate": rate})
        if not low <= rate <= high:
            missed.append(f"Missed {low} to {high} in {trials} trials: {lines[-1]}")
    for name, table in pd.DataFrame(lines).groupby("measure", sort=False):
        rates = table.pivot_table("rate", ["seeds", "case"], "n", sort=False)
        print(f"{name}\n{rates.to_string(float_format='{:.3f}'.format, na_rep='')}\n")
    if missed:
        sys.exit("\n".join(missed))


@cache
def _weights(examples: int) -> Float[np.ndarray, "example draw"]:
    return np.ascontiguousarray(bootstrap_weights(examples, RESAMPLES).T)


def _generator(*case: object) -> np.random.Generator:
    return np.random.default_rng(crc32(repr(case).encode()))


if __name__ == "__main__":
    main()
