"""The fast path of a population: many Transformers of one shape, run as one with a leading `model` axis.

It gives the plain `Transformer`'s logits with less work. States are computed once for each distinct prefix, and never
for padding. The first layer's queries, keys and values depend only on position and token. The last layer computes the
state of EOS alone.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import layer_norm

from benchmark.tasks.parentheses.members import Transformer
from benchmark.tasks.parentheses.strings import EOS, OPEN, PAD, VOCABULARY, Steps, is_nested, lengths_of, tokens_of

States = Float[Tensor, "model row hidden"]
"""A row for each slot before the first layer, for each node between layers, and for each string after the last."""
Logits = Float[Tensor, "model string 2"]
FixedAttention = Mapping[tuple[int, int], Float[Tensor, "model query key"]]
"""Attention patterns that replace those of some heads, by layer and head."""
SMALLEST_SHARE = 1e-15  # the least part of a softmax that can safely be scaled back up to 1 in float32


class Prefixes(NamedTuple):
    """A batch of strings as the tree of their prefixes. Under a causal mask, strings that start alike share states.

    A node is a distinct prefix, and a slot is a distinct pair of position and token. Padding has neither.
    """

    slots: Int[Tensor, "slot"]
    """Each as position × VOCABULARY + token."""
    node_slots: Int[Tensor, "node"]
    """The slot of each node's last token."""
    paths: Int[Tensor, "string position"]
    """Each string's nodes, up to the batch's longest. Beyond its end, that of its EOS repeats."""
    places: Int[Tensor, "node"]
    """A place of each node in the flattened `paths`."""
    real: Bool[Tensor, "string position"]
    """False for padding."""
    labels: Int[Tensor, "string"]
    """1 for a nested string."""

    @classmethod
    def of(cls, steps: Steps, device: torch.device) -> "Prefixes":
        """Build the tree of these strings."""
        tokens = tokens_of(steps)[:, : lengths_of(steps).max() + 2]
        real = tokens != PAD
        positions = real.cumsum(axis=1) - 1
        # A prefix as one number: a bit for each `(` so far, below a leading 1 that gives its length; negative at EOS.
        codes = ((tokens == OPEN) << positions).cumsum(axis=1) + (2 << positions)
        codes[(tokens == EOS) | ~real] *= -1
        _, places, paths = np.unique(codes.ravel(), return_index=True, return_inverse=True)
        slots, node_slots = np.unique((positions * VOCABULARY + tokens).ravel()[places], return_inverse=True)
        arrays = slots, node_slots, paths.reshape(tokens.shape), places, real, is_nested(steps).astype(np.int64)
        return cls(*(torch.from_numpy(array).to(device) for array in arrays))


