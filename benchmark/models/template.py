"""Templates, which turn texts into token ids and mark the tokens that are the text's own: its *content*."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, permutations
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Int
from tokenizers import AddedToken
from torch import Tensor

from benchmark.errors import InapplicableError, require
from benchmark.models.excerpts import Excerpt, excerpt_of
from benchmark.models.prompt import Place, Prompt
from benchmark.models.texts import PAIR
from benchmark.models.tokens import Tokenized, Tokenizer, padding_id
from benchmark.models.words import WORD

TEXTS_PER_CALL = 1000
SYMBOL = re.compile(r"[^\w\s▁'’-]")  # which neither whitespace nor an ordinary word has
TokenIds = tuple[int, ...]
IdsWithSpans = tuple[Int[np.ndarray, "token"], Int[np.ndarray, "token 2"]]


class Encoding(NamedTuple):
    """One tokenised text. The fields are those of `Tokenized`."""

    ids: Int[np.ndarray, "token"]
    content: Bool[np.ndarray, "token"]
    spans: Int[np.ndarray, "token 2"]
    types: Int[np.ndarray, "token"]

    def only(self, positions: slice | Int[np.ndarray, "kept"]) -> "Encoding":
        """Return the tokens at these positions."""
        return Encoding(*(column[positions] for column in self))

    def truncated(self, text: str, limit: int, side: str) -> "Encoding":
        """Drop content from the `left` or `right` until `limit` tokens remain. Of a pair, cut the longer text first."""
        positions = np.flatnonzero(self.content)
        in_first_text = self.spans[positions, 0] < text.find(PAIR)
        depths = np.empty(len(positions), dtype=int)  # each token's distance from the end of its text that is kept
        for in_one_text in (in_first_text, ~in_first_text):
            depths[in_one_text] = np.arange(in_one_text.sum())[:: 1 if side == "right" else -1]
        dropped = positions[np.argsort(depths, kind="stable")][limit - len(self.ids) :]
        return self.only(np.delete(np.arange(len(self.ids)), dropped))


@dataclass(frozen=True)
class PlainTemplate:
    """A text or a pair as the tokenizer itself encodes it, or followed by the built-in prompt."""

    tokenizer: Tokenizer
    limit: int
    """The most tokens in all. A longer text is cut on the tokenizer's `truncation_side`; other tokens stay."""
    suffix: str = ""
    """The prompt that follows each text, if any."""
    skipped_id: int | None = None
    """The id that a decoder's head skips at the end of a text. A closing special token with it is left out."""

    def tokenize(self, texts: Sequence[str], *, with_spans: bool = False) -> Tokenized:
        """Return the texts as ids, and if `with_spans`, each token's characters."""
        encodings = []
        shortened = 0
        for start in range(0, len(texts), TEXTS_PER_CALL):
            excerpts = [self._excerpt(text) for text in texts[start : start + TEXTS_PER_CALL]]
            chunk = [excerpt.text for excerpt in excerpts]
            whole = self._encode_with_prompt(chunk) if self.suffix else self._encode(chunk, with_spans)
            for excerpt, encoding in zip(excerpts, whole, strict=True):
                if len(encoding.ids) > self.limit:
                    encoding = self._truncate(encoding, excerpt.text, with_spans)
                    shortened += 1
                has_closing_token = encoding.content.any() and not encoding.content[-1]
                if has_closing_token and encoding.ids[-1] == self.skipped_id:
                    encoding = encoding.only(slice(-1))
                encodings.append(encoding._replace(spans=excerpt.in_whole(encoding.spans)))
        has_types = not self.suffix and "token_type_ids" in self.tokenizer.model_input_names
        return _tokenized(encodings, shortened, self.tokenizer, with_spans, has_types, self.skipped_id)

    def call_tokenizer(self, text: str, device: torch.device) -> dict[str, Tensor]:
        """Return a model's inputs for one text or joined pair, just as a user's call of the tokenizer gives them."""
        sides = self._excerpt(text).text.split(PAIR, 1)
        return dict(self.tokenizer(*sides, truncation=True, max_length=self.limit, return_tensors="pt").to(device))

    def _excerpt(self, text: str) -> Excerpt:
        # Where a pair's texts have an odd number of tokens to share, the tokenizer gives the last to the longer.
        is_odd = PAIR in text and not self.suffix and (self.limit - self.tokenizer.num_special_tokens_to_add(True)) % 2
        return excerpt_of(text, self.tokenizer, self.limit, self.tokenizer.truncation_side, by_length=bool(is_odd))

    def _truncate(self, encoding: Encoding, text: str, with_spans: bool) -> Encoding:
        fixed = int((~encoding.content).sum())
        require(
            fixed < self.limit,
            f"A limit of {self.limit} tokens leaves no room for the text beside {fixed} special and prompt "
            "tokens. Raise model.max_length.",
        )
        if self.suffix:
            return encoding.truncated(text, self.limit, self.tokenizer.truncation_side)
        return self._encode([text], with_spans, self.limit)[0]

    def _encode_with_prompt(self, texts: Sequence[str]) -> list[Encoding]:
        # A pair becomes one text with a blank line in it, of the same length so that spans stay true.
        filled = [text.replace(PAIR, "\n" * len(PAIR)) + self.suffix for text in texts]
        encodings = []
        for text, encoding in zip(texts, self._encode(filled, with_spans=True), strict=True):
            # The answer follows the prompt directly, so a closing end-of-text token goes.
            encoding = encoding.only(slice(np.flatnonzero(encoding.content)[-1] + 1))
            # A token that spans the text's end and the prompt's start, as Llama 3's ".\n\n", belongs to the prompt.
            starts, ends = encoding.spans.T
            encodings.append(encoding._replace(content=encoding.content & (starts < len(text)) & (ends <= len(text))))
        return encodings

    def _encode(self, texts: Sequence[str], with_spans: bool, limit: int | None = None) -> list[Encoding]:
        """Call the tokenizer, which truncates to `limit` by its own rules."""
        tokenizer = self.tokenizer
        all_sides = [text.split(PAIR, 1) for text in texts]
        encoded = tokenizer(
            [sides[0] if len(sides) == 1 else tuple(sides) for sides in all_sides],
            truncation=limit is not None,
            max_length=limit,
            padding=False,
            return_offsets_mapping=with_spans and tokenizer.is_fast,
            return_special_tokens_mask=True,
            verbose=False,
        )
        encodings = []
        for row, sides in enumerate(all_sides):
            ids = np.array(encoded["input_ids"][row], dtype=np.int64)
            content = ~np.array(encoded["special_tokens_mask"][row], dtype=bool)
            has_types = "token_type_ids" in encoded
            types = np.array(encoded["token_type_ids"][row], dtype=np.int64) if has_types else np.zeros_like(ids)
            require(
                ids.shape == content.shape == types.shape, f"{type(tokenizer).__name__} is no tokenizer of plain text."
            )
            spans = np.zeros((len(ids), 2), dtype=np.int32)
            if with_spans and tokenizer.is_fast:
                spans[:] = np.reshape(encoded["offset_mapping"][row], (-1, 2))
                spans[np.array(encoded.sequence_ids(row)) == 1] += len(sides[0]) + len(PAIR)
            elif with_spans:
                spans[content] = self._spans_by_word(sides, int(content.sum()))
            encodings.append(Encoding(ids, content, spans, types))
        return encodings

    def _spans_by_word(self, sides: list[str], kept: int) -> Int[np.ndarray, "content 2"]:
        """Give each of the `kept` tokens its word's span, for a tokenizer written in Python, which has no offsets."""
        tokenize = self.tokenizer.tokenize
        all_spans = []
        for side, offset in zip(sides, (0, len(sides[0]) + len(PAIR)), strict=False):
            words = [match.span() for match in WORD.finditer(side)] or [(0, len(side))]
            # A word has the tokens that it adds to the word before it, so that the space between them counts.
            counts = [
                len(tokenize(side[start:end])) - len(tokenize(side[start:middle]))
                for (start, middle), (_, end) in pairwise([(0, 0), *words])
            ]
            word_of_token = np.searchsorted(np.cumsum(counts), np.arange(len(tokenize(side))), side="right")
            all_spans.append((np.array(words)[word_of_token.clip(max=len(words) - 1)] + offset).tolist())
        excess = sum(map(len, all_spans)) - kept
        if excess > 0:
            all_spans = self.tokenizer.truncate_sequences(*all_spans, num_tokens_to_remove=excess)[: len(sides)]
        spans = np.array([span for side in all_spans for span in side]).reshape(-1, 2)
        require(
            len(spans) == kept,
            f"The tokenizer {type(self.tokenizer).__name__} does not tell where its tokens lie in a text.",
        )
        return spans


