"""Tokenised texts, their padded batches, and the tokens that stand in for removed ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from benchmark.errors import UserError, require
from benchmark.runtime.batching import Rows

Ids = Int[Tensor, "batch token"]
Mask = Bool[Tensor, "batch token"]


class _Batch(NamedTuple):
    ids: Ids
    mask: Mask
    content: Mask
    """The text's own tokens: neither special nor part of the prompt."""


class Batch(_Batch):
    """Unpacks as `ids, mask, content`. `types` holds the token type ids, if the tokenizer gives any."""

    types: Ids | None = None

    def with_types(self, types: Ids | None) -> Self:
        self.types = types
        return self

    def _replace(self, **changes: Any) -> Self:
        return super()._replace(**changes).with_types(self.types)

    def without_closing(self, token: int | None) -> Self:
        """Mask a run of `token` at each row's end. A row of nothing else keeps its first position."""
        if token is None:
            return self
        is_followed = (self.mask & (self.ids != token)).flip(1).cumsum(dim=1).flip(1) > 0
        return self._replace(mask=self.mask & (is_followed | (self.mask.cumsum(dim=1) == 1)))


@dataclass(frozen=True)
class Tokenized:
    ids: list[Int[Tensor, "token"]]
    content: list[Bool[Tensor, "token"]]
    shortened: int
    pad_id: int
    spans: list[Int[np.ndarray, "token 2"]] = field(default_factory=list)
    """Each token's characters in its text, if they were asked for."""
    types: list[Int[Tensor, "token"]] = field(default_factory=list)
    """Token type ids, if the tokenizer gives any."""
    unread: int | None = None
    """The id that the model's head passes over at the end of a text."""

    def __len__(self) -> int:
        return len(self.ids)

    def select(self, rows: Iterable[int]) -> "Tokenized":
        rows = list(rows)
        columns = {name: values for name in ("ids", "content", "spans", "types") if (values := getattr(self, name))}
        chosen: dict[str, Any] = {name: [values[row] for row in rows] for name, values in columns.items()}
        return replace(self, **chosen)

    @property
    def lengths(self) -> list[int]:
        return [len(ids) for ids in self.ids]

    def batch(self, rows: Rows | list[int], device: torch.device) -> Batch:
        """Pad on the right. The mask comes from lengths, since a text may itself contain the padding token."""

        def padded(values: Sequence[Tensor], padding: int = 0) -> Tensor:
            return pad_sequence([values[row] for row in rows], batch_first=True, padding_value=padding).to(device)

        ids = padded(self.ids, self.pad_id)
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(self.ids[row]) for row in rows])[:, None]
        batch = Batch(ids, mask.to(device), padded(self.content)).with_types(padded(self.types) if self.types else None)
        return batch.without_closing(self.unread)


def padding_id(tokenizer: Any) -> int:
    """Return the padding token, else the end-of-text token, else 0. Padding is masked, so any stand-in does."""
    return next(token for token in (tokenizer.pad_token_id, tokenizer.eos_token_id, 0) if token is not None)


def replacement_id(tokenizer: Any, name: str, *, causal: bool = False) -> int | None:
    """Return the id that a metric or a search puts for a removed token, or None to delete it.

    `name` is `pad`, `mask`, `unk`, `delete` or a token. The first three delete too where they would say something: in a
    `causal` model, which reads every token as text, and where the tokenizer has no token for that role alone.
    """
    if name == "delete":
        return None
    if name in ("pad", "mask", "unk"):
        token = getattr(tokenizer, f"{name}_token_id")
        borders = [getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos", "cls", "sep")]
        return None if causal or token in borders else token
    token = tokenizer.convert_tokens_to_ids(name)
    require(
        token is not None and tokenizer.convert_ids_to_tokens(token) == name,
        f"Cannot replace tokens by '{name}': it is not pad, mask, unk or delete, nor in the model's vocabulary.",
    )
    return token


def baseline_id(tokenizer: Any, name: str, *, causal: bool = False) -> int | None:
    """Return the id that a method puts for a removed token, or None to delete it.

    Where the metrics would delete for want of `pad`, `mask` or `unk`, a method takes another blank: in a decoder a
    space. A gradient's path cannot delete, so methods that did would be the only ones to share the metrics' removal.
    """
    if (token := replacement_id(tokenizer, name, causal=causal)) is not None or name == "delete":
        return token
    spaces = [at for at in tokenizer.encode(" ", add_special_tokens=False) if at not in tokenizer.all_special_ids]
    blanks = [replacement_id(tokenizer, "pad", causal=causal), *spaces, replacement_id(tokenizer, "unk")]
    return next((token for token in blanks if token is not None), None)


def path_start_id(tokenizer: Any, name: str, *, causal: bool = False) -> int:
    """Return the id of the baseline at which a gradient's path starts."""
    if (token := baseline_id(tokenizer, name, causal=causal)) is None:
        raise UserError(
            "The tokenizer has no space or other blank token to start from. Set method.baseline to a token."
        )
    return token
