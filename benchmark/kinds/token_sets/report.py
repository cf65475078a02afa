"""Compares searches for token sets input by input: beside a report's table, and on one cell's page."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from benchmark.evaluator.bootstrap import Weights, bootstrap_weights, paired_difference
from benchmark.evaluator.catalogue import define
from benchmark.evaluator.metric import Metric
from benchmark.kinds.token_sets.metrics import CONTRASTED
from benchmark.report.formatting import interval, number
from benchmark.report.markdown import escape, table
from benchmark.report.plots import STYLE, figure_url, line_styles
from benchmark.report.table import Exhibit
from benchmark.report.templating import render
from benchmark.results.compare import Comparison
from benchmark.results.record import Result

COLUMNS = ("found_rate", "set_size", "queries", "forward_passes")
LENGTHS = (10, 20, 40, 80)  # where the buckets of removable tokens end


@dataclass(frozen=True)
class Searches:
    """The outcomes of several searches on the same inputs. The others are compared with the first."""

    examples: pd.DataFrame
    by_label: dict[str, pd.DataFrame]
    """The `COLUMNS` of each search, with a row for each of the examples."""
    resamples: int
    is_classifier: bool

    @classmethod
    def of(cls, results: Iterable[Result]) -> "Searches":
        """Collect the searches of these results and their controls, each from its lowest seed.

        The results are on the same inputs. Those with controls come first.
        """
        ordered = sorted(results, key=lambda result: (not result.controls, result.label, result.seed))
        by_label: dict[str, pd.DataFrame] = {}
        for result in ordered:
            if by_label.keys() >= {result.label, *result.controls}:  # a further seed
                continue
            table = result.distinct_examples.dropna(subset="status")
            for label, prefix in [(result.label, ""), *((name, f"{name}/") for name in result.controls)]:
                by_label.setdefault(label, pd.DataFrame({name: table[prefix + name] for name in COLUMNS}))
        return cls(table, by_label, result.config["evaluator"]["resamples"], "accuracy" in result.metrics)

    @classmethod
    def of_table(cls, comparison: Comparison) -> "Searches":
        """Collect a table's searches, but not those on a classifier of their own if any ran on the shared one."""
        results = comparison.results
        return cls.of([result for result in results if "own_subject" not in result.provenance] or results[:1])

    @property
    def common(self) -> np.ndarray:
        """Which inputs every search solved. Only there can mean sizes be compared."""
        return np.all([search["found_rate"] == 1 for search in self.by_label.values()], axis=0)

    @cached_property
    def weights(self) -> Weights:
        return bootstrap_weights(len(self.examples), self.resamples)

    def differences(self, label: str, other: str) -> dict[str, tuple[Metric, float | None]]:
        """Return the found rate, set size and queries of `label` minus those of `other`, each with its p-value."""
        these, those = self.by_label[label], self.by_label[other]
        return {
            name: paired_difference(
                f"{name}_markdown_cell", these[name].to_numpy(), those[name].to_numpy(), self.weights
            )
            for name in CONTRASTED
        }

    def sizes(self) -> Iterator[dict[str, Any]]:
        """Yield each search's row in the table of set sizes."""
        first = next(iter(self.by_label.values()))
        for label, search in self.by_label.items():
            sizes = search["set_size"][self.common]
            these, those = search["set_size"].to_numpy(), first["set_size"].to_numpy()
            difference, p_value = paired_difference("set_size_difference", these, those, self.weights)
            yield {
                "label": label,
                "found": int(search["found_rate"].sum()),
                "spread": [_float_or_none(value) for value in (sizes.mean(), sizes.std(), sizes.median())],
                "difference": None if search is first else difference,
                "p_value": p_value,
            }

    def groups(self) -> Iterator[dict[str, Any]]:
        """Yield the rows of the table by length and by predicted class.

        The class matters, since removing everything gives one class, so that the others can always be flipped.
        """
        lengths = self.examples["removable"].map(len)
        bounds = zip((0, *(end + 1 for end in LENGTHS)), (*LENGTHS, np.inf), strict=True)
        chosen = {
            f"{low} to {high} tokens" if high < np.inf else f"{low} or more tokens": lengths.between(low, high)
            for low, high in bounds
        }
        if self.is_classifier:
            predicted = self.examples["prediction"]
            chosen |= {f"Predicted {name}": predicted == name for name in sorted(set(predicted))}
        for label, rows in chosen.items():
            if rows.any():
                cells = [
                    (search["found_rate"][rows].mean(), _float_or_none(search["set_size"][rows & self.common].mean()))
                    for search in self.by_label.values()
                ]
                yield {"label": label, "inputs": rows.sum(), "common": (rows & self.common).sum(), "cells": cells}

    @mpl.rc_context(STYLE)
    def curves(self) -> str:
        """Return a plot of the share of inputs solved within each number of queries and of passes, as a data URL."""
        # Laid out by hand, since a report draws one for each table and matplotlib's own layout takes most of the time.
        height = 3.5 + 0.25 * math.ceil(len(self.by_label) / 2)
        figure = Figure(figsize=(10, height))
        margins = {"left": 0.06, "right": 0.98, "bottom": 0.55 / height, "top": 3.3 / height, "wspace": 0.08}
        titles = {"queries": "Queries", "forward_passes": "Queries and the passes for the attention or the ranking"}
        panels = figure.subplots(1, 2, sharey=True, gridspec_kw=margins)
        for axes, (column, title) in zip(panels, titles.items(), strict=True):
            end = max(2, *(search[column].max() for search in self.by_label.values()))
            for label, style in line_styles(self.by_label).items():
                search = self.by_label[label]
                of_solved = np.sort(search[column][search["found_rate"] == 1])
                spent = np.unique([1, *of_solved, end])
                solved = of_solved.searchsorted(spent, side="right") / len(search)
                axes.step(spent, solved, where="post", markevery=0.25, **style)
            axes.set(xlabel=title, xscale="log", xlim=(1, end), ylim=(0, 1.02))
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if end <= 200 else (1,)))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
        panels[0].set_ylabel("Found rate")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="upper center", ncols=2, frameon=False)
        return figure_url(figure, trim=False)


