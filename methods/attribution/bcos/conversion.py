"""Turn a stock backbone into a B-cos one by replacing its modules. All weights stay, and all biases go."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from benchmark.errors import InapplicableError, require
from benchmark.methods.attribution.bcos.layers import ATTENTION, GATES, Activation, BcosLinear, Mode, Norm
from benchmark.models.fast.adapter import Adapter
from benchmark.models.fast.decoders import Decoder
from benchmark.models.hooked import HookedModel
from benchmark.models.shapes import ROBERTAS

NEW_WEIGHT_SCALE = 0.02
DECODER_HEAD_DROPOUT = 0.1


class Names(NamedTuple):
    projections: tuple[str, ...]
    """Queries, keys and values stay ordinary linear layers."""
    activation: str
    activation_setting: str = "hidden_act"
    gated: bool = False


_BERT = Names(("query", "key", "value"), "intermediate_act_fn")
_LLAMA = Names(("q_proj", "k_proj", "v_proj"), "act_fn", gated=True)
FAMILIES = {
    "bert": _BERT,
    **dict.fromkeys(ROBERTAS, _BERT),
    "modernbert": Names(("Wqkv",), "act", "hidden_activation", gated=True),
    "distilbert": Names(("q_lin", "k_lin", "v_lin"), "activation", "activation"),
    "gpt2": Names(("c_attn",), "act", "activation_function"),
    "gpt_neox": Names(("query_key_value",), "act"),
    "llama": _LLAMA,
    "mistral": _LLAMA,
}


def plan(config: Any, b: float, block_b: Sequence[float] | None) -> tuple[Names, str, Sequence[float]]:
    """Return the family's names, its activation and each block's B, or raise if the model cannot be converted so."""
    if (names := FAMILIES.get(config.model_type)) is None:
        raise InapplicableError(f"B-cos converts {', '.join(FAMILIES)} models, not {config.model_type}.")
    if (activation := getattr(config, names.activation_setting)) not in GATES:
        raise InapplicableError(f"B-cos converts the activations {', '.join(GATES)}, not {activation}.")
    blocks = config.num_hidden_layers
    block_b = block_b or [b] * blocks
    require(len(block_b) == blocks, f"method.block_b needs {blocks} values, one for each block.")
    require(min(b, *block_b) >= 1, f"B (method.b, method.block_b) must be at least 1, not {min(b, *block_b)}.")
    return names, activation, block_b


def convert(backbone: HookedModel, classes: int, b: float, block_b: Sequence[float] | None = None) -> Mode:
    """Convert in place. `block_b` gives each block a B of its own; the head always has `b`."""
    require(
        not any(isinstance(layer, BcosLinear) for layer in backbone.modules()), "This model has been converted already."
    )
    names, activation, block_b = plan(backbone.model.config, b, block_b)
    if not isinstance(backbone, Adapter) and type(backbone.model).__name__ != "ModernBertForSequenceClassification":
        raise InapplicableError(
            f"B-cos converts transformers' own models, and this {type(backbone.model).__name__} is changed."
        )
    blocks, mode = backbone.blocks, Mode()

    def swap(parent: Any, b: float) -> None:
        for name, child in list(parent.named_children()):
            if name in names.projections:
                parent.bcos_mode = mode
                setattr(parent, name, _plain_linear(_rows(child)))
            elif isinstance(child, nn.Linear | Conv1D):
                setattr(parent, name, BcosLinear(_rows(child), b, mode))
            elif isinstance(child, nn.LayerNorm):
                setattr(parent, name, Norm(child.weight.detach(), child.eps, True, mode))
            elif hasattr(child, "variance_epsilon"):
                setattr(parent, name, Norm(child.weight.detach(), child.variance_epsilon, False, mode))
            elif name == names.activation and not isinstance(child, nn.Identity):
                setattr(parent, name, Activation(child, activation, names.gated, mode))
            elif child is not blocks:
                swap(child, b)

    for block, its_b in zip(blocks, block_b, strict=True):
        swap(block, its_b)
    if isinstance(backbone, Adapter):
        backbone.replace_head(_linear_head(backbone, classes))
    else:  # ModernBERT pools in its own forward, so its head stays in place
        backbone.model.head.act = nn.Identity()
    swap(backbone, b)
    if isinstance(backbone, Decoder):  # its final norm lies in the trunk, but after the states that the head reads
        backbone.current_head.insert(0, backbone.trunk.get_submodule(backbone.norm_name))
    backbone.model.set_attn_implementation(ATTENTION)
    if isinstance(backbone, Adapter):
        backbone.packed_kernels = (ATTENTION,) if backbone.packed_kernels else ()
        backbone.known_modules |= {BcosLinear, Norm, Activation, nn.Linear}
    return mode


def _linear_head(backbone: HookedModel, classes: int) -> nn.Sequential:
    """Two linear layers with no activation between them: an encoder's own, or new ones for a decoder."""
    if not isinstance(backbone, Decoder):
        return nn.Sequential(*(layer for layer in backbone.head if isinstance(layer, nn.Linear | nn.Dropout)))
    width, device = backbone.model.config.hidden_size, backbone.model.device
    first, last = (_plain_linear(torch.randn(rows, width).to(device) * NEW_WEIGHT_SCALE) for rows in (width, classes))
    return nn.Sequential(first, nn.Dropout(DECODER_HEAD_DROPOUT), last)


def _rows(layer: Any) -> Tensor:
    """GPT-2's Conv1D stores its matrix transposed."""
    return layer.weight.detach().T.contiguous() if isinstance(layer, Conv1D) else layer.weight.detach()


def _plain_linear(weight: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), bias=False, device="meta")
    layer.weight = nn.Parameter(weight)
    return layer
