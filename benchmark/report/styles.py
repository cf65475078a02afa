"""Each method's colour and marker. No two methods of a plot share either.

A method's style follows from its name, so it is the same in every plot and run unless another row has taken it.
"""

import colorsys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain, count
from typing import Any
from zlib import crc32

from matplotlib.colors import to_hex

from benchmark.report.names import Label, entries

# The first seven are Okabe and Ito's, which colour-blind readers can tell apart. Beyond them, the markers must help.
METHOD_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#882255"),
    *("#999933", "#332288", "#8c510a", "#e6194b", "#911eb4", "#1b5e20", "#00ced1", "#7ac70c"),
    *("#f032e6", "#4b4bff", "#ff9d9a", "#004d5a", "#800000", "#b39ddb", "#d2b48c", "#e0d000"),
)
CONTROL_COLOUR = "#808080"
# As matplotlib names them. `(n, 1, angle)` is a star with n points, and `(n, 0, angle)` a polygon with n corners.
MARKERS = (
    *("o", "s", "^", "D", "v", "P", "X", "*", "<", ">", "p", "d", (4, 1, 0), "h", (3, 1, 0), (6, 1, 0)),
    *((4, 1, 45), (5, 0, 180), (3, 1, 180), (5, 1, 180), "H", (8, 1, 0), (3, 1, 90), (3, 1, 270)),
)
RESERVED = 16  # places for the methods of a names.yaml; any other method gets one of the rest
GOLDEN_ANGLE = 0.381966  # of a turn


@dataclass(frozen=True)
class Style:
    """How a method is drawn: a hex colour, and one of matplotlib's markers."""

    colour: str
    marker: Any


def method_styles(labels: Iterable[str], controls: Collection[str] | None = None) -> dict[str, Style]:
    """Return the styles for the rows of one plot, by label.

    Args:
        labels: The rows.
        controls: Those that are grey, and differ only by their markers. By default, the built-in controls.
    """
    methods = {label: Label.parse(label).method for label in labels}
    if controls is None:
        controls = [label for label, method in methods.items() if method in entries("controls")]
    named = entries("methods")
    places: dict[int, str] = {}
    waiting = []
    for label in sorted(methods.keys() - controls, key=lambda label: (methods[label] not in named, label)):
        spare = RESERVED + crc32(ascii(methods[label]).encode()) % (len(METHOD_COLOURS) - RESERVED)
        if places.setdefault(named[methods[label]].place if methods[label] in named else spare, label) != label:
            waiting.append(label)
    free = (place for place in chain(reversed(range(len(MARKERS))), count(len(MARKERS))) if place not in places)
    places.update(zip(free, waiting, strict=False))
    free = (place for place in count() if place not in places)
    styles = {label: Style(CONTROL_COLOUR, _marker(next(free))) for label in sorted(controls)}
    styles |= {label: Style(_colour(place), _marker(place)) for place, label in places.items()}
    return {label: styles[label] for label in methods}


def spread_colour(index: int) -> str:
    """Return one of any number of colours. Neighbours get hues far apart, and none is too pale to be seen on white."""
    return to_hex(colorsys.hls_to_rgb(index * GOLDEN_ANGLE % 1, (0.42, 0.3, 0.52)[index % 3], 0.62))


def _colour(place: int) -> str:
    return METHOD_COLOURS[place] if place < len(METHOD_COLOURS) else spread_colour(place)


def _marker(place: int) -> Any:
    return MARKERS[place] if place < len(MARKERS) else (3 + place % 5, place % 2, place)
