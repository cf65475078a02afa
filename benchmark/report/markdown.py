"""A report as Markdown."""

import re
from collections.abc import Iterator, Sequence

from benchmark.report.contents import Contents
from benchmark.report.formatting import LEGEND, SECONDS
from benchmark.report.table import Cell, Table

FOOTNOTE = f"{LEGEND.format(leads='Bold')} Δ: that difference, in the column that orders the table. {SECONDS}"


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
    lines = [[escape(source.row_heading), *(escape(column.heading) for column in source.columns)]]
    for index, row in enumerate(source.rows):
        label = escape(f"{row.label} (control)" if row.is_control else row.label)
        lines.append([label, *(_cell(column.cells[index], column.orders_table) for column in source.columns)])
    yield f"## {escape(source.title)}"
    yield _bullets(source.findings + source.warnings)
    yield escape(source.about())
    yield table(lines)
    yield escape(source.cost)
    for supplement in source.supplements:
        yield from supplement.markdown()


def _cell(cell: Cell, with_difference: bool) -> str:
    text = f"**{escape(cell.text)}**" if cell.is_best else escape(cell.text) + cell.mark
    text = f"{text} {cell.interval}".strip()
    return f"{text}; Δ {cell.difference}" if with_difference and cell.difference else text


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)
