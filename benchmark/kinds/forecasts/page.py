"""The page of one forecast: the rules that the models follow, held-out prediction, ablations and example heads.

Each plot is returned as a data URL.
"""

from statistics import stdev
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from benchmark.evaluator.bootstrap import bootstrap_weights
from benchmark.evaluator.metric import Metric
from benchmark.kinds.forecasts.metrics import HELD_OUT, auroc_contrasts
from benchmark.kinds.forecasts.statistics import HEAD_TYPES, ablation_rows, depth_name, gap_p_value
from benchmark.report.plots import PALETTE, STYLE, figure_url
from benchmark.results.record import Result

BLUE, ORANGE, GREEN, PINK, *_, GREY = PALETTE
RULE_COLOURS = {"EQUAL-COUNT": ORANGE, "FIRST-SYMBOL": PINK, "MIXED": GREEN, "NESTED": BLUE, "UNCONVERGED": "#b9c0ca"}
MARKERS = "os^Dv"
LEGEND: Any = {"loc": "outside upper center", "frameon": False, "fontsize": 9, "handletextpad": 0.2, "columnspacing": 1}


def page_values(result: Result) -> dict[str, Any]:
    """Return the variables of `page.html`."""
    models, details = result.examples, result.details
    converged = models[models["rule"] != "UNCONVERGED"]
    deep = converged[converged["layers"] > 1]
    folds = {result.method: details["folds"]} | details["control_folds"]
    return {
        "rules": list(RULE_COLOURS),
        "cells": [
            _setting_row(layers, decay, cell) for (layers, decay), cell in models.groupby(["layers", "weight_decay"])
        ],
        "by_setting": accuracy_by_setting(models),
        "by_score": accuracy_by_score(converged, details.get("threshold")) if len(converged) else None,
        "by_type": effects_by_type(deep) if len(deep) else None,
        "exhibits": [(exhibit, attention_over(exhibit)) for exhibit in details["exhibits"]],
        "held_out": {
            name: definition for name, definition in HELD_OUT.items() if result.metrics[name].value is not None
        },
        "folds": folds,
        "spread": _fold_deviation,
        "metric": lambda record: Metric(**record),
        "head_types": HEAD_TYPES,
        **tests_of(result),
    }


def tests_of(result: Result) -> dict[str, Any]:
    """Return the page's significance tests. They are made anew, since an earlier release stored other p-values."""
    weights = bootstrap_weights(len(result.examples), result.config["evaluator"]["resamples"])
    gaps = result.details.get("gaps", {})
    return {
        "contrasts": {name: auroc_contrasts(result.metrics, metrics) for name, metrics in result.controls.items()},
        "gaps": {
            name: gap | {"p_value": gap_p_value(result.metrics[name], gap["models"])} for name, gap in gaps.items()
        },
        "ablations": list(ablation_rows(result.examples, weights)),
    }


@mpl.rc_context(STYLE)
def accuracy_by_setting(models: pd.DataFrame) -> str:
    """Plot each model's OOD accuracy by its depth and weight decay."""
    figure = Figure(figsize=(6.4, 3.9), layout="constrained")
    depths = models.groupby("layers")
    decays = sorted(set(models["weight_decay"]))
    panels = figure.subplots(1, len(depths), sharey=True, squeeze=False)[0]
    for axes, (layers, of_depth) in zip(panels, depths, strict=True):
        places = of_depth["weight_decay"].map(decays.index) + _jitter(len(of_depth))
        axes.scatter(
            places, of_depth["ood_accuracy"], s=16, c=of_depth["rule"].map(RULE_COLOURS), alpha=0.85, linewidths=0
        )
        for decay, cell in of_depth[of_depth["rule"] != "UNCONVERGED"].groupby("weight_decay"):
            _mean_bar(axes, decays.index(decay), cell["ood_accuracy"])
        axes.set_xticks(range(len(decays)), [f"{decay:g}" for decay in decays])
        axes.set(title=depth_name(layers), xlabel="Weight decay", xlim=(-0.6, len(decays) - 0.4))
    panels[0].set(ylabel="OOD accuracy", ylim=(-0.03, 1.03))
    figure.legend(handles=[_legend_entry(rule, colour) for rule, colour in RULE_COLOURS.items()], ncols=5, **LEGEND)
    return figure_url(figure)


