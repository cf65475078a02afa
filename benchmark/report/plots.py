"""Pictures for a cell's page, as data URLs."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.patches import Circle, Wedge
from wordcloud import WordCloud

from benchmark.results import Result

# Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
STYLE: Any = {"text.parse_math": False, "font.size": 10, "axes.spines.top": False, "axes.spines.right": False}
LARGEST_PIE = 0.03


def class_colours(names: Sequence[str]) -> dict[str, str]:
    if len(names) <= len(PALETTE):
        return dict(zip(names, PALETTE, strict=False))
    return {name: to_hex(mpl.colormaps["turbo"]((index + 0.5) / len(names))) for index, name in enumerate(names)}


@mpl.rc_context(STYLE)
def concept_map(result: Result, colours: dict[str, str]) -> str:
    places, cards = result.details["map"], result.details["concepts"]
    figure = Figure(figsize=(9, 7), layout="constrained")
    axes = figure.subplots()
    texts = np.array(places["texts"])
    predicted = result.examples["prediction"][: len(texts)]
    axes.scatter(*texts.T, s=7, c=[colours[name] for name in predicted], alpha=0.18, linewidths=0)
    for (name, colour), place in zip(colours.items(), places["classes"], strict=True):
        if place:
            axes.scatter(*place, marker="^", s=170, color=colour, edgecolors="black", zorder=5)
            label = {"fontweight": "bold", "zorder": 6, "bbox": {"fc": "white", "ec": "none", "alpha": 0.7, "pad": 1}}
            axes.annotate(name, place, xytext=(9, 5), textcoords="offset points", **label)
    centres = np.array([places["concepts"][card["index"]] for card in cards]).reshape(-1, 2)
    span = np.ptp(np.vstack([texts, centres]), axis=0).max() or 1
    largest = max((card["mean_activation"] for card in cards), default=1)
    for card, centre in zip(cards, centres, strict=True):
        radius = span * LARGEST_PIE * max(card["mean_activation"] / largest, 0.15)  # the faintest stay visible
        angles = 90 + 360 * np.cumsum([0, *card["class_shares"]])
        for colour, start, end in zip(colours.values(), angles, angles[1:], strict=False):
            if end - start > 0.5:
                axes.add_patch(Wedge(centre, radius, start, end, facecolor=colour, zorder=3))
        axes.add_patch(Circle(centre, radius, fill=False, edgecolor="black", linewidth=0.6, zorder=3))
        axes.annotate(str(card["index"]), (centre[0], centre[1] + radius), ha="center", va="bottom", zorder=4)
    axes.set(xlabel="First principal component", ylabel="Second principal component", aspect="equal")
    return _figure_url(figure)


@mpl.rc_context(STYLE)
def sentence_similarity(result: Result) -> str:
    figure = Figure(figsize=(5.6, 3.6), layout="constrained")
    axes = figure.subplots()
    shared = [1, 2, 3, 4]
    for index, (name, metrics) in enumerate([(result.method, result.metrics), *result.controls.items()]):
        own = [metrics[f"sentence_sim_{k}"] for k in shared]
        value, low, high = np.array([[m.value, m.low, m.high] for m in own], dtype=float).T
        if np.isfinite(value).any():
            colour = PALETTE[index % len(PALETTE)]
            axes.plot(shared, value, "o--" if index else "o-", color=colour, label=name, linewidth=1 if index else 2)
            axes.vlines(shared, low, high, color=colour, linewidth=1)
    axes.axhline(result.metrics["concept_sim_floor"].value or 0, color="grey", linestyle=":", label="any two texts")
    axes.set(xlabel="Top concepts shared", ylabel="Mean cosine", xticks=shared)
    figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    return _figure_url(figure)


@mpl.rc_context(STYLE)
def loss_curves(history: list[dict[str, float]]) -> str:
    figure = Figure(figsize=(5.6, 3.6), layout="constrained")
    axes = figure.subplots()
    for index, term in enumerate(name for name in history[0] if name != "step"):
        values = [point.get(term, np.nan) for point in history]
        axes.plot([point["step"] for point in history], values, label=term, color=PALETTE[index % len(PALETTE)])
    axes.set(xlabel="Step", ylabel="Term, before its weight")
    axes.set_yscale("symlog", linthresh=0.01)
    axes.yaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    return _figure_url(figure)


def word_cloud(scores: dict[str, float], colour: str) -> str:
    cloud = WordCloud(
        font_path=str(findfont("DejaVu Sans")),
        width=300,
        height=130,
        scale=2,
        background_color="white",
        color_func=lambda *_, **__: colour,
        prefer_horizontal=1,
        relative_scaling=1,
        max_font_size=26,
        min_font_size=8,
        random_state=0,
    )
    buffer = io.BytesIO()
    cloud.generate_from_frequencies(scores).to_image().quantize(16).save(buffer, "png")
    return _url(buffer)


def _figure_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, bbox_inches="tight", metadata={"Software": None})
    return _url(buffer)


def _url(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
