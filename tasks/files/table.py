"""The `Table` that every file format is read into, and how to find a header among a file's rows.

Throughout, `known` holds the column names that the caller looks for, after `fold`, and `where` names the file in
errors.
"""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from benchmark.errors import UserError, require, suggest
from benchmark.models.texts import LONG_TEXT
from benchmark.tasks.files.text import with_line_feeds

if TYPE_CHECKING:
    import pyarrow

LONGEST_FIELD = 10_000_000  # characters
HEADER_WITHIN = 50  # the header is among this many first rows that are not empty
SURE_NAMES = {"text", "label"}  # a cell with one of these is seldom anything but a column's name
NumberedRow = tuple[int, Sequence[Any]]
"""A row's number in its file, and its cells."""
UNCALCULATED = object()  # a formula whose value the workbook does not hold
# What a spreadsheet shows in place of a value, and exports to CSV in its own language. A pattern would take hashtags.
ERROR_CELLS = frozenset(
    """#NAME? #N/A #VALUE! #REF! #DIV/0! #NUM! #NULL! #SPILL! #CALC! #FIELD! #BLOCKED! #CONNECT! #BUSY! #UNKNOWN!
    #PYTHON! #GETTING_DATA #ERROR! #NV #WERT! #BEZUG! #ZAHL! #ÜBERLAUF! #NOM? #VALEUR! #NOMBRE! #NUL! #¿NOMBRE? #N/D
    #¡VALOR! #¡REF! #¡DIV/0! #¡NUM! #¡NULO! #NOME? #VALOR! #NÚM! #NULO! #VALORE! #RIF! #NAAM? #N/B #WAARDE! #VERW!
    #DEEL/0! #GETAL! #NAZWA? #ARG! #ADR! #DZIEL/0! #LICZBA! #NAMN? #SAKNAS! #VÄRDEFEL! #NAVN? #I/T #NÁZEV? #AD? #YOK
    #DEĞER! #ИМЯ? #Н/Д #ЗНАЧ! #ССЫЛКА! #ДЕЛ/0! #ЧИСЛО!""".split()  # noqa: SIM905
    + [f"Err:{code}" for code in range(501, 541)]  # LibreOffice
)


class Numeral(str):
    """A number in JSON, as it was typed."""

    __slots__ = ()


