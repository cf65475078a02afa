"""A report as Markdown."""

import re
from collections.abc import Iterator, Sequence

from benchmark.report.contents import Contents
from benchmark.report.formatting import SECONDS
from benchmark.report.table import Cell, Table, TableRow

FOOTNOTE = (
    "Means over seeds with 95% intervals, and the best in bold. Each verdict rests on a paired difference, whose "
    f"interval is corrected for the number of methods. *: our metric, not a published one. {SECONDS}"
)


def markdown(contents: Contents) -> str:
    """Return the text of tables.md."""
    blocks = []
    for section in contents.sections:
        blocks.append(f"# {section.title}")
        blocks += [block for own in section.tables for block in _blocks(own)]
    blocks += [escape(FOOTNOTE), contents.tally, _bullets(contents.left_out)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def escape(text: str) -> str:
    """Return `text` on one line, with a backslash before each character that Markdown would interpret."""
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))


def table(lines: Sequence[Sequence[str]]) -> str:
    """Join a header and rows of escaped cells into a table. All columns but the first are aligned right."""
    header, *rows = lines
    alignments = ["---", *("--:" for _ in header[1:])]
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, alignments, *rows))


def _blocks(source: Table) -> Iterator[str]:
    """Yield a table with its heading and notes. A note that it lacks is an empty block."""
    labels = (f"{row.label} (control)" if row.is_control else row.label for row in source.rows)
    columns = [[escape(text) for text in (source.row_heading, *labels)]]
    for column in source.columns:
        columns.append([escape(column.heading), *map(_cell, column.cells, source.rows)])
        if column.orders_table and source.against:
            columns.append([escape(source.against), *(cell.difference for cell in column.cells)])
    yield f"## {escape(source.title)}"
    yield _bullets(source.findings + source.warnings)
    yield table(list(zip(*columns, strict=True)))
    yield escape(" ".join([*source.notes, source.about()]))
    yield escape(source.cost)
    for supplement in source.supplements:
        yield from supplement.markdown()


def _cell(cell: Cell, row: TableRow) -> str:
    text = f"**{escape(cell.text)}**" if cell.is_best else escape(cell.text)
    return " ".join(filter(None, [text, cell.interval, "" if row.is_control else cell.verdict]))


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)
