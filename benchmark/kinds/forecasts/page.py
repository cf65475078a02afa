"""What a cell's page shows of forecasts."""

from statistics import stdev
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from benchmark.evaluator.metric import Metric
from benchmark.kinds.forecasts.differences import tests_of
from benchmark.kinds.forecasts.metrics import HEAD_TYPES, HELD_OUT
from benchmark.report.plots import PALETTE, STYLE, figure_url
from benchmark.results import Result

BLUE, ORANGE, GREEN, PINK, *_, GREY = PALETTE
RULE_COLOURS = {"EQUAL-COUNT": ORANGE, "FIRST-SYMBOL": PINK, "MIXED": GREEN, "NESTED": BLUE, "UNCONVERGED": "#b9c0ca"}
MARKERS = "os^Dv"
LEGEND: Any = {"loc": "outside upper center", "frameon": False, "fontsize": 9, "handletextpad": 0.2, "columnspacing": 1}


def page_values(result: Result) -> dict[str, Any]:
    models, details = result.examples, result.details
    kept = models[models["rule"] != "UNCONVERGED"]
    deep = kept[kept["layers"] > 1]
    folds = {result.method: details["folds"]} | details["control_folds"]
    return {
        "rules": list(RULE_COLOURS),
        "cells": [_cell(layers, decay, cell) for (layers, decay), cell in models.groupby(["layers", "weight_decay"])],
        "by_setting": accuracy_by_setting(models),
        "by_score": accuracy_by_score(kept, details.get("threshold")) if len(kept) else None,
        "by_type": effects_by_type(deep) if len(deep) else None,
        "exhibits": [(exhibit, attention_over(exhibit)) for exhibit in details["exhibits"]],
        "held_out": {
            name: definition for name, definition in HELD_OUT.items() if result.metrics[name].value is not None
        },
        "folds": folds,
        "spread": _spread,
        "metric": lambda record: Metric(**record),
        "head_types": HEAD_TYPES,
        **tests_of(result),
    }


@mpl.rc_context(STYLE)
def accuracy_by_setting(models: pd.DataFrame) -> str:
    figure = Figure(figsize=(6.4, 3.9), layout="constrained")
    depths, decays = models.groupby("layers"), sorted(set(models["weight_decay"]))
    panels = figure.subplots(1, len(depths), sharey=True, squeeze=False)[0]
    for axes, (layers, of_depth) in zip(panels, depths, strict=True):
        places = of_depth["weight_decay"].map(decays.index) + _jitter(len(of_depth))
        axes.scatter(
            places, of_depth["ood_accuracy"], s=16, c=of_depth["rule"].map(RULE_COLOURS), alpha=0.85, linewidths=0
        )
        for decay, cell in of_depth[of_depth["rule"] != "UNCONVERGED"].groupby("weight_decay"):
            _mean_bar(axes, decays.index(decay), cell["ood_accuracy"])
        axes.set_xticks(range(len(decays)), [f"{decay:g}" for decay in decays])
        axes.set(title=f"{layers} layer{'s' * int(layers > 1)}", xlabel="Weight decay", xlim=(-0.6, len(decays) - 0.4))
    panels[0].set(ylabel="OOD accuracy", ylim=(-0.03, 1.03))
    figure.legend(handles=[_key(rule, colour) for rule, colour in RULE_COLOURS.items()], ncols=5, **LEGEND)
    return figure_url(figure)


@mpl.rc_context(STYLE)
def accuracy_by_score(models: pd.DataFrame, threshold: float | None) -> str:
    figure = Figure(figsize=(6.4, 3.9), layout="constrained")
    axes, keys = figure.subplots(), []
    for index, (layers, of_depth) in enumerate(models.groupby("layers")):
        marker, colours = MARKERS[index % len(MARKERS)], of_depth["rule"].map(RULE_COLOURS)
        axes.scatter(
            of_depth["head_score"], of_depth["ood_accuracy"], s=22, c=colours, marker=marker, alpha=0.85, linewidths=0
        )
        keys.append(_key(f"{layers} layer{'s' * int(layers > 1)}", GREY, marker))
    if threshold is not None and models["head_score"].min() <= threshold <= models["head_score"].max():
        axes.axvline(threshold, color="grey", linestyle=":")
    axes.set(xlabel="Score of the best head, on ID strings", ylabel="OOD accuracy", ylim=(-0.03, 1.03))
    figure.legend(handles=keys, ncols=len(keys), **LEGEND)
    return figure_url(figure)


@mpl.rc_context(STYLE)
def effects_by_type(models: pd.DataFrame) -> str:
    figure = Figure(figsize=(8, 3.9), layout="constrained")
    axes, labels = figure.subplots(), []
    for place, (kind, label) in enumerate(HEAD_TYPES.items()):
        of_type = models[models["head_type"] == kind]
        labels.append(f"{label}\nn = {len(of_type)}")
        for ablation, shift, colour in (("uniform", -0.2, BLUE), ("mean", 0.2, ORANGE)):
            effects, places = of_type[f"ood_{ablation}_effect"], place + shift + _jitter(len(of_type)) / 2
            axes.scatter(places, effects, s=16, color=colour, alpha=0.7, linewidths=0)
            _mean_bar(axes, place + shift, effects, 0.17)
    axes.axhline(0, color="grey", linewidth=0.8, zorder=0)
    axes.set_xticks(range(len(labels)), labels)
    axes.set(ylabel="Change in OOD accuracy", xlim=(-0.6, len(labels) - 0.4))
    figure.legend(handles=[_key("uniform ablation", BLUE), _key("mean ablation", ORANGE)], ncols=2, **LEGEND)
    return figure_url(figure)


@mpl.rc_context(STYLE)
def attention_over(exhibit: dict[str, Any]) -> str:
    figure = Figure(figsize=(6.4, 3.2), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    places, colours = range(len(exhibit["text"])), [ORANGE if depth < 0 else BLUE for depth in exhibit["depths"]]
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
    keys = [_key("negative depth", ORANGE), _key("0 or more", BLUE)]
    figure.legend(handles=keys, ncols=2, **LEGEND)
    return figure_url(figure)


def _cell(layers: int, decay: float, models: pd.DataFrame) -> dict[str, Any]:
    means = models.loc[models["rule"] != "UNCONVERGED", ["ood_accuracy", "hard_ood_accuracy", "head_score"]].mean()
    values = [None if np.isnan(value) else value for value in means]
    return {"layers": layers, "decay": decay, "rules": models["rule"].value_counts().to_dict(), "means": values}


def _spread(folds: dict[str, float | None]) -> float | None:
    scored = [value for value in folds.values() if value is not None]
    return stdev(scored) if len(scored) > 1 else None


def _jitter(count: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-0.28, 0.28, count)


def _mean_bar(axes: Axes, place: float, values: pd.Series, reach: float = 0.38) -> None:
    axes.hlines(values.mean(), place - reach, place + reach, color="black", linewidth=1.4)


def _key(label: str, colour: str, marker: str = "o") -> Line2D:
    return Line2D([], [], color=colour, marker=marker, linestyle="", label=label)
