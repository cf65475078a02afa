"""A cell's self-contained report.html. A kind of explanation may add to it with its `page.html` and `page.py`."""

import json

from benchmark.evaluator.kind import kind_named
from benchmark.report import plots
from benchmark.report.classes import ByClass
from benchmark.report.names import Label
from benchmark.report.templating import render
from benchmark.results.describing import family
from benchmark.results.intervals import restated
from benchmark.results.record import REPORT, Result
from benchmark.storage.files import write_text


def write_page(result: Result) -> None:
    result = restated(result)
    kind, history = kind_named(family(result)), result.details["history"]["fit"]
    page_values = kind.part("page", "page_values")
    method = Label.parse(result.label).method  # with any setting that is part of its name
    page = render(
        f"{kind.name}/page.html" if (kind.folder / "page.html").exists() else "cell.html",
        result=result,
        method=method,
        definitions=result.definitions,
        by_class=ByClass.of({method: result}, with_intervals=True),
        loss_curves=plots.loss_curves(history) if history else None,
        settings=json.dumps({"config": result.config, "provenance": result.provenance}, indent=2, ensure_ascii=False),
        **(page_values(result) if page_values else {}),
    )
    write_text(result.path / REPORT, page)
