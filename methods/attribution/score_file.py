"""Read scores that were computed elsewhere: `text` with `word_scores`, or with `tokens` and `scores`."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from benchmark.errors import UserError, require
from benchmark.methods.attribution.outside import Spans, checked_scores, word_spans
from benchmark.models import PAIR
from benchmark.tasks.files import JSON, read_table
from benchmark.tasks.files.table import ERROR_CELLS, as_text

LISTS = ("word_scores", "word_spans", "words", "tokens", "scores")


class ScoredText(NamedTuple):
    place: str
    """Its row of the file."""
    text: str
    scores: Float[np.ndarray, "item"]
    tokens: list[str] | None
    words: Spans | None
    prediction: str | None

    def agrees_with(self, other: "ScoredText") -> bool:
        same_units = self.tokens == other.tokens and np.array_equal(self.scores.shape, other.scores.shape)
        return same_units and np.allclose(self.scores, other.scores, rtol=1e-3, atol=1e-4)


def read_scores(path: Path) -> dict[str, ScoredText]:
    """Return the file's rows by their text. A row with no scores is passed over, as a text that was not explained."""
    require(
        path.name.lower().removesuffix(".gz").endswith((".parquet", *JSON)),
        f"method.path takes JSON Lines or Parquet, which can hold lists; not {path}.",
    )
    table = read_table(path, ["text", *LISTS])
    found = {name: column for name in ("text", "text_pair", "prediction", *LISTS) if (column := table.find(name))}
    require(
        "text" in found and ("word_scores" in found or found.keys() >= {"tokens", "scores"}),
        f"{path} needs the columns text and word_scores, or text, tokens and scores. It has {', '.join(table.names)}.",
    )
    columns: dict[str, list[Any]] = {
        name: list(table.values(table.names.index(column))) if name in LISTS else table.texts(column)
        for name, column in found.items()
    }
    rows: dict[str, ScoredText] = {}
    for row, text in enumerate(table.values(table.names.index(found["text"]))):
        cells = {name: cell for name, column in columns.items() if (cell := column[row]) is not None and cell != ""}
        if cells.keys() & {"word_scores", "scores"} and as_text(text) not in ERROR_CELLS:  # the data drops those too
            scored = _scored_text(cells, table.place(row))
            first = rows.setdefault(scored.text, scored)
            require(first.agrees_with(scored), f"{scored.place} gives other scores to the text of {first.place}.")
    require(rows, f"No row of {path} has scores.")
    return rows


def _scored_text(cells: dict[str, Any], place: str) -> ScoredText:
    require("text" in cells, f"{place} has scores, and no text.")
    text = PAIR.join(cells[name] for name in ("text", "text_pair") if name in cells)
    if "scores" in cells and ("tokens" in cells or "word_scores" not in cells):
        tokens = cells.get("tokens")
        require(isinstance(tokens, list), f"{place} has scores, and no list of tokens.")
        scores = checked_scores(cells["scores"], len(cells["tokens"]), "tokens", place)
        return ScoredText(place, text, scores, tokens, None, cells.get("prediction"))
    has_spans = "word_spans" in cells
    words = _checked_spans(cells["word_spans"], text, place) if has_spans else word_spans(text)
    units = "word_spans" if has_spans else "whitespace-separated words"
    scores = checked_scores(cells["word_scores"], len(words), units, place)
    require(
        cells.get("words", (written := [text[start:end] for start, end in words])) == written,
        f"{place}: its words are not the {units} of its text. For other words, give their characters in word_spans.",
    )
    return ScoredText(place, text, scores, None, words, cells.get("prediction"))


def _checked_spans(spans: Any, text: str, place: str) -> Spans:
    try:
        numbers = np.array([(float(start), float(end)) for start, end in spans]).reshape(-1, 2)
    except (TypeError, ValueError):
        raise UserError(f"{place}: word_spans is not a list of [start, end] pairs.") from None
    for start, end in numbers:
        require(
            0 <= start < end <= len(text) and start % 1 == end % 1 == 0,
            f"{place}: [{start:g}, {end:g}] is no span of its text, which has {len(text)} characters.",
        )
    return numbers.astype(np.int64)
