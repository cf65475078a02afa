"""Packing: a batch's tokens laid end to end as one row, so that neither padding nor a shared start is computed.

A *slot* is a place in that row. All of a block but its attention treats each token alone, so the model's own `forward`
runs on the slots as they are. Its attention comes here, through transformers' interfaces, and we hand it on to the
model's own kernel under the model's own mask. So windows, soft caps and sinks stay what they were.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from benchmark.models.tokens import Mask

PACKED = "glassbench_packed"  # the name under which transformers knows our attention
MOST_PADDED = 1.5  # tokens for each slot, up to which attention runs on the padded batch
FEWEST_QUERIES, MOST_QUERIES = 192, 1024  # of a chunk. A GPU always takes the most, since each call costs it time
MOST_KEPT_ENTRIES = 2**22  # of all chunks' masks. Larger ones are made anew in each block
Heads = Float[Tensor, "batch head token channel"]
Attended = Float[Tensor, "batch token head channel"]
Attend = Callable[..., Attended]
"""Takes an attention module, its queries, keys and values, its `Pattern`, and the options for its kernel."""

_attend: ContextVar[Attend] = ContextVar("attend")


class Pattern:
    """What a model gets in place of an attention mask: the options with which it has asked for one."""

    def __init__(self, **options: Any) -> None:
        self.options = options


AttentionMaskInterface.register(PACKED, Pattern)
AttentionInterface.register(PACKED, lambda *arguments, **options: (_attend.get()(*arguments, **options), None))


@contextmanager
def attending(config: Any, attend: Attend) -> Iterator[None]:
    """Have the model with this config call `attend` in place of its attention kernel, and make no masks."""
    implementation = config._attn_implementation
    config._attn_implementation = PACKED
    token = _attend.set(attend)
    try:
        yield
    finally:
        _attend.reset(token)
        config._attn_implementation = implementation


def own_value(_module: nn.Module, query: Heads, _key: Heads, value: Heads, *_: Any, **__: Any) -> Attended:
    """Attend as if each token were alone, which returns its own value."""
    return value.repeat_interleave(query.shape[1] // value.shape[1], dim=1).transpose(1, 2)


@dataclass
class SharedStart:
    """What one batch leaves to the next: the first tokens of its last row, with their keys and values in each block."""

    constant: int = 0
    """How many first tokens need no gradient. No others are shared in a pass with gradients."""
    wanted: int = 0
    """How many tokens the next batch can use."""
    tokens: Tensor | None = None
    keys_and_values: dict[nn.Module, tuple[Heads, Heads]] = field(default_factory=dict)


def sorted_by_start(rows: Sequence[Int[Tensor, "token"]]) -> tuple[Int[np.ndarray, "row"], Int[np.ndarray, "row"]]:
    """Return an order in which rows that start alike are neighbours, and the tokens that each shares with the last."""
    arrays = [row.numpy() for row in rows]
    order = sorted(range(len(rows)), key=lambda row: arrays[row].astype(np.int32).tobytes())
    shared = np.zeros(len(rows), dtype=int)
    for place in range(1, len(rows)):
        above, row = arrays[order[place - 1]], arrays[order[place]]
        shared[place] = np.append(above[: len(row)] != row[: len(above)], True).argmax()
    return np.array(order, dtype=int), shared


class _Chunk(NamedTuple):
    """Neighbouring slots, and all keys that they may see: their own, and those before the first one in its row."""

    queries: slice
    keys: Int[Tensor, "key"]
    key_positions: Int[Tensor, "key"]


class Packing:
    """The slots in which the tokens of a batch are computed, and attention among them.

    In a decoder, a row shares the slots of the row above for as long as their tokens are the same, and the first row
    shares those of `start`.

    Args:
        tokens: Ids or states, padded on the right.
        mask: False at padding.
        read: True at the tokens whose output is read. Each gets a slot of its own.
        start: What the last batch has left, and what this one is to leave. None shares nothing, as an encoder needs.
        kernel: The name of the model's attention implementation.
    """

    def __init__(self, tokens: Tensor, mask: Mask, read: Mask, start: SharedStart | None, kernel: str) -> None:
        self.mask = mask
        self.start = start
        self.kernel = kernel
        self._tokens = tokens.detach().reshape(*mask.shape, -1)
        self._masks: dict[tuple[Pattern, int], Tensor | None] = {}
        is_same = torch.zeros_like(mask)
        if start is not None:
            is_same[1:] = (self._tokens[1:] == self._tokens[:-1]).all(dim=2) & mask[:-1]
            if start.tokens is not None and start.tokens.shape[1] == self._tokens.shape[2]:
                length = min(len(start.tokens), mask.shape[1])
                is_same[0, :length] = (self._tokens[0, :length] == start.tokens[:length]).all(dim=1)
            if tokens.requires_grad:  # equal states get different gradients in different rows
                is_same[:, start.constant :] = False
            start.tokens = None  # until this pass has ended
        is_shared = (is_same & mask & ~read).cummin(dim=1).values
        is_new = mask & ~is_shared
        self.rows, self.positions = is_new.nonzero(as_tuple=True)
        """Of each slot's token."""
        self.cached = int(is_shared[0].sum())
        """The number of tokens from `start`. Among the keys, they come before the slots."""
        numbers = (self.cached + is_new.flatten().cumsum(dim=0).view_as(mask) - 1).where(is_new, 0)
        numbers[0, : self.cached] = torch.arange(self.cached, device=mask.device)
        self.keys = numbers.cummax(dim=0).values  # the numbers only grow, so this is the last row's that has its own
        """Each token's place among the keys. Padding has any."""
        self.slots = (self.keys - self.cached).clamp(min=0)
        """Where each token is computed. Padding and the tokens from `start` name any slot."""
        self._left = self.keys[-1, : min(start.wanted, int(mask[-1].sum())) if start else 0]

    def pack(self, padded: Float[Tensor, "batch token ..."]) -> Float[Tensor, "1 slot ..."]:
        """Return the entries of the slots, as a batch of one row."""
        is_whole = len(self.rows) == self.mask.numel()
        return (padded.flatten(0, 1) if is_whole else padded[self.rows, self.positions])[None]

    def unpack(self, packed: Float[Tensor, "1 slot ..."], places: Tensor) -> Float[Tensor, "batch token ..."]:
        """Return the padded batch, given each token's place in `packed`: `slots` or `keys`."""
        is_whole = len(self.rows) == self.mask.numel()
        return (packed[0] if is_whole else packed[0].index_select(0, places.flatten())).unflatten(0, self.mask.shape)

    def attend(
        self, module: nn.Module, query: Heads, key: Heads, value: Heads, pattern: Pattern, **options: Any
    ) -> Attended:
        """Run the model's kernel on packed queries, keys and values, so that each token sees what it does alone."""
        if self.start and self.cached:
            old_key, old_value = self.start.keys_and_values[module]
            key = torch.cat([old_key[:, :, : self.cached], key], dim=2)
            value = torch.cat([old_value[:, :, : self.cached], value], dim=2)
        if self.start and len(self._left):
            self.start.keys_and_values[module] = key.detach()[:, :, self._left], value.detach()[:, :, self._left]
        eager = getattr(sys.modules[type(module).__module__], "eager_attention_forward", None)
        kernel = ALL_ATTENTION_FUNCTIONS.get(self.kernel, eager)
        if self._attends_padded(pattern):
            query = self.unpack(query.transpose(1, 2), self.slots).transpose(1, 2)
            key, value = (self.unpack(heads.transpose(1, 2), self.keys).transpose(1, 2) for heads in (key, value))
            return self.pack(kernel(module, query, key, value, self._padded_mask(pattern), **options)[0])
        attended = []
        for chunk in self._chunks:
            keys, values = key.index_select(2, chunk.keys), value.index_select(2, chunk.keys)
            mask = self._chunk_mask(pattern, chunk, query)
            attended.append(kernel(module, query[:, :, chunk.queries], keys, values, mask, **options)[0])
        return torch.cat(attended, dim=1)

    def finish(self) -> None:
        """Let the next batch use what `attend` has left for it, now that all blocks have run."""
        if self.start and len(self._left):
            self.start.tokens = self._tokens[-1, : len(self._left)].clone()

    def _attends_padded(self, pattern: Pattern) -> bool:
        """Return whether to attend in the padded batch. A decoder does if that wastes little and needs no mask."""
        length = self.mask.shape[1]
        needs_mask = self.kernel == "eager" or length >= (pattern.options.get("local_size") or length + 1)
        return self.start is None or (self.mask.numel() <= MOST_PADDED * len(self.rows) and not needs_mask)

    def _padded_mask(self, pattern: Pattern) -> Tensor | None:
        """Return the mask that the model would make for the padded batch. In a decoder no token sees the padding."""
        if (pattern, -1) not in self._masks:
            rows, length = self.mask.shape
            sizes = {"batch_size": rows, "q_length": length, "kv_length": length}
            padding = {"attention_mask": None if self.start else self.mask}
            self._masks[pattern, -1] = ALL_MASK_ATTENTION_FUNCTIONS[self.kernel](**pattern.options | sizes | padding)
        return self._masks[pattern, -1]

    def _chunk_mask(self, pattern: Pattern, chunk: _Chunk, query: Heads) -> Tensor | None:
        """Return the additive mask under which a chunk's queries see, of their own rows, what the pattern allows."""
        name = pattern, chunk.queries.start
        if name in self._masks:
            return self._masks[name]
        rows, positions = self.rows[chunk.queries, None], self.positions[chunk.queries, None]
        first = rows.new_zeros(())
        is_allowed = pattern.options["mask_function"](first, first, positions, chunk.key_positions[None])
        is_visible = is_allowed & (self.keys[rows, chunk.key_positions] == chunk.keys)
        mask = query.new_zeros(1, 1, *is_visible.shape).masked_fill_(~is_visible, -torch.inf)
        if query.requires_grad or len(self.rows) * self.mask.shape[1] <= MOST_KEPT_ENTRIES:  # autograd keeps it anyway
            self._masks[name] = mask
        return mask

    @cached_property
    def _chunks(self) -> list[_Chunk]:
        """The slots in chunks. One is the larger the more keys precede it, since those are copied for it."""
        device = self.mask.device
        rows, positions = self.rows.tolist(), self.positions.tolist()
        fewest = FEWEST_QUERIES if device.type == "cpu" else MOST_QUERIES
        chunks, first = [], 0
        while first < len(rows):
            before = positions[first]
            end = min(len(rows), first + max(fewest, min(before // 4, MOST_QUERIES)))
            keys = torch.cat([self.keys[rows[first], :before], self.cached + torch.arange(first, end, device=device)])
            key_positions = torch.cat([torch.arange(before, device=device), self.positions[first:end]])
            chunks.append(_Chunk(slice(first, end), keys, key_positions))
            first = end
        return chunks
