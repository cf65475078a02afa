"""`FromFile`, which takes scores that were computed elsewhere, and the reader of such files.

A row has `text` with `word_scores`, or with `tokens` and `scores`. Rows are matched to the explained texts by text.
"""

import filecmp
import shutil
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from benchmark.errors import UserError, require
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.attribution.base import TokenMethod
from benchmark.methods.attribution.by_sources import ScoreFile
from benchmark.methods.attribution.settings import FromFileSettings
from benchmark.methods.attribution.word_scores import (
    Spans,
    checked_scores,
    excerpt,
    share_among_tokens,
    text_and_spans,
    word_spans,
)
from benchmark.models.activations import Indices
from benchmark.models.removal import Inputs
from benchmark.models.responses import ByStatement, Response
from benchmark.models.texts import PAIR
from benchmark.tasks.datasets.labels import label_key
from benchmark.tasks.files.reader import JSON, existing_file, read_table
from benchmark.tasks.files.table import ERROR_CELLS, as_text

LIST_COLUMNS = ("word_scores", "word_spans", "words", "tokens", "scores")


class ScoredText(NamedTuple):
    """One row of a file of scores. It scores either `tokens` or `words`, and the other is None."""

    place: str
    """Where it stands in the file, for errors to name."""
    text: str
    scores: Float[np.ndarray, "item"]
    tokens: list[str] | None
    words: Spans | None
    """The characters of `text` that each scored word covers."""
    prediction: str | None

    def agrees_with(self, other: "ScoredText") -> bool:
        """Return whether both rows give the same scores to the same tokens or words, up to rounding."""
        same_units = self.tokens == other.tokens and np.array_equal(self.scores.shape, other.scores.shape)
        return same_units and np.allclose(self.scores, other.scores, rtol=1e-3, atol=1e-4)


def read_scores(path: Path) -> dict[str, ScoredText]:
    """Return the file's rows by their text. A row with no scores is passed over, as a text that was not explained."""
    require(
        path.name.lower().removesuffix(".gz").endswith((".parquet", *JSON)),
        f"method.path takes JSON Lines or Parquet, which can hold lists; not {path}.",
    )
    table = read_table(path, ["text", *LIST_COLUMNS])
    spellings = {name: table.find(name) for name in ("text", "text_pair", "prediction", *LIST_COLUMNS)}
    found = {name: column for name, column in spellings.items() if column}
    require(
        "text" in found and ("word_scores" in found or found.keys() >= {"tokens", "scores"}),
        f"{path} needs the columns text and word_scores, or text, tokens and scores. It has {', '.join(table.names)}.",
    )
    columns: dict[str, list[Any]] = {
        name: list(table.values(table.names.index(column))) if name in LIST_COLUMNS else table.texts(column)
        for name, column in found.items()
    }
    rows: dict[str, ScoredText] = {}
    for row, text in enumerate(table.values(table.names.index(found["text"]))):
        cells = {name: column[row] for name, column in columns.items() if column[row] is not None and column[row] != ""}
        # A dataset drops the rows whose text is a spreadsheet's error, such as #NAME?, so they are passed over here.
        if cells.keys() & {"word_scores", "scores"} and as_text(text) not in ERROR_CELLS:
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
        "words" not in cells or cells["words"] == [text[start:end] for start, end in words],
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