@mpl.rc_context(STYLE)
def accuracy_by_score(models: pd.DataFrame, threshold: float | None) -> str:
    """Plot each model's OOD accuracy against the score of its best head."""
    figure = Figure(figsize=(6.4, 3.9), layout="constrained")
    axes = figure.subplots()
    keys = []
    for index, (layers, of_depth) in enumerate(models.groupby("layers")):
        marker = MARKERS[index % len(MARKERS)]
        colours = of_depth["rule"].map(RULE_COLOURS)
        axes.scatter(
            of_depth["head_score"], of_depth["ood_accuracy"], s=22, c=colours, marker=marker, alpha=0.85, linewidths=0
        )
        keys.append(_legend_entry(depth_name(layers), GREY, marker))
    if threshold is not None and models["head_score"].min() <= threshold <= models["head_score"].max():
        axes.axvline(threshold, color="grey", linestyle=":")
    axes.set(xlabel="Score of the best head, on ID strings", ylabel="OOD accuracy", ylim=(-0.03, 1.03))
    figure.legend(handles=keys, ncols=len(keys), **LEGEND)
    return figure_url(figure)


@mpl.rc_context(STYLE)
def effects_by_type(models: pd.DataFrame) -> str:
    """Plot the change in each model's OOD accuracy under both ablations, by the type of its heads."""
    figure = Figure(figsize=(8, 3.9), layout="constrained")
    axes = figure.subplots()
    labels = []
    for place, (kind, label) in enumerate(HEAD_TYPES.items()):
        of_type = models[models["head_type"] == kind]
        labels.append(f"{label}\nn = {len(of_type)}")
        for ablation, shift, colour in (("uniform", -0.2, BLUE), ("mean", 0.2, ORANGE)):
            effects = of_type[f"ood_{ablation}_effect"]
            places = place + shift + _jitter(len(of_type)) / 2
            axes.scatter(places, effects, s=16, color=colour, alpha=0.7, linewidths=0)
            _mean_bar(axes, place + shift, effects, 0.17)
    axes.axhline(0, color="grey", linewidth=0.8, zorder=0)
    axes.set_xticks(range(len(labels)), labels)
    axes.set(ylabel="Change in OOD accuracy", xlim=(-0.6, len(labels) - 0.4))
    figure.legend(
        handles=[_legend_entry("uniform ablation", BLUE), _legend_entry("mean ablation", ORANGE)], ncols=2, **LEGEND
    )
    return figure_url(figure)


@mpl.rc_context(STYLE)
def attention_over(exhibit: dict[str, Any]) -> str:
    """Plot one example head's attention over a string, above the string's depths."""
    figure = Figure(figsize=(6.4, 3.2), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    places = range(len(exhibit["text"]))
    colours = [ORANGE if depth < 0 else BLUE for depth in exhibit["depths"]]
    above.plot(places, exhibit["attention"], color=GREY, linewidth=0.6)  # not bars from 0: the steps can be tiny
    above.scatter(places, exhibit["attention"], s=36, c=colours, zorder=3)
    above.set(ylabel="Attention from EOS", ymargin=0.1)
    above.ticklabel_format(axis="y", useOffset=False)
    below.axhline(0, color="grey", linewidth=0.8)
    below.plot(places, exhibit["depths"], color=GREY, linewidth=1)
    below.scatter(places, exhibit["depths"], s=18, c=colours, zorder=3)
    below.set_xticks(places, list(exhibit["text"]), size=13)
    below.set(ylabel="Depth", ymargin=0.15)
    below.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    keys = [_legend_entry("negative depth", ORANGE), _legend_entry("0 or more", BLUE)]
    figure.legend(handles=keys, ncols=2, **LEGEND)
    return figure_url(figure)


def _setting_row(layers: int, decay: float, models: pd.DataFrame) -> dict[str, Any]:
    """Return the table's row for the models of one depth and weight decay."""
    means = models.loc[models["rule"] != "UNCONVERGED", ["ood_accuracy", "hard_ood_accuracy", "head_score"]].mean()
    values = [None if np.isnan(value) else value for value in means]
    return {"layers": layers, "decay": decay, "rules": models["rule"].value_counts().to_dict(), "means": values}


def _fold_deviation(folds: dict[str, float | None]) -> float | None:
    """Return the standard deviation of an AUROC over the folds that could be scored."""
    scored = [value for value in folds.values() if value is not None]
    return stdev(scored) if len(scored) > 1 else None


def _jitter(count: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-0.28, 0.28, count)


def _mean_bar(axes: Axes, place: float, values: pd.Series, half_width: float = 0.38) -> None:
    axes.hlines(values.mean(), place - half_width, place + half_width, color="black", linewidth=1.4)


def _legend_entry(label: str, colour: str, marker: str = "o") -> Line2D:
    return Line2D([], [], color=colour, marker=marker, linestyle="", label=label)