@dataclass(frozen=True)
class Table:
    """Named columns whose cells are read as text. It can say where each row stands in its file."""

    where: str
    """Names the file, and any sheet or split, in errors."""
    names: list[str]
    places: Sequence[int]
    """Each row's number in the file, counted in `unit`s from 1."""
    unit: str
    """`line`, `row` or `record`."""
    values: Callable[[int], Iterable[Any]]
    """Reads the column with this index. Columns that nobody asks for are never converted."""
    class_names: dict[str, list[str]] = field(default_factory=dict)
    """The name of each class, for the columns of class ids whose meaning the file itself records."""
    is_exact: bool = False
    """Whether the format marks where a text ends, so that spaces round it are part of it."""
    written: Callable[[int], Iterable[str | None]] | None = None
    """Reads a column exactly as it was written, in a format whose `values` lose spaces or line ends."""

    def place(self, row: int) -> str:
        """Return where a row stands, to begin an error: "Line 3 of reviews.csv"."""
        return f"{self.unit.capitalize()} {self.places[row]} of {self.where}"

    def find(self, name: str) -> str | None:
        """Return the column that has this name, ignoring letter case, spaces and dashes, or None."""
        exact = [column for column in self.names if column == name]
        found = exact or [column for column in self.names if fold(column) == fold(name)]
        require(len(found) < 2, f"{self.where} has {len(found)} columns named '{name}'. Rename all but one.")
        return found[0] if found else None

    def require(self, name: str, setting: str) -> str:
        """Return the column that has this name, or raise an error that says to change `setting`."""
        found = self.find(name)
        if found is None:
            raise UserError(f"No column '{name}' in {self.where}.{suggest(name, self.names)} {self.offer(setting)}")
        return found

    def optional(self, chosen: str | None, setting: str, usual: str) -> str | None:
        """Return the column that `setting` has `chosen`, or else any with the `usual` name. `none` chooses none."""
        if chosen == "none":
            return None
        return self.require(chosen, setting) if chosen else self.find(usual)

    def require_nested(self, name: str, setting: str) -> str:
        """Return what `require` does, or the name of a column of objects that was flattened into one for each field."""
        parents = (column.rpartition(".")[0] for column in self.names if "." in column)
        parent = next((parent for parent in parents if fold(parent) == fold(name)), None)
        return self.find(name) or parent or self.require(name, setting)

    def offer(self, setting: str) -> str:
        """Return the sentence of an error that lists the columns that `setting` may name."""
        shown = [name if len(name) < 40 else f"{name[:40]}…" for name in self.names[:30] if name]
        offer = f"Set {setting} to one of: {', '.join(shown)}."
        if not self.is_exact and len(self.places) >= HEADER_WITHIN:
            offer += f" At most {HEADER_WITHIN - 1} filled rows may stand above the header."
        return offer

    def column(self, name: str) -> list[str]:
        """Return the cells without their outer spaces. An empty or missing one is "", as is a spreadsheet's error."""
        cells = []
        for row, value in enumerate(self.values(self.names.index(name))):
            if value is UNCALCULATED:
                raise UserError(
                    f"{self.place(row)}: '{name}' is a formula with no stored value. Open the workbook in a "
                    "spreadsheet program and save it, which calculates the formulas."
                )
            if isinstance(value, list | tuple | dict | bytes):
                raise UserError(f"{self.place(row)}: '{name}' holds a {type(value).__name__}, not one text or number.")
            cell = as_text(value)
            cells.append(cell)
            if len(cell) > LONGEST_FIELD:
                raise UserError(f"{self.place(row)}: '{name}' is over the limit of {LONGEST_FIELD:,} characters.")
        usable = ["" if cell in ERROR_CELLS else cell for cell in cells]
        require(any(usable) or not any(cells), f"'{name}' of {self.where} holds only a spreadsheet's errors.")
        return usable

    def texts(self, name: str) -> list[str]:
        """Return the cells as `column` does, but in an exact format with their outer spaces, which a model reads."""
        cells = self.column(name)
        if not self.is_exact:
            return cells
        pairs = zip(cells, self.values(self.names.index(name)), strict=True)
        return [whole_characters(str(value)) if cell and isinstance(value, str) else cell for cell, value in pairs]

    def as_written(self, name: str) -> list[str]:
        """Return the cells with the outer spaces and the line ends that the file has, in any format."""
        if self.is_exact:
            return self.texts(name)
        index = self.names.index(name)
        readings = zip(self.column(name), (self.written or self.values)(index), self.values(index), strict=True)
        return [
            next((value for value in values if isinstance(value, str) and as_text(value) == cell), cell)
            for cell, *values in readings
        ]

    def nested(self, name: str) -> list[Any]:
        """Return the cells with their lists and objects as they are."""
        cells = list(self.values(self.names.index(name))) if name in self.names else [None] * len(self.places)
        fields = {
            column.removeprefix(f"{name}."): list(self.values(index))
            for index, column in enumerate(self.names)
            if column.startswith(f"{name}.") and (self.is_exact or name not in self.names)
        }
        objects = (
            {key: column[row] for key, column in fields.items() if as_text(column[row])} for row in range(len(cells))
        )
        return [found if found and cell is None else cell for cell, found in zip(cells, objects, strict=True)]


def fold(name: str) -> str:
    """Return a name in the form in which it is compared: in lower case, with no spaces, dashes or underscores."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name[:LONG_TEXT])).casefold()


def as_text(value: Any) -> str:
    """Return a cell as text without its outer spaces. A missing value is the empty string, and 1.0 is `1`."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float | Decimal) and math.isfinite(value) and value == int(value):
        return str(int(value))  # a column of whole numbers with a gap is saved as floats
    return whole_characters(with_line_feeds(str(value)).strip())


