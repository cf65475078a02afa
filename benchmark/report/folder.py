"""The folder that `report` writes: the tables as HTML, Markdown and LaTeX, findings as JSON, and figures as CSV."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from benchmark.report.contents import Contents
from benchmark.report.findings import findings_json, summary_json
from benchmark.report.formatting import setting
from benchmark.report.markdown import markdown
from benchmark.report.page import index_page
from benchmark.report.paper.latex import latex
from benchmark.results.compare import Comparison
from benchmark.results.frame import results_frame
from benchmark.results.record import Result
from benchmark.storage.files import write_json, write_text


def write_report(
    folder: Path, results: list[Result], comparisons: list[Comparison], damaged: Sequence[str] = ()
) -> Contents:
    """Write the report's files into `folder`, and return what they hold.

    Args:
        folder: Where to write.
        results: Every cell, whether it finished or not.
        comparisons: What `compare` made of them.
        damaged: A message for each file that could not be read.
    """
    contents = Contents.of(results, comparisons, damaged)
    write_text(folder / "index.html", index_page(contents, folder))
    write_text(folder / "tables.md", markdown(contents))
    write_text(folder / "tables.tex", latex(contents))
    write_json(folder / "findings.json", _findings(contents))
    cells = results_frame([*contents.finished, *contents.unfinished], _resamples(comparisons))
    write_text(folder / "results.csv", _csv(cells))
    write_text(folder / "comparisons.csv", _csv(_summaries(comparisons)))
    return contents


def _summaries(comparisons: list[Comparison]) -> pd.DataFrame:
    """Return comparisons.csv: a line for each table, row and metric."""
    lines = []
    for comparison in comparisons:
        of_table = {"kind": comparison.example.kind, "setting": setting(comparison.example)}
        for row in comparison.rows:
            of_row = {"table": comparison.title, "method": row.label, "control": row.is_control}
            seconds = row.seconds
            for name, summary in row.summaries.items():
                label = comparison.definitions[name].label
                figures = {"metric": name, **summary_json(summary), "label": label, "seconds": seconds}
                lines.append(of_row | figures | of_table)
    return pd.DataFrame(lines)


def _findings(contents: Contents) -> dict[str, object]:
    """Return findings.json. docs/format.md describes its keys, which do not change."""
    tables = [findings_json(comparison) for section in contents.sections for comparison in section.comparisons]
    overviews = [
        {"title": table.title, "kind": section.kind, "note": table.note, "lines": table.text_lines()}
        for section in contents.sections
        for table in section.tables
        if not table.comparison
    ]
    return {"format": 1, "tables": tables, "overviews": overviews, "left_out": contents.left_out}


def _resamples(comparisons: list[Comparison]) -> dict[Path, dict[str, Any]]:
    """Return the resamples that comparing has read, by their cell's folder."""
    return {
        result.path: {name: metric.resamples for name, metric in row.by_seed[seed].items()}
        for comparison in comparisons
        for row in comparison.rows
        for seed, result in row.results.items()
    }


def _csv(table: pd.DataFrame) -> str:
    """Return a table as CSV. A text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = value.replace("\r", "\n")  # a bare \r is not quoted, and could start a new row
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    return str(table.rename(columns=as_text).map(as_text).to_csv(index=False, lineterminator="\n"))
