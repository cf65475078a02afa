"""Find a model's blocks, its head, the position that the head reads, and which fast paths it cannot take.

Most of that shows when it runs on a few tokens. What only a long text would show is read from its config.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from benchmark.errors import is_out_of_memory
from benchmark.models.activations import Logits
from benchmark.models.hooks import on_input, on_output, recording
from benchmark.models.packing import Pattern, attending, own_value

PROBE_LENGTH = 7  # odd, so that it shows if a model pads to a window of its own
COPIES = 16  # of one token, which all go to the same experts
Position = Literal["first", "last", "mean"]


@dataclass(frozen=True)
class Anatomy:
    """The parts of a model, each under its module's name."""

    head: tuple[str, ...]
    """The modules that run after the last block, in order, up to the output layer."""
    blocks: str | None = None
    """The list of transformer layers. None unless there is one whose blocks pass on a state for each token."""
    position: Position = "first"
    """The token whose state the head reads, or `mean` if it pools them all."""
    causal: bool = False
    """Whether a token sees only those before it."""
    pooled: str | None = None
    """If the head pools all positions, the module that receives the pooled vector."""
    block_outputs: int = 0
    """The length of the tuple that a block returns, or 0 for a tensor."""
    packable: bool = False
    """What `is_packable` has found."""


class _Call(NamedTuple):
    module: nn.Module
    inputs: tuple[Any, ...]
    output: Any


@torch.no_grad()
def find_anatomy(model: Any, run: Callable[[list[int]], Logits], tokens: tuple[int, int]) -> Anatomy:
    """Return the anatomy of a Hugging Face model. `run` gives the logits of one row of ids; `tokens` are any two."""
    names = {module: name for name, module in model.named_modules()}
    depth = getattr(model.config.get_text_config(), "num_hidden_layers", None)
    candidates = [module for module in names if isinstance(module, nn.ModuleList) and len(module) == depth]
    if not depth or not candidates or model.config.is_encoder_decoder:
        return _without_blocks(model, names)

    # The blocks are the largest list of the right length whose modules all run once.
    ids = [tokens[0]] * PROBE_LENGTH
    calls: list[_Call] = []
    with ExitStack() as hooks:
        for module in names:
            hooks.enter_context(module.register_forward_hook(lambda *call: calls.append(_Call(*call))))
        run(ids)
    called = [call.module for call in calls]
    candidates = [blocks for blocks in candidates if all(called.count(block) == 1 for block in blocks)]
    if not candidates:
        return _without_blocks(model, names)
    blocks = max(candidates, key=lambda blocks: sum(weight.numel() for weight in blocks.parameters()))
    end = called.index(blocks[-1])
    output = calls[end].output
    states = output[0] if type(output) in (tuple, list) else output
    if not isinstance(states, Tensor) or states.shape[:-1] != (1, PROBE_LENGTH):
        return _without_blocks(model, names)

    # NaN reaches all logits from every state that the head reads. Single ones may overflow by themselves.
    def reads_only(position: int) -> bool:
        others = torch.arange(PROBE_LENGTH, device=states.device)[:, None] != position
        with on_output(blocks[-1], lambda states: states.masked_fill(others, torch.nan)):
            return bool(run(ids).isfinite().any())

    def is_bottleneck(module: nn.Module) -> bool:
        with on_output(blocks[-1], lambda states: states * torch.nan), on_input(module, torch.ones_like):
            return bool(run(ids).isfinite().any())

    def is_causal() -> bool:
        with recording(partial(on_output, blocks[-1])) as changed:
            run([*ids[:-1], tokens[1]])
        rounding = 16 * torch.finfo(states.dtype).eps * states.abs().max()
        return bool((changed[0] - states)[:, :-1].abs().max() <= rounding)

    after_blocks = [module for module in dict.fromkeys(called[end:]) if module not in called[: end + 1]]
    head = _head_among(after_blocks, names)
    block_outputs = 0 if output is states else len(output)
    if reads_only(0):
        return Anatomy(head, names[blocks], "first", block_outputs=block_outputs)
    if reads_only(PROBE_LENGTH - 1):
        return Anatomy(head, names[blocks], "last", causal=is_causal(), block_outputs=block_outputs)
    given_a_vector = (
        module
        for module, inputs, _ in calls[end:]
        if names[module] in head and inputs and inputs[0].shape == states[:, 0].shape
    )
    pooled = next((names[module] for module in given_a_vector if is_bottleneck(module)), None)
    return Anatomy(head, names[blocks], "mean", pooled=pooled, block_outputs=block_outputs)


