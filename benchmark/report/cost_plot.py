"""Which methods, metrics and control a plot of quality against cost has."""

from dataclasses import dataclass
from functools import cached_property

from benchmark.report.names import row_name
from benchmark.report.plots import Style, method_styles
from benchmark.results.compare import Comparison, Row

SHORTEST = 0.001  # seconds; the axis is logarithmic


@dataclass(frozen=True)
class Point:
    """One timed method."""

    row: Row
    seconds: float
    style: Style

    @cached_property
    def name(self) -> str:
        return row_name(self.row)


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