@dataclass(frozen=True)
class SideBySide:
    """What a report shows beside a table of token sets."""

    searches: Searches

    def html(self) -> str:
        return render("token_sets/beside_table.html", searches=self.searches)

    def markdown(self) -> Iterator[str]:
        return _markdown_differences(self.searches)


def exhibits(result: Result) -> list[Exhibit]:
    """Return the first two solved inputs, each with the tokens whose removal changes its prediction."""
    if "positions" not in result.distinct_examples:
        return []
    return [
        Exhibit(
            f"From {row['prediction']} to {row['new_prediction']}, by removing",
            [row["token_labels"][at] for at in row["positions"]],
            row["text"] if isinstance(row.get("text"), str) else " · ".join(row["token_labels"][row["removable"]]),
        )
        for row in result.distinct_examples.dropna(subset="positions").head(2).to_dict("records")
    ]


def supplement(comparison: Comparison) -> SideBySide:
    """Return what is shown beside one table: its searches, compared input by input."""
    return SideBySide(Searches.of_table(comparison))


def _markdown_differences(searches: Searches) -> Iterator[str]:
    """Yield a caption and a table of paired differences. Plain means of sizes cover other inputs for each search."""
    name, *others = searches.by_label
    if not others:
        return
    lines = [["Search", *(define(key, kind="token_sets").label for key in CONTRASTED), "Both solved"]]
    for label in others:
        gaps = {key: gap for key, (gap, _) in searches.differences(label, name).items()}
        lines.append([escape(label), *map(_markdown_cell, gaps.values()), str(gaps["set_size"].n)])
    yield escape(
        f"Each search minus {name}, paired by input; sizes are over the inputs that both solved. "
        "Here bold marks an interval that leaves out 0."
    )
    yield table(lines)


def _markdown_cell(gap: Metric) -> str:
    clear = gap.low is not None and gap.high is not None and (gap.low > 0 or gap.high < 0)
    value = f"**{number(gap.value)}**" if clear else number(gap.value)
    return f"{value} {interval(gap)}".strip()


def _float_or_none(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
