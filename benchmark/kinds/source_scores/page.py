"""The page of one cell of source scores, and `Citation`, which shows one response in a notebook or a terminal."""

from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np

from benchmark.errors import shortened
from benchmark.progress import printable
from benchmark.report.coloured import shade
from benchmark.results.record import Result

RESPONSES_SHOWN = 200
SOURCES_LISTED = 3  # for each statement of a `Citation`


@dataclass(frozen=True, repr=False)
class Citation:
    """One response, with a score for each source of its context. A notebook shows it in colour.

    Args:
        question: The question that was asked.
        response: The text that was explained.
        sources: The context's sentences, or the list that was given.
        scores: Each source's score for the whole response: the sum over its statements.
        statements: The response's sentences.
        statement_scores: For each of those, each source's score.
    """

    question: str
    response: str
    sources: list[str]
    scores: list[float]
    statements: list[str] = field(kw_only=True)
    statement_scores: list[list[float]] = field(kw_only=True)

    def __repr__(self) -> str:
        lines = []
        for statement, scores in zip(self.statements, self.statement_scores, strict=True):
            lines.append(" ".join(statement.split()))
            lines += [f"{scores[at]:9.3g}  [{at}] {' '.join(self.sources[at].split())}" for at in _strongest(scores)]
        return printable("\n".join(lines))

    def _repr_html_(self) -> str:
        def line(at: int, scores: list[float]) -> str:
            source = f'<span style="background: {_shades(scores)[at]}">{escape(self.sources[at])}</span>'
            return f'<div dir="auto" style="margin: .2em 1.5em"><code>{scores[at]:.3g}</code> [{at}] {source}</div>'

        parts = [f'<div dir="auto"><i>{escape(self.question)}</i></div>']
        for statement, scores in zip(self.statements, self.statement_scores, strict=True):
            parts.append(f'<div dir="auto" style="margin-top: .5em"><b>{escape(statement)}</b></div>')
            parts += [line(at, scores) for at in _strongest(scores)]
        whole = "".join(line(at, self.scores) for at in range(len(self.sources)))
        parts.append(f"<details><summary>All sources, for the whole response</summary>{whole}</details>")
        # The classes keep a notebook from reading dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def page_values(result: Result) -> dict[str, Any]:
    """Return the variables of `page.html`."""
    examples = result.distinct_examples
    return {"answers": list(map(_card, examples.head(RESPONSES_SHOWN).to_dict("records"))), "total": len(examples)}


def _card(row: dict[str, Any]) -> dict[str, Any]:
    """Add to a response's row what the page shows for all of it, and then as each statement is pointed at."""
    views = []
    for own in (row["source_scores"], *row["statement_scores"]):
        top = _strongest(own)[0]
        strongest = f"Top source, at {own[top]:.3g}: {shortened(row['sources'][top], 240)}"
        note = strongest if own[top] > 0 else "No source speaks for it."
        views.append({"shades": _shades(own), "scores": [f"{score:.3g}" for score in own], "note": note})
    return row | {"views": views}


def _strongest(scores: Any) -> list[int]:
    return np.argsort(-np.asarray(scores), kind="stable")[:SOURCES_LISTED].tolist()


def _shades(scores: Any) -> list[str]:
    largest = max(map(abs, scores)) or 1
    return [shade(score / largest) for score in scores]
