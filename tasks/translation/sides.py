"""Reading the source and target sentences of a parallel corpus, from a table or from two aligned text files."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from benchmark.errors import UserError, require, suggest
from benchmark.tasks.files.reader import JSON, SUFFIXES, WORKBOOKS, read_lines, read_table, suffix_of
from benchmark.tasks.files.table import ERROR_CELLS, Table, fold

USUAL_NAMES = {"source": ("source", "src", "original"), "target": ("target", "tgt", "trg", "reference", "translation")}


class Sides(NamedTuple):
    """The sentences of both languages, row for row. A missing one is the empty string."""

    sources: list[str]
    targets: list[str]


@dataclass(frozen=True)
class Layout:
    """Where a corpus's files hold the two sides, and how to read them.

    `source` and `target` are names of columns, or suffixes of text files. The rest are as in `CorpusSettings`.
    """

    source: str | None
    target: str | None
    columns: list[str] | None = None
    encoding: str | None = None
    sheet: str | None = None

    def aligned(self, stem: Path) -> tuple[Path, Path] | None:
        """Return the files `<stem>.<source>` and `<stem>.<target>`, or None. Raise if only one of them exists."""
        if not (self.source and self.target):
            return None
        source = _plain_or_compressed(Path(f"{stem}.{self.source}"))
        target = _plain_or_compressed(Path(f"{stem}.{self.target}"))
        for found, other in ((source, target), (target, source)):
            require(other.is_file() or not found.is_file(), f"{found} has no other side: {other} is missing.")
        return (source, target) if source.is_file() else None

    def read(self, files: tuple[Path, ...]) -> Sides:
        """Read one table, or the source's and the target's text file."""
        if len(files) == 1:
            return self.of_table(self._table(files[0]))
        sources, targets = ([line.strip() for line in read_lines(file, self.encoding)] for file in files)
        # Blank lines keep their place, as each is one side of a pair. Only those after the last pair go.
        longest = max((row + 1 for side in (sources, targets) for row, line in enumerate(side) if line), default=0)
        require(
            min(len(sources), len(targets)) >= longest,
            f"The sides of the corpus differ in length: {files[0]} has {len(sources):,} lines and {files[1]} has "
            f"{len(targets):,}. Line n of one must translate line n of the other.",
        )
        return Sides(*(["" if line in ERROR_CELLS else line for line in side[:longest]] for side in (sources, targets)))

    def of_table(self, table: Table) -> Sides:
        """Return the source's and the target's column of a table."""
        source, target = (self._column(table, side) for side in USUAL_NAMES)
        require(source != target, f"Both sides would be the column '{source}' of {table.where}.")
        return Sides(table.column(source), table.column(target))

    def _column(self, table: Table, side: str) -> str:
        name = getattr(self, side)
        names = [f"translation.{name}", name] if name else USUAL_NAMES[side]  # the hub nests both sides in one column
        if found := next(filter(None, map(table.find, names)), None):
            return found
        fault = (
            f"No column '{name}' in {table.where}.{suggest(name, table.names)}"
            if name
            else f"No column of {table.where} has a usual name for the {side}."
        )
        raise UserError(
            f"{fault} {table.offer(f'dataset.{side}')} If it has no header, name its columns in their order, as in "
            "dataset.columns=[de,en]."
        )

    def _table(self, file: Path) -> Table:
        """Read a table, under the names in `columns` if it has no header of its own."""
        usual = [name for name in (self.source, self.target, *USUAL_NAMES["source"], *USUAL_NAMES["target"]) if name]
        if self.columns is None or suffix_of(file) in (".parquet", *JSON):
            return read_table(file, usual, encoding=self.encoding, sheet=self.sheet)
        table = self._headless_table(file, len(self.columns))
        first = [fold(cell) for name in table.names for cell in table.column(name)[:1]][: len(self.columns)]
        names = list(map(fold, self.columns))
        require(
            first == names or sorted(first) != sorted(names),
            f"{file} has a header in another order than dataset.columns. Remove that setting.",
        )
        has_header = first == names or set(first) <= set(map(fold, usual))
        start = 1 if has_header else 0
        return replace(
            table,
            names=self.columns,
            places=table.places[start:],
            values=lambda index: list(table.values(index))[start:],
        )

    def _headless_table(self, file: Path, width: int) -> Table:
        """Read a file with no header, whose rows must each have `width` cells. Its columns get numbers as names."""
        numbers = [str(number) for number in range(width)]
        suffix = suffix_of(file)
        lines = [] if suffix in (".csv", *WORKBOOKS) else read_lines(file, self.encoding)
        rows = {number: line.split("\t") for number, line in enumerate(lines, 1) if line.strip()}
        if suffix in SUFFIXES and not any(len(cells) > 1 for cells in rows.values()):
            table = read_table(file, numbers, encoding=self.encoding, sheet=self.sheet)
            filled = [index for index, name in enumerate(table.names) if any(table.column(name))]
            require(
                len(filled) == width,
                f"{table.where} has {len(filled)} columns, and dataset.columns names {width}. Name each in its order.",
            )
            return replace(table, names=numbers, values=lambda index: table.values(filled[index]))
        for number, cells in rows.items():
            require(
                len(cells) >= width and not any(cells[width:]),
                f"Line {number} of {file} has {len(cells)} fields between tabs, and dataset.columns names {width}.",
            )
        body = list(rows.values())
        if _is_quoted([cell for cells in body for cell in cells if cell]):
            body = [[re.sub('"("?)', r"\1", cell.removeprefix('"')) for cell in cells] for cells in body]
        return Table(str(file), numbers, list(rows), "line", lambda index: (cells[index] for cells in body))


def _plain_or_compressed(file: Path) -> Path:
    compressed = Path(f"{file}.gz")
    return compressed if compressed.is_file() and not file.is_file() else file


def _is_quoted(cells: list[str]) -> bool:
    """Return whether a spreadsheet has quoted these cells.

    It wraps each cell that has quotation marks, and doubles them. Published corpora keep them as they are.
    """
    marked = [cell for cell in cells if '"' in cell]
    shows_quoting = len(marked) == len(cells) or any('""' in cell for cell in marked)
    return shows_quoting and all(re.fullmatch('"([^"]|"")*"', cell) for cell in marked)
