"""Printing to the terminal: messages, one cell's result, and the tables of a report.

Every command imports this module, so it imports numpy and pandas only once a report's table is shown.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from benchmark.progress import printable
from benchmark.report.formatting import GENERATED, LEADS, UNDEFINED, heading, interval, number, setting
from benchmark.results.record import REPORT, Result

if TYPE_CHECKING:
    from benchmark.report.table import Cell, Overview, Table
    from benchmark.results.compare import Comparison

console = Console(highlight=False, markup=False, emoji=False)
FIGURE_WIDTH = 25  # characters for a mean with its interval
LOG_WIDTH = 130  # what a leaderboard may fill where the output is no terminal

TextColumn = tuple[str, list[str] | list[Text]]  # a heading and its cells


class _PrintableTable(rich.table.Table):
    """A table that spells out the control characters in its cells."""

    def add_row(self, *cells: Any, **options: Any) -> None:
        super().add_row(*(printable(cell) if isinstance(cell, str) else cell for cell in cells), **options)


def show(message: str = "", style: str | None = None) -> None:
    """Print a line to stdout in one of rich's styles, with its control characters spelled out."""
    console.print(printable(message), style=style, soft_wrap=True)


def plain_table(*headers: str, text_columns: int = 1) -> rich.table.Table:
    """Return an empty table with these headers. The first `text_columns` are aligned left, and the others right."""
    table = _PrintableTable(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    for index, header in enumerate(headers):
        table.add_column(printable(header), justify="left" if index < text_columns else "right", overflow="fold")
    return table


def show_table(table: rich.table.Table) -> None:
    """Print a table within the terminal's width, or up to 200 characters wide into a file."""
    wide = Console(highlight=False, markup=False, emoji=False, width=200)
    (console if console.is_terminal else wide).print(table)


def show_result(result: Result) -> None:
    """Print one cell's main metrics with the controls beside the method, and then its warnings and cost."""
    result = result.restated(controls=False)
    show(f"\n{result.title}", "bold")
    show(f"Scale {result.scale}, {setting(result)}")
    if result.is_generated:
        show(GENERATED, "yellow")
    table = plain_table("", f"{result.method}\n[95% interval]", *(name.replace("_", "\n") for name in result.controls))
    for name, metric in result.metrics.items():
        definition = result.definitions[name]
        controls = [metrics[name].value for metrics in result.controls.values()]
        if definition.of_subject:
            show(f"{definition.label} {number(metric.value)} {interval(metric)}")
        elif definition.headline and {metric.value, *controls} != {None}:
            brackets = re.sub(r"\b0\.", ".", f" {interval(metric):>14}")
            figure = Text.assemble((number(metric.value), "bold"), brackets)
            table.add_row(heading(definition), figure, *map(number, controls))
    table.columns[0].no_wrap = table.columns[1].no_wrap = True
    show()
    show_table(table)
    show("* ours, not published. The report has all metrics and all intervals.", "dim")
    for name, metric in result.metrics.items():
        definition = result.definitions[name]
        if definition.headline and "left out" in (metric.note or ""):
            show(f"{definition.label}: {metric.note}.", "dim")
    for warning in result.warnings:
        show(f"Warning: {warning}", "yellow")
    costs = (f"{stage} {cost.seconds:.1f} s{' (cached)' if cost.cached else ''}" for stage, cost in result.cost.items())
    show(f"Cost: {', '.join(costs)}")
    show(f"Report: {result.path / REPORT}")


def show_comparison(comparison: Comparison) -> None:
    """Print what to conclude from a comparison, and then its leaderboard."""
    from benchmark.report.table import leaderboard

    _draw(leaderboard(comparison))


def show_overview(overview: Overview) -> None:
    """Print a kind's table across cells."""
    _draw(overview.as_table())


def _draw(table: Table) -> None:
    show(f"\n{table.title}", "bold")
    for sentence in table.findings:
        show(sentence)
    for warning in table.warnings:
        show(warning, "yellow")
    show(f"\n{table.setting}" if table.comparison else table.note)
    for label, cell in table.facts:
        show(f"{label} {cell.text} {cell.interval}")
    for columns in _parts(table):
        drawn = plain_table("" if table.comparison else table.row_heading, *(header for header, _ in columns))
        for index, row in enumerate(table.rows):
            drawn.add_row(row.label, *(cells[index] for _, cells in columns), style="dim" if row.is_control else None)
        show()
        show_table(drawn)


def _parts(table: Table) -> list[list[TextColumn]]:
    """Return the columns to print. A leaderboard is cut into parts that fit side by side, each with the seeds."""
    if not table.comparison:
        return [[(column.heading, [cell.text for cell in column.cells]) for column in table.columns]]
    figures: list[TextColumn] = []
    for column in sorted(table.columns, key=lambda column: not column.orders_table):
        if column.role == "metric":
            figures.append((column.heading, [_figure(cell) for cell in column.cells]))
        if column.orders_table:
            figures.append(("less the best", [cell.difference for cell in column.cells]))
    seeds = ("seeds", [str(len(row.seeds)) for row in table.rows])
    width = console.width if console.is_terminal else LOG_WIDTH
    room = width - max(len(row.label) for row in table.rows) - len(" seeds")
    per_part = max(1, room // FIGURE_WIDTH)
    return [[seeds, *figures[start : start + per_part]] for start in range(0, len(figures), per_part)]


def _figure(cell: Cell) -> Text:
    if cell.text == UNDEFINED:
        return Text(UNDEFINED)
    sign = LEADS if cell.is_best else cell.mark
    return Text(f"{sign:>2}{cell.text} {cell.interval}", "bold" if cell.is_best else "")
