"""An audit's page, which is drawn from its `audit.json` alone."""

from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import Any
from urllib.parse import quote

from benchmark.auditing.stored import FIRST, PAGE, Audit
from benchmark.models.texts import PAIR
from benchmark.report.templating import render
from benchmark.results.record import REPORT
from benchmark.storage.files import write_text

AROUND = 160  # characters that an example shows on each side of what is marked
MOST_IN_MATRIX = 12  # classes; of more, those with the most errors
MOST_ROWS = 30  # of a table


def write_page(audit: Audit) -> None:
    """Write index.html into the audit's folder."""
    record = audit.record
    counts, names = record["confusion"], record["class_names"]
    errors = [sum(counts[at]) + sum(row[at] for row in counts) - 2 * counts[at][at] for at in range(len(names))]
    tables = {
        name: [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]
        for name, table in record["tables"].items()
    }
    values: dict[str, Any] = record | tables
    values |= {
        "first": record["findings"][:FIRST],
        "in_matrix": sorted(sorted(range(len(names)), key=lambda at: -errors[at])[:MOST_IN_MATRIX]),
        "links": {name: quote(Path(folder, REPORT).as_posix()) for name, folder in record["cells"].items()},
        "loader": f"benchmark.load_audit({str(audit.path)!r})",
        "short": lambda path: Path(path).name if Path(path).is_absolute() else path,
        "pieces": pieces,
        "most_rows": MOST_ROWS,
    }
    write_text(audit.path / PAGE, render(str(Path(__file__).with_name("page.html")), **values))


def pieces(text: str, marked: list[list[int]]) -> Iterator[tuple[str, bool]]:
    """Yield the part of a text around its `marked` spans, piece by piece, each with whether it is marked."""
    start = max(0, marked[0][0] - AROUND) if marked else 0
    end = marked[-1][1] + AROUND if marked else 2 * AROUND
    if start:
        yield "…", False
    for index, (left, right) in enumerate(pairwise([start, *chain.from_iterable(marked), end])):
        piece = text[left:right].replace(PAIR, " | ")
        yield piece if len(piece) <= 2 * AROUND else f"{piece[:AROUND]} … {piece[-AROUND:]}", bool(index % 2)
    if end < len(text):
        yield "…", False