def whole_characters(text: str) -> str:
    """Replace each half of a surrogate pair that stands alone, as in a post that was cut inside an emoji."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def filled(rows: Iterable[NumberedRow]) -> Iterable[NumberedRow]:
    """Yield the rows that have a cell that is not blank."""
    return (row for row in rows if any(cell is not None and str(cell).strip() for cell in row[1]))


def find_header(rows: Sequence[NumberedRow], known: Collection[str]) -> tuple[int, int]:
    """Return the header's index among the filled rows, and how many known names it has.

    It is the first row with the most known names, unless that stands in the middle of a table that has a header too.
    With no known name, it is the first that is as wide as the widest.
    """
    if not rows:
        return 0, 0
    cells = [
        frozenset((column, name) for column, cell in enumerate(row) if (name := fold(as_text(cell))))
        for _, row in rows[:HEADER_WITHIN]
    ]
    # Data has such words too, as a label "question" or "Y". Those come again further down their column.
    seen = Counter((cell, len(row)) for row in set(cells) for cell in row)
    hits = [sum(name in known and seen[(column, name), len(row)] == 1 for column, name in row) for row in cells]
    sure_names = [len(SURE_NAMES & {name for _, name in row}) for row in cells]
    best = hits.index(max(hits))
    width = len(cells[best])

    top = best  # the first of the rows of this width that lead up to the best
    while top and len(cells[top - 1]) == width > 1:
        top -= 1
    # That row wins with more sure names. With as many, it wins if it has some, or stands two or more rows higher.
    is_surer = sure_names[top] > sure_names[best]
    is_as_sure = sure_names[top] == sure_names[best] and best - top > (0 if sure_names[top] else 1)
    if hits[top] and (is_surer or is_as_sure):
        return top, hits[top]

    by_chance = 1 if top < best else 0  # below a row of the same width, one known word says nothing
    if hits[best] <= by_chance:
        return max(range(len(cells)), key=lambda index: len(cells[index])), 0
    # A title that happens to be a known name is one cell, and the row below it is wider and has a known name too.
    if width == 1 and best + 1 < len(cells) and hits[best + 1] and len(cells[best + 1]) > 1:
        best += 1
    return best, hits[best]


def _has_numbered_columns(rows: Sequence[NumberedRow], known: Collection[str]) -> bool:
    """Return whether the caller names columns by their numbers from 0, and not by a header's cells that are numbers."""
    numbers = {name for name in known if name.isdecimal()}
    if not rows or not numbers:
        return False
    index, hits = find_header(rows, known)
    names = [name for cell in rows[index][1] if (name := as_text(cell))]
    is_header = numbers <= set(names) and (hits > len(numbers) or all(map(str.isdecimal, names)))
    return not is_header and max(map(int, numbers)) < len(rows[index][1])


def _width(cells: Sequence[Any]) -> int:
    return sum(bool(as_text(cell)) for cell in cells)


def _require_no_data_above(
    top: Sequence[NumberedRow], body: Sequence[NumberedRow], known: Collection[str], where: str, unit: str
) -> None:
    """Raise if the rows above the header, which is the last of `top`, may be data that it was sorted in among."""
    *above, (place, header) = top
    named = [column for column, name in enumerate(header) if fold(as_text(name)) in known]
    like_header = [row for row in above if _width(row[1]) == _width(header) > 1]

    def known_cells(rows: Sequence[NumberedRow]) -> set[tuple[int, str]]:
        return {(at, text) for _, cells in rows for at in named if at < len(cells) and (text := as_text(cells[at]))}

    is_unsure = len(like_header) > 1 and len(named) < 2 and not SURE_NAMES & {fold(as_text(name)) for name in header}
    if like_header and (is_unsure or known_cells(like_header) & known_cells(body)):
        raise UserError(
            f"{unit.capitalize()} {place} of {where} looks like the header, and {unit} {like_header[0][0]} above it "
            "like data. Put the header first."
        )


def from_rows(rows: Sequence[NumberedRow], known: Collection[str], where: str, unit: str) -> Table:
    """Make a table of a file's filled rows, whose numbers count `unit`s.

    Rows above the header are left out, as are the header's copies in files that were joined.
    """
    require(rows, f"{where} is empty.")
    if _has_numbered_columns(rows, known):
        has_header = any(fold(as_text(cell)) in SURE_NAMES for cell in rows[0][1])
        [(width, _)] = Counter(len(cells) for _, cells in rows).most_common(1)
        header = [str(column) for column in range(width)]
        start = 0
        body = list(rows[1:] if has_header else rows)
    else:
        start = find_header(rows, known)[0]
        header = list(rows[start][1])
        body = [row for row in rows[start + 1 :] if list(row[1]) != header]
    if start and any(fold(as_text(name)) in known for name in header):
        _require_no_data_above(rows[: start + 1], body, known, where, unit)

    def values(index: int) -> Iterable[Any]:
        return (cells[index] if index < len(cells) else None for _, cells in body)

    return Table(where, [as_text(name) for name in header], [place for place, _ in body], unit, values)


def from_arrow(table: "pyarrow.Table", where: str) -> Table:
    """Make a table of an Arrow table, with the class names that `datasets` keeps in its schema.

    In a column of classes, -1 stands for no label.
    """
    info = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    classes = {name: feature["names"] for name, feature in info.get("features", {}).items() if "names" in feature}
    table = table.flatten()

    def values(index: int) -> list[Any]:
        cells = table.column(index).to_pylist()
        return [None if cell == -1 else cell for cell in cells] if table.column_names[index] in classes else cells

    return Table(where, table.column_names, range(1, len(table) + 1), "row", values, classes, is_exact=True)
