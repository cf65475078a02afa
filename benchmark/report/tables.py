"""`report DIR`: the comparisons as HTML, Markdown and LaTeX, their findings as JSON, and every figure as CSV."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from benchmark.report import costs, findings
from benchmark.report.contents import Contents, about, columns
from benchmark.report.formatting import setting
from benchmark.report.latex import latex
from benchmark.report.markdown import markdown
from benchmark.report.page_file import has_whole_page
from benchmark.report.templating import render
from benchmark.results.compare import Comparison
from benchmark.results.frame import results_frame
from benchmark.results.record import REPORT, Result
from benchmark.storage.files import write_json, write_text


def write_report(
    folder: Path, results: list[Result], comparisons: list[Comparison], damaged: Sequence[str] = ()
) -> Contents:
    """`damaged` has a message for each file that was passed over."""
    contents = Contents.of(results, comparisons, damaged)
    write_text(folder / "index.html", _page(contents, folder))
    write_text(folder / "tables.md", markdown(contents))
    write_text(folder / "tables.tex", latex(contents))
    write_json(folder / "findings.json", _findings(contents))
    cells = results_frame([*contents.finished, *contents.unfinished], _resamples(comparisons))
    write_text(folder / "results.csv", _csv(cells))
    write_text(folder / "comparisons.csv", _csv(_summaries(comparisons)))
    return contents


def _page(contents: Contents, folder: Path) -> str:
    def link(result: Result) -> str | None:
        if not has_whole_page(result):
            return None
        return quote(Path(os.path.relpath(result.path / REPORT, folder)).as_posix())

    return render(
        "index.html", contents=contents, link=link, about=about, columns=columns, costs=costs, findings=findings
    )


def _summaries(comparisons: list[Comparison]) -> pd.DataFrame:
    lines = []
    for comparison in comparisons:
        table = {"kind": comparison.example.kind, "setting": setting(comparison.example)}
        for row in comparison.rows:
            names, seconds = {"table": comparison.title, "method": row.label, "control": row.is_control}, row.seconds
            for name, summary in row.summaries.items():
                label = comparison.definitions[name].label
                lines.append(
                    names | {"metric": name, **findings.figures(summary), "label": label, "seconds": seconds} | table
                )
    return pd.DataFrame(lines)


def _findings(contents: Contents) -> dict[str, object]:
    overviews = [
        {"title": overview.title, "kind": section.kind, "note": overview.note, "lines": overview.lines}
        for section in contents.families
        for overview in section.overviews
    ]
    tables = [findings.findings(table) for section in contents.families for table in section.comparisons]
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
    def as_text(value: object) -> object:  # or a spreadsheet would run it as a formula
        if not isinstance(value, str):
            return value
        text = value.replace("\r", "\n")  # which, unlike the other, is always quoted and so cannot start a row
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    return str(table.rename(columns=as_text).map(as_text).to_csv(index=False, lineterminator="\n"))
