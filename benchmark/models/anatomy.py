"""Find a model's blocks, its head and the position that the head reads, by watching it run on a few tokens."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from benchmark.models.activations import Logits

PROBE_LENGTH = 7  # odd, so that it shows if a model pads to a window of its own
Position = Literal["first", "last", "mean"]
Edit = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Anatomy:
    """Modules go by their names in the model."""

    head: tuple[str, ...]
    """What runs after the last block, in order, up to the output layer."""
    blocks: str | None = None
    """None unless one list of blocks passes on one state for each token."""
    position: Position = "first"
    causal: bool = False
    pooled: str | None = None
    """If the head pools all positions, the module that receives the pooled vector."""
    block_outputs: int = 0
    """The length of the tuple that a block returns, or 0 for a tensor."""


def on_input(module: nn.Module, edit: Edit) -> AbstractContextManager[Any]:
    """Pass a module's first input through `edit`."""

    def hook(_module: nn.Module, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if inputs:
            return (edit(inputs[0]), *inputs[1:]), options
        name = "hidden_states" if "hidden_states" in options else next(iter(options))
        return inputs, options | {name: edit(options[name])}

    return module.register_forward_pre_hook(hook, with_kwargs=True)


def on_output(module: nn.Module, edit: Edit) -> AbstractContextManager[Any]:
    """Pass a module's first output through `edit`."""

    def hook(_module: nn.Module, _inputs: Any, output: Any) -> Any:
        return edit(output) if isinstance(output, Tensor) else (edit(output[0]), *output[1:])

    return module.register_forward_hook(hook)


@contextmanager
def watching(tap: Callable[[Edit], AbstractContextManager[Any]]) -> Iterator[list[Tensor]]:
    """Yield a list of what passes through `tap`."""
    seen: list[Tensor] = []

    def keep(states: Tensor) -> Tensor:
        seen.append(states)
        return states

    with tap(keep):
        yield seen


@torch.no_grad()
def examine(model: Any, run: Callable[[list[int]], Logits], tokens: tuple[int, int]) -> Anatomy:
    """`run` gives the logits of one row of ids, and `tokens` are two ordinary ids."""
    names = {module: name for name, module in model.named_modules()}
    count, ids = getattr(model.config.get_text_config(), "num_hidden_layers", None), [tokens[0]] * PROBE_LENGTH
    lists = [module for module in names if isinstance(module, nn.ModuleList) and len(module) == count]
    beside_trunk = [module for module in model.children() if module is not model.base_model]
    outside = [*filter(None, [getattr(model.base_model, "pooler", None)]), *beside_trunk]
    blockless = Anatomy(_up_to_output([leaf for module in outside for leaf in module.modules()], names))
    if not count or not lists or model.config.is_encoder_decoder:
        return blockless

    calls: list[tuple[nn.Module, Any, Any]] = []
    with ExitStack() as hooks:
        for module in names:
            hooks.enter_context(module.register_forward_hook(lambda *call: calls.append(call)))
        run(ids)
    called = [module for module, *_ in calls]
    lists = [blocks for blocks in lists if all(called.count(block) == 1 for block in blocks)]
    if not lists:
        return blockless
    blocks = max(lists, key=lambda blocks: sum(weight.numel() for weight in blocks.parameters()))
    end = called.index(blocks[-1])
    output = calls[end][2]
    states = output[0] if type(output) in (tuple, list) else output
    if not isinstance(states, Tensor) or states.shape[:-1] != (1, PROBE_LENGTH):
        return blockless

    def reads_only(position: int) -> bool:
        others = torch.arange(PROBE_LENGTH, device=states.device)[:, None] != position
        with on_output(blocks[-1], lambda states: states.masked_fill(others, torch.nan)):
            return bool(run(ids).isfinite().all())

    def is_bottleneck(module: nn.Module) -> bool:
        with on_output(blocks[-1], lambda states: states * torch.nan), on_input(module, torch.ones_like):
            return bool(run(ids).isfinite().all())

    def is_causal() -> bool:
        with watching(partial(on_output, blocks[-1])) as changed:
            run([*ids[:-1], tokens[1]])
        return bool(
            (changed[0] - states)[:, :-1].abs().max() <= 16 * torch.finfo(states.dtype).eps * states.abs().max()
        )

    head = _up_to_output([module for module in dict.fromkeys(called[end:]) if module not in called[: end + 1]], names)
    position: Position = "first" if reads_only(0) else "last" if reads_only(PROBE_LENGTH - 1) else "mean"
    on_vectors = (
        module
        for module, inputs, _ in calls[end:]
        if names[module] in head and inputs and inputs[0].shape == states[:, 0].shape
    )
    pooled = (
        next((names[module] for module in on_vectors if is_bottleneck(module)), None) if position == "mean" else None
    )
    outputs = 0 if output is states else len(output)
    return Anatomy(head, names[blocks], position, position == "last" and is_causal(), pooled, outputs)


def _up_to_output(modules: list[nn.Module], names: dict[nn.Module, str]) -> tuple[str, ...]:
    """Name the modules that compute something themselves, up to the last one with weights."""
    weighted = [module for module in modules if list(module.parameters(recurse=False))]
    modules = modules[: modules.index(weighted[-1]) + 1] if weighted else []
    return tuple(names[module] for module in modules if module in weighted or not list(module.children()))
