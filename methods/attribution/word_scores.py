"""Checks the scores that a user's function or file gives, and turns scores of words into scores of tokens."""

import re
from itertools import groupby
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from benchmark.errors import UserError, require, shortened
from benchmark.models.removal import Inputs

Spans = Int[np.ndarray, "item 2"]
"""Where each word or token starts and ends in its text, in characters."""


def word_spans(text: str) -> Spans:
    """Return where each word of `text.split()` starts and ends."""
    return np.array([word.span() for word in re.finditer(r"\S+", text)], dtype=np.int64).reshape(-1, 2)


def checked_scores(scores: Any, count: int, units: str, where: str) -> Float[np.ndarray, "item"]:
    """Return `scores` as `count` finite numbers, or raise a `UserError`.

    A batch of one, as libraries of attribution return it, will do. The error starts with `where`, and calls the things
    that are scored `units`.
    """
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
    faulty = np.flatnonzero(~(np.abs(values) < np.finfo(np.float32).max))
    if len(faulty):
        raise UserError(f"{where}: score {faulty[0] + 1} is {values.flat[faulty[0]]}. All must be finite.")
    return values.ravel()


def share_among_tokens(
    scores: Float[np.ndarray, "word"], words: Spans, tokens: Spans, content: Bool[np.ndarray, "token"]
) -> Float[Tensor, "token"]:
    """Share each word's score equally among the `content` tokens that it overlaps. A word with no token is dropped."""
    starts, ends = np.sort(tokens[content], axis=0).T
    is_read = starts.searchsorted(words[:, 1]) > ends.searchsorted(words[:, 0], "right")  # few, in a very long text
    scores, words = scores[is_read], words[is_read]
    overlaps = (words[:, :1] < tokens[:, 1]) & (words[:, 1:] > tokens[:, 0]) & content
    return torch.from_numpy(scores / overlaps.sum(axis=1).clip(min=1) @ overlaps)  # in float64, so that ties stay ties


def text_and_spans(inputs: Inputs, row: int) -> tuple[str, Spans]:
    """Return a row's text, and the spans of its tokens. A text that was built from ids, as for SeqPG, is decoded."""
    if inputs.strings:
        return inputs.strings[row], inputs.texts.spans[row]
    ids, content = inputs.texts.ids[row].tolist(), inputs.texts.content[row].tolist()
    inside = np.flatnonzero(content)
    text = ""
    spans = np.zeros((len(ids), 2), dtype=np.int64)
    # Runs of content and of separators are decoded apart. A token ends where the decoded prefix up to it does.
    for _, run in groupby(range(inside[0], inside[-1] + 1), content.__getitem__):
        first, *others = run
        prefixes = [
            inputs.engine.classifier.tokenizer.decode(ids[first : last + 1], clean_up_tokenization_spaces=False)
            for last in (first, *others)
        ]
        if text:
            text += " "
        ends = len(text) + np.maximum.accumulate([0, *map(len, prefixes)])
        spans[first : first + len(prefixes)] = np.column_stack([np.minimum(ends[:-1], ends[1:] - 1), ends[1:]])
        text += prefixes[-1]
    return text, spans


def excerpt(text: str) -> str:
    """Return the start of a text in quotes, for an error."""
    return repr(shortened(text))
