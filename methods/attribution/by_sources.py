"""What lets methods of token scores score sources: sums over a source's tokens, and a user's function or file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmark.errors import require
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.attribution.word_scores import checked_scores, excerpt
from benchmark.models.activations import Indices
from benchmark.models.removal import Inputs
from benchmark.models.responses import ByStatement, Response
from benchmark.tasks.datasets.questions import as_list, texts_or_lists
from benchmark.tasks.files.reader import read_table

SCORE_COLUMNS = ("statement_scores", "source_scores")


def from_tokens(
    attribute: Callable[[Inputs, Indices], TokenScores], response: Response, *, of_logits: bool, is_norm: bool
) -> ByStatement:
    """Score the prompt's tokens for each statement with `attribute`, and return each source's total.

    That is the sum of its tokens' scores, or with `is_norm` their L2 norm. `of_logits` is as for `Response.as_text`.
    """
    tokens = np.flatnonzero(response.source_of_token >= 0)
    sources = response.source_of_token[tokens]
    totals = []
    for statement in range(len(response.starts)):
        with response.as_text(statement, of_logits=of_logits) as inputs:
            explanation = attribute(inputs, torch.zeros(1, dtype=torch.long))
        scores = explanation.scores[0].double().numpy()[tokens]
        if explanation.is_order:  # a sum would favour long sources
            scores = scores * (np.diff(sources, prepend=-1) > 0)
        totals.append(np.bincount(sources, scores**2 if is_norm else scores, len(response.context)))
    return np.sqrt(totals) if is_norm else np.array(totals)


def from_function(function: Callable[..., Any], response: Response) -> ByStatement:
    """Call a user's `function(sources, question, response, statement)` for each statement."""
    where = f"The explainer, on {response.name} ({excerpt(response.question)})"
    scores = []
    for statement in response.statements:
        try:
            answer = function(response.sources, response.question, response.written.text, statement.strip())
        except Exception as error:
            error.add_note(f"{where}. For contexts it is called as function(sources, question, response, statement).")
            raise
        scores.append(checked_scores(answer, len(response.context), "sources", where))
    return np.array(scores)


class ScoreFile:
    """A user's file of source scores, whose rows are found by their context, their question and any response."""

    def __init__(self, path: Path) -> None:
        self.path = path
        table = read_table(path, ["context", "sources", "question", "response", *SCORE_COLUMNS])
        context, question, response = (
            table.find("sources") or table.find("context"),
            *map(table.find, ("question", "response")),
        )
        self.column = next(filter(table.find, SCORE_COLUMNS), "")
        require(
            context and question and self.column,
            f"{path} needs the columns context or sources, question, and source_scores or statement_scores. It has "
            f"{', '.join(table.names)}.",
        )
        responses = table.texts(response) if response else [""] * len(table.places)
        keys = map(_key, texts_or_lists(table, str(context)), table.texts(str(question)), responses)
        self.rows: dict[tuple[str, ...], tuple[str, Any]] = {}
        for row, (key, cell) in enumerate(zip(keys, table.nested(str(table.find(self.column))), strict=True)):
            if scores := as_list(cell):
                place, first = self.rows.setdefault(key, (table.place(row), scores))
                require(first == scores, f"{table.place(row)} gives other scores to the question of {place}.")

    def scores(self, response: Response) -> ByStatement:
        """Return a response's scores. Those of a whole response are shared equally among its statements."""
        keys = (_key(response.sources, response.question, text) for text in (response.written.text, ""))
        found = [self.rows[key] for key in keys if key in self.rows]
        require(
            found,
            f"{self.path} has no scores for {response.name}: {excerpt(response.question)}, with its context and the "
            f"response {excerpt(response.written.text)}. To explain the file's own rows, set dataset.path to it too.",
        )
        (place, scores), count = found[0], len(response.starts)
        if self.column == "source_scores":
            return np.tile(checked_scores(scores, len(response.context), "sources", place) / count, (count, 1))
        require(len(scores) == count, f"{place} has scores for {len(scores)} statements, and its response has {count}.")
        return np.array([checked_scores(own, len(response.context), "sources", place) for own in scores])


def _key(*texts: str | Sequence[str]) -> tuple[str, ...]:
    """Return the texts without any spaces, which joining sources or saving a file may change."""
    return tuple("".join("".join(text).split()) for text in texts)