class Stack:
    """Runs all the models at once. Each row of `weights` is the flattened parameters of a model shaped like `plain`."""

    def __init__(self, weights: Float[Tensor, "model parameter"], plain: Transformer) -> None:
        self.layers, self.heads = plain.layers, plain.heads
        shapes = {name: parameter.shape for name, parameter in plain.named_parameters()}
        parts = weights.split([shape.numel() for shape in shapes.values()], dim=1)
        self.weights = {name: part.unflatten(1, shapes[name]) for name, part in zip(shapes, parts, strict=True)}

    def logits(self, batch: Prefixes, fixed: FixedAttention | None = None) -> Logits:
        """Return every model's logits. `fixed` replaces the attention of some heads."""
        return self.finish(0, self.embed(batch), batch, fixed or {})

    def embed(self, batch: Prefixes) -> States:
        """Return the states that enter the first layer, one for each slot."""
        tokens = self.weights["tokens.weight"].index_select(1, batch.slots % VOCABULARY)
        return tokens + self.weights["positions.weight"].index_select(1, batch.slots // VOCABULARY)

    def finish(self, start: int, states: States, batch: Prefixes, fixed: FixedAttention) -> Logits:
        """Return the logits, from the `states` that enter layer `start`."""
        for layer in range(start, self.layers):
            states = self.block(layer, states, batch, fixed)
        return self._normed("norm", states) @ self.weights["readout.weight"].mT

    def block(self, layer: int, states: States, batch: Prefixes, fixed: FixedAttention) -> States:
        """Run one layer, counted from 0, on the states that enter it."""
        fixed_heads = {head: pattern for (at, head), pattern in fixed.items() if at == layer}
        paths = batch.paths if layer else batch.node_slots[batch.paths]
        name = f"blocks.{layer}"
        is_last = layer == self.layers - 1
        # Folding a norm into the next weights saves passes over the states. The last layer may have too few to gain.
        fold = not is_last or len(paths) >= states.shape[-1]
        normed, weight, bias = self._norm_before(f"{name}.attention_norm", f"{name}.qkv", states, fold)
        if is_last:
            attended = self._attend_from_eos(normed, weight, bias, paths, batch, fixed_heads)
            states = states.index_select(1, paths[:, -1])
        elif layer:
            attended = self._attend(_linear(normed, weight, bias), paths, batch, fixed_heads)
        else:
            attended = self._attend_among_slots(_linear(normed, weight, bias), paths, batch, fixed_heads)
            states = states.index_select(1, batch.node_slots)
        states = states + _linear(attended, *self._weight_and_bias(f"{name}.mix"))
        normed, weight, bias = self._norm_before(f"{name}.mlp_norm", f"{name}.up", states, fold)
        return states + _linear(_Gelu.apply(_linear(normed, weight, bias)), *self._weight_and_bias(f"{name}.down"))

    def _attend(
        self, qkv: States, paths: Int[Tensor, "string position"], batch: Prefixes, fixed: Mapping[int, Tensor]
    ) -> States:
        """Return the attention's output for each node, computed in the usual way, string by string."""
        strings = qkv.index_select(1, paths.flatten()).view(len(qkv), *paths.shape, 3, self.heads, -1)
        query, key, value = (part.permute(0, 3, 1, 2, 4) for part in strings.unbind(3))
        positions = torch.arange(paths.shape[1], device=qkv.device)
        scores = (query / math.sqrt(query.shape[-1])) @ key.mT
        attention = _softmax(scores, positions[None, :, None], positions, positions[:, None] >= positions, fixed)
        return (attention @ value).permute(0, 2, 3, 1, 4).flatten(3).flatten(1, 2).index_select(1, batch.places)

    def _attend_among_slots(
        self, qkv: States, paths: Int[Tensor, "string position"], batch: Prefixes, fixed: Mapping[int, Tensor]
    ) -> States:
        """Return the first layer's attention output for each node, from one softmax over all slots.

        Each string keeps the weights of the slots that it has, and scales them back up to a sum of 1.
        """
        query, key, value = (part.transpose(1, 2) for part in qkv.unflatten(2, (3, self.heads, -1)).unbind(2))
        positions = batch.slots // VOCABULARY
        scores = (query / math.sqrt(query.shape[-1])) @ key.mT
        attention = _softmax(scores, positions[:, None], positions, positions[:, None] >= positions, fixed)
        has_slot = _has_slot(paths, len(positions)).T.to(qkv.dtype).contiguous()
        nodes = batch.node_slots * len(paths) + batch.places // paths.shape[1]
        shares = (attention @ has_slot).flatten(2).index_select(2, nodes)
        if shares.min() < SMALLEST_SHARE:  # a slot of other strings has drowned out all of one string's own
            return self._attend(qkv, paths, batch, fixed)
        sums = attention @ (value[:, :, :, None] * has_slot[:, :, None]).flatten(3)
        attended = sums.unflatten(3, (len(paths), -1)).flatten(2, 3).index_select(2, nodes) / shares[..., None]
        return attended.transpose(1, 2).flatten(2)

    def _attend_from_eos(
        self,
        normed: States,
        weight: Float[Tensor, "model 3*hidden hidden"],
        bias: Float[Tensor, "model 1 3*hidden"],
        paths: Int[Tensor, "string position"],
        batch: Prefixes,
        fixed: Mapping[int, Tensor],
    ) -> States:
        """Return the last layer's attention output at each string's EOS, without making any key or value.

        The key weights go into the query, and the value weights apply after the weighted mean. The key bias adds the
        same to each of a query's scores, so it drops out.
        """
        to_query, to_key, to_value = weight.chunk(3, dim=1)
        query_bias, _, value_bias = bias.chunk(3, dim=2)
        to_key, to_value = to_key.unflatten(1, (self.heads, -1)), to_value.unflatten(1, (self.heads, -1))
        query = _linear(normed.index_select(1, paths[:, -1]), to_query, query_bias)
        query = query.unflatten(2, (self.heads, -1)).transpose(1, 2) / math.sqrt(to_key.shape[2]) @ to_key
        ends = batch.real.sum(dim=1, keepdim=True) - 1
        if self.layers == 1:  # the rows are slots, and so few that scoring them all beats picking out each string's
            scores = (query.flatten(1, 2) @ normed.mT).unflatten(1, (self.heads, -1))
            attention = _softmax(scores, ends, batch.slots // VOCABULARY, _has_slot(paths, normed.shape[1]), fixed)
            means = (attention.flatten(1, 2) @ normed).view_as(query)
        else:
            strings = normed.index_select(1, paths.flatten()).unflatten(1, paths.shape)
            scores = (query.transpose(1, 2) @ strings.mT).transpose(1, 2)
            attention = _softmax(scores, ends, torch.arange(paths.shape[1], device=ends.device), batch.real, fixed)
            means = (attention.transpose(1, 2) @ strings).transpose(1, 2)
        return (means @ to_value.mT).transpose(1, 2).flatten(2) + value_bias

    def _weight_and_bias(self, name: str) -> tuple[Tensor, Float[Tensor, "model 1 out"]]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"][:, None]

    def _normed(self, name: str, states: States) -> States:
        gain, shift = self._weight_and_bias(name)
        return torch.addcmul(shift, _norm(states), gain[:, None])

    def _norm_before(self, norm: str, linear: str, states: States, fold: bool) -> tuple[States, Tensor, Tensor]:
        """Return normed states and a linear map's weight and bias. `fold` moves the gain and shift into the map."""
        if not fold:
            return self._normed(norm, states), *self._weight_and_bias(linear)
        gain, shift = self._weight_and_bias(norm)
        weight, bias = self._weight_and_bias(linear)
        return _norm(states), weight * gain[:, None], torch.baddbmm(bias, shift, weight.mT)


def _linear(states: States, weight: Float[Tensor, "model out hidden"], bias: Float[Tensor, "model 1 out"]) -> States:
    if states.shape[1] < min(weight.shape[1:]):
        return _FewRowsLinear.apply(states, weight, bias)
    return torch.baddbmm(bias, states, weight.mT)


def _norm(states: States) -> States:
    return layer_norm(states, states.shape[-1:])


def _has_slot(paths: Int[Tensor, "string position"], slots: int) -> Bool[Tensor, "string slot"]:
    return paths.new_zeros((len(paths), slots), dtype=torch.bool).scatter_(1, paths, True)


def _softmax(
    scores: Float[Tensor, "model head *query key"],
    query_positions: Tensor,
    key_positions: Tensor,
    visible: Tensor,
    fixed: Mapping[int, Float[Tensor, "model query key"]],
) -> Float[Tensor, "model head *query key"]:
    """Return the attention over the `visible` keys. Heads in `fixed` take their pattern, read at these positions."""
    for head, pattern in fixed.items():
        scores[:, head] = pattern.log()[:, query_positions, key_positions]
    return (scores + visible.to(scores.dtype).log()).softmax(dim=-1)


class _FewRowsLinear(torch.autograd.Function):
    """A linear layer whose backward pass gives the weight's gradient in the weight's own layout.

    Autograd gives it transposed, and with few rows transposing it costs more than computing it.
    """

    @staticmethod
    def forward(ctx: Any, states: States, weight: Tensor, bias: Tensor) -> States:
        ctx.save_for_backward(states, weight)
        return torch.baddbmm(bias, states, weight.mT)

    @staticmethod
    def backward(ctx: Any, gradient: States) -> tuple[Tensor, Tensor, Tensor]:
        states, weight = ctx.saved_tensors
        return gradient @ weight, gradient.mT @ states, gradient.sum(dim=1, keepdim=True)


class _Gelu(torch.autograd.Function):
    """GELU's tanh form, computed as x·sigmoid(x·(a + b·x²)). On a CPU, torch's tanh costs more than all of that."""

    A = 2 * math.sqrt(2 / math.pi)
    B = 0.044715 * A

    @staticmethod
    def forward(ctx: Any, inputs: Tensor) -> Tensor:
        factor = torch.addcmul(inputs.new_full((), _Gelu.A), inputs, inputs, value=_Gelu.B)
        gate = (factor * inputs).sigmoid_()
        outputs = inputs * gate
        ctx.save_for_backward(factor, gate, outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        factor, gate, outputs = ctx.saved_tensors
        # gate + (1 - gate)·outputs·(a + 3b·x²)
        return factor.mul_(3).sub_(2 * _Gelu.A).mul_(outputs).lerp_(gate.new_ones(()), gate).mul_(gradient)