@dataclass(frozen=True)
class PromptTemplate:
    """A text inside a user's prompt. The filled prompt is tokenised whole, as the user's own code would do."""

    prompt: Prompt
    tokenizer: Tokenizer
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
        """Return the filled prompts as ids, and if `with_spans`, each token's characters in its text.

        A long text is cut on the tokenizer's `truncation_side`, but the prefix of a next token always keeps its end.
        """
        side = self.tokenizer.truncation_side if self.prompt.label_words else "left"
        room = self.positions - max(map(len, self.label_ids), default=1) + 1
        encodings = []
        shortened = 0
        for text in texts:
            excerpt = excerpt_of(text, self.tokenizer, min(self.max_length, room), side)
            encoding = self._encode(excerpt.text)
            fixed = int((~encoding.content).sum())
            require(
                fixed < room,
                f"The prompt has {fixed:,} tokens, which leaves no room for a text in this model's "
                f"{self.positions:,} positions. Shorten model.prompt.",
            )
            limit = min(fixed + self.max_length, room)
            if len(encoding.ids) > limit:
                encoding = encoding.truncated(excerpt.text, limit, side)
                shortened += 1
            encodings.append(encoding._replace(spans=excerpt.in_whole(encoding.spans)))
        return _tokenized(encodings, shortened, self.tokenizer, with_spans)

    def encode_context(self, context: str, question: str) -> Encoding:
        """Return the prompt for a question about a context, however long. Its content is the context alone."""
        encoding = self._encode(join_context(context, question))
        return encoding._replace(content=encoding.content & (encoding.spans[:, 1] <= len(context)))

    def encode_response(self, response: str) -> tuple[list[int], list[int]]:
        """Return the tokens with which a text would continue the prompt, and where each ends in that text.

        A special token or a chat's marker that it spells is taken as letters.
        """
        before, (ids, spans) = self._as_letters(self._ending)[0], self._as_letters(self._ending + response)
        if np.array_equal(ids[: len(before)], before):
            return ids[len(before) :].tolist(), (spans[len(before) :, 1] - len(self._ending)).tolist()
        ids, spans = self._as_letters(response)  # its start would merge with the prompt's end
        return ids.tolist(), spans[:, 1].tolist()

    @cached_property
    def label_ids(self) -> list[TokenIds]:
        """The tokens of each label word. Words that the model could not tell apart are refused."""
        words = self.prompt.label_words
        ids = [self._continuation(word) for word in words]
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

    def first_token(self, word: str, text: str = "") -> int:
        """Return the token with which the model would begin `word`, after the prompt that is filled with `text`."""
        tokens = self._continuation(self.prompt.spelled(word, text))
        require(tokens, f"The tokenizer has no tokens for {word!r}.")
        return tokens[0]

    def merges_with_prompt(self, word: str) -> bool:
        """Return whether the tokenizer would put the prompt's end and the start of `word` into one token."""
        return self._ids(self._ending) + self._continuation(word) != self._ids(self._ending + word)

    def _continuation(self, word: str) -> TokenIds:
        """Return the tokens that `word` adds to the prompt, or its own if it would merge with the prompt's last."""
        before = self._ids(self._ending)
        whole = self._ids(self._ending + word)
        return whole[len(before) :] if whole[: len(before)] == before else self._ids(word)

    @cached_property
    def _sample(self) -> str:
        """A filled prompt."""
        return self.prompt.fill(self.tokenizer, f"a{PAIR}a" if self.prompt.takes_pairs else "a")[0]

    @property
    def _ending(self) -> str:
        return self._sample[-100:]

    @cached_property
    def _markers(self) -> dict[int, AddedToken]:
        """The added tokens that the chat template uses, but that the tokenizer does not call special."""
        if not self.tokenizer.chat_template:
            return {}
        used = f"{self.tokenizer.chat_template}\n{self._sample}"  # a template may put a marker together from parts
        added = self.tokenizer.added_tokens_decoder.items()
        return {at: own for at, own in added if not own.special and own.content in used and SYMBOL.search(own.content)}

    @cached_property
    def _speller(self) -> Tokenizer:
        """The tokenizer, or a copy in which the markers are special, since it can split only special tokens."""
        if not self._markers:
            return self.tokenizer
        speller = copy.deepcopy(self.tokenizer)
        speller.backend_tokenizer.add_special_tokens([own.content for own in self._markers.values()])
        return speller

    @cached_property
    def _special_ids(self) -> list[int]:
        added = self.tokenizer.added_tokens_decoder
        return [token for token in added if added[token].special or token in self._markers]

    def _ids(self, text: str) -> TokenIds:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False))

    def _as_letters(self, text: str) -> IdsWithSpans:
        return _ids_with_spans(self._speller, text, add_special_tokens=False, split_special_tokens=True)

    def _encode(self, text: str) -> Encoding:
        """Tokenise the filled prompt, and find the text's tokens in it."""
        filled, places = self.prompt.fill(self.tokenizer, text)
        ids, spans = _ids_with_spans(self.tokenizer, filled, add_special_tokens=not self.prompt.chat)
        length = 1 + max(np.flatnonzero(spans[:, 1] > 0), default=-1)  # the answer follows with no closing token
        ids, spans = ids[:length], spans[:length]
        for place in places:
            ids, spans = self._without_special_tokens_in(place, filled, ids, spans)
        start_token = self.tokenizer.bos_token_id
        is_bare_prefix = not (self.prompt.label_words or self.prompt.chat or self.prompt.takes_context)
        if is_bare_prefix and start_token is not None and start_token not in ids[:1]:
            ids, spans = np.insert(ids, 0, start_token), np.insert(spans, 0, 0, axis=0)

        content = np.zeros(len(ids), dtype=bool)
        spans_in_text = np.zeros_like(spans, dtype=np.int32)
        for start, end, offset in places:
            # A token may bring the space before the text. One with more of the prompt counts if it has text's letters.
            overlaps = (spans[:, 0] < end) & (spans[:, 1] > start)
            inside = (spans[:, 0] >= len(filled[:start].rstrip(" "))) & (spans[:, 1] > start) & (spans[:, 1] <= end)
            clipped = spans.clip(start, end)
            for position in np.flatnonzero(overlaps & ~inside):
                inside[position] = any(character.isalnum() for character in filled[slice(*clipped[position])])
            spans_in_text[inside] = clipped[inside] - start + offset
            content[inside] = True
        return Encoding(ids, content, spans_in_text, np.zeros_like(ids))

    def _without_special_tokens_in(self, place: Place, filled: str, ids: np.ndarray, spans: np.ndarray) -> IdsWithSpans:
        """If the text spells a special token, tokenise the stretch between the prompt's own ones again, as letters."""
        is_special = np.isin(ids, self._special_ids)
        for at in np.flatnonzero(is_special & (ids == self.tokenizer.unk_token_id)):  # it may stand for a rare letter
            letters = filled[slice(*spans[at])]
            is_special[at] = not letters or self.tokenizer.unk_token in letters
        is_spelled = is_special & (spans[:, 0] < place.end) & (spans[:, 1] > place.start)
        if not is_spelled.any():
            return ids, spans
        of_prompt = np.flatnonzero(is_special & ~is_spelled)
        spelled_at = is_spelled.argmax()
        first = 1 + max(of_prompt[of_prompt < spelled_at], default=-1)
        last = min(of_prompt[of_prompt > spelled_at], default=len(ids))
        start = spans[first - 1, 1] if first else 0
        end = spans[last, 0] if last < len(ids) else len(filled)
        new_ids, new_spans = self._as_letters(filled[start:end])
        return np.r_[ids[:first], new_ids, ids[last:]], np.r_[spans[:first], new_spans + start, spans[last:]]


