"""A template turns a text into ids and a content mask: the tokenizer's own for a text or a pair, or our prompt."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Int

from benchmark.errors import UserError, require
from benchmark.models import PAIR
from benchmark.models.tokens import Tokenized, padding_id
from benchmark.models.words import WORD

TEXTS_PER_CALL = 1000
Text = str | tuple[str, str]


class Encoding(NamedTuple):
    ids: Int[np.ndarray, "token"]
    content: Bool[np.ndarray, "token"]
    spans: Int[np.ndarray, "token 2"]
    types: Int[np.ndarray, "token"]

    def only(self, kept: Any) -> "Encoding":
        return Encoding(*(column[kept] for column in self))


def options_prompt(class_names: Sequence[str]) -> str:
    """Return what follows the text for a decoder, which answers with a class's number."""
    return "\n\nOPTIONS:\n" + "".join(f"{index}({name})\n" for index, name in enumerate(class_names))


def joined(texts: Iterable[Text]) -> list[str]:
    """Return each text, or both texts of a pair, as one string."""
    require(not isinstance(texts, str), "Pass a list of texts, not one string.")
    listed = _as_list(texts)
    for row, text in enumerate(listed):
        if not isinstance(text, str) and not _is_tuple_of_texts(text, 2):
            raise UserError(f"Item {row} is neither a text nor a pair of texts: {text!r:.60}.")
    return [text if isinstance(text, str) else PAIR.join(text) for text in listed]


def tokenize(
    tokenizer: Any,
    texts: Sequence[str],
    prompt: str,
    limit: int,
    *,
    with_spans: bool = False,
    unread: int | None = None,
) -> Tokenized:
    """Tokenize each text, with `prompt` after it, into at most `limit` tokens.

    A long text is cut on the tokenizer's `truncation_side`, and special and prompt tokens stay. A closing special
    token with the id `unread` is left out.
    """
    encodings, shortened = [], 0
    for start in range(0, len(texts), TEXTS_PER_CALL):
        chunk = texts[start : start + TEXTS_PER_CALL]
        # Before a prompt, a pair is one text with a blank line in it.
        filled = [text.replace(PAIR, "\n" * len(PAIR)) + prompt for text in chunk] if prompt else chunk
        for text, encoding in zip(chunk, _encode(tokenizer, filled, with_spans or bool(prompt)), strict=True):
            encoding = _before_prompt(encoding, text) if prompt else encoding
            if len(encoding.ids) > limit:
                needed, shortened = int((~encoding.content).sum()), shortened + 1
                require(
                    needed < limit,
                    f"A limit of {limit} tokens leaves no room for the text beside {needed} special and prompt "
                    "tokens. Raise model.max_length.",
                )
                if prompt:
                    encoding = cut_content(encoding, text, limit, tokenizer.truncation_side)
                else:
                    (encoding,) = _encode(tokenizer, [text], with_spans, limit)
            is_closed = encoding.content.any() and not encoding.content[-1] and encoding.ids[-1] == unread
            encodings.append(encoding.only(slice(-1)) if is_closed else encoding)
    has_types = not prompt and "token_type_ids" in tokenizer.model_input_names
    return Tokenized(
        [torch.from_numpy(encoding.ids) for encoding in encodings],
        [torch.from_numpy(encoding.content) for encoding in encodings],
        shortened,
        padding_id(tokenizer),
        [encoding.spans for encoding in encodings if with_spans],
        [torch.from_numpy(encoding.types) for encoding in encodings if has_types],
        unread,
    )


def _encode(tokenizer: Any, texts: Sequence[str], with_spans: bool, limit: int | None = None) -> list[Encoding]:
    """Call the tokenizer, which shortens to `limit` by its own rules."""
    parts = [text.split(PAIR, 1) for text in texts]
    encoded = tokenizer(
        [sides[0] if len(sides) == 1 else tuple(sides) for sides in parts],
        truncation=limit is not None,
        max_length=limit,
        padding=False,
        return_offsets_mapping=with_spans and tokenizer.is_fast,
        return_special_tokens_mask=True,
        verbose=False,
    )
    encodings = []
    for row, sides in enumerate(parts):
        ids = np.array(encoded["input_ids"][row], dtype=np.int64)
        content = ~np.array(encoded["special_tokens_mask"][row], dtype=bool)
        types = np.array(encoded["token_type_ids"][row] if "token_type_ids" in encoded else 0 * ids, dtype=np.int64)
        require(ids.shape == content.shape == types.shape, f"{type(tokenizer).__name__} is no tokenizer of plain text.")
        spans = np.zeros((len(ids), 2), dtype=np.int32)
        if with_spans and tokenizer.is_fast:
            spans[:] = np.reshape(encoded["offset_mapping"][row], (-1, 2))
            spans[np.array(encoded.sequence_ids(row)) == 1] += len(sides[0]) + len(PAIR)
        elif with_spans:
            spans[content] = _spans_by_word(tokenizer, sides, int(content.sum()))
        encodings.append(Encoding(ids, content, spans, types))
    return encodings


