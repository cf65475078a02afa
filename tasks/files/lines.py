"""Text files with one text on each line."""

from collections.abc import Collection

from benchmark.errors import require
from benchmark.tasks.files.delimited import is_well_quoted
from benchmark.tasks.files.table import Table, fold
from benchmark.tasks.files.text import lines_of


def read_texts(text: str, where: str, known: Collection[str]) -> Table:
    """Return one column, named `text` or 0, in which quotation marks and commas are characters like any other.

    A first line that is a known name is a header. Under one, a spreadsheet's quotes round whole lines are taken off.
    """
    lines = {number: line for number, line in enumerate(lines_of(text), 1) if line.strip()}
    require(lines, f"{where} is empty.")
    name, first = "text", lines[min(lines)].strip().strip('"')
    if fold(first) in {*known, name} and not first.isdecimal():
        name = first
        del lines[min(lines)]
        lines = _unquoted(lines, where)
    return Table(where, ["0" if "0" in known else name], list(lines), "line", lambda _: lines.values())


def _unquoted(lines: dict[int, str], where: str) -> dict[int, str]:
    with_quotes = {number: line for number, line in lines.items() if '"' in line}
    if all(map(is_well_quoted, with_quotes.values())):
        return lines | {number: line[1:-1].replace('""', '"') for number, line in with_quotes.items()}
    start = None
    for number, line in with_quotes.items():
        if line.count('"') % 2 and start is None and is_well_quoted(f'{line}"'):
            start = number
        elif start is not None:
            require(
                not is_well_quoted(f'"{line}'),
                f"Lines {start} to {number} of {where} are either one quoted text or several texts. For one, save the "
                "file as .csv. For several, remove its header.",
            )
    return lines
