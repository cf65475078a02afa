"""The picture that opens a table: its ranking metric with intervals, the controls as lines, and the seconds.

`templates/table.html` draws it with CSS alone, so that it fits any screen, and a report of many tables stays quick.
"""

from dataclasses import dataclass
from typing import Self

from matplotlib.ticker import MaxNLocator

from benchmark.report.table import Cell, Table, TableRow


@dataclass(frozen=True)
class Mark:
    """One method or control. Its mean, the ends of its interval and its bar of seconds are in percent of an axis."""

    row: TableRow
    cell: Cell
    verdict: str
    mean: float
    low: float
    high: float
    cost: float
    is_winner: bool


@dataclass(frozen=True)
class RankingPlot:
    """The marks from the best down, and each tick's place with its label."""

    methods: list[Mark]
    controls: list[Mark]
    ticks: list[tuple[float, str]]

    @classmethod
    def of(cls, table: Table) -> Self | None:
        """Lay out a leaderboard, or return None if no row has its ranking metric."""
        comparison, column = table.comparison, table.ranking
        if not comparison or not column:
            return None
        scored = []
        rows = zip(comparison.leaderboard, table.rows, column.cells, table.verdicts, strict=True)
        for source, row, cell, verdict in rows:
            if own := source.summaries.get(column.metric):
                ends = [own.value if end is None or row.is_control else end for end in (own.value, own.low, own.high)]
                scored.append((row, cell, verdict, ends))
        if not scored:
            return None
        every = [end for *_, ends in scored for end in ends]
        locator = MaxNLocator(5, steps=[1, 2, 5, 10])
        levels = [float(level) for level in locator.tick_values(*locator.nonsingular(min(every), max(every)))]
        longest = max(row.seconds or 0 for row in table.rows) or 1
        winner = comparison.winner

        def place(value: float) -> float:
            return round(100 * (value - levels[0]) / (levels[-1] - levels[0]), 1)

        marks = []
        for row, cell, verdict, (mean, low, high) in scored:
            cost = round(100 * (row.seconds or 0) / longest, 1)
            is_winner = winner is not None and row.label == winner.label
            marks.append(Mark(row, cell, verdict, place(mean), place(low), place(high), cost, is_winner))
        return cls(
            [mark for mark in marks if not mark.row.is_control],
            sorted((mark for mark in marks if mark.row.is_control), key=lambda mark: -mark.mean),
            [(place(level), f"{round(level, 10):zg}") for level in levels],
        )
