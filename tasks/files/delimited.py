"""CSV and TSV, with a comma, semicolon, tab or bar between the cells, and the tables that R writes."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice

from benchmark.errors import UserError
from benchmark.tasks.files.escapes import without_escapes
from benchmark.tasks.files.table import (
    HEADER_WITHIN,
    LONGEST_FIELD,
    NumberedRow,
    Table,
    filled,
    find_header,
    fold,
    from_rows,
)
from benchmark.tasks.files.text import with_line_feeds

DELIMITERS = "\t;|,"  # the rarest in prose first
LONGEST_NAME = 60  # characters
NO_DELIMITER = "\x00"
R_HEADER = re.compile(r'"[^"\n]+"( "[^"\n]+")+ *\n|"[^"\n]+"\n"[0-9]+" "')  # write.table parts cells by a space


def has_columns(text: str, known: Collection[str]) -> bool:
    """Return whether a .txt file is a table: it has a header, tabs in most lines, or columns that are numbered."""
    text = with_line_feeds(text)
    if R_HEADER.match(text) or _numbers_several(known):
        return True
    for delimiter in DELIMITERS:
        rows = _first_rows(text, delimiter)
        index, hits = find_header(rows, known)
        widths = [len(cells) for _, cells in rows[index if hits else 0 :]]
        has_header = hits > 0 and widths[0] > 1 and max(map(len, rows[index][1])) <= LONGEST_NAME
        has_header = has_header and (delimiter == "\t" or not _is_prose(rows[index][1], hits, delimiter, text))
        if has_header and (delimiter == "\t" or index == 0):
            fitting = sum(width > 1 for width in widths)
        elif delimiter == "\t":  # a tab before or after a text parts nothing
            fitting = sum(sum(bool(cell.strip()) for cell in cells) > 1 for _, cells in rows[index if hits else 0 :])
        else:  # prose has commas too, and now and then a known name between two of them
            fitting = widths.count(widths[0]) if has_header and len(widths) > max(2, index) else 0
        if 2 * fitting > len(widths) or (hits > 1 and set(map(fold, rows[index][1])) <= {*known, ""}):
            return True
    return False


def _is_prose(cells: Sequence[str], known_names: int, delimiter: str, text: str) -> bool:
    """Return whether a line with a known name is a sentence all the same, as "Great price, content, and service" is."""
    is_spaced = f"{delimiter} ".join(map(str.strip, cells)) in text
    return is_spaced and 2 * known_names <= len(cells) and any(" " in cell.strip() for cell in cells)


def read_delimited(text: str, where: str, known: Collection[str], usual: str) -> Table:
    verbatim, text = text, with_line_feeds(text)
    delimiter = " " if R_HEADER.match(text) else _delimiter(text, known, usual)
    # Standard CSV doubles a quotation mark, so a file in which backslashes explain them all has escapes.
    is_quoting = delimiter != "\t" or re.search(r'(?m)(^|\t)"', text)
    if is_quoting and '\\"' in text and (standard := without_escapes(text, delimiter)):
        verbatim = text = standard
    try:
        table = _table(text, where, known, delimiter)
    except UserError:
        if f"\\{delimiter}" not in text or not (standard := without_escapes(text, delimiter)):
            raise
        table = _table(verbatim := standard, where, known, delimiter)

    def written(index: int) -> list[str | None]:
        by_line: dict[int, Sequence[str]] = {}
        with _long_fields(), suppress(UserError):
            by_line.update(_rows(verbatim, where, delimiter, strict=False, skip_spaces=False))
        return [cells[index] if index < len(cells := by_line.get(line, [])) else None for line in table.places]

    return replace(table, written=written)


def _table(text: str, where: str, known: Collection[str], delimiter: str) -> Table:
    with _long_fields():
        rows = _unquoted(text, known) if delimiter == "\t" else None
        if not rows:
            rows = _quoted(text, where, delimiter)
            if delimiter == "\t":
                _require_no_swallowed_rows(text, rows, where)
    if _has_row_names(rows, text, known, delimiter):
        rows[0] = rows[0][0], ["", *rows[0][1]]
    table = from_rows(rows, known, where, "line")
    if not any(fold(name) in known for name in table.names):
        return table  # the caller says which column it misses
    width = max(index for index, name in enumerate(table.names, 1) if name)
    for line, cells in rows:
        # Beyond the last name a cell belongs to no column, even if the header has empty names there.
        if table.places and line >= table.places[0] and any(cell.strip() for cell in cells[width:]):
            raise UserError(
                f"Line {line} of {where} has more cells than the header's {width}. Put a text that holds "
                f"{delimiter!r} in double quotes, or name the column."
            )
    return table


def _has_row_names(rows: list[NumberedRow], text: str, known: Collection[str], delimiter: str) -> bool:
    """Return whether each row begins with a name of its own for which the header has no cell, as R writes it."""
    if len(rows) < 2:
        return False
    header, body = rows[0][1], [cells for _, cells in rows[1:]]
    names = {cells[0] for cells in body if len(cells) == len(header) + 1}
    if len(names) < len(body) or not any(cells[-1].strip() for cells in body) or not set(map(fold, header)) & {*known}:
        return False
    are_numbers = all(map(str.isdecimal, names)) and fold(header[0]) in known
    # A comma with a space after it is rather part of a text that lacks its quotes.
    return text.startswith('"') or (are_numbers and (delimiter != "," or ", " not in text))


@contextmanager
def _long_fields() -> Iterator[None]:
    limit = csv.field_size_limit(LONGEST_FIELD)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _quoted(text: str, where: str, delimiter: str) -> list[NumberedRow]:
    with suppress(UserError):
        return list(filled(_rows(text, where, delimiter)))
    # The csv module allows spaces before an opening quotation mark, but not after a closing one: an odd run of them.
    text = re.sub(f'(?<!")("(?:"")*) +(?={re.escape(delimiter)}|$)', r"\1", text, flags=re.MULTILINE)
    return list(filled(_rows(text, where, delimiter)))


def _rows(
    text: str, where: str, delimiter: str, *, strict: bool = True, skip_spaces: bool = True
) -> Iterator[NumberedRow]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=skip_spaces, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise UserError(
                f"Line {line} of {where} has a cell over the limit of {LONGEST_FIELD:,} characters."
            ) from None
        raise UserError(
            f"Line {line} of {where} opens a quotation mark that does not close at the end of a cell. Put the whole "
            'cell in quotes, and double the ones inside it: "a ""good"" movie".'
        ) from None


def _numbers_several(known: Collection[str]) -> bool:
    """Return whether the caller names a column by a number other than 0."""
    return any(name.isdecimal() and int(name) > 0 for name in known)


def _first_rows(text: str, delimiter: str) -> list[NumberedRow]:
    rows: list[NumberedRow] = []
    with _long_fields(), suppress(UserError):
        rows.extend(islice(filled(_rows(text, "", delimiter, strict=False)), HEADER_WITHIN))
    return rows


def _delimiter(text: str, known: Collection[str], usual: str) -> str:
    """Return the one under which the header has the most known names, and then the most cells."""
    by_numbers = any(name.isdecimal() for name in known)

    def merit(delimiter: str) -> tuple[int, int]:
        rows = _first_rows(text, delimiter)
        if by_numbers:  # there may be no header, so the rows must agree on their width
            [(width, count)] = Counter(len(cells) for _, cells in rows).most_common(1) or [(1, 0)]
            needed = 0 if _numbers_several(known) else 0.5 if delimiter == "\t" else 0.9
            return (2, count) if width > 1 and count > needed * len(rows) else (1, 1)
        index, hits = find_header(rows, known)
        return (hits, len(rows[index if hits else 0][1])) if rows else (0, 0)

    merits = {delimiter: merit(delimiter) for delimiter in (DELIMITERS if by_numbers else usual + DELIMITERS)}
    best = max(merits, key=merits.__getitem__)
    return NO_DELIMITER if merits[best] == (1, 1) else best  # one column: its commas are text


def _unquoted(text: str, known: Collection[str]) -> list[NumberedRow] | None:
    """Return the rows of a TSV file that knows no quoting, as GLUE's: a quotation mark in it is just a character."""
    rows = list(filled((line, row.split("\t")) for line, row in enumerate(text.split("\n"), 1)))
    body = rows[find_header(rows, known)[0] :]
    is_even = len({len(cells) for _, cells in body}) == 1
    cells = (cell.strip() for _, row in body for cell in row)
    return rows if is_even and not all(is_well_quoted(cell) for cell in cells if cell.startswith('"')) else None


def _require_no_swallowed_rows(text: str, rows: list[NumberedRow], where: str) -> None:
    """In a TSV file that knows no quoting, one text may open a quotation mark and a later one close it."""
    lines = text.split("\n")
    for line, cells in rows:
        last = line + sum(cell.count("\n") for cell in cells)
        are_rows = last > line and all(lines[at - 1].count("\t") == len(cells) - 1 > 0 for at in (line, last))
        if are_rows and '""' not in text and not lines[0].startswith('"'):  # nothing shows that its writer quotes
            raise UserError(
                f"Lines {line} to {last} of {where} are either one quoted text or several rows. If they are rows, "
                f"give every line its {len(cells)} cells. If they are one text, take the tabs out of it."
            )


def is_well_quoted(cell: str) -> bool:
    return len(cell) > 1 and cell.endswith('"') and '"' not in cell[1:-1].replace('""', "")
