"""Tables across cells. A kind's module in this package offers them as `overview(results) -> list[Overview]`."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

import pandas as pd

from benchmark.results import Result


@dataclass(frozen=True)
class Overview:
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
    """Ask the kind's module, which is given the finished results of every kind."""
    name = f"benchmark.report.{kind}"
    if not find_spec(name) or not (overview := getattr(import_module(name), "overview", None)):
        return []
    return [own for own in overview(list(results)) if not own.table.empty]
