"""Packing: a batch's tokens laid end to end as one row, so that neither padding nor a shared prefix is computed.

A *slot* is a place in that row. All of a block but its attention treats each token alone, and so runs on the slots as
it is. For attention we unpack them to the padded batch again or, after a cached prefix, mask the one row.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor
from transformers import AttentionInterface

from benchmark.models.prefix import PrefixCache

PACKED = "glassbench_packed"  # the name under which transformers knows `_attend`
COPYING_COST = 3  # attention on padded rows takes this many times as long for a score, with its copies of the keys
MOST_SLOTS = 2048  # under one mask, whose memory grows with their square
Slots = Float[Tensor, "slot ..."]
Padded = Float[Tensor, "batch token ..."]
Kernel = Callable[..., tuple[Tensor, Any]]


@dataclass(frozen=True)
class Packing:
    """The mapping between the tokens of a padded batch and the slots in which they are computed."""

    mask: Bool[Tensor, "batch token"]
    causal: bool
    slots: Int[Tensor, "batch token"]
    """Where each token is computed. Padding names any slot."""
    sources: Int[Tensor, "slot"]
    """The first token of each slot, in the flattened batch."""
    hides_padding: bool
    """Whether some token would attend to padding without a mask."""
    _masks: dict[tuple[int | None, int], Tensor] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, states: Float[Tensor, "batch token hidden"], mask: Bool[Tensor, "batch token"], causal: bool) -> Self:
        """Return the packing of a batch.

        In a `causal` model, a row shares the slots of the row above for as long as their states are the same. It does
        not if the states need gradients, which differ from row to row.
        """
        is_shared = torch.zeros_like(mask)
        if causal and not states.requires_grad:
            is_same = (states[1:] == states[:-1]).all(dim=2) & (mask[1:] == mask[:-1])
            is_shared[1:] = is_same.cummin(dim=1).values
        is_new = mask & ~is_shared
        numbers = is_new.flatten().cumsum(dim=0).view_as(mask) - 1
        slots = numbers.where(is_new, 0).cummax(dim=0).values  # the numbers only grow, so this is the last row's own
        hides_padding = bool((mask[:, 1:] > mask[:, :-1]).any() if causal else (~mask).any())
        return cls(mask, causal, slots, is_new.flatten().nonzero()[:, 0], hides_padding)

    @property
    def is_trivial(self) -> bool:
        """Whether every position of the batch has a slot of its own."""
        return len(self.sources) == self.mask.numel()

    def pack(self, padded: Padded) -> Slots:
        flat = padded.flatten(0, 1)
        return flat if self.is_trivial else flat.index_select(0, self.sources)

    def unpack(self, packed: Slots) -> Padded:
        flat = packed if self.is_trivial else packed.index_select(0, self.slots.flatten())
        return flat.unflatten(0, self.mask.shape)

    def slots_at(self, positions: Int[Tensor, "batch"]) -> Int[Tensor, "batch"]:
        """Return the slot of one position in each row."""
        return self.slots.gather(1, positions[:, None])[:, 0]

    def visible(self, window: int | None = None, before: int = 0) -> Bool[Tensor, "batch 1 query key"] | None:
        """Return the keys that each query sees, or None if the kernel needs no mask to know that.

        `window` is the length of any sliding window. `before` keys of a cached prefix precede each row's own.
        """
        length = before + self.mask.shape[1]
        keys = F.pad(self.mask, (before, 0), value=True)[:, None, None]
        if not self.hides_padding and not before and (window is None or window >= length):
            return None
        if not self.causal:
            return keys
        positions = torch.arange(length, device=keys.device)
        distance = positions[before:, None] - positions
        return (keys & (distance >= 0) & (distance < (window or length))) | (distance == 0)  # no row may be empty

    def attends_packed(self, before: int) -> bool:
        """Return whether attending among all slots at once beats copying a prefix's `before` keys into every row."""
        slots = len(self.sources)
        rows, length = self.mask.shape
        is_quicker = slots * (before + slots) <= COPYING_COST * rows * length * (before + length)
        return is_quicker and rows > 1 and slots <= MOST_SLOTS

    def visible_slots(self, window: int | None, before: int) -> Bool[Tensor, "1 1 slot key"]:
        """As `visible` after a cached prefix, for the slots as one row: each sees the prefix and its own text."""
        if (window, before) not in self._masks:
            visible = self.visible(window, before)
            assert visible is not None
            of_prefix, of_row = self.pack(visible[:, 0]).split([before, self.mask.shape[1]], dim=1)
            row_slots = self.slots[self.sources // self.mask.shape[1]]
            of_slots = row_slots.new_zeros(len(row_slots), len(row_slots)).scatter_add_(1, row_slots, of_row.long())
            self._masks[window, before] = torch.cat([of_prefix, of_slots > 0], dim=1)[None, None]
        return self._masks[window, before]


@contextmanager
def packed_attention(config: Any) -> Iterator[Kernel]:
    """Have the blocks of the model with this config call `_attend`, and yield the kernel that they had.

    Call each block with the keywords `kernel` and `packing`, and optionally `prefix`, which it passes on.
    """
    implementation = config._attn_implementation
    config._attn_implementation = PACKED
    try:
        yield AttentionInterface()[implementation]
    finally:
        config._attn_implementation = implementation


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: None,
    *,
    packing: Packing,
    kernel: Kernel,
    prefix: PrefixCache | None = None,
    **rest: Any,
) -> tuple[Tensor, None]:
    """Run the model's own `kernel` on packed queries, keys and values, which come as 1 × head × slot × channel."""
    window = rest.get("sliding_window")
    if prefix is not None and prefix.states is not None and packing.attends_packed(prefix.length):
        key, value = prefix.prepend(module, key, value)
        return kernel(module, query, key, value, packing.visible_slots(window, prefix.length), **rest)[0], None
    query, key, value = (packing.unpack(states[0].transpose(0, 1)).transpose(1, 2) for states in (query, key, value))
    if prefix is not None:
        key, value = prefix.prepend(module, key, value)
    visible = packing.visible(window, before=key.shape[2] - query.shape[2])
    attended, _ = kernel(module, query, key, value, visible, **rest)
    return packing.pack(attended)[None], None


AttentionInterface.register(PACKED, _attend)
