"""Printing to the terminal: messages, one cell's result, and the tables of a report.

Every command imports this module, so it imports numpy and pandas only once a result is shown.
"""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from typing import TYPE_CHECKING, Any

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from benchmark.progress import is_new_warning, printable
from benchmark.report.formatting import GENERATED, UNDEFINED, heading, interval, number, seconds, setting
from benchmark.results.record import REPORT, Result

if TYPE_CHECKING:
    from benchmark.report.contents import Contents
    from benchmark.report.table import Column, Table

console = Console(highlight=False, markup=False, emoji=False)
LOG_WIDTH = 120  # what a report may fill where the output is no terminal
SUMMARY_COLUMN = 14  # characters, at which a summary's headings wrap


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
    """Print one cell: what it found, what can be said of it, its main metrics beside the controls', and its page."""
    from benchmark.report.contents import table_of_cell

    table = table_of_cell(result)
    show(f"\n{result.title}", "bold")
    if table:
        _show_exhibits(table)
        show()
        _show_verdict(table, Counter())
    result = result.restated(controls=False)
    scores = plain_table("", f"{result.method}\n[95% interval]", *(name.replace("_", "\n") for name in result.controls))
    about = [f"Scale {result.scale}, {setting(result)}.", "*: our metric, not a published one."]
    first = table.ranking.metric if table and table.ranking else None
    for name, metric in sorted(result.metrics.items(), key=lambda item: item[0] != first):
        definition = result.definitions[name]
        controls = [metrics[name].value for metrics in result.controls.values()]
        is_main = name == first or (definition.headline and not definition.of_subject)
        if is_main and {metric.value, *controls} != {None}:
            brackets = re.sub(r"\b0\.", ".", f" {interval(metric):>14}")
            figure = Text.assemble((number(metric.value), "bold"), brackets)
            scores.add_row(heading(definition), figure, *map(number, controls))
        if definition.headline and "left out" in (metric.note or ""):
            about.append(f"{definition.label}: {metric.note}.")
    scores.columns[0].no_wrap = scores.columns[1].no_wrap = True
    show()
    show_table(scores)
    show(" ".join([*about, GENERATED] if result.is_generated else about), "dim")
    show(f"\nReport: {result.path / REPORT}")


def show_contents(contents: Contents) -> None:
    """Print each kind's summary, and for each leaderboard its verdict, its ranking and what the best method found."""
    tables = [table for section in contents.sections for table in section.leaderboards]
    tables_by_warning = Counter(_message(warning) for table in tables for warning in table.warnings)
    for section in contents.sections:
        if section.summary:
            _show_summary(section.summary)
        for table in section.leaderboards:
            show(f"\n{table.title}", "bold")
            _show_verdict(table, tables_by_warning)
            _show_ranking(table)
            _show_exhibits(table)
    show()


def _width() -> int:
    return console.width if console.is_terminal else LOG_WIDTH


def _message(warning: str) -> str:
    """Return a line of `Table.warnings` without the methods that it names."""
    return warning.partition(": ")[2]


def _show_verdict(table: Table, tables_by_warning: Counter[str]) -> None:
    """Print a table's sentences, and those of its warnings that the command has not printed yet."""
    for sentence in table.findings:
        show(sentence)
    for warning in table.warnings:
        if is_new_warning(_message(warning)):
            others = tables_by_warning[_message(warning)] - 1
            also = f" (Also in {others} more {'tables' if others > 1 else 'table'}.)" if others > 0 else ""
            show(warning + also, "yellow")


def _show_ranking(table: Table) -> None:
    """Print each row's ranking metric, verdict and seconds. A user's own main metrics stand beside them."""
    ranking = table.ranking
    if not ranking:
        return
    own = [
        column for column in table.columns if column is not ranking and column.definition and column.definition.source
    ]
    drawn = plain_table(
        "", f"{ranking.heading.replace('*', '')} [95% interval]", table.against, *(c.heading for c in own), "Seconds"
    )
    drawn.columns[2].justify = "left"
    drawn.padding, drawn.pad_edge = (0, 1, 0, 0), False
    winner = table.comparison and table.comparison.winner
    for index, row in enumerate(table.rows):
        cell = ranking.cells[index]
        if row.is_control and cell.text == UNDEFINED:
            continue
        difference = "" if row.is_control else cell.difference.partition(" ")[0]
        verdict = f"{difference} {table.verdicts[index]}".strip()
        figures = [f"{cell.text} {cell.interval}", verdict, *(column.cells[index].text for column in own)]
        style = "dim" if row.is_control else "bold" if winner and row.label == winner.label else None
        drawn.add_row(row.label, *figures, "" if row.is_control else seconds(row.seconds), style=style)
    show()
    show_table(drawn)
    show(table.definition, "dim")


def _show_exhibits(table: Table) -> None:
    if table.exhibits:
        show(f"\n{table.exhibits_title}", "bold")
    for exhibit in table.exhibits:
        show(f"  {exhibit.title}: {', '.join(exhibit.words)}".removesuffix(": "))
        show(f'    "{exhibit.excerpt(_width() - 7)}"', "dim")


def _column_width(column: Column) -> int:
    return 1 + max(min(len(column.heading), SUMMARY_COLUMN), *(len(cell.text) for cell in column.cells))


def _show_summary(table: Table) -> None:
    """Print a table of plain cells, in as many parts as the width asks for."""
    show(f"\n{table.title}", "bold")
    room = _width() - max(len(row.label) for row in table.rows)
    parts: list[list[Column]] = [[]]
    for column in table.columns:
        if parts[-1] and sum(map(_column_width, (*parts[-1], column))) > room:
            parts.append([])
        parts[-1].append(column)
    for columns in parts:
        headings = [textwrap.fill(column.heading, SUMMARY_COLUMN) for column in columns]
        drawn = plain_table("", *headings, text_columns=1 + len(columns))
        for index, row in enumerate(table.rows):
            drawn.add_row(row.label, *(column.cells[index].text for column in columns))
        show_table(drawn)
    show(table.note, "dim")
