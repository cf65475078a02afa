"""Adapters for encoders, whose classification head reads the first token."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers.activations import ACT2FN

from benchmark.models.activations import Hidden, Indices
from benchmark.models.fast.adapter import Adapter
from benchmark.models.fast.packing import Slots
from benchmark.models.tokens import Ids, Mask


class BlockParts(NamedTuple):
    """The layers of an encoder's block, whatever the architecture calls them.

    With weights A: x ← attention_norm(x + output(A·value(x))), then x ← mlp_norm(x + down(activation(up(x)))).
    """

    value: nn.Linear
    output: nn.Linear
    attention_norm: nn.LayerNorm
    up: nn.Linear
    activation: Callable[[Tensor], Tensor]
    down: nn.Linear
    mlp_norm: nn.LayerNorm


class Encoder(Adapter):
    """What the encoders' adapters share: a last block that computes the first token alone."""

    blocks_name = "encoder.layer"
    position = "first"
    causal = False

    @abstractmethod
    def parts(self, block: Any) -> BlockParts:
        """Return the layers of one block."""

    def _attention_layers(self, block: Any) -> tuple[Any, nn.Linear, nn.Linear]:
        """Return the self-attention module, and its query and key layers."""
        return block.attention.self, block.attention.self.query, block.attention.self.key

    def _last_block(self, block: Any, slots: Slots, read_out: Indices, options: dict[str, Any]) -> Hidden:
        """Run the last block for the `read_out` slots alone, without computing any token's key or value.

        For a single query q, q·Kx = Kᵀq·x and Σ a·Vx = V Σ a·x. The key's bias cancels in the softmax.
        """
        attention, query, key = self._attention_layers(block)
        parts = self.parts(block)
        packing = options["packing"]
        by_head = (-1, attention.attention_head_size)
        hidden = slots[read_out]
        queries = torch.einsum("bhc,hcd->bhd", query(hidden).unflatten(1, by_head), key.weight.unflatten(0, by_head))
        states = packing.unpack(slots)[:, None]  # to the kernel, the heads are the queries of one wide head
        mixed, _ = options["kernel"](
            attention, queries[:, None], states, states, packing.visible(), scaling=attention.scaling
        )
        values = torch.einsum("bhd,hcd->bhc", mixed[:, :, 0], parts.value.weight.unflatten(0, by_head)).flatten(1)
        values = values if parts.value.bias is None else values + parts.value.bias
        hidden = parts.attention_norm(hidden + parts.output(values))
        return parts.mlp_norm(hidden + parts.down(parts.activation(parts.up(hidden))))


class Bert(Encoder):
    """BERT and MiniLM, whose head begins with the pooler."""

    @property
    def head(self) -> nn.Sequential:
        pooler = self.trunk.pooler
        return nn.Sequential(pooler.dense, pooler.activation, self.model.dropout, self.model.classifier)

    def lone_token(self, block: Any, hidden: Hidden) -> Hidden:
        hidden = block.attention.output(self._value(block)(hidden), hidden)
        return block.output(block.intermediate(hidden), hidden)

    def parts(self, block: Any) -> BlockParts:
        attention, inner, outer = block.attention.output, block.intermediate, block.output
        mlp = inner.dense, inner.intermediate_act_fn, outer.dense, outer.LayerNorm
        return BlockParts(self._value(block), attention.dense, attention.LayerNorm, *mlp)

    def _value(self, block: Any) -> nn.Linear:
        return block.attention.self.value


class Roberta(Bert):
    """RoBERTa, XLM-R and CamemBERT, whose positions start after the padding id."""

    @property
    def head(self) -> nn.Sequential:
        head = self.model.classifier
        return nn.Sequential(head.dropout, head.dense, nn.Tanh(), head.dropout, head.out_proj)

    def position_ids(self, mask: Mask) -> Ids:
        return super().position_ids(mask) + self.model.config.pad_token_id + 1


class Deberta(Bert):
    """DeBERTa-v2 and v3. They cannot be packed, since their attention calls no kernel that we could swap."""

    offered_fast_paths = tuple(name for name in Adapter.offered_fast_paths if name != "packing")

    @property
    def head(self) -> nn.Sequential:
        pooler = self.model.pooler
        activation = ACT2FN[self.model.config.pooler_hidden_act]
        return nn.Sequential(pooler.dropout, pooler.dense, activation, self.model.dropout, self.model.classifier)

    def _value(self, block: Any) -> nn.Linear:
        return block.attention.self.value_proj


class DistilBert(Encoder):
    """DistilBERT, which has BERT's block under other names."""

    blocks_name = "transformer.layer"

    @property
    def head(self) -> nn.Sequential:
        return nn.Sequential(self.model.pre_classifier, nn.ReLU(), self.model.dropout, self.model.classifier)

    def lone_token(self, block: Any, hidden: Hidden) -> Hidden:
        hidden = block.sa_layer_norm(hidden + block.attention.out_lin(block.attention.v_lin(hidden)))
        return block.output_layer_norm(hidden + block.ffn.ff_chunk(hidden))

    def parts(self, block: Any) -> BlockParts:
        mlp = block.ffn.lin1, block.ffn.activation, block.ffn.lin2, block.output_layer_norm
        return BlockParts(block.attention.v_lin, block.attention.out_lin, block.sa_layer_norm, *mlp)

    def _attention_layers(self, block: Any) -> tuple[Any, nn.Linear, nn.Linear]:
        return block.attention, block.attention.q_lin, block.attention.k_lin
