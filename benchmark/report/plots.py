"""Pictures for a cell's page, as data URLs."""

import base64
import colorsys
import io
import re
import warnings
from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text

from benchmark.report.colours import CONTROL_COLOUR, method_styles
from benchmark.report.names import proper_name

# Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
STYLE: Any = {"text.parse_math": False, "font.size": 10, "axes.spines.top": False, "axes.spines.right": False}
DASHES = ("--", "-.", ":")
GOLDEN_ANGLE = 0.381966  # of a turn
# Beyond Latin, Greek, Cyrillic and the common symbols, matplotlib's own font lacks letters or does not join them.
FOREIGN = re.compile("[^\x00-\u052f\u1e00-\u27bf]")


def class_colours(names: Sequence[str]) -> dict[str, str]:
    if len(names) <= len(PALETTE):
        return dict(zip(names, PALETTE, strict=False))
    # Neighbours get hues far apart, and none is too pale to be seen on white.
    return {
        name: to_hex(colorsys.hls_to_rgb(index * GOLDEN_ANGLE % 1, (0.42, 0.3, 0.52)[index % 3], 0.62))
        for index, name in enumerate(names)
    }


def line_styles(labels: Iterable[str]) -> dict[str, Any]:
    """Return how to draw each method's line, alike in every plot. Those of the grey controls also differ in dashes."""
    dashes = cycle(DASHES)
    return {
        label: {"color": style.colour, "marker": style.marker, "markersize": 5, "label": proper_name(label)}
        | ({"linestyle": next(dashes), "linewidth": 1} if style.colour == CONTROL_COLOUR else {"linewidth": 1.8})
        for label, style in method_styles(labels).items()
    }


def is_drawable(text: str) -> bool:
    """Whether matplotlib can write this on any machine."""
    return not FOREIGN.search(text)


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
    return figure_url(figure)


def figure_url(figure: Figure, *, trim: bool = True) -> str:
    """Return a PNG, or else an SVG whose text the browser draws with the fonts that it has."""
    buffer, edges = io.BytesIO(), "tight" if trim else None
    if all(is_drawable(text.get_text()) for text in figure.findobj(Text)):
        figure.savefig(buffer, format="png", dpi=130, bbox_inches=edges, metadata={"Software": None})
        return png_url(buffer)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "same"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # it only measures them
        figure.savefig(buffer, format="svg", dpi=130, bbox_inches=edges, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def png_url(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
