"""The plot of quality against cost: which points it has, and where they stand in `templates/costs.html`.

It is inline SVG, since a report has hundreds of these plots, and matplotlib would take minutes.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from matplotlib.markers import MarkerStyle
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D

from benchmark.report.formatting import heading, interval, number, seconds
from benchmark.report.names import row_name
from benchmark.report.plots import Style, method_styles
from benchmark.results.compare import Comparison, Row

WIDTH, HEIGHT = 290, 210
LEFT, RIGHT, TOP, BOTTOM = 44, 276, 30, 176  # the edges of the axes
SHORTEST = 0.001  # seconds; the axis is logarithmic
MARKER_SIZE = 12


@dataclass(frozen=True)
class Point:
    """One timed method."""

    row: Row
    seconds: float
    style: Style

    @cached_property
    def name(self) -> str:
        return row_name(self.row)

    @cached_property
    def outline(self) -> str:
        """The marker around (0, 0), as the points of an SVG polygon."""
        return " ".join(f"{x:zg},{y:zg}" for x, y in _corners(self.style.marker))

    @property
    def clip_path(self) -> str:
        """The marker as a CSS `clip-path`, for the legend."""
        corners = ((50 + 100 * x / MARKER_SIZE, 50 + 100 * y / MARKER_SIZE) for x, y in _corners(self.style.marker))
        return f"polygon({','.join(f'{x:.0f}% {y:.0f}%' for x, y in corners)})"


def points(comparison: Comparison) -> list[Point]:
    """Return a point for each method that was timed, from the best down."""
    styles = method_styles(row.label for row in comparison.rows)
    timed = [(row, row.seconds) for row in comparison.leaderboard]
    return [Point(row, max(taken, SHORTEST), styles[row.label]) for row, taken in timed if taken is not None]


def comparable_metrics(comparison: Comparison) -> list[str]:
    """Return the contested metrics on which all methods can share an axis. The one that orders the table is first."""
    names = comparison.contested
    if comparison.has_several_models:
        names = [name for name in names if comparison.definitions[name].across_models]
    return sorted(names, key=lambda name: (name != comparison.ranked_by, comparison.definitions[name].of_model))


def scored_points(comparison: Comparison) -> dict[str, list[Point]]:
    """Return the points of each comparable metric on which the timed methods differ."""
    every = points(comparison)
    scored = {
        name: [point for point in every if name in point.row.summaries] for name in comparable_metrics(comparison)
    }
    return {name: shown for name, shown in scored.items() if len({p.row.summaries[name].value for p in shown}) > 1}


def best_control(comparison: Comparison, name: str) -> Row | None:
    """Return the control with the best mean of the metric `name`, if any has it."""
    controls = [row for row in comparison.rows if row.is_control and name in row.summaries]
    return max(controls, key=lambda row: comparison.merit(row, name), default=None)


def panels(comparison: Comparison) -> list[dict[str, Any]]:
    """Return a panel for each metric worth plotting: its title, ticks, marks and control line, in SVG's units."""
    return [_panel(comparison, name, shown) for name, shown in scored_points(comparison).items()]


@cache
def _corners(marker: str) -> list[tuple[float, float]]:
    """Return the corners of one of matplotlib's markers around (0, 0), with y pointing down."""
    style = MarkerStyle(marker)
    corners: Any = style.get_path().to_polygons(style.get_transform() + Affine2D().scale(MARKER_SIZE))[0]
    corners = corners[:-1] * MARKER_SIZE / 2 / abs(corners).max()
    return [(round(x, 1), round(-y, 1)) for x, y in corners.tolist()]


def _panel(comparison: Comparison, name: str, shown: list[Point]) -> dict[str, Any]:
    summaries = [point.row.summaries[name] for point in shown]
    control = best_control(comparison, name)

    heights = [end for summary in summaries for end in (summary.value, summary.low, summary.high) if end is not None]
    if control:
        heights.append(control.summaries[name].value)
    locator = MaxNLocator(4, steps=[1, 2, 5, 10])
    levels = [float(level) for level in locator.tick_values(*locator.nonsingular(min(heights), max(heights)))]
    powers = [math.log10(point.seconds) for point in shown]
    first = math.floor(min(powers))
    last = max(first + 1, math.ceil(max(powers)))

    def x(power: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (power - first) / (last - first), 1)

    def y(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (value - levels[0]) / (levels[-1] - levels[0]), 1)

    marks = [
        {
            "point": point,
            "x": x(power),
            "y": y(summary.value),
            "ends": None if summary.low is None or summary.high is None else (y(summary.low), y(summary.high)),
            "title": f"{point.name}: {number(summary.value)} {interval(summary)} in {seconds(point.seconds)} s",
        }
        for point, power, summary in zip(shown, powers, summaries, strict=True)
    ]
    return {
        "title": heading(comparison.definitions[name]),
        "x_ticks": [(x(power), f"{10.0**power:g}") for power in range(first, last + 1)],
        "y_ticks": [(y(level), f"{round(level, 10):zg}") for level in levels],
        "marks": marks[::-1],  # the best are drawn last, on top
        "control": control and (y(control.summaries[name].value), row_name(control)),
    }