class FromFile(TokenMethod):
    """Reads each text's scores from a file, and checks that they fit the text and the model's prediction.

    A text is looked up as it is written, and then as a CSV file would give it: with line feeds, and no outer spaces.
    """

    settings: FromFileSettings
    uses_seed = False
    is_precomputed = True

    def __init__(self, seed: int = 0, **settings: Any) -> None:
        super().__init__(seed, **settings)
        self.path = str(self.settings.path)  # a loaded method may read its own copy instead

    @cached_property
    def rows(self) -> dict[str, ScoredText]:
        """The file's rows by their text, in both spellings."""
        rows = read_scores(existing_file(self.path, "method.path"))
        return {_as_in_csv(text): scored for text, scored in rows.items()} | rows

    @cached_property
    def of_sources(self) -> ScoreFile:
        """The file, read as scores of sources."""
        return ScoreFile(existing_file(self.path, "method.path"))

    def check_task(self, task: Any) -> None:
        name = "of_sources" if getattr(task, "has_contexts", False) else "rows"
        getattr(self, name)  # a faulty file is refused before any tuning

    def score_sources(self, response: Response) -> ByStatement:
        return self.of_sources.scores(response)

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        texts = [text_and_spans(inputs, row)[0] for row in range(len(inputs))]
        matches = [self.rows.get(text) or self.rows.get(_as_in_csv(text)) for text in texts]
        found = {row: scored for row, scored in enumerate(matches) if scored}
        if missing := [row for row in range(len(texts)) if row not in found]:
            raise UserError(
                f"{self.path} has no scores for {len(missing)} of the {len(texts)} texts to explain. The first is "
                f"{inputs.names[missing[0]]}: {excerpt(texts[missing[0]])}. To explain only the file's own texts, set "
                "+dataset=custom and dataset.test_path to the same file."
            )
        for (row, scored), target in zip(found.items(), targets.tolist(), strict=True):
            label = inputs.label(row, target)
            require(
                scored.prediction is None or label_key(scored.prediction) in (label_key(label), target),
                f"{scored.place} explains {scored.prediction!r}, and this model predicts {label!r}.",
            )
        scores = [_token_scores(scored, inputs, row) for row, scored in found.items()]
        return TokenScores(scores, from_outside=True)

    def save(self, folder: Path) -> None:
        """Write the settings, and a copy of the file."""
        super().save(folder)
        shutil.copyfile(Path(self.path).expanduser(), self._copy_in(folder))

    def restore(self, folder: Path, device: torch.device) -> None:
        """Switch to the stored copy, unless the user's file is unchanged: errors then name the file that she knows."""
        original, kept = Path(self.path).expanduser(), self._copy_in(folder)
        if not original.is_file() or not filecmp.cmp(original, kept, shallow=False):
            self.path = str(kept)

    def _copy_in(self, folder: Path) -> Path:
        return folder / f"scores{''.join(Path(self.path).suffixes[-2:])}"


def _as_in_csv(text: str) -> str:
    return PAIR.join(map(as_text, text.split(PAIR)))


def _spans_in(spans: Spans, text: str, other: str) -> Spans:
    """Return where the spans of `text` stand in `other`, which differs from it only in white space."""
    if text == other:
        return spans
    here, there = (np.flatnonzero([not character.isspace() for character in own]) for own in (text, other))
    starts, ends = here.searchsorted(spans).T  # counted in characters that are no space
    return np.column_stack([np.append(there, len(other))[starts], np.append(0, there + 1)[ends]])


def _token_scores(scored: ScoredText, inputs: Inputs, row: int) -> Float[Tensor, "token"]:
    """Return a score for each position of a text. The file's tokens may be all of the input's, or the text's own."""
    text, spans = text_and_spans(inputs, row)
    content = inputs.texts.content[row]
    if scored.words is not None:
        return share_among_tokens(scored.scores, _spans_in(scored.words, scored.text, text), spans, content.numpy())
    ids = inputs.texts.ids[row]
    tokenizer = inputs.engine.classifier.tokenizer
    all_tokens = tokenizer.convert_ids_to_tokens(ids.tolist())
    content_tokens = tokenizer.convert_ids_to_tokens(ids[content].tolist())
    tokens = scored.tokens or []
    scores = torch.from_numpy(scored.scores).float()
    if tokens == all_tokens:
        return scores
    if tokens == content_tokens:
        return torch.zeros(len(ids)).masked_scatter(content, scores)
    expected = all_tokens if tokens[:1] == all_tokens[:1] else content_tokens
    pairs = enumerate(zip_longest(tokens, expected))
    at, given, wanted = next((at, given, wanted) for at, (given, wanted) in pairs if given != wanted)
    raise UserError(
        f"{scored.place}: token {at + 1} is {given!r}, where the model has {wanted!r}. Give the tokens of the model's "
        f"tokenizer, here {len(all_tokens)} or without special ones {len(content_tokens)}; or give word_scores."
    )
