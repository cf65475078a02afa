"""From tokens to words, by their places in the text: no tokenizer's markers are needed."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import regex
from jaxtyping import Bool, Float, Int

from benchmark.models import PAIR

# Scripts written without spaces. In these a word is one character, with the marks that combine with it.
SCRIPTS = ("Han", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f" + "".join(rf"\p{{{script}}}" for script in SCRIPTS)
UNSPACED_LETTER = regex.compile(f"[{UNSPACED}]")
WORD = regex.compile(rf"(?=[{UNSPACED}])\X|[^\s\x1c-\x1f{UNSPACED}]+")


class Shares(NamedTuple):
    tokens: Int[np.ndarray, "share"]
    words: Int[np.ndarray, "share"]
    sizes: Float[np.ndarray, "share"]


class _Words(NamedTuple):
    words: list[str]
    spans: Int[np.ndarray, "word 2"]
    of_token: Int[np.ndarray, "token"]
    """The last word that each token has a part in; -1 for special and prompt tokens."""


class Words(_Words):
    """The words that the model saw, which leaves out what shortening cut off."""

    token_spans: Int[np.ndarray, "token 2"] | None = None

    @cached_property
    def shares(self) -> Shares:
        """A token that spans several words is shared among them by its characters in each."""
        (tokens,) = np.nonzero(self.of_token >= 0)
        last = self.of_token[tokens]
        starts, ends = (self.spans[last] if self.token_spans is None else self.token_spans[tokens]).T
        first = np.minimum(last, np.searchsorted(self.spans[:, 1], starts, side="right"))
        owners = np.repeat(np.arange(len(tokens)), last - first + 1)
        words = first[owners] + np.arange(len(owners)) - np.searchsorted(owners, owners)
        common = np.minimum(ends[owners], self.spans[words, 1]) - np.maximum(starts[owners], self.spans[words, 0])
        common = common.clip(min=1)  # a token of spaces has one word, and no character in it
        return Shares(tokens[owners], words, common / np.bincount(owners, common)[owners])

    def sum(self, scores: Float[np.ndarray, "token"]) -> Float[np.ndarray, "word"]:
        """Return the words' scores, which add up to those of the text's own tokens."""
        tokens, words, shares = self.shares
        return np.bincount(words, weights=scores[tokens] * shares, minlength=len(self.words))

    def of(self, tokens: Sequence[int]) -> Int[np.ndarray, "chosen"]:
        """Return the words in which these tokens have a part."""
        return np.unique(self.shares.words[np.isin(self.shares.tokens, tokens)])


def words_of(text: str, spans: Int[np.ndarray, "token 2"], content: Bool[np.ndarray, "token"]) -> Words:
    """Find the words of a tokenised text. A token of spaces alone belongs to the next word."""
    places = np.array([match.span() for match in WORD.finditer(text)] or [(0, len(text))])
    first = np.searchsorted(places[:, 1], spans[:, 0], side="right").clip(max=len(places) - 1)
    last = np.maximum(first, np.searchsorted(places[:, 0], spans[:, 1]) - 1)
    is_seen, in_first_text = np.zeros(len(places), dtype=bool), spans[:, 0] < text.find(PAIR)
    for tokens in (content & in_first_text, content & ~in_first_text):
        is_seen[first[tokens].min(initial=len(places)) : last[tokens].max(initial=-1) + 1] = True
    seen, numbers = places[is_seen], is_seen.cumsum() - 1
    words = Words([text[start:end] for start, end in seen], seen, np.where(content, numbers[last], -1))
    words.token_spans = spans
    return words


def overlapping(spans: Int[np.ndarray, "item 2"], marked: Iterable[Sequence[int]]) -> Bool[np.ndarray, "item"]:
    """Return which spans share a character with a marked one."""
    found = np.zeros(len(spans), dtype=bool)
    for start, end in marked:
        found |= (spans[:, 0] < end) & (spans[:, 1] > start)
    return found
