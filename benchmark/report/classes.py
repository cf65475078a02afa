"""Scores by class, for any kind whose examples have a `label` and a `prediction`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from benchmark.evaluator.bootstrap import bootstrap_weights, mean_where_defined
from benchmark.evaluator.inference import FEWEST_UNITS
from benchmark.evaluator.metric import Definition
from benchmark.report.formatting import decimals
from benchmark.report.templating import render
from benchmark.results.compare import Comparison, is_contested
from benchmark.results.record import Result

RESAMPLES = 200  # for each class's interval
COLUMNS_PER_TABLE = 10
SMALL_CLASS = 100  # texts
NO_CLASS = -1
Classes = Int[np.ndarray, "row"]


class Mean(NamedTuple):
    value: float | None
    n: int
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class ByClass:
    """Each list of means has one for each class. A method's scores are grouped by the class that it explained."""

    names: list[str]
    recall: list[Mean]
    precision: list[Mean]
    predicted: list[int]
    scores: dict[str, dict[str, list[Mean]]]
    """By metric, and then by method or control."""
    definitions: dict[str, Definition]

    @classmethod
    def of(cls, results: dict[str, Result], *, with_intervals: bool = False) -> Self | None:
        """Take results on the same texts, by label. The first gives the classifier and the controls."""
        first = next(iter(results.values()))
        if not (names := first.provenance.get("class_names")):
            return None
        resamples = RESAMPLES * with_intervals
        definitions = {
            name: definition
            for result in results.values()
            for name, definition in result.definitions.items()
            if definition.headline and is_contested(definition) and name != "accuracy"  # which the recall is
        }
        of_controls = [f"{control}/{name}" for control in first.controls for name in definitions]
        shared = first.example_columns("label", "prediction", *definitions, *of_controls)
        if not shared.keys() >= {"label", "prediction"}:
            return None
        sources = [
            (label, shared if result is first else result.example_columns("prediction", *definitions), "")
            for label, result in results.items()
        ] + [(control, shared, f"{control}/") for control in first.controls]

        scores: dict[str, dict[str, list[Mean]]] = {name: {} for name in definitions}
        for label, columns, prefix in sources:
            explained = _numbered(columns["prediction"], names)
            for name in definitions:
                if np.isfinite(values := np.asarray(columns.get(prefix + name, ()), dtype=float)).any():
                    scores[name][label] = _means(name, values, explained, len(names), 0 if prefix else resamples)

        labels, predicted = (_numbered(shared[column], names) for column in ("label", "prediction"))
        is_right = np.where(labels == NO_CLASS, np.nan, labels == predicted)
        recall, precision = (_means("accuracy", is_right, by, len(names), resamples) for by in (labels, predicted))
        counts = np.bincount(predicted[predicted != NO_CLASS], minlength=len(names)).tolist()
        return cls(names, recall, precision, counts, {name: row for name, row in scores.items() if row}, definitions)

    @classmethod
    def of_table(cls, comparison: Comparison) -> Self | None:
        return cls.of(first_seeds(comparison))

    @property
    def tables(self) -> list[list[str]]:
        """The metrics of each table. The first table also has the classifier's four columns."""
        tables: list[list[str]] = [[]]
        width = 4
        for name, by_owner in self.scores.items():
            if (width := width + len(by_owner)) > COLUMNS_PER_TABLE:
                tables.append([])
                width = len(by_owner)
            tables[-1].append(name)
        return tables

    @cached_property
    def places(self) -> dict[str, int]:
        """The decimals of each metric."""
        return {
            name: decimals(mean.value for means in by_owner.values() for mean in means)
            for name, by_owner in self.scores.items()
        }

    def html(self, *, of_one_cell: bool = False) -> str:
        return render("classes.html", classes=self, of_one_cell=of_one_cell, fewest=FEWEST_UNITS)

    def markdown(self) -> Iterable[str]:
        return ()


def first_seeds(comparison: Comparison) -> dict[str, Result]:
    """Return each method's lowest seed, from the best method down. Those with a classifier of their own come last."""
    results = {row.label: row.results[min(row.results)] for row in comparison.leaderboard if row.results}
    return dict(sorted(results.items(), key=lambda item: "own_subject" in item[1].provenance))


def _numbered(column: np.ndarray, names: Sequence[str]) -> Classes:
    numbers = {name: index for index, name in enumerate(names)}
    return np.array([numbers.get(name, NO_CLASS) for name in column], dtype=int)


_weights = lru_cache(maxsize=32)(bootstrap_weights)  # many small classes have few distinct sizes


def _means(name: str, values: Float[np.ndarray, "row"], classes: Classes, size: int, resamples: int) -> list[Mean]:
    known = np.isfinite(values) & (classes != NO_CLASS)
    values, classes = values[known], classes[known]
    counts, sums = np.bincount(classes, minlength=size).tolist(), np.bincount(classes, values, size).tolist()
    means = [Mean(total / count if count else None, count) for total, count in zip(sums, counts, strict=True)]
    for index, mean in enumerate(means):
        if resamples and mean.n >= FEWEST_UNITS:
            weights = _weights(mean.n, resamples) if mean.n <= SMALL_CLASS else resamples
            metric = mean_where_defined(name, values[classes == index], weights, "")
            means[index] = mean._replace(low=metric.low, high=metric.high)
    return means
