"""Reading CSV, TSV and .txt files: tables with any usual delimiter, R's tables, or one text on each line.

Throughout, `known` holds the column names that the caller looks for, after `fold`, and `where` names the file in
errors.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice

from benchmark.errors import UserError, require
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
from benchmark.tasks.files.text import lines_of, with_line_feeds

DELIMITERS = "\t;|,"  # the rarest in prose first
LONGEST_NAME = 60  # characters in a column's name
NO_DELIMITER = "\x00"
R_HEADER = re.compile(r'"[^"\n]+"( "[^"\n]+")+ *\n|"[^"\n]+"\n"[0-9]+" "')  # write.table puts spaces between cells


def has_columns(text: str, known: Collection[str]) -> bool:
    """Return whether a .txt file is a table: it has a header, tabs in most lines, or columns that are numbered."""
    text = with_line_feeds(text)
    if R_HEADER.match(text) or _asks_for_later_column(known):
        return True
    return any(_splits_into_columns(text, known, delimiter) for delimiter in DELIMITERS)


def _splits_into_columns(text: str, known: Collection[str], delimiter: str) -> bool:
    """Return whether most of the first rows fit a table with this delimiter, or a header has only known names."""
    rows = _first_rows(text, delimiter)
    if not rows:
        return False
    index, hits = find_header(rows, known)
    header = rows[index][1]
    if hits > 1 and set(map(fold, header)) <= {*known, ""}:
        return True
    table = [cells for _, cells in rows[index if hits else 0 :]]
    widths = [len(cells) for cells in table]
    has_header = hits > 0 and widths[0] > 1 and max(map(len, header)) <= LONGEST_NAME
    has_header = has_header and (delimiter == "\t" or not _is_prose(header, hits, delimiter, text))
    if has_header and (delimiter == "\t" or index == 0):
        fitting = sum(width > 1 for width in widths)
    elif delimiter == "\t":  # a tab before or after a text separates nothing
        fitting = sum(sum(bool(cell.strip()) for cell in cells) > 1 for cells in table)
    else:  # prose has commas too, and now and then a known name between two of them
        fitting = widths.count(widths[0]) if has_header and len(widths) > max(2, index) else 0
    return 2 * fitting > len(widths)


def _is_prose(cells: Sequence[str], known_names: int, delimiter: str, text: str) -> bool:
    """Return whether a line with a known name is a sentence all the same, as "Great price, content, and service" is."""
    is_spaced = f"{delimiter} ".join(map(str.strip, cells)) in text
    return is_spaced and 2 * known_names <= len(cells) and any(" " in cell.strip() for cell in cells)


def read_delimited(text: str, where: str, known: Collection[str], usual: str) -> Table:
    """Read a table, and find its delimiter and its kind of quoting. `usual` is the delimiter that wins a tie."""
    verbatim = text
    text = with_line_feeds(text)
    delimiter = " " if R_HEADER.match(text) else _delimiter(text, known, usual)
    # Standard CSV doubles a quotation mark, so a file in which backslashes explain them all has escapes.
    is_quoting = delimiter != "\t" or re.search(r'(?m)(^|\t)"', text)
    if is_quoting and '\\"' in text and (standard := _without_escapes(text, delimiter)):
        verbatim = text = standard
    try:
        table = _table(text, where, known, delimiter)
    except UserError:
        standard = _without_escapes(text, delimiter) if f"\\{delimiter}" in text else None
        if not standard:
            raise
        verbatim = standard
        table = _table(standard, where, known, delimiter)

    def written(index: int) -> list[str | None]:
        by_line: dict[int, Sequence[str]] = {}
        with _long_fields(), suppress(UserError):
            by_line.update(_rows(verbatim, where, delimiter, strict=False, skip_spaces=False))
        rows = (by_line.get(line, []) for line in table.places)
        return [cells[index] if index < len(cells) else None for cells in rows]

    return replace(table, written=written)


def _table(text: str, where: str, known: Collection[str], delimiter: str) -> Table:
    """Read a table with this delimiter. Raise for a row that has more cells than the header."""
    with _long_fields():
        rows = _unquoted_tsv_rows(text, known) if delimiter == "\t" else None
        if not rows:
            rows = _csv_rows(text, where, delimiter)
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
    header = rows[0][1]
    body = [cells for _, cells in rows[1:]]
    names = {cells[0] for cells in body if len(cells) == len(header) + 1}
    if len(names) < len(body) or not any(cells[-1].strip() for cells in body) or not set(map(fold, header)) & {*known}:
        return False
    are_numbers = all(map(str.isdecimal, names)) and fold(header[0]) in known
    # A comma with a space after it is rather part of a text that lacks its quotes.
    return text.startswith('"') or (are_numbers and (delimiter != "," or ", " not in text))


@contextmanager
def _long_fields() -> Iterator[None]:
    """Raise the csv module's limit on a cell's length to ours, for the block."""
    limit = csv.field_size_limit(LONGEST_FIELD)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _csv_rows(text: str, where: str, delimiter: str) -> list[NumberedRow]:
    """Return the filled rows under standard quoting, with spaces allowed round a quoted cell."""
    with suppress(UserError):
        return list(filled(_rows(text, where, delimiter)))
    # The csv module allows spaces before an opening quotation mark, but not after a closing one: an odd run of them.
    text = re.sub(f'(?<!")("(?:"")*) +(?={re.escape(delimiter)}|$)', r"\1", text, flags=re.MULTILINE)
    return list(filled(_rows(text, where, delimiter)))


def _rows(
    text: str, where: str, delimiter: str, *, strict: bool = True, skip_spaces: bool = True
) -> Iterator[NumberedRow]:
    """Yield each row with the number of its first line."""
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


def _asks_for_later_column(known: Collection[str]) -> bool:
    """Return whether the caller names a column by a number other than 0."""
    return any(name.isdecimal() and int(name) > 0 for name in known)


def _first_rows(text: str, delimiter: str) -> list[NumberedRow]:
    """Return the filled rows among which a header may stand, as far as they can be read with this delimiter."""
    rows: list[NumberedRow] = []
    with _long_fields(), suppress(UserError):
        rows.extend(islice(filled(_rows(text, "", delimiter, strict=False)), HEADER_WITHIN))
    return rows


def _delimiter(text: str, known: Collection[str], usual: str) -> str:
    """Return the delimiter under which the header has the most known names, and then the most cells."""
    by_numbers = any(name.isdecimal() for name in known)

    def score(delimiter: str) -> tuple[int, int]:
        rows = _first_rows(text, delimiter)
        if by_numbers:  # there may be no header, so the rows must agree on their width
            [(width, count)] = Counter(len(cells) for _, cells in rows).most_common(1) or [(1, 0)]
            least_share = 0.5 if delimiter == "\t" else 0.9
            rows_agree = _asks_for_later_column(known) or count > least_share * len(rows)
            return (2, count) if width > 1 and rows_agree else (1, 1)
        index, hits = find_header(rows, known)
        return (hits, len(rows[index if hits else 0][1])) if rows else (0, 0)

    scores = {delimiter: score(delimiter) for delimiter in (DELIMITERS if by_numbers else usual + DELIMITERS)}
    best = max(scores, key=scores.__getitem__)
    return NO_DELIMITER if scores[best] == (1, 1) else best  # one column: its commas are text


def _unquoted_tsv_rows(text: str, known: Collection[str]) -> list[NumberedRow] | None:
    """Return the rows of a TSV file that has no quoting, as GLUE's, or None if this one may have some."""
    rows = list(filled((line, row.split("\t")) for line, row in enumerate(text.split("\n"), 1)))
    body = rows[find_header(rows, known)[0] :]
    is_even = len({len(cells) for _, cells in body}) == 1
    cells = (cell.strip() for _, row in body for cell in row)
    return rows if is_even and not all(_is_well_quoted(cell) for cell in cells if cell.startswith('"')) else None


