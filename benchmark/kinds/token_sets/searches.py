"""Searches for token sets side by side, input by input: for one cell with its controls, or for a whole table."""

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

from benchmark.evaluator.bootstrap import Weights, bootstrap_weights
from benchmark.evaluator.metric import Metric
from benchmark.evaluator.paired import paired_difference
from benchmark.kinds.token_sets.metrics import CONTRASTED
from benchmark.report.plots import STYLE, figure_url, line_styles
from benchmark.results import Result
from benchmark.results.compare import Comparison

COLUMNS = ("found_rate", "set_size", "queries", "forward_passes")
LENGTHS = (10, 20, 40, 80)  # where the buckets of removable tokens end


@dataclass(frozen=True)
class Searches:
    """Tables of the explained inputs. The first search is the one that the others are set against."""

    examples: pd.DataFrame
    by_label: dict[str, pd.DataFrame]
    resamples: int
    is_classifier: bool

    @classmethod
    def of(cls, results: Iterable[Result]) -> "Searches":
        """Take results on the same inputs, those with controls first, and of each method its lowest seed."""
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
        """Leave out searches on a classifier that their ranking has trained, if any ran on the shared one."""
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
        """Return one search's found rate, set size and queries less another's, each with its p-value."""
        weights = self.weights
        these, those = self.by_label[label], self.by_label[other]
        return {
            name: paired_difference(f"{name}_difference", these[name].to_numpy(), those[name].to_numpy(), weights)
            for name in CONTRASTED
        }

    def sizes(self) -> Iterator[dict[str, Any]]:
        first, weights = next(iter(self.by_label.values())), self.weights
        for label, search in self.by_label.items():
            sizes = search["set_size"][self.common]
            these, those = search["set_size"].to_numpy(), first["set_size"].to_numpy()
            difference, p_value = paired_difference("set_size_difference", these, those, weights)
            yield {
                "label": label,
                "found": int(search["found_rate"].sum()),
                "spread": [_plain(value) for value in (sizes.mean(), sizes.std(), sizes.median())],
                "difference": None if search is first else difference,
                "p_value": p_value,
            }

    def groups(self) -> Iterator[dict[str, Any]]:
        """Split by length and by predicted class: removing everything gives one class, so the others always flip."""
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
                    (search["found_rate"][rows].mean(), _plain(search["set_size"][rows & self.common].mean()))
                    for search in self.by_label.values()
                ]
                yield {"label": label, "inputs": rows.sum(), "common": (rows & self.common).sum(), "cells": cells}

    @mpl.rc_context(STYLE)
    def curves(self) -> str:
        """Plot the share of inputs that is solved within each number of queries, and of all passes."""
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


def _plain(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
