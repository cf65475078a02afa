"""The HTML pages: a cell's self-contained report.html, and a report's index.html."""

import json
import os
from pathlib import Path
from urllib.parse import quote

from benchmark.evaluator.kind import kind_named
from benchmark.report.class_scores import ClassScores
from benchmark.report.contents import Contents, table_of_cell
from benchmark.report.names import Label
from benchmark.report.plots import loss_curves
from benchmark.report.ranking_plot import RankingPlot
from benchmark.report.templating import render
from benchmark.results.description import kind_of
from benchmark.results.folders import has_whole_page
from benchmark.results.record import REPORT, Result
from benchmark.storage.files import write_text


def write_page(result: Result) -> None:
    """Write a cell's report.html into its folder.

    The template is the `page.html` of its kind, or else `cell.html`. The kind's `page.py` may add values for it.
    """
    table = table_of_cell(result)
    result = result.restated()
    kind = kind_named(kind_of(result))
    history = result.details["history"]["fit"]
    page_values = kind.part("page", "page_values")
    method = Label.parse(result.label).method  # with any setting that is part of its name
    page = render(
        f"{kind.name}/page.html" if (kind.folder / "page.html").exists() else "cell.html",
        result=result,
        method=method,
        leaderboard=table,
        ranking_plot=table and RankingPlot.of(table),
        definitions=result.definitions,
        by_class=ClassScores.of({method: result}, with_intervals=True),
        loss_curves=loss_curves(history) if history else None,
        settings=json.dumps({"config": result.config, "provenance": result.provenance}, indent=2, ensure_ascii=False),
        **(page_values(result) if page_values else {}),
    )
    write_text(result.path / REPORT, page)


def index_page(contents: Contents, folder: Path) -> str:
    """Return a report's index.html. Its links to the cells' pages are relative to `folder`, where it will lie."""

    def link(result: Result) -> str | None:
        if not has_whole_page(result):
            return None
        return quote(Path(os.path.relpath(result.path / REPORT, folder)).as_posix())

    return render("index.html", contents=contents, link=link, plot=RankingPlot.of)