def _require_no_swallowed_rows(text: str, rows: list[NumberedRow], where: str) -> None:
    """Raise if a quoted cell may be several rows of a TSV file with no quoting: one opens a quote, one closes it."""
    lines = text.split("\n")
    for line, cells in rows:
        last = line + sum(cell.count("\n") for cell in cells)
        are_rows = last > line and all(lines[at - 1].count("\t") == len(cells) - 1 > 0 for at in (line, last))
        if are_rows and '""' not in text and not lines[0].startswith('"'):  # nothing shows that its writer quotes
            raise UserError(
                f"Lines {line} to {last} of {where} are either one quoted text or several rows. If they are rows, "
                f"give every line its {len(cells)} cells. If they are one text, take the tabs out of it."
            )


def _is_well_quoted(cell: str) -> bool:
    """Return whether a cell that starts with a quotation mark ends with one, and has all others doubled."""
    return len(cell) > 1 and cell.endswith('"') and '"' not in cell[1:-1].replace('""', "")


def _without_escapes(text: str, delimiter: str) -> str | None:
    """Return CSV with backslash escapes as standard CSV, line for line, or None if it is not valid in that form.

    R's `write.table`, Spark and MySQL write it. The csv module's `escapechar` would drop every backslash, but R escapes
    only quotation marks, so its other backslashes must stay.
    """
    between = re.escape(delimiter)
    padding = "" if delimiter == " " else " *+"
    cell = re.compile(rf'{padding}"((?:[^"\\]|\\.)*+)"{padding}|((?:[^"\\\n{between}]|\\.)++)', re.DOTALL)
    if not re.fullmatch(rf"(?:(?:{cell.pattern})?+(?:[\n{between}]|\Z))*+", text, re.DOTALL):
        return None
    escaped = {'"', "\n", *delimiter.strip(" ")}
    if set(re.findall(r"\\(.)", text, re.DOTALL)) <= {*escaped, "\\"}:
        escaped.add("\\")

    def standard(found: re.Match[str]) -> str:
        if "\\" not in found[0]:
            return found[0]
        content = re.sub(r"(?s)\\(.)", lambda pair: pair[1] if pair[1] in escaped else pair[0], found[1] or found[2])
        return '"{}"'.format(content.replace('"', '""'))

    return cell.sub(standard, text)


