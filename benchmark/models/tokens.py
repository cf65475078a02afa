"""Tokenised texts, their padded batches, and the ids that replace removed tokens."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from benchmark.errors import UserError
from benchmark.runtime.batching import Rows

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Tokenizer: TypeAlias = "PreTrainedTokenizerBase"
Ids = Int[Tensor, "batch token"]
Mask = Bool[Tensor, "batch token"]


class Batch(NamedTuple):
    """Token ids that are padded to one length."""

    ids: Ids
    mask: Mask
    """False at padding."""
    content: Mask
    """True at the text's own tokens: those that are neither special nor part of the prompt."""
    types: Ids | None = None
    """Token type ids, if the tokenizer gives any."""

    def without_trailing(self, token: int | None) -> "Batch":
        """Return the batch with any run of `token` at a row's end masked. Each row keeps at least one position."""
        if token is None:
            return self
        is_before_run = (self.mask & (self.ids != token)).flip(1).cumsum(dim=1).flip(1) > 0
        return self._replace(mask=self.mask & (is_before_run | (self.mask.cumsum(dim=1) == 1)))


@dataclass(frozen=True)
class Tokenized:
    """Texts as token ids, not yet padded. Each list has one entry for each text."""

    ids: list[Int[Tensor, "token"]]
    content: list[Bool[Tensor, "token"]]
    """True at the text's own tokens: those that are neither special nor part of the prompt."""
    shortened: int
    """How many texts were truncated."""
    pad_id: int
    spans: list[Int[np.ndarray, "token 2"]] = field(default_factory=list)
    """Each token's start and end in the characters of its text. Empty unless they were asked for."""
    types: list[Int[Tensor, "token"]] = field(default_factory=list)
    """Token type ids. Empty if the tokenizer gives none."""
    skipped_id: int | None = None
    """The id that a decoder's head takes for padding, and so skips at the end of a text."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def lengths(self) -> list[int]:
        return [len(ids) for ids in self.ids]

    def select(self, rows: Iterable[int]) -> "Tokenized":
        """Return the texts with these indices, in that order."""
        rows = list(rows)
        chosen: dict[str, Any] = {}
        for name in ("ids", "content", "spans", "types"):
            if column := getattr(self, name):
                chosen[name] = [column[row] for row in rows]
        return replace(self, **chosen)

    def batch(self, rows: Rows | list[int], device: torch.device) -> Batch:
        """Return these texts as a batch that is padded on the right."""

        def padded(values: Sequence[Tensor], padding: int = 0) -> Tensor:
            return pad_sequence([values[row] for row in rows], batch_first=True, padding_value=padding).to(device)

        ids = padded(self.ids, self.pad_id)
        # The mask comes from the lengths, since a text may itself contain the padding token.
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(self.ids[row]) for row in rows])[:, None]
        types = padded(self.types) if self.types else None
        return Batch(ids, mask.to(device), padded(self.content), types).without_trailing(self.skipped_id)


class BatchParts:
    """A batch split into parts that a model's own `forward` can take: padded on the right, or not padded at all.

    `indices` holds each part as an index into the batch's first two axes.

    Args:
        mask: The batch's mask.
        groups: A number for each row. Only rows with the same number share a part.
        padded: Whether a part may hold padding. If not, each length gets a part of its own.
    """

    def __init__(self, mask: Mask, groups: Int[Tensor, "batch"], *, padded: bool) -> None:
        self.mask = mask
        self.indices: list[Any] = []
        lengths, width = mask.sum(dim=1), mask.shape[1]
        keys = groups if padded else groups * (width + 1) + lengths
        has_right_form = (mask[:, :-1] >= mask[:, 1:]).all() if padded else mask.all()
        self.is_whole = bool((keys == keys[0]).all() & has_right_form)
        if self.is_whole:
            self.indices.append(slice(None))
            return
        columns = (~mask).long().argsort(dim=1, stable=True)  # the real tokens first
        for key in keys.unique():
            rows = (keys == key).nonzero()
            length = width if padded else int(lengths[rows[0]])
            self.indices.append((rows, columns[rows[:, 0], :length]))

    def join(self, values: Sequence[Tensor], token_axes: int) -> Tensor:
        """Return one tensor for the batch, from one for each part. After the first, `token_axes` axes are tokens."""
        if self.is_whole:
            return values[0]
        batch, width = self.mask.shape
        whole = values[0].new_zeros(batch, *[width] * token_axes, *values[0].shape[1 + token_axes :])
        for (rows, columns), value in zip(self.indices, values, strict=True):
            by_row = (rows[:, 0],)
            by_token_pair = (rows[..., None], columns[..., None], columns[:, None])
            whole = torch.index_put(whole, (by_row, (rows, columns), by_token_pair)[token_axes], value)
        return whole


def require_embedded(ids: Ids, tokenizer: Tokenizer, vocabulary: int) -> None:
    """Raise if an id lies past the model's `vocabulary` embeddings. 0 stands for an unknown number."""
    if not vocabulary:
        return
    largest = int(ids.max())
    if largest >= vocabulary:
        raise UserError(
            f"The tokenizer has the token {tokenizer.convert_ids_to_tokens(largest)!r} (id {largest}), but the "
            f"model embeds only {vocabulary} tokens. Save the model with the tokenizer that it was trained with, or "
            "call resize_token_embeddings and train it."
        )


