"""A fast path for the maps of a T5 with ReLUs on a CPU. It skips the neurons that do not fire, which are most.

The stock model still makes the forward pass. What follows it runs sentence by sentence, and so on no padding. A name
such as `by_keys` is the gradient with respect to the keys.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from benchmark.runtime.device import FLOAT32
from benchmark.runtime.onednn import MOST_COPIED_BYTES
from benchmark.tasks.translation.teachers import T5, States, Teacher, hooked

NARROWEST = 1024  # neurons in a block. With fewer, a loop over tokens costs more than it saves
Packed = Float[Tensor, "entry hidden"]
"""A gradient for each of the `_Entries`."""


def applies(teacher: Teacher) -> bool:
    """Return whether this teacher takes the fast path: a T5 with wide ReLU layers, on a CPU, of a modest size."""
    config = teacher.model.config
    has_relus = isinstance(teacher, T5) and config.feed_forward_proj == "relu"
    if not has_relus or teacher.device.type != "cpu":
        return False
    copied = FLOAT32 * config.d_ff * config.d_model * sum(map(len, teacher.blocks))  # each block's output matrix
    return config.d_ff >= NARROWEST and copied <= MOST_COPIED_BYTES


class ZeroedTail:
    """A decoder block's feed-forward layer, run on all the variants of value zeroing at once.

    Up to the ReLU it is linear except for the norm's positive factor, which can wait until the end.
    """

    def __init__(self, block: Any) -> None:
        dense = block.layer[-1].DenseReluDense
        self.norm = block.layer[-1].layer_norm
        self.reads = dense.wi
        self.writes = dense.wo.weight.T.contiguous()
        output = block.layer[1].EncDecAttention.o.weight
        self.reads_values = F.linear(output.T * self.norm.weight, dense.wi.weight)

    def __call__(
        self,
        stream: Float[Tensor, "target hidden"],
        variants: Float[Tensor, "target variant hidden"],
        weights: Float[Tensor, "head target variant"],
        values: Float[Tensor, "head variant inner"],
    ) -> Float[Tensor, "target variant hidden"]:
        """Return the block's output for each variant.

        `stream` is the intact input of the layer, and `variants` are its inputs with one source token's value zeroed.
        `weights` and `values` are the cross-attention's.
        """
        removed = values @ self.reads_values.unflatten(0, (len(values), -1))
        clean = self.reads(stream * self.norm.weight)
        neurons = torch.baddbmm(clean, weights.permute(2, 1, 0).contiguous(), removed.transpose(0, 1), alpha=-1).relu_()
        written = []
        for activations, peak in zip(neurons.unbind(1), neurons.amax(dim=0), strict=True):
            firing = peak.nonzero()[:, 0]
            written.append(activations.index_select(1, firing) @ self.writes.index_select(0, firing))
        return variants.addcmul(torch.stack(written), _rms_scale(self.norm, variants))


class _Entries:
    """The pairs of a position and a row of the map that can have a gradient, position by position.

    On the causal side, row t has none after position t, so packing leaves those out.
    """

    def __init__(self, positions: int, rows: range, *, is_causal: bool) -> None:
        kept = torch.ones(positions, len(rows), dtype=torch.bool)
        kept = kept.triu(-rows.start) if is_causal else kept
        self.is_causal = is_causal
        self.shape = kept.shape
        self.counts = kept.sum(dim=1).tolist()
        self.index = kept.flatten().nonzero()[:, 0]
        self.positions = self.index // len(rows)

    def pack(self, grid: Float[Tensor, "position row ..."]) -> Packed:
        flat = grid.reshape(self.shape.numel(), -1)
        return flat.index_select(0, self.index) if self.is_causal else flat

    def unpack(self, packed: Packed) -> Float[Tensor, "position row hidden"]:
        if self.is_causal:
            packed = packed.new_zeros(self.shape.numel(), packed.shape[1]).index_copy_(0, self.index, packed)
        return packed.unflatten(0, self.shape)


class SparseBackward:
    """T5's backward pass written by hand, for many rows of one sentence's map at once."""

    def __init__(self, teacher: Teacher) -> None:
        self.teacher = teacher
        self.recorded: dict[nn.Module, Tensor] = {}
        layers = [block.layer[-1] for block in (*teacher.encoder.block, *teacher.decoder.block)]
        self.writes = {layer: layer.DenseReluDense.wo.weight.T.contiguous() for layer in layers}

    @contextmanager
    def recording(self, slopes: Mapping[nn.Module, Tensor]) -> Iterator[None]:
        """Record what the backward pass needs of a forward pass. `slopes`, if any, replace those of the ReLUs."""

        def keep(module: nn.Module, inputs: Any, output: Any) -> None:
            if isinstance(module, nn.ReLU):
                self.recorded[module] = slopes[module] if slopes else output > 0
            elif isinstance(module, nn.Linear):
                self.recorded[module] = output
            else:  # an attention's weights, or a norm's input
                self.recorded[module] = output[-1] if isinstance(output, tuple) else inputs[0]

        endings = (".q", ".k", ".v", ".act", "Attention", "layer_norm")
        with hooked([module for name, module in self.teacher.model.named_modules() if name.endswith(endings)], keep):
            yield

    def __call__(
        self, sentence: int, sources: int, rows: range, by_final: States, *, to_source: bool
    ) -> list[Float[Tensor, "row source hidden"]]:
        """Return the gradients at the source's embeddings, if `to_source`, and after the encoder's last block.

        Args:
            sentence: Its number in the batch that was recorded.
            sources: The number of its source tokens.
            rows: The target positions to go back from.
            by_final: The gradient of each position's probability at its own final state.
            to_source: Whether to go back through the encoder too.
        """
        teacher = self.teacher
        self.sentence = sentence
        source = _Entries(sources, rows, is_causal=False)
        target = _Entries(rows.stop, rows, is_causal=True)
        start = by_final[: rows.stop, None] * torch.eye(rows.stop)[:, rows.start :, None]
        gradient = self._norm(teacher.decoder.final_layer_norm, target.pack(start), target)
        by_memory = gradient.new_zeros(len(source.index), gradient.shape[1])
        for attention, cross, last in (block.layer for block in teacher.decoder.block[::-1]):
            gradient += self._feed_forward(last, gradient, target)
            by_queries, by_keys = self._attention(cross.EncDecAttention, gradient, target, source)
            by_memory += by_keys
            gradient += self._norm(cross.layer_norm, by_queries, target)
            if attention is not teacher.decoder.block[0].layer[0]:  # nothing before that depends on the source
                gradient += self._self_attention(attention, gradient, target)
        found = [self._norm(teacher.encoder.final_layer_norm, by_memory, source)]
        if to_source:
            gradient = found[0].clone()
            for attention, last in (block.layer for block in teacher.encoder.block[::-1]):
                gradient += self._feed_forward(last, gradient, source)
                gradient += self._self_attention(attention, gradient, source)
            found.insert(0, gradient)
        return [source.unpack(packed).transpose(0, 1) for packed in found]

    def _of_sentence(self, module: nn.Module, entries: _Entries) -> Tensor:
        return self.recorded[module][self.sentence, : entries.shape[0]]

    def _norm(self, norm: Any, gradient: Packed, entries: _Entries) -> Packed:
        """Take a gradient back through an RMS norm, in place."""
        states = self._of_sentence(norm, entries)
        scale = _rms_scale(norm, states)
        unit = (states * scale).index_select(0, entries.positions)
        along = torch.linalg.vecdot(gradient.mul_(norm.weight), unit)[:, None]
        return gradient.addcmul_(unit, along, value=-1 / unit.shape[1]).mul_(scale[entries.positions])

    def _feed_forward(self, layer: Any, gradient: Packed, entries: _Entries) -> Packed:
        """Take a gradient back through a feed-forward layer, by way of the neurons that fired at each position."""
        dense = layer.DenseReluDense
        writes = self.writes[layer]
        parts = []
        for at_position, slopes in zip(
            gradient.split(entries.counts), self._of_sentence(dense.act, entries), strict=True
        ):
            firing = slopes.nonzero()[:, 0]
            by_neurons = at_position @ writes.index_select(0, firing).T
            if slopes.is_floating_point():
                by_neurons *= slopes[firing]
            parts.append(by_neurons @ dense.wi.weight.index_select(0, firing))
        return self._norm(layer.layer_norm, torch.cat(parts), entries)

    def _self_attention(self, layer: Any, gradient: Packed, entries: _Entries) -> Packed:
        by_queries, by_keys = self._attention(layer.SelfAttention, gradient, entries, entries)
        return self._norm(layer.layer_norm, by_queries.add_(by_keys), entries)

    def _attention(self, module: Any, gradient: Packed, queries: _Entries, keys: _Entries) -> tuple[Packed, Packed]:
        """Return the gradients at the states that give the queries, and at those that give keys and values."""
        by_head = (module.n_heads, -1)
        query, key, value = (
            self._of_sentence(projection, entries).unflatten(1, by_head)
            for projection, entries in ((module.q, queries), (module.k, keys), (module.v, keys))
        )
        weights = self.recorded[module][self.sentence, :, : len(query), : len(key)]
        by_mixed = queries.unpack(F.linear(gradient, module.o.weight.T)).unflatten(2, by_head)
        by_mixed = by_mixed.permute(2, 0, 1, 3).contiguous()
        by_scores = torch.einsum("hqrv,khv->hqrk", by_mixed, value).mul_(weights[:, :, None])
        by_scores.addcmul_(weights[:, :, None], by_scores.sum(dim=-1, keepdim=True), value=-1)
        by_query = queries.pack(torch.einsum("hqrk,khv->qrhv", by_scores, key))
        by_key = keys.pack(torch.einsum("hqrk,qhv->krhv", by_scores, query))
        by_value = keys.pack(torch.einsum("hqk,hqrv->krhv", weights, by_mixed))
        by_keys_and_values = F.linear(by_key, module.k.weight.T).add_(F.linear(by_value, module.v.weight.T))
        return F.linear(by_query, module.q.weight.T), by_keys_and_values


def _rms_scale(norm: Any, states: States) -> Float[Tensor, "*batch 1"]:
    """Return the factor by which T5's norm scales each state, before its gain."""
    return (states.square().mean(dim=-1, keepdim=True) + norm.variance_epsilon).rsqrt()
