"""Scores that were computed elsewhere, matched with the explained texts by their text."""

import filecmp
import shutil
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from benchmark.errors import UserError, require
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.attribution.base import TokenMethod
from benchmark.methods.attribution.outside import Spans, excerpt, share_among_tokens, written
from benchmark.methods.attribution.score_file import ScoredText, read_scores
from benchmark.methods.attribution.settings import FromFileSettings
from benchmark.models import PAIR
from benchmark.models.activations import Indices
from benchmark.models.removal import Inputs
from benchmark.tasks.datasets.columns import label_key
from benchmark.tasks.files import existing
from benchmark.tasks.files.table import as_text


class FromFile(TokenMethod, settings=FromFileSettings):
    """A text is found as it is written or else as a CSV file gives it: with line feeds, and no outer spaces."""

    is_precomputed = True
    path: str

    @cached_property
    def rows(self) -> dict[str, ScoredText]:
        rows = read_scores(existing(self.path, "method.path"))
        return {_as_in_csv(text): scored for text, scored in rows.items()} | rows

    def check_task(self, task: Any) -> None:
        self.rows  # noqa: B018  (a faulty file is refused before any tuning)

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        texts = [written(inputs, row)[0] for row in range(len(inputs))]
        found = {
            row: scored
            for row, text in enumerate(texts)
            if (scored := self.rows.get(text) or self.rows.get(_as_in_csv(text)))
        }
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
        scores = [_at_positions(scored, inputs, row) for row, scored in found.items()]
        return TokenScores(scores, from_outside=True)

    def save(self, folder: Path) -> None:
        """Keep a copy of the file with the result."""
        super().save(folder)
        shutil.copyfile(Path(self.path).expanduser(), self._copy_in(folder))

    def restore(self, folder: Path, device: torch.device) -> None:
        """Read the copy, unless the user's file is unchanged: errors then name the file that she knows."""
        original, kept = Path(self.path).expanduser(), self._copy_in(folder)
        if not original.is_file() or not filecmp.cmp(original, kept, shallow=False):
            self.path = str(kept)

    def _copy_in(self, folder: Path) -> Path:
        return folder / f"scores{''.join(Path(self.path).suffixes[-2:])}"


def _as_in_csv(text: str) -> str:
    return PAIR.join(map(as_text, text.split(PAIR)))


def _moved(spans: Spans, text: str, other: str) -> Spans:
    """Return where the spans of `text` stand in `other`, which differs from it only in white space."""
    if text == other:
        return spans
    here, there = (np.flatnonzero([not character.isspace() for character in own]) for own in (text, other))
    starts, ends = here.searchsorted(spans).T  # counted in characters that are no space
    return np.column_stack([np.append(there, len(other))[starts], np.append(0, there + 1)[ends]])


def _at_positions(scored: ScoredText, inputs: Inputs, row: int) -> Float[Tensor, "token"]:
    """Tokens may be all those of the model's input, or only the text's own."""
    (text, spans), content = written(inputs, row), inputs.texts.content[row]
    if scored.words is not None:
        return share_among_tokens(scored.scores, _moved(scored.words, scored.text, text), spans, content.numpy())
    ids, tokens = inputs.texts.ids[row], scored.tokens or []
    every, inner = (
        inputs.engine.classifier.tokenizer.convert_ids_to_tokens(part.tolist()) for part in (ids, ids[content])
    )
    scores = torch.from_numpy(scored.scores).float()
    if tokens == every:
        return scores
    if tokens == inner:
        return torch.zeros(len(ids)).masked_scatter(content, scores)
    expected = every if tokens[:1] == every[:1] else inner
    at, (given, wanted) = next(pair for pair in enumerate(zip_longest(tokens, expected)) if len(set(pair[1])) > 1)
    raise UserError(
        f"{scored.place}: token {at + 1} is {given!r}, where the model has {wanted!r}. Give the tokens of the model's "
        f"tokenizer, here {len(every)} or without special ones {len(inner)}; or give word_scores."
    )
