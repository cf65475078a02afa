"""Shortcuts for a T5 with ReLUs on a CPU. Few of its neurons fire for a token, and the others add exactly nothing.

The stock model still makes the forward pass. What follows it runs sentence by sentence, and so on no padding.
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
Packed = Float[Tensor, "cell hidden"]


def applies(teacher: Teacher) -> bool:
    config = teacher.model.config
    has_relus = isinstance(teacher, T5) and config.feed_forward_proj == "relu"
    if not has_relus or teacher.device.type != "cpu":
        return False
    copied = FLOAT32 * config.d_ff * config.d_model * sum(map(len, teacher.blocks))  # each block's output matrix
    return config.d_ff >= NARROWEST and copied <= MOST_COPIED_BYTES


class ZeroedTail:
    """A decoder block's feed-forward layer, on the variants of value zeroing.

    Up to the ReLU it is linear but for the norm's positive factor, which can wait until the end.
    """

    def __init__(self, block: Any) -> None:
        self.norm, dense = block.layer[-1].layer_norm, block.layer[-1].DenseReluDense
        self.reads, self.writes = dense.wi, dense.wo.weight.T.contiguous()
        output = block.layer[1].EncDecAttention.o.weight
        self.reads_values = F.linear(output.T * self.norm.weight, dense.wi.weight)

    def __call__(
        self,
        stream: Float[Tensor, "target hidden"],
        variants: Float[Tensor, "target variant hidden"],
        weights: Float[Tensor, "head target variant"],
        values: Float[Tensor, "head variant inner"],
    ) -> Float[Tensor, "target variant hidden"]:
        removed = values @ self.reads_values.unflatten(0, (len(values), -1))
        clean = self.reads(stream * self.norm.weight)
        neurons = torch.baddbmm(clean, weights.permute(2, 1, 0).contiguous(), removed.transpose(0, 1), alpha=-1).relu_()
        written = []
        for activations, peak in zip(neurons.unbind(1), neurons.amax(dim=0), strict=True):
            firing = peak.nonzero()[:, 0]
            written.append(activations.index_select(1, firing) @ self.writes.index_select(0, firing))
        return variants.addcmul(torch.stack(written), _scale(self.norm, variants))


class _Cells:
    """The pairs of a position and a row of the map that can have a gradient, position by position."""

    def __init__(self, positions: int, rows: range, *, is_causal: bool) -> None:
        kept = torch.ones(positions, len(rows), dtype=torch.bool)
        kept = kept.triu(-rows.start) if is_causal else kept
        self.shape, self.counts, self.is_causal = kept.shape, kept.sum(dim=1).tolist(), is_causal
        self.index = kept.flatten().nonzero()[:, 0]
        self.positions = self.index // len(rows)

    def pack(self, grid: Float[Tensor, "position row ..."]) -> Packed:
        flat = grid.reshape(self.shape.numel(), -1)
        return flat.index_select(0, self.index) if self.is_causal else flat

    def unpack(self, packed: Packed) -> Float[Tensor, "position row hidden"]:
        if self.is_causal:
            packed = packed.new_zeros(self.shape.numel(), packed.shape[1]).index_copy_(0, self.index, packed)
        return packed.unflatten(0, self.shape)


class Backward:
    """The chain rule by hand, for many rows of one sentence at once. Row t skips the target's positions after t."""

    def __init__(self, teacher: Teacher) -> None:
        self.teacher = teacher
        self.seen: dict[nn.Module, Tensor] = {}
        layers = [block.layer[-1] for block in (*teacher.encoder.block, *teacher.decoder.block)]
        self.writes = {layer: layer.DenseReluDense.wo.weight.T.contiguous() for layer in layers}

    @contextmanager
    def recording(self, slopes: Mapping[nn.Module, Tensor]) -> Iterator[None]:
        """Keep what the rule needs of a forward pass. `slopes` stand in for those of the ReLUs."""

        def keep(module: nn.Module, inputs: Any, output: Any) -> None:
            if isinstance(module, nn.ReLU):
                self.seen[module] = slopes[module] if slopes else output > 0
            elif isinstance(module, nn.Linear):
                self.seen[module] = output
            else:  # an attention's weights, or a norm's input
                self.seen[module] = output[-1] if isinstance(output, tuple) else inputs[0]

        endings = (".q", ".k", ".v", ".act", "Attention", "layer_norm")
        with hooked([module for name, module in self.teacher.model.named_modules() if name.endswith(endings)], keep):
            yield

    def __call__(
        self, sentence: int, sources: int, rows: range, by_final: States, *, to_source: bool
    ) -> list[Float[Tensor, "row source hidden"]]:
        """Return the gradients at the source's embeddings, if asked for, and at the encoder's last block."""
        teacher, self.sentence = self.teacher, sentence
        source, target = _Cells(sources, rows, is_causal=False), _Cells(rows.stop, rows, is_causal=True)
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
            found.insert(0, gradient := found[0].clone())
            for attention, last in (block.layer for block in teacher.encoder.block[::-1]):
                gradient += self._feed_forward(last, gradient, source)
                gradient += self._self_attention(attention, gradient, source)
        return [source.unpack(packed).transpose(0, 1) for packed in found]

    def _recorded(self, module: nn.Module, cells: _Cells) -> Tensor:
        return self.seen[module][self.sentence, : cells.shape[0]]

    def _norm(self, norm: Any, gradient: Packed, cells: _Cells) -> Packed:
        """This overwrites `gradient`."""
        scale = _scale(norm, states := self._recorded(norm, cells))
        unit = (states * scale).index_select(0, cells.positions)
        along = torch.linalg.vecdot(gradient.mul_(norm.weight), unit)[:, None]
        return gradient.addcmul_(unit, along, value=-1 / unit.shape[1]).mul_(scale[cells.positions])

    def _feed_forward(self, layer: Any, gradient: Packed, cells: _Cells) -> Packed:
        dense, writes, parts = layer.DenseReluDense, self.writes[layer], []
        for at_position, slopes in zip(gradient.split(cells.counts), self._recorded(dense.act, cells), strict=True):
            firing = slopes.nonzero()[:, 0]
            by_neurons = at_position @ writes.index_select(0, firing).T
            if slopes.is_floating_point():
                by_neurons *= slopes[firing]
            parts.append(by_neurons @ dense.wi.weight.index_select(0, firing))
        return self._norm(layer.layer_norm, torch.cat(parts), cells)

    def _self_attention(self, layer: Any, gradient: Packed, cells: _Cells) -> Packed:
        by_queries, by_keys = self._attention(layer.SelfAttention, gradient, cells, cells)
        return self._norm(layer.layer_norm, by_queries.add_(by_keys), cells)

    def _attention(self, module: Any, gradient: Packed, asking: _Cells, asked: _Cells) -> tuple[Packed, Packed]:
        """Return the gradients at the states that give the queries, and at those that give keys and values."""
        by_head = (module.n_heads, -1)
        query, key, value = (
            self._recorded(projection, cells).unflatten(1, by_head)
            for projection, cells in ((module.q, asking), (module.k, asked), (module.v, asked))
        )
        weights = self.seen[module][self.sentence, :, : len(query), : len(key)]
        by_mixed = asking.unpack(F.linear(gradient, module.o.weight.T)).unflatten(2, by_head)
        by_mixed = by_mixed.permute(2, 0, 1, 3).contiguous()
        by_scores = torch.einsum("hqrv,khv->hqrk", by_mixed, value).mul_(weights[:, :, None])
        by_scores.addcmul_(weights[:, :, None], by_scores.sum(dim=-1, keepdim=True), value=-1)
        by_query = asking.pack(torch.einsum("hqrk,khv->qrhv", by_scores, key))
        by_key = asked.pack(torch.einsum("hqrk,qhv->krhv", by_scores, query))
        by_value = asked.pack(torch.einsum("hqk,hqrv->krhv", weights, by_mixed))
        by_asked = F.linear(by_key, module.k.weight.T).add_(F.linear(by_value, module.v.weight.T))
        return F.linear(by_query, module.q.weight.T), by_asked


def _scale(norm: Any, states: States) -> Float[Tensor, "*batch 1"]:
    return (states.square().mean(dim=-1, keepdim=True) + norm.variance_epsilon).rsqrt()