def read_texts(text: str, where: str, known: Collection[str]) -> Table:
    """Read a text from each line, into one column named `text` or 0. Quotation marks and commas are part of it.

    A first line that is a known name is a header. Under one, a spreadsheet's quotes round whole lines are taken off.
    """
    lines = {number: line for number, line in enumerate(lines_of(text), 1) if line.strip()}
    require(lines, f"{where} is empty.")
    name = "text"
    first = lines[min(lines)].strip().strip('"')
    if fold(first) in {*known, name} and not first.isdecimal():
        name = first
        del lines[min(lines)]
        lines = _without_line_quotes(lines, where)
    return Table(where, ["0" if "0" in known else name], list(lines), "line", lambda _: lines.values())


def _without_line_quotes(lines: dict[int, str], where: str) -> dict[int, str]:
    """Take a spreadsheet's quotes off whole lines. Raise if a quoted text may run over several lines."""
    with_quotes = {number: line for number, line in lines.items() if '"' in line}
    if all(map(_is_well_quoted, with_quotes.values())):
        return lines | {number: line[1:-1].replace('""', '"') for number, line in with_quotes.items()}
    start = None
    for number, line in with_quotes.items():
        if line.count('"') % 2 and start is None and _is_well_quoted(f'{line}"'):
            start = number
        elif start is not None:
            require(
                not _is_well_quoted(f'"{line}'),
                f"Lines {start} to {number} of {where} are either one quoted text or several texts. For one, save the "
                "file as .csv. For several, remove its header.",
            )
    return lines
