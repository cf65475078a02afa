"""What a report holds, whatever its form: a section of tables for each kind, and the cells that are in no table."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from benchmark.evaluator.kind import kinds
from benchmark.progress import warn
from benchmark.report.class_scores import ClassScores
from benchmark.report.findings import methods_by_warning
from benchmark.report.summary import summary
from benchmark.report.table import Exhibit, Supplement, Table, exhibited_row, leaderboard
from benchmark.results.compare import Comparison, compare
from benchmark.results.description import kind_of, kind_title
from benchmark.results.record import DamagedResultError, Result


@dataclass(frozen=True)
class Section:
    """All that a report holds of one kind of explanation."""

    kind: str
    title: str
    summary: Table | None
    """The wins, ties and losses, if there are several leaderboards."""
    leaderboards: list[Table]
    overviews: list[Table]
    """The kind's own tables across cells."""

    @property
    def tables(self) -> list[Table]:
        """All of its tables, in the order in which they are shown."""
        return [*filter(None, [self.summary]), *self.leaderboards, *self.overviews]

    @property
    def comparisons(self) -> list[Comparison]:
        return [table.comparison for table in self.tables if table.comparison]


@dataclass(frozen=True)
class Contents:
    """A whole report, before it is drawn."""

    sections: list[Section]
    finished: list[Result]
    unfinished: list[Result]
    damaged: list[str]
    """A message for each file that could not be read."""

    @classmethod
    def of(cls, results: Sequence[Result], comparisons: Sequence[Comparison], damaged: Sequence[str] = ()) -> Self:
        """Lay out the comparisons of these results. `damaged` has the messages of the files found damaged so far."""
        finished = [result for result in results if result.status == "ok" and not _is_damaged(result, damaged)]
        unfinished = [result for result in results if result.status != "ok"]
        damaged = list(damaged)
        sections = []
        for kind in dict.fromkeys([*kinds(), *(kind_of(comparison.example) for comparison in comparisons)]):
            of_kind = [comparison for comparison in comparisons if kind_of(comparison.example) == kind]
            if of_kind:
                overviews = _overviews(kind, of_kind, finished, damaged.append)
                tables = [
                    leaderboard(own, _supplements(kind, own, damaged.append), exhibits(own, damaged.append))
                    for own in of_kind
                ]
                title = kind_title(kind)
                sections.append(Section(kind, title, summary(of_kind, title), tables, overviews))
        return cls(sections, finished, unfinished, list(dict.fromkeys(damaged)))

    @property
    def is_incomplete(self) -> bool:
        """Whether a cell that should be in a table is not. A skipped cell could never be."""
        return bool(self.damaged) or any(cell.status != "skipped" for cell in self.unfinished)

    @property
    def left_out(self) -> list[str]:
        """A line for each cell that is in no table, and for each damaged file."""
        lines = []
        for cell in self.unfinished:
            title = ", ".join([cell.title, *(f"{key}={value}" for key, value in cell.swept.items())])
            lines.append(f"{title}: {cell.status}. {cell.reason or ''}")
        return lines + self.damaged

    @property
    def tally(self) -> str:
        """The number of cells of each status, as a sentence."""
        counts = Counter(result.status for result in self.unfinished)
        others = ", ".join(f"{counts[status]:,} {status}" for status in ("skipped", "failed", "missing"))
        tally = f"Cells: {len(self.finished):,} ok, {others}."
        return f"{tally} Damaged files: {len(self.damaged)}." if self.damaged else tally


def exhibits(comparison: Comparison, on_damage: Callable[[str], None]) -> list[Exhibit]:
    """Return what the best method found with its lowest seed, if its kind has a function `exhibits`."""
    of_kind = _report_function(kind_of(comparison.example), "exhibits")
    row = exhibited_row(comparison)
    try:
        return list(of_kind(row.results[min(row.results)])) if of_kind and row else []
    except DamagedResultError as error:
        on_damage(str(error))
        return []


def table_of_cell(result: Result) -> Table | None:
    """Return the leaderboard of one cell and its controls, or None if its resamples are damaged."""
    for comparison in compare([result]):
        table = leaderboard(comparison, exhibits=exhibits(comparison, warn))
        return replace(table, warnings=[f"Warning: {warning}" for warning in methods_by_warning(comparison)])
    return None


def _overviews(
    kind: str, comparisons: list[Comparison], finished: list[Result], on_damage: Callable[[str], None]
) -> list[Table]:
    """Return all of a kind's overviews. Its `overview` function gets the finished results of every kind."""
    across_tables = _report_function(kind, "across_tables")
    across_cells = _report_function(kind, "overview")
    try:
        overviews = list(across_tables(comparisons)) if across_tables else []
        if across_cells:
            overviews += [overview for overview in across_cells(list(finished)) if not overview.table.empty]
    except DamagedResultError as error:
        on_damage(str(error))
        return []
    return [overview.as_table() for overview in overviews]


def _supplements(kind: str, comparison: Comparison, on_damage: Callable[[str], None]) -> list[Supplement]:
    """Return what stands below a leaderboard: the kind's own supplement, and the scores by class."""
    of_kind = _report_function(kind, "supplement")
    try:
        supplements = [of_kind(comparison) if of_kind else None, ClassScores.of_table(comparison)]
    except DamagedResultError as error:
        on_damage(str(error))
        return []
    return [supplement for supplement in supplements if supplement]


def _report_function(kind: str, name: str) -> Callable[..., Any] | None:
    """Return a function of a kind's `report.py`, or None if the kind is not registered or lacks it."""
    return kinds()[kind].part("report", name) if kind in kinds() else None


def _is_damaged(result: Result, messages: Sequence[str]) -> bool:
    return any(message.startswith(f"{result.path}{os.sep}") for message in messages)