def padding_id(tokenizer: Tokenizer) -> int:
    """Return the id of the padding token, else of the end-of-text token, else 0. Padding is masked, so any id does."""
    return next(token for token in (tokenizer.pad_token_id, tokenizer.eos_token_id, 0) if token is not None)


def replacement_id(tokenizer: Tokenizer, name: str, *, causal: bool = False) -> int | None:
    """Return the id that a metric or a search puts in place of a removed token, or None to delete the token.

    `name` is `pad`, `mask`, `unk`, `delete` or a token of the vocabulary. The first three also mean deletion where they
    would carry meaning: in a `causal` model, which reads every token as text, and where the token doubles as a start
    or end marker.
    """
    if name == "delete":
        return None
    if name in ("pad", "mask", "unk"):
        token = getattr(tokenizer, f"{name}_token_id")
        markers = [getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos", "cls", "sep")]
        return None if causal or token in markers else token
    token = tokenizer.convert_tokens_to_ids(name)
    if not isinstance(token, int) or tokenizer.convert_ids_to_tokens(token) != name:
        raise UserError(
            f"Cannot replace tokens by '{name}': it is not pad, mask, unk or delete, nor in the model's vocabulary."
        )
    return token


def baseline_id(tokenizer: Tokenizer, name: str, *, causal: bool = False) -> int | None:
    """Return the id that a method puts in place of a removed token, or None to delete the token.

    The arguments are those of `replacement_id`. Where that falls back to deletion, this falls back to another blank
    token: in a decoder, a space. Gradient methods cannot delete, so methods that did would have an unfair advantage
    under metrics that delete too.
    """
    token = replacement_id(tokenizer, name, causal=causal)
    if token is not None or name == "delete":
        return token
    spaces = [own for own in tokenizer.encode(" ", add_special_tokens=False) if own not in tokenizer.all_special_ids]
    blanks = [replacement_id(tokenizer, "pad", causal=causal), *spaces, replacement_id(tokenizer, "unk")]
    return next((blank for blank in blanks if blank is not None), None)


def path_start_id(tokenizer: Tokenizer, name: str, *, causal: bool = False) -> int:
    """Return the id at which a path of integrated gradients starts: that of `baseline_id`, which may not be None."""
    token = baseline_id(tokenizer, name, causal=causal)
    if token is None:
        raise UserError(
            "The tokenizer has no space or other blank token to start from. Set method.baseline to a token."
        )
    return token
