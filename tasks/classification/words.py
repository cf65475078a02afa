"""From tokens to words, by their places in the text: no tokenizer's markers are needed."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

# A run of characters between spaces; in scripts written without spaces, one character.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(f"[{UNSPACED}]|[^\\s{UNSPACED}]+")


class Words(NamedTuple):
    """The words that the model saw, which leaves out the end of a shortened text."""

    words: list[str]
    spans: Int[np.ndarray, "word 2"]
    of_token: Int[np.ndarray, "token"]
    """-1 for special and prompt tokens."""

    def sum(self, scores: Float[np.ndarray, "token"]) -> Float[np.ndarray, "word"]:
        own = self.of_token >= 0
        return np.bincount(self.of_token[own], weights=scores[own], minlength=len(self.words))


def words_of(text: str, spans: Int[np.ndarray, "token 2"], content: Bool[np.ndarray, "token"]) -> Words:
    """A token belongs to the word that holds its last character, and one of spaces alone to the next word."""
    places = np.array([match.span() for match in WORD.finditer(text)] or [(0, len(text))])
    owners = np.searchsorted(places[:, 1], spans[:, 1]).clip(max=len(places) - 1)
    seen = places[: owners[content].max(initial=-1) + 1]
    return Words([text[start:end] for start, end in seen], seen, np.where(content, owners, -1))


def overlapping(spans: Int[np.ndarray, "item 2"], marked: Iterable[Sequence[int]]) -> Bool[np.ndarray, "item"]:
    """Return which spans share a character with a marked one."""
    found = np.zeros(len(spans), dtype=bool)
    for start, end in marked:
        found |= (spans[:, 0] < end) & (spans[:, 1] > start)
    return found
