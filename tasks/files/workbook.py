"""Reading a sheet of an Excel workbook as a table."""

import io
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from benchmark.errors import UnavailableError, require, require_choice
from benchmark.tasks.files.table import HEADER_WITHIN, UNCALCULATED, Table, filled, find_header, from_rows
from benchmark.tasks.files.text import CHUNK, read_bytes, require_expansion

MOST_CELLS = 20_000_000  # a sheet with all of Excel's rows, and 19 columns


def read_workbook(path: Path, known: Collection[str], sheet: str | None) -> Table:
    """Read the named `sheet`, or else the one visible sheet whose header has the most `known` names."""
    import openpyxl

    content = io.BytesIO(read_bytes(path))
    load = partial(openpyxl.load_workbook, content, read_only=True)
    try:
        _require_size(path, ZipFile(content))
        with warnings.catch_warnings(action="ignore"), closing(load(data_only=True)) as book:
            if sheet is not None:
                require_choice("dataset.sheet", sheet, book.sheetnames)
            titles = [sheet] if sheet else [tab.title for tab in book.worksheets if tab.sheet_state == "visible"]
            tops = {title: list(islice(filled(_rows(book[title])), HEADER_WITHIN)) for title in titles}
            title = _best_sheet({title: find_header(rows, known)[1] for title, rows in tops.items() if rows}, path)
            # Formatting may reach to the last of 16,384 columns, and a cell beyond the header belongs to none.
            width = max(at for _, cells in tops[title] for at, cell in enumerate(cells, 1) if cell is not None)
            rows = {}
            for number, cells in _rows(book[title], width):
                require(number * width <= MOST_CELLS, _too_many_cells(path))
                if cells.count(None) < width:
                    rows[number] = cells
            if any(UNCALCULATED in cells for cells in rows.values()):
                with closing(load(data_only=False)) as formulas:
                    _keep_only_formulas_uncalculated(rows, formulas[title], width)
    except (BadZipFile, KeyError, ValueError, ParseError) as error:
        raise UnavailableError(f"{path} is not a readable xlsx workbook ({error}). Save it again as .xlsx.") from None
    return from_rows(list(filled(rows.items())), known, f"{path}, sheet '{title}'", "row")


def _require_size(path: Path, archive: ZipFile) -> None:
    """Raise if the workbook has too many bytes or cells. Counting them is far quicker than parsing."""
    require_expansion(path, sum(part.file_size for part in archive.infolist()))
    for name in archive.namelist():
        with archive.open(name) as part:
            cells = sum(len(re.findall(b"<c[ >/]", chunk)) for chunk in iter(partial(part.read, CHUNK), b""))
        require(cells <= MOST_CELLS, _too_many_cells(path))


def _too_many_cells(path: Path) -> str:
    return f"A sheet of {path} is over the limit of {MOST_CELLS:,} cells. Save it as CSV."


def _best_sheet(hits: dict[str, int], path: Path) -> str:
    """Return the title of the sheet whose header has the most known names. Raise if several tie."""
    require(hits, f"{path} is empty.")
    best = [title for title in hits if hits[title] == max(hits.values())]
    require(
        len(best) == 1, f"{path} has several sheets that may be meant. Set dataset.sheet to one of: {', '.join(best)}."
    )
    return best[0]


def _rows(sheet: Any, width: int | None = None) -> Iterator[tuple[int, list[Any]]]:
    """Yield each row's number and its cells as a spreadsheet shows them.

    With a `width`, a cell that is stored with no value is `UNCALCULATED`: it is a formula, or only formatted.
    """
    from openpyxl.cell.read_only import EMPTY_CELL
    from openpyxl.utils.escape import unescape

    def shown(cell: Any) -> Any:
        value = cell.value
        if value is None:
            return UNCALCULATED if width and cell.data_type == "n" else None
        if type(value) is int and re.fullmatch("0+", cell.number_format or ""):  # 7, shown as 007
            return str(value).zfill(len(cell.number_format))
        return unescape(value) if isinstance(value, str) else value

    sheet.reset_dimensions()  # some programs record a wrong size
    for number, row in enumerate(sheet.iter_rows(max_col=width), 1):
        cells = [None if cell is EMPTY_CELL else shown(cell) for cell in row]
        yield number, cells if width or cells.count(None) < len(cells) else []


def _keep_only_formulas_uncalculated(rows: dict[int, list[Any]], formulas: Any, width: int) -> None:
    """Empty the `UNCALCULATED` cells of `rows` that are only formatted. `formulas` is the sheet with its formulas."""
    formulas.reset_dimensions()
    for number, row in enumerate(formulas.iter_rows(max_col=width), 1):
        for column, value in enumerate(rows.get(number, ())):
            if value is UNCALCULATED and row[column].data_type != "f":
                rows[number][column] = None
