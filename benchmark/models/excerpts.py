"""Excerpts of very long texts. Once truncated, an excerpt has the tokens of its whole text, at a fraction of the cost.

A tokenizer reads all that it is given, and truncates afterwards. Cutting the characters first is not enough, since a
cut can change distant tokens: those of `aaaa…` or of a long number depend on its length. So an excerpt shortens a run
only by whole tokens, and cuts elsewhere only where the tokenizer is seen to ignore the cut. Else the text stays whole.
"""

import re
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from benchmark.models.texts import LONG_TEXT, PAIR
from benchmark.models.tokens import Tokenizer
from benchmark.models.words import WORD

LONG_TOKEN = 30  # an excerpt repays its search above `LONG_TEXT` characters, plus so many for each kept token
SPARE_TOKENS = 16  # a prompt may change the tokens at a text's ends
MARGIN = 256  # the characters between the kept tokens and a cut
LONGEST_UNIT = 8  # the characters of what a run repeats
RUN = re.compile(rf"(.{{1,{LONGEST_UNIT}}}?)\1{{{MARGIN}}}", re.DOTALL)
RUN_SAMPLE = 2048


class Excerpt(NamedTuple):
    """A text with some stretches left out."""

    text: str
    places: Int[np.ndarray, "character"] | None = None
    """Where each character lies in the whole text. None if nothing is left out."""

    def without(self, stretches: list[tuple[int, int]]) -> "Excerpt":
        """Return the excerpt with these starts and ends left out, too. They are in order."""
        if not stretches:
            return self
        places = np.arange(len(self.text), dtype=np.int32) if self.places is None else self.places
        edges = [0, *(edge for stretch in stretches for edge in stretch), len(self.text)]
        kept = list(map(slice, edges[::2], edges[1::2]))
        return Excerpt("".join(self.text[part] for part in kept), np.concatenate([places[part] for part in kept]))

    def in_whole(self, spans: Int[np.ndarray, "token 2"]) -> Int[np.ndarray, "token 2"]:
        """Return the spans of kept tokens, or of a prompt that follows them, in the characters of the whole text."""
        if self.places is None:
            return spans
        inside = spans.clip(max=len(self.places) - 1)
        return self.places[inside] + spans - inside


def excerpt_of(text: str, tokenizer: Tokenizer, limit: int, side: str, *, by_length: bool = False) -> Excerpt:
    """Return the part of a text, or of a joined pair, that decides its tokens after truncation.

    Args:
        text: The whole text.
        tokenizer: The tokenizer that will read the excerpt.
        limit: The most tokens that are kept.
        side: `left` or `right`, where tokens are dropped.
        by_length: Whether truncation asks which text of a pair has more tokens. If both are long, both are counted.
    """
    long = LONG_TEXT + LONG_TOKEN * limit
    if len(text) <= long:
        return Excerpt(text)
    sides = text.split(PAIR, 1)
    sizes = [len(one) for one in sides]
    if by_length and len(sides) == 2 and min(sizes) > long:
        sizes = [len(_ids(tokenizer, one)) for one in sides]
    parts = [Excerpt(one) for one in sides]
    for index in np.argsort(sizes, kind="stable"):
        if len(sides[index]) > long:
            parts[index] = _without_middle(_with_short_runs(sides[index], tokenizer, limit), tokenizer, limit, side)
        if by_length and len(sides) == 2:  # the longer text stays the longer
            limit = max(limit, len(_ids(tokenizer, parts[index].text)))
    if len(sides) == 1:
        return parts[0]
    first, second = (np.arange(len(part.text)) if part.places is None else part.places for part in parts)
    places = np.r_[first, len(sides[0]) + np.arange(len(PAIR)), len(sides[0] + PAIR) + second]
    return Excerpt(PAIR.join(part.text for part in parts), places.astype(np.int32))


def _with_short_runs(text: str, tokenizer: Tokenizer, limit: int) -> Excerpt:
    """Shorten each long run of a few characters by whole tokens, leaving `limit` tokens at both of its ends."""
    stretches = []
    start = 0
    while tokenizer.is_fast and start < len(text):
        run = RUN.match(text, start)
        end = start
        while run and text.startswith(run[0], end):
            end += len(run[0])
        if run and end - start > 2 * RUN_SAMPLE:
            sample = tokenizer(text[start : start + RUN_SAMPLE], return_offsets_mapping=True, verbose=False)
            inner = sorted({at for at, _ in sample["offset_mapping"] if RUN_SAMPLE / 4 < at < RUN_SAMPLE * 3 / 4})
            # The tokens repeat after this many characters. A run that is dropped, or is one unknown token, has none.
            periods = [at - inner[0] for at in inner[1:] if (at - inner[0]) % len(run[1]) == 0]
            if periods or not inner:
                period = periods[0] if periods else len(run[1])
                kept = RUN_SAMPLE // 2 + (period * (limit + SPARE_TOKENS) if periods else 0)
                dropped = (end - start - 2 * kept) // period * period
                if dropped > 0:
                    stretches.append((start + kept, start + kept + dropped))
        start = end if run else start + RUN_SAMPLE
    return Excerpt(text).without(stretches)


def _without_middle(excerpt: Excerpt, tokenizer: Tokenizer, limit: int, side: str) -> Excerpt:
    """Keep `limit` tokens at one end, and a few at the other, where the text may share a token with a prompt."""
    head = _reach(excerpt.text, tokenizer, SPARE_TOKENS + (limit if side == "right" else 0), 1)
    tail = len(excerpt.text) - _reach(excerpt.text, tokenizer, SPARE_TOKENS + (limit if side == "left" else 0), -1)
    return excerpt.without([(head, tail)] if head < tail else [])


def _reach(text: str, tokenizer: Tokenizer, tokens: int, step: int) -> int:
    """Return how many characters decide the text's first `tokens` tokens, or with a `step` of -1 its last."""
    inwards = text[::step]
    length = 6 * tokens
    while length < len(text) // 2:
        if _ignores_cuts(tokenizer, inwards[length : length + MARGIN][::step]):
            # Whitespace at the end does not count, since a chat template may trim it.
            near, far = (_ids(tokenizer, inwards[:end].lstrip()[::step])[::step] for end in (length, length + MARGIN))
            if len(near) > tokens and near[:tokens] == far[:tokens]:
                return length + MARGIN
        length *= 2
    return len(text)


def _ignores_cuts(tokenizer: Tokenizer, margin: str) -> bool:
    """Return whether the tokens at each end of `margin` stay the same, wherever its other end is cut."""
    # A tokenizer that is written in Python gives its tokens the spans of their words, so it must have those whole.
    if margin.isspace() or not (tokenizer.is_fast or len(WORD.findall(margin)) > 2):
        return False
    ids = _ids(tokenizer, margin)
    third = len(ids) // 3
    return third > 1 and all(
        _ids(tokenizer, margin[:-cut])[:third] == ids[:third] and _ids(tokenizer, margin[cut:])[-third:] == ids[-third:]
        for cut in range(1, LONGEST_UNIT + 1)
    )


def _ids(tokenizer: Tokenizer, text: str) -> list[int]:
    return tokenizer.encode(text, add_special_tokens=False, verbose=False)
