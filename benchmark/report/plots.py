"""What all matplotlib plots share: the style, the colours of classes, and saving a figure for a page."""

import base64
import io
import re
import warnings
from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.text import Text

from benchmark.report.names import proper_name
from benchmark.report.styles import CONTROL_COLOUR, METHOD_COLOURS, method_styles, spread_colour

PALETTE = (*METHOD_COLOURS[:6], "#555555")  # for classes and curves
STYLE: Any = {"text.parse_math": False, "font.size": 10, "axes.spines.top": False, "axes.spines.right": False}
DASHES = ("--", "-.", ":")
# Beyond Latin, Greek, Cyrillic and the common symbols, matplotlib's own font lacks letters or does not join them.
FOREIGN = re.compile("[^\x00-\u052f\u1e00-\u27bf]")


def class_colours(names: Sequence[str]) -> dict[str, str]:
    """Return a distinct colour for each class, however many there are."""
    if len(names) <= len(PALETTE):
        return dict(zip(names, PALETTE, strict=False))
    return {name: spread_colour(index) for index, name in enumerate(names)}


def line_styles(labels: Iterable[str]) -> dict[str, Any]:
    """Return the keywords of `Axes.plot` for each method's line, by label. The grey controls differ in dashes."""
    dashes = cycle(DASHES)
    lines: dict[str, Any] = {}
    for label, style in method_styles(labels).items():
        lines[label] = {"color": style.colour, "marker": style.marker, "markersize": 5, "label": proper_name(label)}
        if style.colour == CONTROL_COLOUR:
            lines[label] |= {"linestyle": next(dashes), "linewidth": 1}
        else:
            lines[label] |= {"linewidth": 1.8}
    return lines


def is_drawable(text: str) -> bool:
    """Return whether matplotlib's own font has every letter of `text`."""
    return not FOREIGN.search(text)


@mpl.rc_context(STYLE)
def loss_curves(history: list[dict[str, float]]) -> str:
    """Plot each term of the loss against the `step` in a fit's `history`, and return the picture as a data URL."""
    figure = Figure(figsize=(5.6, 3.6), layout="constrained")
    axes = figure.subplots()
    for index, term in enumerate(name for name in history[0] if name != "step"):
        values = [point.get(term, np.nan) for point in history]
        axes.plot([point["step"] for point in history], values, label=term, color=PALETTE[index % len(PALETTE)])
    axes.set(xlabel="Step", ylabel="Term, before its weight")
    axes.set_yscale("symlog", linthresh=0.01)
    axes.yaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    return figure_url(figure)


def figure_url(figure: Figure, *, trim: bool = True) -> str:
    """Return a figure as a data URL. `trim` cuts off its empty margins.

    It is a PNG, unless matplotlib lacks some letter. Then it is an SVG, whose text the browser draws in its own fonts.
    """
    buffer = io.BytesIO()
    edges = "tight" if trim else None
    if all(is_drawable(text.get_text()) for text in figure.findobj(Text)):
        figure.savefig(buffer, format="png", dpi=130, bbox_inches=edges, metadata={"Software": None})
        return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "same"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # it only measures them
        figure.savefig(buffer, format="svg", dpi=130, bbox_inches=edges, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
