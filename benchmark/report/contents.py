"""What a report holds, whatever its form: a section of tables for each kind, and the cells that are in no table."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from benchmark.evaluator.kind import kinds
from benchmark.report.class_scores import ClassScores
from benchmark.report.table import Overview, Supplement, Table, leaderboard
from benchmark.results.compare import Comparison
from benchmark.results.description import kind_of, kind_title
from benchmark.results.record import DamagedResultError, Result


@dataclass(frozen=True)
class Section:
    """All that a report holds of one kind of explanation."""

    kind: str
    title: str
    tables: list[Table]
    """The leaderboards, and then the kind's overviews, which are tables across cells."""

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
                tables = [leaderboard(own, _supplements(kind, own, damaged.append)) for own in of_kind]
                sections.append(Section(kind, kind_title(kind), tables + overviews))
        return cls(sections, finished, unfinished, damaged)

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


def across_tables(kind: str, comparisons: Sequence[Comparison]) -> list[Overview]:
    """Return a kind's overviews of what holds across its own tables among `comparisons`."""
    across = _report_function(kind, "across_tables")
    if not across:
        return []
    return list(across([comparison for comparison in comparisons if kind_of(comparison.example) == kind]))


def _overviews(
    kind: str, comparisons: list[Comparison], finished: list[Result], on_damage: Callable[[str], None]
) -> list[Table]:
    """Return all of a kind's overviews. Its `overview` function gets the finished results of every kind."""
    across_cells = _report_function(kind, "overview")
    try:
        overviews = across_tables(kind, comparisons)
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