@torch.no_grad()
def is_packable(model: Any, anatomy: Anatomy, run: Callable[..., Logits], token: int) -> bool:
    """Return whether tokens affect each other only in attention, once in each block, and through a kernel that we swap.

    We run copies of one token that all attend to themselves alone, after a token of NaN. A recurrent layer or a
    convolution passes the NaN on, however little it weighs. The copies differ if an expert has no room for them all, or
    if their place in the row matters beside `position_ids`.
    """
    config = model.config.get_text_config()
    # Llama 4 scales its queries by their place in the row, but only after thousands of tokens.
    if not anatomy.blocks or getattr(config, "attn_temperature_tuning", False):
        return False
    blocks = model.get_submodule(anatomy.blocks)
    positions = torch.zeros(1, 1 + COPIES, dtype=torch.long, device=model.device)
    patterns = []

    def attend(*arguments: Any, **options: Any) -> Tensor:
        patterns.append(arguments[4])
        return own_value(*arguments, **options)

    try:
        with (
            attending(config, attend),
            on_input(blocks[0], lambda states: states.index_fill(1, positions[0, :1].to(states.device), torch.nan)),
            recording(partial(on_output, blocks[-1])) as last,
        ):
            run([token] * (1 + COPIES), position_ids=positions)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        return False
    copies = last[0][0, 1:].float()
    rounding = max(1e-3, 4 * torch.finfo(model.dtype).eps) * copies[0].norm()
    are_equal = bool(((copies - copies[0]).norm(dim=1) <= rounding).all())
    return are_equal and [type(pattern) for pattern in patterns] == [Pattern] * len(blocks)


def has_capacity(model: nn.Module) -> bool:
    """Return whether the model's experts take only so many tokens, so that other texts and padding displace some."""
    settings = (setting for module in model.modules() for setting in vars(module).items())
    return any("capacity" in name and isinstance(value, int | float) and value > 0 for name, value in settings)


def steady_length(config: Any) -> float:
    """Return the length above which a batch's longest row changes the rotary frequencies of all. Mostly infinite."""
    rope = getattr(config, "rope_parameters", None) or {}
    lengths = [math.inf]
    for settings in [rope, *(of_layers for of_layers in rope.values() if isinstance(of_layers, dict))]:
        if "dynamic" in str(settings.get("rope_type")):
            lengths.append(config.max_position_embeddings)
        elif settings.get("rope_type") == "longrope":
            lengths.append(settings.get("original_max_position_embeddings", config.max_position_embeddings))
    return min(lengths)


def _without_blocks(model: Any, names: dict[nn.Module, str]) -> Anatomy:
    """Return an anatomy whose head is the pooler and all that lies outside the base model."""
    pooler = getattr(model.base_model, "pooler", None)
    outside = [pooler] if pooler else []
    outside += [module for module in model.children() if module is not model.base_model]
    return Anatomy(_head_among([inner for module in outside for inner in module.modules()], names))


def _head_among(modules: list[nn.Module], names: dict[nn.Module, str]) -> tuple[str, ...]:
    """Return the names of the modules that compute something themselves, up to the last one with weights."""
    weighted = [module for module in modules if list(module.parameters(recurse=False))]
    modules = modules[: modules.index(weighted[-1]) + 1] if weighted else []
    return tuple(names[module] for module in modules if module in weighted or not list(module.children()))
