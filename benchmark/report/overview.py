"""Tables across cells. A kind's `report.py` offers them as `overview(results)` or `across_tables(comparisons)`."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from benchmark.evaluator.kind import kinds
from benchmark.results import Result
from benchmark.results.compare import Comparison
from benchmark.results.describing import family


@dataclass(frozen=True)
class Overview:
    """A table across cells, which a kind adds to the report."""

    title: str
    note: str
    table: pd.DataFrame
    """Of ready strings, which are escaped for each kind of output. The index is shown only if it has a name."""

    @property
    def lines(self) -> list[list[str]]:
        """The header, then the rows."""
        table = self.table.reset_index() if any(self.table.index.names) else self.table
        return [[str(cell) for cell in line] for line in (table.columns, *table.itertuples(index=False))]


def overviews_of(kind: str, results: Sequence[Result]) -> list[Overview]:
    """Ask the kind for its tables. It is given the finished results of every kind."""
    if kind not in kinds() or not (overview := kinds()[kind].part("report", "overview")):
        return []
    return [found for found in overview(list(results)) if not found.table.empty]


def across_tables(kind: str, comparisons: Sequence[Comparison]) -> list[Overview]:
    """Ask the kind what holds across its own tables."""
    if kind not in kinds() or not (across := kinds()[kind].part("report", "across_tables")):
        return []
    return list(across([comparison for comparison in comparisons if family(comparison.example) == kind]))
