"""The page of one cell of token scores: texts coloured word by word, and deletion curves."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmark.kinds.token_scores.report import METHOD_COLUMNS, TEXT_COLUMNS
from benchmark.report.coloured import coloured_words, known_answer
from benchmark.report.plots import STYLE, figure_url, line_styles
from benchmark.results.record import Result

TEXTS_SHOWN = 40
COLUMNS = (*TEXT_COLUMNS, *METHOD_COLUMNS, "scores", "confidence", "model_score", "paradigm", "mrr")
CURVES = {"comprehensiveness": "removed", "sufficiency": "kept"}  # what happens to the top words


def page_values(result: Result) -> dict[str, Any]:
    """Return the variables of `page.html`."""
    columns = result.example_columns(*COLUMNS, where="word_scores", limit=TEXTS_SHOWN)
    texts = [_coloured(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]
    return {
        "texts": texts,
        "curves": deletion_curves(result),
        "is_scored": "model_score" in result.metrics,
        "is_next_token": "choice" in columns,
        "by_paradigm": _by_paradigm(result) if {"paradigm", "mrr"} <= set(columns) else None,
    }


def _by_paradigm(result: Result) -> dict[str, Any]:
    """Return the table of each paradigm's MRR, for the method and its controls."""
    columns = {result.method: "mrr"} | {name: f"{name}/mrr" for name in result.controls}
    examples = pd.DataFrame(result.example_columns("paradigm", *columns.values()))
    groups = examples.dropna(subset="mrr").groupby("paradigm")
    rows = [(name, len(group), [group[column].mean() for column in columns.values()]) for name, group in groups]
    return {"columns": list(columns), "rows": rows}


def _coloured(row: dict[str, Any]) -> dict[str, Any]:
    """Add to a text's row its coloured words, their total score, and that of the special and prompt tokens."""
    total = float(np.sum(row["word_scores"], dtype=float))
    return row | {
        "coloured": coloured_words(row["text"], row["word_spans"], row["word_scores"], known_answer(row)),
        "total": total,
        "elsewhere": float(np.sum(row["scores"], dtype=float)) - total,
    }


@mpl.rc_context(STYLE)
def deletion_curves(result: Result) -> str:
    """Return a plot of the deletion curves of the method and its controls, as a data URL."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(1, len(CURVES), sharey=True)
    by_method = [(result.label, result.details["curves"]), *result.details["control_curves"].items()]
    unit = result.provenance.get("unit", "tokens")
    styles = line_styles(name for name, _ in by_method)
    for axes, (metric, action) in zip(panels, CURVES.items(), strict=True):
        for name, curves in by_method:
            value, low, high = np.array(curves[metric], dtype=float).T
            axes.plot(curves["percent"], value, **styles[name])
            axes.fill_between(curves["percent"], low, high, color=styles[name]["color"], alpha=0.15, linewidth=0)
        axes.axhline(0, color="grey", linewidth=0.6)
        axes.set(
            xlabel=f"Top {unit} {action}, %", title=f"{metric.capitalize()}: {result.metrics[metric].better} is better"
        )
    panels[0].set_ylabel(f"Fall of the {'score' if 'model_score' in result.metrics else 'probability'}")
    panels[1].legend(frameon=False)
    return figure_url(figure)
