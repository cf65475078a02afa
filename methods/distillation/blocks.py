"""Transformer blocks whose attention logits can be mixed with a map."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor, nn

from benchmark.tasks.translation.settings import Shape

States = Float[Tensor, "batch token hidden"]
Logits = Float[Tensor, "batch head query key"]
Visible = Bool[Tensor, "#batch 1 #query key"]
OPERATORS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    # The softmax ignores the shift. With it, a constant row changes nothing even in the last bit.
    "add": lambda logits, rows: logits + (rows - rows.amax(dim=-1, keepdim=True)),
    "multiply": lambda logits, rows: logits * rows,
    "average": lambda logits, rows: (logits + rows) / 2,
    "replace": lambda logits, rows: rows.expand_as(logits),
}


@dataclass(frozen=True)
class Injection:
    """Mixes maps into attention logits by one of the `OPERATORS`. Query t gets row t, or zeros if there is none."""

    maps: Float[Tensor, "batch row key"]
    operator: str
    every: int = 1
    """1 mixes into every head, and 2 into heads 0, 2, 4 and so on."""

    def __call__(self, logits: Logits) -> Logits:
        rows = F.pad(self.maps, (0, 0, 0, logits.shape[2] - self.maps.shape[1]))  # a negative amount cuts
        mixed = OPERATORS[self.operator](logits, rows[:, None])
        if self.every == 1:
            return mixed
        is_chosen = torch.arange(logits.shape[1], device=logits.device) % self.every == 0
        return torch.where(is_chosen[:, None, None], mixed, logits)


class KeysValues(NamedTuple):
    """The keys and values that an attention layer attends to."""

    keys: Float[Tensor, "batch head key width"]
    values: Float[Tensor, "batch head key width"]

    def select(self, rows: Tensor) -> "KeysValues":
        return KeysValues(self.keys[rows], self.values[rows])


class Attention(nn.Module):
    """Multi-head attention, with keys and values made apart so that decoding can cache them."""

    def __init__(self, hidden: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.output = nn.Linear(hidden, hidden), nn.Linear(hidden, hidden)
        self.key_value = nn.Linear(hidden, 2 * hidden)

    def keys_values(self, states: States, earlier: KeysValues | None = None) -> KeysValues:
        """Return the keys and values of `states`, appended to any `earlier` ones."""
        parts = self.key_value(states).unflatten(2, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if earlier is None:
            return KeysValues(*parts.contiguous())
        return KeysValues(*(torch.cat(pair, dim=2) for pair in zip(earlier, parts, strict=True)))

    def forward(
        self, states: States, attended: KeysValues, visible: Visible, injection: Injection | None = None
    ) -> tuple[States, Logits]:
        """Return the output and the attention weights. `visible` marks the keys that each query may attend to."""
        queries = self.query(states).unflatten(2, (self.heads, -1)).transpose(1, 2)
        logits = queries * queries.shape[-1] ** -0.5 @ attended.keys.mT
        if injection:
            logits = injection(logits)
        # The mask comes after the operator, or `multiply` and `replace` would undo it.
        weights = logits.masked_fill(~visible, -torch.inf).softmax(dim=-1)
        return self.output((weights @ attended.values).transpose(1, 2).flatten(2)), weights


class Block(nn.Module):
    """Self-attention, then cross-attention if `crosses`, then a feed-forward layer of four times the width."""

    def __init__(self, shape: Shape, activation: str, dropout: float, *, norm_first: bool, crosses: bool) -> None:
        super().__init__()
        hidden = shape.hidden
        self.activation = getattr(F, activation)
        self.dropout = nn.Dropout(dropout)
        self.norm_first = norm_first
        self.own = Attention(hidden, shape.heads)  # self-attention; stored weights have this name
        self.cross = Attention(hidden, shape.heads) if crosses else None
        self.up, self.down = nn.Linear(hidden, 4 * hidden), nn.Linear(4 * hidden, hidden)
        self.norms = nn.ModuleList(nn.LayerNorm(hidden) for _ in range(3 if crosses else 2))

    def attend(
        self, states: States, visible: Visible, injection: Injection | None = None, earlier: KeysValues | None = None
    ) -> tuple[States, KeysValues]:
        """Apply self-attention. Return the new states, and the keys and values so far, which follow any `earlier`."""
        normed = self._before(0, states)
        attended = self.own.keys_values(normed, earlier)
        return self._after(0, states, self.own(normed, attended, visible, injection)[0]), attended

    def cross_attend(
        self, states: States, source: KeysValues, visible: Visible, injection: Injection | None
    ) -> tuple[States, Logits]:
        """Attend to the source. Return the new states, and the attention weights."""
        assert self.cross is not None
        change, weights = self.cross(self._before(1, states), source, visible, injection)
        return self._after(1, states, change), weights

    def feed_forward(self, states: States) -> States:
        return self._after(-1, states, self.down(self.activation(self.up(self._before(-1, states)))))

    def forward(self, states: States, visible: Visible, injection: Injection | None = None) -> States:
        return self.feed_forward(self.attend(states, visible, injection)[0])

    def _before(self, index: int, states: States) -> States:
        """Return the input of sublayer `index`."""
        return self.norms[index](states) if self.norm_first else states

    def _after(self, index: int, states: States, change: States) -> States:
        """Add the output of sublayer `index` to the states."""
        states = states + self.dropout(change)
        return states if self.norm_first else self.norms[index](states)


def causal(queries: int, keys: int, device: torch.device) -> Visible:
    """Return the mask that lets each query see the keys up to itself. The queries are the last of the `keys`."""
    return torch.ones(1, 1, queries, keys, dtype=torch.bool, device=device).tril(keys - queries)
