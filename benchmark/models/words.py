"""The words of a tokenised text, found by character offsets, so that no tokenizer's own markers are needed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import regex
from jaxtyping import Bool, Float, Int

from benchmark.models.texts import PAIR

# Scripts written without spaces. In these a word is one character, with the marks that combine with it.
SCRIPTS = ("Han", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f" + "".join(rf"\p{{{script}}}" for script in SCRIPTS)
UNSPACED_LETTER = regex.compile(f"[{UNSPACED}]")
WORD = regex.compile(rf"(?=[{UNSPACED}])\X|[^\s\x1c-\x1f{UNSPACED}]+")
LOOK_BACK = 1000  # characters before the first kept token, in which the search for its word starts


class Shares(NamedTuple):
    """A sparse matrix from tokens to words: word `words[i]` gets the fraction `sizes[i]` of token `tokens[i]`."""

    tokens: Int[np.ndarray, "share"]
    words: Int[np.ndarray, "share"]
    sizes: Float[np.ndarray, "share"]


@dataclass(frozen=True, eq=False, slots=True)
class Words:
    """The words that the model saw, without those that truncation cut off, and the tokens that belong to each."""

    text: str
    spans: Int[np.ndarray, "word 2"]
    """Each word's start and end in the characters of the text."""
    of_token: Int[np.ndarray, "token"]
    """The last word that each token overlaps; -1 for special and prompt tokens."""
    token_spans: Int[np.ndarray, "token 2"]

    @property
    def words(self) -> list[str]:
        return [self.text[start:end] for start, end in self.spans.tolist()]

    @property
    def shares(self) -> Shares:
        """How tokens are divided among words. One that spans several is divided by its characters in each."""
        (tokens,) = np.nonzero(self.of_token >= 0)
        starts, ends = self.token_spans[tokens].T
        last = self.of_token[tokens]
        first = np.minimum(last, np.searchsorted(self.spans[:, 1], starts, side="right"))
        # One entry for each token and each word from its first to its last.
        owners = np.repeat(np.arange(len(tokens)), last - first + 1)
        words = first[owners] + np.arange(len(owners)) - np.searchsorted(owners, owners)
        common = np.minimum(ends[owners], self.spans[words, 1]) - np.maximum(starts[owners], self.spans[words, 0])
        common = common.clip(min=1)  # a token of spaces has one word, and no character in it
        return Shares(tokens[owners], words, common / np.bincount(owners, common)[owners])

    def sum(self, scores: Float[np.ndarray, "token"]) -> Float[np.ndarray, "word"]:
        """Return the words' scores, which add up to those of the text's own tokens."""
        tokens, words, shares = self.shares
        return np.bincount(words, weights=scores[tokens] * shares, minlength=len(self.spans))

    def of(self, tokens: Sequence[int]) -> Int[np.ndarray, "chosen"]:
        """Return the indices of the words that the tokens at these positions overlap."""
        shares = self.shares
        return np.unique(shares.words[np.isin(shares.tokens, tokens)])


def words_of(text: str, spans: Int[np.ndarray, "token 2"], content: Bool[np.ndarray, "token"]) -> Words:
    """Return the words of a tokenised text. A token of spaces alone belongs to the next word.

    `spans` has each token's start and end in `text`, and `content` marks those that are not special or prompt tokens.
    """
    in_first_text = spans[:, 0] < text.find(PAIR)
    sides = [tokens for tokens in (content & in_first_text, content & ~in_first_text) if tokens.any()]
    nearby = {word for tokens in sides for word in _words_around(text, spans[tokens].min(), spans[tokens].max())}
    word_spans = np.array(sorted(nearby) or [(0, len(text))], dtype=np.int32)
    first = np.searchsorted(word_spans[:, 1], spans[:, 0], side="right").clip(max=len(word_spans) - 1)
    last = np.maximum(first, np.searchsorted(word_spans[:, 0], spans[:, 1]) - 1)

    # Each text of a pair is truncated on its own.
    is_seen = np.zeros(len(word_spans), dtype=bool)
    for tokens in sides:
        is_seen[first[tokens].min() : last[tokens].max() + 1] = True

    index_among_seen = is_seen.cumsum(dtype=np.int32) - 1
    return Words(text, word_spans[is_seen], np.where(content, index_among_seen[last], -1), spans)


def _words_around(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the spans of the words from before `start` until after `end`. The rest of a long text is not read."""
    skips = start > LOOK_BACK and len(WORD.findall(text, start - LOOK_BACK, start)) > 2
    # After a skip, the first match may be only the end of a word.
    for word in islice(WORD.finditer(text, start - LOOK_BACK), 1, None) if skips else WORD.finditer(text):
        yield word.span()
        if word.start() >= end:
            return


def overlapping(spans: Int[np.ndarray, "item 2"], marked: Iterable[Sequence[int]]) -> Bool[np.ndarray, "item"]:
    """Return which of `spans` share a character with one of the `marked` spans."""
    found = np.zeros(len(spans), dtype=bool)
    for start, end in marked:
        found |= (spans[:, 0] < end) & (spans[:, 1] > start)
    return found
