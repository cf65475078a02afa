"""Turn a stock backbone into a B-cos one by replacing its modules. All weights stay, and all biases go."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from benchmark.errors import InapplicableError, require
from benchmark.methods.attribution.bcos.layers import ATTENTION, GATES, Activation, BcosLinear, Mode, Norm
from benchmark.methods.attribution.encoders import head_layers, is_stock
from benchmark.models.hooked import HookedModel
from benchmark.models.shapes import DECODERS, ROBERTAS

NEW_WEIGHT_SCALE = 0.02
DECODER_HEAD_DROPOUT = 0.1


class ModuleNames(NamedTuple):
    """What a family of models calls the modules that conversion treats apart."""

    projections: tuple[str, ...]
    """Those of the queries, keys and values, which stay ordinary linear layers."""
    activation: str
    activation_setting: str = "hidden_act"
    """The key of the model's config that names the activation function."""
    gated: bool = False
    """Whether the MLP multiplies the activation by a second projection."""


_BERT = ModuleNames(("query", "key", "value"), "intermediate_act_fn")
_LLAMA = ModuleNames(("q_proj", "k_proj", "v_proj"), "act_fn", gated=True)
FAMILIES = {
    "bert": _BERT,
    **dict.fromkeys(ROBERTAS, _BERT),
    "modernbert": ModuleNames(("Wqkv",), "act", "hidden_activation", gated=True),
    "distilbert": ModuleNames(("q_lin", "k_lin", "v_lin"), "activation", "activation"),
    "gpt2": ModuleNames(("c_attn",), "act", "activation_function"),
    "gpt_neox": ModuleNames(("query_key_value",), "act"),
    "llama": _LLAMA,
    "mistral": _LLAMA,
}


def plan(config: Any, b: float, block_b: Sequence[float] | None) -> tuple[ModuleNames, str, Sequence[float]]:
    """Return the family's module names, its activation and each block's B, for transformers' `config` of a model.

    Raise if the model cannot be converted with this `b` and `block_b`.
    """
    names = FAMILIES.get(config.model_type)
    if names is None:
        raise InapplicableError(f"B-cos converts {', '.join(FAMILIES)} models, not {config.model_type}.")
    activation = getattr(config, names.activation_setting)
    if activation not in GATES:
        raise InapplicableError(f"B-cos converts the activations {', '.join(GATES)}, not {activation}.")
    blocks = config.num_hidden_layers
    block_b = block_b or [b] * blocks
    require(len(block_b) == blocks, f"method.block_b needs {blocks} values, one for each block.")
    require(min(b, *block_b) >= 1, f"B (method.b, method.block_b) must be at least 1, not {min(b, *block_b)}.")
    return names, activation, block_b


def convert(backbone: HookedModel, classes: int, b: float, block_b: Sequence[float] | None = None) -> Mode:
    """Convert a backbone in place, and return the switch of its explanation mode.

    `block_b` gives each block a B of its own; the head always has `b`. A decoder gets a new head for so many `classes`.
    """
    require(
        not any(isinstance(layer, BcosLinear) for layer in backbone.modules()), "This model has been converted already."
    )
    names, activation, block_b = plan(backbone.model.config, b, block_b)
    if not is_stock(backbone.model):
        raise InapplicableError(
            f"B-cos converts only transformers' own models. This {type(backbone.model).__name__} has been modified."
        )
    blocks = backbone.blocks
    mode = Mode()

    def swap(parent: Any, b: float) -> None:
        """Replace the modules under `parent`, but not those of the blocks, which each have their own B."""
        for name, child in list(parent.named_children()):
            if name in names.projections:
                parent.bcos_mode = mode
                setattr(parent, name, _plain_linear(_weight_matrix(child)))
            elif isinstance(child, nn.Linear | Conv1D):
                setattr(parent, name, BcosLinear(_weight_matrix(child), b, mode))
            elif isinstance(child, nn.LayerNorm):
                setattr(parent, name, Norm(child.weight.detach(), child.eps, centred=True, mode=mode))
            elif hasattr(child, "variance_epsilon"):  # an RMSNorm
                setattr(parent, name, Norm(child.weight.detach(), child.variance_epsilon, centred=False, mode=mode))
            elif name == names.activation and not isinstance(child, nn.Identity):
                setattr(parent, name, Activation(child, activation, names.gated, mode))
            elif child is not blocks:
                swap(child, b)

    for block, its_b in zip(blocks, block_b, strict=True):
        swap(block, its_b)
    family = backbone.config.model_type
    first_of_head = backbone.anatomy.head[0].partition(".")[2]  # its name in the trunk
    if family == "modernbert":  # it pools in its own forward, so its head stays in place
        backbone.model.head.act = nn.Identity()
    else:
        backbone.replace_head(_linear_head(backbone, classes))
    swap(backbone, b)
    if family in DECODERS:  # its final norm lies in the trunk, but after the states that the head reads
        backbone.current_head.insert(0, backbone.trunk.get_submodule(first_of_head))
    backbone.model.set_attn_implementation(ATTENTION)
    backbone.known_modules |= {BcosLinear, Norm, Activation, nn.Linear}
    return mode


def _linear_head(backbone: HookedModel, classes: int) -> nn.Sequential:
    """Return two linear layers with no activation between them: an encoder's own, or new ones for a decoder."""
    if backbone.config.model_type not in DECODERS:
        layers = head_layers(backbone.model)
        return nn.Sequential(*(layer for layer in layers if isinstance(layer, nn.Linear | nn.Dropout)))
    width, device = backbone.model.config.hidden_size, backbone.model.device
    first, last = (_plain_linear(torch.randn(rows, width).to(device) * NEW_WEIGHT_SCALE) for rows in (width, classes))
    return nn.Sequential(first, nn.Dropout(DECODER_HEAD_DROPOUT), last)


def _weight_matrix(layer: Any) -> Tensor:
    """Return a layer's weights with a row for each output. GPT-2's Conv1D stores them transposed."""
    return layer.weight.detach().T.contiguous() if isinstance(layer, Conv1D) else layer.weight.detach()


def _plain_linear(weight: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), bias=False, device="meta")
    layer.weight = nn.Parameter(weight)
    return layer
