"""The template of a user's prompt. The filled prompt is tokenised whole, and only her text is content."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np
import torch
from jaxtyping import Int

from benchmark.errors import InapplicableError, require
from benchmark.models import PAIR
from benchmark.models.prompt import FIELDS, Place, Prompt
from benchmark.models.template import Encoding, cut_content
from benchmark.models.tokens import Tokenized, padding_id

Ids = tuple[int, ...]
IdsWithSpans = tuple[Int[np.ndarray, "token"], Int[np.ndarray, "token 2"]]


@dataclass(frozen=True)
class PromptTemplate:
    prompt: Prompt
    tokenizer: Any
    max_length: int
    """The most tokens of a text. The prompt's do not count."""
    positions: int
    """The most tokens that the model reads."""

    def __post_init__(self) -> None:
        if not self.tokenizer.is_fast:
            raise InapplicableError(
                f"A prompt needs a tokenizer that tells where its tokens lie, and {type(self.tokenizer).__name__} "
                "does not. Save the model with a tokenizer.json."
            )

    def tokenize(self, texts: Sequence[str], *, with_spans: bool = False) -> Tokenized:
        """A long text is cut on the tokenizer's `truncation_side`, but a prefix always keeps its end."""
        side = self.tokenizer.truncation_side if self.prompt.label_words else "left"
        room = self.positions - max(map(len, self.label_ids), default=1) + 1
        encodings, shortened = [], 0
        for text in texts:
            encoding = self._encode(text)
            fixed = int((~encoding.content).sum())
            require(
                fixed < room,
                f"The prompt has {fixed:,} tokens, which leaves no room for a text in this model's "
                f"{self.positions:,} positions. Shorten model.prompt.",
            )
            if len(encoding.ids) > (limit := min(fixed + self.max_length, room)):
                encoding, shortened = cut_content(encoding, text, limit, side), shortened + 1
            encodings.append(encoding)
        return Tokenized(
            [torch.from_numpy(encoding.ids) for encoding in encodings],
            [torch.from_numpy(encoding.content) for encoding in encodings],
            shortened,
            padding_id(self.tokenizer),
            [encoding.spans for encoding in encodings if with_spans],
        )

    @cached_property
    def label_ids(self) -> list[Ids]:
        words = self.prompt.label_words
        ids = list(map(self.continuation, words))
        for word, tokens in zip(words, ids, strict=True):
            require(
                tokens and self.tokenizer.unk_token_id not in tokens,
                f"model.label_words: the tokenizer has no tokens for {word!r}.",
            )
        for (one, first), (other, second) in permutations(zip(words, ids, strict=True), 2):
            require(first != second, f"model.label_words: {one!r} and {other!r} have the same tokens.")
            require(
                first != second[: len(first)],
                f"model.label_words: the tokens of {other!r} begin with those of {one!r}, so it could never be the "
                "more probable. Choose other words, or end each with a full stop.",
            )
        return ids

    def continuation(self, word: str) -> Ids:
        """Return the tokens that a word adds to the prompt, or its own if it would merge with the prompt's last."""
        before, whole = (self._ids(self._ending + end) for end in ("", word))
        return whole[len(before) :] if whole[: len(before)] == before else self._ids(word)

    def first_token(self, word: str, text: str = "") -> int:
        """Return the token with which the model would begin a word after the prompt, filled with this text."""
        tokens = self.continuation(self.prompt.spelled(word, text))
        require(tokens, f"The tokenizer has no tokens for {word!r}.")
        return tokens[0]

    def merges(self, word: str) -> bool:
        return self._ids(self._ending) + self.continuation(word) != self._ids(self._ending + word)

    @cached_property
    def _ending(self) -> str:
        sample = PAIR.join("a" * (1 + (FIELDS[1] in self.prompt.template)))
        return self.prompt.fill(self.tokenizer, sample)[0][-100:]

    @cached_property
    def _special_ids(self) -> list[int]:
        added = self.tokenizer.added_tokens_decoder
        return [*{token for token in added if added[token].special} - {self.tokenizer.unk_token_id}]

    def _ids(self, text: str) -> Ids:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False))

    def _encode(self, text: str) -> Encoding:
        filled, places = self.prompt.fill(self.tokenizer, text)
        ids, spans = self._tokens(filled, add_special_tokens=not self.prompt.chat)
        read = 1 + max(np.flatnonzero(spans[:, 1] > 0), default=-1)  # the answer follows with no closing token between
        ids, spans = ids[:read], spans[:read]
        for place in places:
            ids, spans = self._as_plain_text(filled, place, ids, spans)
        start = self.tokenizer.bos_token_id
        if not self.prompt.label_words and not self.prompt.chat and start is not None and start not in ids[:1]:
            ids, spans = np.insert(ids, 0, start), np.insert(spans, 0, 0, axis=0)
        content, in_text = np.zeros(len(ids), dtype=bool), np.zeros_like(spans, dtype=np.int32)
        for first, last, offset in places:
            # A token may bring the space before the text. One with more of the prompt counts if it has text's letters.
            overlaps = (spans[:, 0] < last) & (spans[:, 1] > first)
            inside = (spans[:, 0] >= len(filled[:first].rstrip(" "))) & (spans[:, 1] > first) & (spans[:, 1] <= last)
            clipped = spans.clip(first, last)
            for at in np.flatnonzero(overlaps & ~inside):
                inside[at] = any(character.isalnum() for character in filled[slice(*clipped[at])])
            in_text[inside], content[inside] = clipped[inside] - first + offset, True
        return Encoding(ids, content, in_text, 0 * ids)

    def _as_plain_text(self, filled: str, place: Place, ids: np.ndarray, spans: np.ndarray) -> IdsWithSpans:
        """If a text spells a special token, tokenise all between the prompt's own special tokens again, as letters."""
        is_special = np.isin(ids, self._special_ids)
        is_spelled = is_special & (spans[:, 0] < place.end) & (spans[:, 1] > place.start)
        if not is_spelled.any():
            return ids, spans
        borders, at = np.flatnonzero(is_special & ~is_spelled), is_spelled.argmax()
        first, last = 1 + max(borders[borders < at], default=-1), min(borders[borders > at], default=len(ids))
        start, end = spans[first - 1, 1] if first else 0, spans[last, 0] if last < len(ids) else len(filled)
        new_ids, new_spans = self._tokens(filled[start:end], add_special_tokens=False, split_special_tokens=True)
        return np.r_[ids[:first], new_ids, ids[last:]], np.r_[spans[:first], new_spans + start, spans[last:]]

    def _tokens(self, text: str, **options: bool) -> IdsWithSpans:
        encoded = self.tokenizer(text, return_offsets_mapping=True, verbose=False, **options)
        ids, spans = (np.array(encoded[key], dtype=np.int64) for key in ("input_ids", "offset_mapping"))
        return ids, spans.reshape(-1, 2)
