"""Where and how work runs. None of this changes a result's id."""

from __future__ import annotations

import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from benchmark.errors import UserError
from benchmark.progress import say
from benchmark.runtime import cards
from benchmark.storage.cache import Cache

if TYPE_CHECKING:
    import torch

GB = 2**30
FLOAT32 = 4  # bytes
BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}


@dataclass
class Runtime:
    cache: Cache
    data_dir: Path | None = None
    requested_device: str = "auto"
    requested_batch_tokens: int | None = None
    allows_tf32: bool = field(default=False, kw_only=True)
    block_cards: list[int] | None = field(default=None, kw_only=True)
    """The card of each block, for a model that does not fit one."""

    @cached_property
    def device(self) -> torch.device:
        import torch

        name = self.requested_device
        if name == "auto" and not torch.cuda.is_available():
            if cards.was_given_gpu():
                raise UserError(f"This job was given a GPU, but {cards.why_no_cuda()}, or set device=cpu.")
            if cards.has_driver() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
                say(f"Using the CPU: {cards.why_no_cuda()} to use this machine's GPU.", "yellow")
            name = "cpu"
        if name == "cpu":
            return torch.device("cpu")
        index = int(name.partition(":")[2] or os.environ.get(cards.OWN_CARD, "0"))
        if index >= torch.cuda.device_count():
            raise UserError(f"device={name}, but PyTorch sees {torch.cuda.device_count()} GPUs. Use device=auto.")
        return torch.device("cuda", index)

    @property
    def batch_tokens(self) -> int:
        return self.requested_batch_tokens or BATCH_TOKENS[self.device.type]

    def card_memories(self) -> list[int]:
        """Return the free bytes of each card, if a model may be spread over them: no setting has named one."""
        import torch

        if self.device.type != "cuda" or ":" in self.requested_device or cards.OWN_CARD in os.environ:
            return []
        return [_free_on(torch.device("cuda", card)) for card in range(torch.cuda.device_count())]

    def device_memory(self) -> int:
        """Return the bytes that this process could get: what is free on a GPU, or all the RAM that it may use."""
        if self.device.type == "cuda":
            return _free_on(self.device)
        return min([psutil.virtual_memory().total, *_cgroup_memory_limits()])

    def hardware(self) -> dict[str, Any]:
        import torch

        gpu = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else None
        return {
            "device": str(self.device),
            "gpu": gpu,
            "machine": platform.machine(),
            "cores": os.cpu_count(),
            "threads": torch.get_num_threads(),
            "batch_tokens": self.batch_tokens,
            "cards": len(set(self.block_cards or [0])) if gpu else 0,
            "tf32": bool(gpu) and self.allows_tf32,
        }


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for the block, and leave the caller's random state as it was."""
    import torch

    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
        torch.manual_seed(seed)
        yield


@contextmanager
def default_environment(**variables: str) -> Iterator[None]:
    """Set for the block those of the variables that the user has not set."""
    unset = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(unset)
    try:
        yield
    finally:
        for name in unset:
            os.environ.pop(name, None)


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Give an object an attribute of its own for the block."""
    attributes = vars(owner)
    before = {name: attributes[name]} if name in attributes else {}
    attributes[name] = value
    try:
        yield
    finally:
        del attributes[name]
        attributes.update(before)


def release_memory() -> None:
    """Hand back what dropped models held: hooks and trainers leave them in reference cycles."""
    gc.collect()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.empty_cache()


def _free_on(card: torch.device) -> int:
    import torch

    return torch.cuda.mem_get_info(card)[0] + torch.cuda.memory_reserved(card)


def _cgroup_memory_limits() -> Iterator[int]:
    """Yield the limits that a container or a SLURM job sets on this process, at any level of its group."""
    root = Path("/sys/fs/cgroup")
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            for level in (group, *group.parents):
                for file in (root / level / "memory.max", root / "memory" / level / "memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):
                        yield int(file.read_text())
