"""The layers of BERT-like classifiers, for the methods that rewrite them or compute through them one by one."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn
from transformers.activations import ACT2FN

from benchmark.models.shapes import ROBERTAS

BERT_LIKE = ("bert", "deberta-v2", "distilbert", *ROBERTAS)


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


def is_stock(model: Any) -> bool:
    """Return whether the model is of one of transformers' own classes, with no adapter left unmerged."""
    return type(model).__module__.startswith("transformers.models.") and not hasattr(model, "peft_config")


def block_parts(block: Any) -> BlockParts:
    """Return the layers of one block."""
    attention = block.attention
    if hasattr(block, "ffn"):  # DistilBERT
        mlp = block.ffn.lin1, block.ffn.activation, block.ffn.lin2, block.output_layer_norm
        return BlockParts(attention.v_lin, attention.out_lin, block.sa_layer_norm, *mlp)
    value = attention.self.value if hasattr(attention.self, "value") else attention.self.value_proj
    mlp = block.intermediate.dense, block.intermediate.intermediate_act_fn, block.output.dense, block.output.LayerNorm
    return BlockParts(value, attention.output.dense, attention.output.LayerNorm, *mlp)


def head_layers(model: Any) -> list[Any]:
    """Return the steps from the first token's last state to the logits, with those that the model has as functions."""
    family, last = model.config.model_type, model.classifier
    if family in ROBERTAS:
        return [last.dropout, last.dense, nn.Tanh(), last.dropout, last.out_proj]
    if family == "distilbert":
        return [model.pre_classifier, nn.ReLU(), model.dropout, last]
    if family == "deberta-v2":
        return [model.pooler.dropout, model.pooler.dense, ACT2FN[model.config.pooler_hidden_act], model.dropout, last]
    return [model.bert.pooler.dense, model.bert.pooler.activation, model.dropout, last]
