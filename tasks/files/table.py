"""A table whose cells are read as text, and which can say where each row stands in its file."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from benchmark.errors import UserError, require, suggest
from benchmark.tasks.files.text import with_line_feeds

LONGEST_FIELD = 10_000_000  # characters
HEADER_WITHIN = 50  # rows that are not empty
PLAINEST = {"text", "label"}  # as cells, these are seldom anything but names
NumberedRow = tuple[int, Sequence[Any]]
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
    where: str
    names: list[str]
    places: Sequence[int]
    """Each row's number in the file, counted in `unit`s from 1."""
    unit: str
    values: Callable[[int], Iterable[Any]]
    """Reads the column with this index. Columns that nobody asks for are never converted."""
    class_names: dict[str, list[str]] = field(default_factory=dict)
    """For columns of ids whose meaning the file itself records."""
    is_exact: bool = False
    """Whether the format marks where a text ends, so that spaces round it are part of it."""
    written: Callable[[int], Iterable[str | None]] | None = None
    """Reads a column again, if `values` has lost spaces or line ends."""

    def place(self, row: int) -> str:
        return f"{self.unit.capitalize()} {self.places[row]} of {self.where}"

    def find(self, name: str) -> str | None:
        """Return the column that has this name, but for letter case, spaces and dashes."""
        exact = [column for column in self.names if column == name]
        found = exact or [column for column in self.names if fold(column) == fold(name)]
        require(len(found) < 2, f"{self.where} has {len(found)} columns named '{name}'. Rename all but one.")
        return found[0] if found else None

    def require(self, name: str, setting: str) -> str:
        if (found := self.find(name)) is None:
            raise UserError(f"No column '{name}' in {self.where}.{suggest(name, self.names)} {self.offer(setting)}")
        return found

    def require_nested(self, name: str, setting: str) -> str:
        """As `require`, but also for a column of objects, which has been flattened into one for each field."""
        parents = (column.rpartition(".")[0] for column in self.names if "." in column)
        parent = next((parent for parent in parents if fold(parent) == fold(name)), None)
        return self.find(name) or parent or self.require(name, setting)

    def offer(self, setting: str) -> str:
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
            cells.append(cell := as_text(value))
            if len(cell) > LONGEST_FIELD:
                raise UserError(f"{self.place(row)}: '{name}' is over the limit of {LONGEST_FIELD:,} characters.")
        usable = ["" if cell in ERROR_CELLS else cell for cell in cells]
        require(any(usable) or not any(cells), f"'{name}' of {self.where} holds only a spreadsheet's errors.")
        return usable

    def texts(self, name: str) -> list[str]:
        """As `column`, but in an exact format a text keeps every character, since a model reads spaces too."""
        cells = self.column(name)
        if not self.is_exact:
            return cells
        pairs = zip(cells, self.values(self.names.index(name)), strict=True)
        return [_whole_characters(str(value)) if cell and isinstance(value, str) else cell for cell, value in pairs]

    def as_written(self, name: str) -> list[str]:
        """As `texts`, but with the outer spaces and the line ends that the file has, in any format."""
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
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name)).casefold()


def as_text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float | Decimal) and math.isfinite(value) and value == int(value):
        return str(int(value))  # a column of whole numbers with a gap is saved as floats
    return _whole_characters(with_line_feeds(str(value)).strip())


def _whole_characters(text: str) -> str:
    # Half of a surrogate pair, as in a post that was cut inside an emoji, is no character.
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def filled(rows: Iterable[NumberedRow]) -> Iterable[NumberedRow]:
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
    hits = [sum(cell[1] in known and seen[cell, len(row)] == 1 for cell in row) for row in cells]
    first = hits.index(max(hits))
    width = len(cells[first])
    plain = [len(PLAINEST & {name for _, name in row}) for row in cells]
    top = first
    while top and len(cells[top - 1]) == width > 1:
        top -= 1
    if hits[top] and (plain[top], first - top) > (plain[first], 0 if plain[top] else 1):
        return top, hits[top]
    is_like_the_row_above = first > 0 and len(cells[first - 1]) == width > 1
    if hits[first] <= is_like_the_row_above:  # one known word is then no more than chance
        return max(range(len(cells)), key=lambda index: len(cells[index])), 0
    # A title that happens to be a known name is one cell, and the row below it is wider and has a known name too.
    if width == 1 and first + 1 < len(cells) and hits[first + 1] and len(cells[first + 1]) > 1:
        first += 1
    return first, hits[first]


def goes_by_numbers(rows: Sequence[NumberedRow], known: Collection[str]) -> bool:
    """Whether the caller names columns by their numbers from 0, and not by a header's cells that are numbers."""
    if not rows or not (numbers := {name for name in known if name.isdecimal()}):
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
    """Refuse if the rows above the header, which ends `top`, may be data: as when it was sorted in among them."""
    *above, (place, header) = top
    named = [column for column, name in enumerate(header) if fold(as_text(name)) in known]
    like_header = [row for row in above if _width(row[1]) == _width(header) > 1]

    def known_cells(rows: Sequence[NumberedRow]) -> set[tuple[int, str]]:
        return {(at, text) for _, cells in rows for at in named if at < len(cells) and (text := as_text(cells[at]))}

    is_unsure = len(like_header) > 1 and len(named) < 2 and not PLAINEST & {fold(as_text(name)) for name in header}
    if like_header and (is_unsure or known_cells(like_header) & known_cells(body)):
        raise UserError(
            f"{unit.capitalize()} {place} of {where} looks like the header, and {unit} {like_header[0][0]} above it "
            "like data. Put the header first."
        )


def from_rows(rows: Sequence[NumberedRow], known: Collection[str], where: str, unit: str) -> Table:
    """Make a table of filled rows. Those above the header go, as do its copies in joined files."""
    require(rows, f"{where} is empty.")
    if goes_by_numbers(rows, known):
        has_header = any(fold(as_text(cell)) in PLAINEST for cell in rows[0][1])
        [(width, _)] = Counter(len(cells) for _, cells in rows).most_common(1)
        rows, start = [(0, [str(column) for column in range(width)]), *rows[has_header:]], 0
        header, copy = list(rows[0][1]), None
    else:
        start = find_header(rows, known)[0]
        header = copy = list(rows[start][1])
    body = [row for row in rows[start + 1 :] if list(row[1]) != copy]
    if start and any(fold(as_text(name)) in known for name in header):
        _require_no_data_above(rows[: start + 1], body, known, where, unit)

    def values(index: int) -> Iterable[Any]:
        return (cells[index] if index < len(cells) else None for _, cells in body)

    return Table(where, [as_text(name) for name in header], [place for place, _ in body], unit, values)