def _spans_by_word(tokenizer: Any, sides: list[str], kept: int) -> Int[np.ndarray, "content 2"]:
    """Give each token the span of its word, for a tokenizer written in Python, which reports no offsets."""
    all_spans = []
    for side, offset in zip(sides, (0, len(sides[0]) + len(PAIR)), strict=False):
        words = [match.span() for match in WORD.finditer(side)] or [(0, len(side))]
        # A word has the tokens that it adds to the word before it, so that the space between them counts.
        counts = [
            len(tokenizer.tokenize(side[start:end])) - len(tokenizer.tokenize(side[start:middle]))
            for (start, middle), (_, end) in pairwise([(0, 0), *words])
        ]
        owners = np.searchsorted(np.cumsum(counts), np.arange(len(tokenizer.tokenize(side))), side="right")
        all_spans.append((np.array(words)[owners.clip(max=len(words) - 1)] + offset).tolist())
    if (excess := sum(map(len, all_spans)) - kept) > 0:
        all_spans = tokenizer.truncate_sequences(*all_spans, num_tokens_to_remove=excess)[: len(sides)]
    spans = np.array([span for side in all_spans for span in side]).reshape(-1, 2)
    require(
        len(spans) == kept, f"The tokenizer {type(tokenizer).__name__} does not tell where its tokens lie in a text."
    )
    return spans


def _before_prompt(encoding: Encoding, text: str) -> Encoding:
    """Tell the text from the prompt. The answer follows a prompt directly, so a closing end-of-text token goes."""
    encoding = encoding.only(slice(np.flatnonzero(encoding.content)[-1] + 1))
    # A token that spans the text's end and the prompt's start, as Llama 3's ".\n\n", belongs to the prompt.
    starts, ends = encoding.spans.T
    return encoding._replace(content=encoding.content & (starts < len(text)) & (ends <= len(text)))


def cut_content(encoding: Encoding, text: str, limit: int, side: str) -> Encoding:
    """Drop content until `limit` tokens are left. Of a pair, the longer text is cut first."""
    positions = np.flatnonzero(encoding.content)
    is_first = encoding.spans[positions, 0] < text.find(PAIR)
    depths = np.empty(len(positions), dtype=int)
    for of_one_text in (is_first, ~is_first):
        depths[of_one_text] = np.arange(of_one_text.sum())[:: 1 if side == "right" else -1]
    dropped = positions[np.argsort(depths, kind="stable")][limit - len(encoding.ids) :]
    return encoding.only(np.delete(np.arange(len(encoding.ids)), dropped))


def checked_texts(texts: Any) -> list[Any]:
    """Return one text, or any iterable of texts, pairs or triples, as a list."""
    listed = [texts] if isinstance(texts, str) else _as_list(texts)
    for row, text in enumerate(listed):
        if not _is_tuple_of_texts(text, 2, 3) and not (isinstance(text, str) and text.strip()):
            raise UserError(f"Item {row} is neither a text nor a pair of texts: {text!r:.60}.")
    return listed


def _as_list(texts: Any) -> list[Any]:
    """A table or a dict is refused, as its items would be the names of its columns."""
    is_table = isinstance(texts, Mapping) or hasattr(texts, "columns")
    require(
        isinstance(texts, Iterable) and not is_table,
        f"Pass a list of texts{', such as one column' * is_table}, not a {type(texts).__name__}.",
    )
    return [text.tolist() if isinstance(text, np.ndarray) else text for text in texts]


def _is_tuple_of_texts(item: Any, *lengths: int) -> bool:
    return isinstance(item, tuple | list) and len(item) in lengths and all(isinstance(part, str) for part in item)
