"""A model whose blocks lie on several cards. Outside a block, every tensor is on the first card."""

from collections.abc import Sequence
from typing import Any

import torch
from accelerate.hooks import AlignDevicesHook, add_hook_to_module, remove_hook_from_module
from torch import nn

from benchmark.errors import NotEnoughMemoryError


def device_map(model: Any, cards: Sequence[int], home: torch.device) -> dict[str, int]:
    """Put each block on its card, and all else on `home`. The model may be on the meta device."""
    lists = (
        name for name, part in model.named_modules() if isinstance(part, nn.ModuleList) and len(part) == len(cards)
    )
    if (blocks := next(lists, None)) is None:
        raise NotEnoughMemoryError(f"{type(model).__name__} fits no one card, and has no list of blocks to spread.")
    places: dict[str, int] = {}
    path = blocks.split(".")
    for depth in range(len(path)):
        parent = model.get_submodule(prefix := ".".join(path[:depth]))
        parts = [
            *parent.named_children(),
            *parent.named_parameters(recurse=False),
            *parent.named_buffers(recurse=False),
        ]
        places |= {f"{prefix}.{name}".lstrip("."): home.index for name, _ in parts if name != path[depth]}
    return places | {f"{blocks}.{block}": card for block, card in enumerate(cards)}


def bring_outputs_home(model: Any, places: dict[str, int], home: torch.device) -> None:
    """Have a block on another card return its output to where its input was, so that hooks meet one device only."""
    remove_hook_from_module(model, recurse=True)
    for name, card in places.items():
        if card != home.index:
            add_hook_to_module(model.get_submodule(name), AlignDevicesHook(card, io_same_device=True))