Template = PlainTemplate | PromptTemplate


def join_context(context: str, question: str) -> str:
    """Return a context and its question as one pair, in which no separator of the context's own can split them."""
    return context.replace(PAIR.strip(" "), " ") + PAIR + question


def _ids_with_spans(tokenizer: Tokenizer, text: str, **options: bool) -> IdsWithSpans:
    encoded = tokenizer(text, return_offsets_mapping=True, verbose=False, **options)
    ids = np.array(encoded["input_ids"], dtype=np.int64)
    return ids, np.array(encoded["offset_mapping"], dtype=np.int64).reshape(-1, 2)


def _tokenized(
    encodings: Sequence[Encoding],
    shortened: int,
    tokenizer: Tokenizer,
    with_spans: bool,
    with_types: bool = False,
    skipped_id: int | None = None,
) -> Tokenized:
    """Gather the texts' encodings as tensors. `shortened` is how many of them were cut."""
    return Tokenized(
        [torch.from_numpy(encoding.ids) for encoding in encodings],
        [torch.from_numpy(encoding.content) for encoding in encodings],
        shortened,
        padding_id(tokenizer),
        [encoding.spans for encoding in encodings] if with_spans else [],
        [torch.from_numpy(encoding.types) for encoding in encodings] if with_types else [],
        skipped_id,
    )
