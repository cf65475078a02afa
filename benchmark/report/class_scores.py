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
from benchmark.results.compare import Comparison
from benchmark.results.record import Result
from benchmark.results.verdicts import is_contested

RESAMPLES = 200  # for each class's interval
COLUMNS_PER_TABLE = 10
CLASSIFIER_COLUMNS = 4  # labelled, predicted, recall and precision
CACHED_UP_TO = 100  # texts in a class, for which its bootstrap weights are cached
NO_CLASS = -1
Classes = Int[np.ndarray, "row"]


class Mean(NamedTuple):
    """A metric's mean over the `n` texts of one class, perhaps with its interval."""

    value: float | None
    n: int
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class ClassScores:
    """The classifier's recall and precision, and each method's scores, with one entry for each class in `names`.

    A method's scores are grouped by the class that it explained, which is the predicted one.
    """

    names: list[str]
    recall: list[Mean]
    precision: list[Mean]
    predicted: list[int]
    """How many texts got each class."""
    scores: dict[str, dict[str, list[Mean]]]
    """By metric, and then by method or control."""
    definitions: dict[str, Definition]

    @classmethod
    def of(cls, results: dict[str, Result], *, with_intervals: bool = False) -> Self | None:
        """Group the scores of `results` by class, or return None if their examples have no classes.

        Args:
            results: Cells on the same texts, by label. The first gives the classifier's figures and the controls.
            with_intervals: Whether to bootstrap an interval for each class. Controls get none.
        """
        first = next(iter(results.values()))
        names = first.provenance.get("class_names")
        if not names:
            return None
        resamples = RESAMPLES if with_intervals else 0
        definitions = {
            name: definition
            for result in results.values()
            for name, definition in result.definitions.items()
            if definition.headline and is_contested(definition) and name != "accuracy"  # by class, that is the recall
        }
        of_controls = [f"{control}/{name}" for control in first.controls for name in definitions]
        shared = first.example_columns("label", "prediction", *definitions, *of_controls)
        if not shared.keys() >= {"label", "prediction"}:
            return None
        # Each method and control: its label, the columns that hold its scores, and their prefix.
        sources = [
            (label, shared if result is first else result.example_columns("prediction", *definitions), "")
            for label, result in results.items()
        ] + [(control, shared, f"{control}/") for control in first.controls]

        scores: dict[str, dict[str, list[Mean]]] = {name: {} for name in definitions}
        for label, columns, prefix in sources:
            explained = _class_numbers(columns["prediction"], names)
            for name in definitions:
                values = np.asarray(columns.get(prefix + name, ()), dtype=float)
                if np.isfinite(values).any():
                    scores[name][label] = _class_means(name, values, explained, len(names), 0 if prefix else resamples)

        labels, predicted = (_class_numbers(shared[column], names) for column in ("label", "prediction"))
        is_right = np.where(labels == NO_CLASS, np.nan, labels == predicted)
        recall, precision = (
            _class_means("accuracy", is_right, by, len(names), resamples) for by in (labels, predicted)
        )
        counts = np.bincount(predicted[predicted != NO_CLASS], minlength=len(names)).tolist()
        return cls(names, recall, precision, counts, {name: row for name, row in scores.items() if row}, definitions)

    @classmethod
    def of_table(cls, comparison: Comparison) -> Self | None:
        """Group the scores of each method's lowest seed by class."""
        return cls.of(first_seeds(comparison))

    @property
    def tables(self) -> list[dict[str, list[str]]]:
        """The labels to show of each metric, split into tables that fit a page. The first also has the classifier's."""
        tables: list[dict[str, list[str]]] = [{}]
        width = CLASSIFIER_COLUMNS
        for name, by_label in self.scores.items():
            for start in range(0, len(by_label), COLUMNS_PER_TABLE - 1):
                labels = list(by_label)[start : start + COLUMNS_PER_TABLE - 1]
                if width + 1 + len(labels) > COLUMNS_PER_TABLE:  # one column is for the number of texts
                    tables.append({})
                    width = 0
                width += 1 + len(labels)
                tables[-1][name] = labels
        return tables

    @cached_property
    def places(self) -> dict[str, int]:
        """The decimals of each metric."""
        return {
            name: decimals(mean.value for means in by_label.values() for mean in means)
            for name, by_label in self.scores.items()
        }

    def html(self, *, of_one_cell: bool = False) -> str:
        """Return the tables, folded away. With `of_one_cell` they are for a cell's page."""
        return render("classes.html", classes=self, of_one_cell=of_one_cell, fewest=FEWEST_UNITS)

    def markdown(self) -> Iterable[str]:
        """Return nothing: only HTML has room for these tables."""
        return ()


def first_seeds(comparison: Comparison) -> dict[str, Result]:
    """Return each method's lowest seed, from the best method down. Those with a classifier of their own come last."""
    results = {row.label: row.results[min(row.results)] for row in comparison.leaderboard if row.results}
    return dict(sorted(results.items(), key=lambda item: "own_subject" in item[1].provenance))


def _class_numbers(column: np.ndarray, names: Sequence[str]) -> Classes:
    """Return the index in `names` of each class name in a column, or NO_CLASS."""
    numbers = {name: index for index, name in enumerate(names)}
    return np.array([numbers.get(name, NO_CLASS) for name in column], dtype=int)


_weights = lru_cache(maxsize=32)(bootstrap_weights)  # many small classes have few distinct sizes


def _class_means(
    name: str, values: Float[np.ndarray, "row"], classes: Classes, size: int, resamples: int
) -> list[Mean]:
    """Return the mean of `values` in each of `size` classes, with an interval unless `resamples` is 0."""
    known = np.isfinite(values) & (classes != NO_CLASS)
    values, classes = values[known], classes[known]
    counts = np.bincount(classes, minlength=size).tolist()
    sums = np.bincount(classes, values, size).tolist()
    means = [Mean(total / count if count else None, count) for total, count in zip(sums, counts, strict=True)]
    for index, mean in enumerate(means):
        if resamples and mean.n >= FEWEST_UNITS:
            weights = _weights(mean.n, resamples) if mean.n <= CACHED_UP_TO else resamples
            metric = mean_where_defined(name, values[classes == index], weights, "")
            means[index] = mean._replace(low=metric.low, high=metric.high)
    return means
