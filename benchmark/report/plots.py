"""What all matplotlib plots share: each method's colour and marker, the style, and saving a figure for a page.

A method's colour and marker follow from its name, so they are the same in every plot and every run.
"""

import base64
import colorsys
import io
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any
from zlib import crc32

import matplotlib as mpl
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text

from benchmark.report.names import Label, entries, proper_name

# Okabe and Ito's palette, which colour-blind readers can tell apart, without its yellow, which is faint on white.
METHOD_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
PALETTE = (*METHOD_COLOURS[:-1], "#555555")  # for classes and curves
CONTROL_COLOUR = "#808080"
# As matplotlib names them. Their number and that of the colours share no factor, so places run through all pairs.
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<", ">")
RESERVED = 20  # places for the methods of a names.yaml; any other method gets one of the rest
STYLE: Any = {"text.parse_math": False, "font.size": 10, "axes.spines.top": False, "axes.spines.right": False}
DASHES = ("--", "-.", ":")
GOLDEN_ANGLE = 0.381966  # of a turn
# Beyond Latin, Greek, Cyrillic and the common symbols, matplotlib's own font lacks letters or does not join them.
FOREIGN = re.compile("[^\x00-\u052f\u1e00-\u27bf]")


@dataclass(frozen=True)
class Style:
    """How a method is drawn: a hex colour, and one of matplotlib's markers."""

    colour: str
    marker: str


def method_style(label: str) -> Style:
    """Return the style of a method, a control or a row. Variants share a colour, and built-in controls are grey."""
    method = Label.parse(label).method
    if control := entries("controls").get(method):
        return Style(CONTROL_COLOUR, MARKERS[control.place % len(MARKERS)])
    if entry := entries("methods").get(method):
        place = entry.place
    else:
        place = RESERVED + crc32(ascii(method).encode()) % (len(METHOD_COLOURS) * len(MARKERS) - RESERVED)
    return Style(METHOD_COLOURS[place % len(METHOD_COLOURS)], MARKERS[place % len(MARKERS)])


def method_styles(labels: Iterable[str]) -> dict[str, Style]:
    """Return the styles for the rows of one plot. Of two that would look alike, the later takes a free marker."""
    styles: dict[str, Style] = {}
    wanted = {label: method_style(label) for label in sorted(labels)}
    for label, style in wanted.items():
        if style in styles.values():
            taken = {*wanted.values(), *styles.values()}
            same_colour = (Style(style.colour, marker) for marker in MARKERS)
            style = next((other for other in same_colour if other not in taken), style)
        styles[label] = style
    return styles


def class_colours(names: Sequence[str]) -> dict[str, str]:
    """Return a distinct colour for each class, however many there are."""
    if len(names) <= len(PALETTE):
        return dict(zip(names, PALETTE, strict=False))
    # Neighbours get hues far apart, and none is too pale to be seen on white.
    return {
        name: to_hex(colorsys.hls_to_rgb(index * GOLDEN_ANGLE % 1, (0.42, 0.3, 0.52)[index % 3], 0.62))
        for index, name in enumerate(names)
    }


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
