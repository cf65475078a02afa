"""Tables for the terminal."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchmark.progress import printable
from benchmark.report.formatting import (
    GENERATED,
    LEADS,
    UNDEFINED,
    column_decimals,
    costs,
    difference,
    heading,
    interval,
    mark,
    number,
    setting,
)
from benchmark.results.record import REPORT, Result

if TYPE_CHECKING:
    from benchmark.report.overview import Overview
    from benchmark.results.compare import Comparison, Row

console = Console(highlight=False, markup=False, emoji=False)
FIGURE_WIDTH = 25


def show(message: str = "", style: str | None = None) -> None:
    console.print(printable(message), style=style, soft_wrap=True)


class _PrintableTable(Table):
    def add_row(self, *cells: Any, **options: Any) -> None:
        super().add_row(*(printable(cell) if isinstance(cell, str) else cell for cell in cells), **options)


def plain_table(*headers: str, text_columns: int = 1) -> Table:
    table = _PrintableTable(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    for index, header in enumerate(headers):
        table.add_column(printable(header), justify="left" if index < text_columns else "right", overflow="fold")
    return table


def show_table(table: Table) -> None:
    """Print at the table's full width if that is not a terminal's to decide."""
    wide = Console(highlight=False, markup=False, emoji=False, width=200)
    (console if console.is_terminal else wide).print(table)


def show_result(result: Result) -> None:
    """Print the main metrics, with the controls beside the method."""
    from benchmark.results.intervals import restated

    result = restated(result, controls=False)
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
        if (definition := result.definitions[name]).headline and "left out" in (metric.note or ""):
            show(f"{definition.label}: {metric.note}.", "dim")
    for warning in result.warnings:
        show(f"Warning: {warning}", "yellow")
    show(f"Cost: {costs(result)}")
    show(f"Report: {result.path / REPORT}")


def show_comparison(comparison: Comparison) -> None:
    """Print what to conclude, and then the table."""
    from benchmark.report.findings import sentences, warning_lines

    show(f"\n{comparison.title}", "bold")
    for sentence in sentences(comparison):
        show(sentence)
    for warning in warning_lines(comparison):
        show(warning, "yellow")
    show(f"\n{setting(comparison.example)}")
    for name, summary in comparison.of_subject.items():
        show(f"{comparison.definitions[name].label} {number(summary.value)} {interval(summary)}")

    rows, ranked_by = comparison.leaderboard, comparison.ranked_by
    columns: list[tuple[str, list[Text]]] = []
    for name in sorted(comparison.headline, key=lambda name: name != ranked_by):
        places = column_decimals(rows, name)
        columns.append((heading(comparison.definitions[name]), [_summary(row, name, places) for row in rows]))
        if name == ranked_by:
            gaps = (difference(row.summaries[name], places) if name in row.summaries else "" for row in rows)
            columns.append(("less the best", [Text(gap) for gap in gaps]))
    room = (console.width if console.is_terminal else 130) - max(len(row.label) for row in rows) - 6
    per_table = max(1, room // FIGURE_WIDTH)
    for start in range(0, len(columns), per_table):
        headers, cells = zip(*columns[start : start + per_table], strict=True)
        table = plain_table("", "seeds", *headers)
        for row, *figures in zip(rows, *cells, strict=True):
            table.add_row(row.label, str(len(row.by_seed)), *figures, style="dim" if row.is_control else None)
        show()
        show_table(table)


def show_overview(overview: Overview) -> None:
    header, *lines = overview.lines
    table = plain_table(*header)
    for line in lines:
        table.add_row(*line)
    show(f"\n{overview.title}", "bold")
    show(f"{overview.note}\n")
    show_table(table)


def _summary(row: Row, name: str, places: int) -> Text:
    if (summary := row.summaries.get(name)) is None:
        return Text(UNDEFINED)
    sign = mark(row, name)
    figure = f"{sign:>2}{number(summary.value, places)} {interval(summary, places)}"
    return Text(figure, "bold" if sign == LEADS else "")
