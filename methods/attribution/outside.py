"""What scores from outside the benchmark share: they are checked, and those of words are shared among tokens."""

import re
from itertools import groupby
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from benchmark.errors import UserError, require
from benchmark.models.removal import Inputs

Spans = Int[np.ndarray, "item 2"]


def word_spans(text: str) -> Spans:
    """Return the characters of each word of `text.split()`."""
    return np.array([word.span() for word in re.finditer(r"\S+", text)], dtype=np.int64).reshape(-1, 2)


def checked_scores(scores: Any, count: int, units: str, where: str) -> Float[np.ndarray, "item"]:
    """Return `count` finite numbers. A batch of one, as libraries of attribution return it, will do."""
    try:
        values = np.asarray(scores.detach().double().cpu() if isinstance(scores, Tensor) else scores, dtype=np.float64)
    except (TypeError, ValueError):
        raise UserError(f"{where}: the scores are not a list of numbers, but {excerpt(str(scores))}.") from None
    require(scores is not None, f"{where}: there are no scores.")
    require(
        values.size == max(values.shape, default=1) or not values.size,
        f"{where}: the scores have the shape {values.shape}. Give one number for each of the {count} {units}.",
    )
    require(values.size == count, f"{where}: there are {values.size} scores for {count} {units}.")
    for at in np.flatnonzero(~(np.abs(values) < np.finfo(np.float32).max))[:1]:
        raise UserError(f"{where}: score {at + 1} is {values.flat[at]}. All must be finite.")
    return values.ravel()


def share_among_tokens(
    scores: Float[np.ndarray, "word"], words: Spans, tokens: Spans, content: Bool[np.ndarray, "token"]
) -> Float[Tensor, "token"]:
    """Share each word's score equally among the tokens that it overlaps. A word that the model did not see has none."""
    overlaps = (words[:, :1] < tokens[:, 1]) & (words[:, 1:] > tokens[:, 0]) & content
    return torch.from_numpy(scores / overlaps.sum(axis=1).clip(min=1) @ overlaps)  # in float64, so that ties stay ties


def written(inputs: Inputs, row: int) -> tuple[str, Spans]:
    """Return a text and the characters of its tokens. One that was put together from ids, as for SeqPG, is decoded."""
    if inputs.strings:
        return inputs.strings[row], inputs.texts.spans[row]
    ids, content = inputs.texts.ids[row].tolist(), inputs.texts.content[row].tolist()
    text, spans, inside = "", np.zeros((len(ids), 2), dtype=np.int64), np.flatnonzero(content)
    for _, run in groupby(range(inside[0], inside[-1] + 1), content.__getitem__):
        first, *others = run
        prefixes = [
            inputs.engine.classifier.tokenizer.decode(ids[first : last + 1], clean_up_tokenization_spaces=False)
            for last in (first, *others)
        ]
        text += " " * bool(text)
        ends = len(text) + np.maximum.accumulate([0, *map(len, prefixes)])
        spans[first : first + len(prefixes)] = np.column_stack([np.minimum(ends[:-1], ends[1:] - 1), ends[1:]])
        text += prefixes[-1]
    return text, spans


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:60]}…")
