"""A cell's self-contained report.html. Each kind of explanation has a module and a template of its name."""

import json
from importlib import import_module

from benchmark.core.files import write_text
from benchmark.core.metrics import define
from benchmark.report import plots
from benchmark.report.templating import render
from benchmark.results.describing import family
from benchmark.results.record import REPORT, Result


def write_page(result: Result) -> None:
    kind, history = family(result), result.details["history"]["fit"]
    page = render(
        f"{kind}.html",
        result=result,
        definitions={name: define(name, metric.better, kind) for name, metric in result.metrics.items()},
        loss_curves=plots.loss_curves(history) if history else None,
        settings=json.dumps({"config": result.config, "provenance": result.provenance}, indent=2, ensure_ascii=False),
        **import_module(f"benchmark.report.{kind}").page_values(result),
    )
    write_text(result.path / REPORT, page)
