"""From texts to padded token ids, with a decoder's prompt and label tokens."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from benchmark.core.batching import Rows
from benchmark.core.errors import InapplicableError, require
from benchmark.tasks.classification.corpus import PAIR

TEXTS_PER_CALL = 1000
Text = str | tuple[str, str]


class Batch(NamedTuple):
    ids: Int[Tensor, "batch token"]
    mask: Bool[Tensor, "batch token"]
    content: Bool[Tensor, "batch token"]
    """The text's own tokens: neither special nor part of the prompt."""


@dataclass(frozen=True)
class Tokenized:
    ids: list[Int[Tensor, "token"]]
    content: list[Bool[Tensor, "token"]]
    shortened: int
    pad_id: int
    spans: list[Int[np.ndarray, "token 2"]] = field(default_factory=list)
    """Each token's characters in its text, if they were asked for."""

    def __len__(self) -> int:
        return len(self.ids)

    def select(self, rows: Iterable[int]) -> "Tokenized":
        rows = list(rows)
        spans = [self.spans[row] for row in rows] if self.spans else []
        return replace(self, ids=[self.ids[r] for r in rows], content=[self.content[r] for r in rows], spans=spans)

    @property
    def lengths(self) -> list[int]:
        return [len(ids) for ids in self.ids]

    def batch(self, rows: Rows, device: torch.device) -> Batch:
        """Pad on the right. The mask comes from lengths, since a text may itself contain the padding token."""
        ids = pad_sequence([self.ids[row] for row in rows], batch_first=True, padding_value=self.pad_id)
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(self.ids[row]) for row in rows])[:, None]
        content = pad_sequence([self.content[row] for row in rows], batch_first=True)
        return Batch(ids.to(device), mask.to(device), content.to(device))


def options_prompt(class_names: Sequence[str]) -> str:
    """Return what follows the text for a decoder, which answers with a class's number."""
    return "\n\nOPTIONS:\n" + "".join(f"{index}({name})\n" for index, name in enumerate(class_names))


def label_tokens(tokenizer: Any, classes: int) -> list[int]:
    """Return each class number's last token: SentencePiece may put a space piece before it."""
    tokens = [tokenizer.encode(str(index), add_special_tokens=False)[-1] for index in range(classes)]
    for index, token in enumerate(tokens):
        if (first := tokens.index(token)) != index:
            raise InapplicableError(
                f"This tokenizer ends the labels {first} and {index} in the same token, so the model cannot tell "
                "them apart. Use an encoder, at most 10 classes, or model.decoder_head=classification."
            )
    return tokens


def padding_id(tokenizer: Any) -> int:
    """Return the padding token, else the end-of-text token, else 0. Padding is masked, so any stand-in does."""
    return next(token for token in (tokenizer.pad_token_id, tokenizer.eos_token_id, 0) if token is not None)


def replacement_id(tokenizer: Any, name: str) -> int | None:
    """Return the id that stands in for a removed token, or None to delete it.

    `name` is `pad`, `mask`, `unk`, `delete` or a token. A tokenizer that lacks the named token gives its padding.
    """
    if name == "delete":
        return None
    if name in ("pad", "mask", "unk"):
        own = getattr(tokenizer, f"{name}_token_id")
        return padding_id(tokenizer) if own is None else own
    token = tokenizer.convert_tokens_to_ids(name)
    require(
        token is not None and tokenizer.convert_ids_to_tokens(token) == name,
        f"Cannot replace tokens by '{name}': it is not pad, mask, unk or delete, nor in the model's vocabulary.",
    )
    return token


def joined(texts: Iterable[Text]) -> list[str]:
    require(not isinstance(texts, str), "Pass a list of texts, not one string.")
    return [text if isinstance(text, str) else PAIR.join(text) for text in texts]


def tokenize(
    tokenizer: Any,
    texts: Sequence[str],
    prompt: str,
    limit: int,
    *,
    with_spans: bool = False,
    unread: int | None = None,
) -> Tokenized:
    """Tokenize each text with `prompt` after it. Past `limit` the text loses its end; the other tokens stay.

    Of a pair, the longer text loses its end first. A closing special token with the id `unread` is left out.
    """
    all_ids, all_content, all_spans, shortened = [], [], [], 0
    for start in range(0, len(texts), TEXTS_PER_CALL):
        chunk = texts[start : start + TEXTS_PER_CALL]
        for text, (ids, ordinary, spans) in zip(chunk, _encode(tokenizer, chunk, prompt), strict=True):
            # A token that spans the text's end and the prompt's start, as Llama 3's ".\n\n", belongs to the prompt.
            content = ordinary & (spans[:, 0] < len(text)) & (spans[:, 1] <= len(text))
            keep = np.ones(len(ids), dtype=bool)
            # The answer follows a prompt directly, so a closing end-of-text token goes.
            if ordinary.any() and (prompt or ids[-1] == unread):
                keep[np.flatnonzero(ordinary)[-1] + 1 :] = False
            if (excess := keep.sum() - limit) > 0:
                needed = keep.sum() - content.sum()
                require(
                    needed < limit,
                    f"A limit of {limit} tokens leaves no room for the text beside {needed} special and prompt "
                    "tokens. Raise model.max_length.",
                )
                keep[_from_the_start(content, spans, text.find(PAIR))[-excess:]] = False
                shortened += 1
            all_ids.append(torch.from_numpy(ids[keep]))
            all_content.append(torch.from_numpy(content[keep]))
            if with_spans:
                all_spans.append(spans[keep])
    return Tokenized(all_ids, all_content, shortened, padding_id(tokenizer), all_spans)


def _encode(tokenizer: Any, texts: Sequence[str], prompt: str) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each text's ids, which of them are not special, and their characters in the text."""
    # Before a prompt, a pair is one text with a blank line in it. Otherwise it has the tokenizer's own template.
    blank = "\n" * len(PAIR)
    parts = [[text.replace(PAIR, blank) + prompt] if prompt else text.split(PAIR, 1) for text in texts]
    encoded = tokenizer(
        [own[0] if len(own) == 1 else tuple(own) for own in parts],
        truncation=False,
        padding=False,
        return_offsets_mapping=True,
        return_special_tokens_mask=True,
        verbose=False,
    )
    for row, own in enumerate(parts):
        spans = np.array(encoded["offset_mapping"][row], dtype=np.int32).reshape(-1, 2)
        if len(own) > 1:
            spans[np.array(encoded.sequence_ids(row)) == 1] += len(own[0]) + len(PAIR)
        ids, special = encoded["input_ids"][row], encoded["special_tokens_mask"][row]
        yield np.array(ids, dtype=np.int64), ~np.array(special, dtype=bool), spans


def _from_the_start(content: np.ndarray, spans: np.ndarray, border: int) -> np.ndarray:
    """Return the content positions, ordered by how far each lies into its own text."""
    positions = np.flatnonzero(content)
    in_first = int((spans[positions, 0] < border).sum())
    depths = np.concatenate([np.arange(in_first), np.arange(len(positions) - in_first)])
    return positions[np.argsort(depths, kind="stable")]
