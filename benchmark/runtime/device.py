"""Chooses the device, and tells how much memory it has."""

from __future__ import annotations

import gc
import os
import platform
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from benchmark.errors import UserError
from benchmark.progress import say
from benchmark.storage.cache import Cache

if TYPE_CHECKING:
    import torch

GB = 2**30
FLOAT32 = 4  # bytes
BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}
ASKED_GPUS = "GLASSBENCH_GPUS"  # our SLURM launcher sets this variable to the number of GPUs that a job asked for
OWN_GPU = "GLASSBENCH_CARD"  # our local launcher sets this variable to the index of a worker's GPU
GPU_COUNTS = (ASKED_GPUS, "SLURM_GPUS_ON_NODE")
GPU_LISTS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "PBS_GPUFILE", "SGE_HGR_gpu")  # in these, 0 names a GPU


@dataclass
class Runtime:
    """Where a cell works: its cache, its data folder, its device and its batch size. None of these changes its id."""

    cache: Cache
    data_dir: Path | None = None
    requested_device: str = "auto"
    requested_batch_tokens: int | None = None
    allows_tf32: bool = field(default=False, kw_only=True)
    block_gpus: list[int] | None = field(default=None, kw_only=True)
    """The GPU of each transformer block, for a model that does not fit one."""

    @cached_property
    def device(self) -> torch.device:
        """The device to use. `auto` takes a GPU if there is one, and refuses a job whose GPU does not work."""
        import torch

        name = self.requested_device
        if name == "auto" and not torch.cuda.is_available():
            if was_given_gpu():
                raise UserError(f"This job was given a GPU, but {why_no_cuda()}, or set device=cpu.")
            if has_driver() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
                say(f"Using the CPU: {why_no_cuda()} to use this machine's GPU.", "yellow")
            name = "cpu"
        if name == "cpu":
            return torch.device("cpu")
        index = int(name.partition(":")[2] or os.environ.get(OWN_GPU, "0"))
        if index >= torch.cuda.device_count():
            raise UserError(f"device={name}, but PyTorch sees {torch.cuda.device_count()} GPUs. Use device=auto.")
        return torch.device("cuda", index)

    @cached_property
    def device_type(self) -> str:
        """`cpu` or `cuda`. `plan` sets it to that of the job, which also spares it the import of torch."""
        return self.device.type

    @property
    def batch_tokens(self) -> int:
        """The number of tokens in a batch for inference."""
        return self.requested_batch_tokens or BATCH_TOKENS[self.device_type]

    def gpu_memories(self) -> list[int]:
        """Return the free bytes of each GPU, or nothing if the cell is bound to one device."""
        import torch

        if self.device.type != "cuda" or ":" in self.requested_device or OWN_GPU in os.environ:
            return []
        return [_free_on(torch.device("cuda", index)) for index in range(torch.cuda.device_count())]

    def device_memory(self) -> int:
        """Return the bytes that this process could get: what is free on a GPU, or all the RAM that it may use."""
        if self.device.type == "cuda":
            return _free_on(self.device)
        return min([psutil.virtual_memory().total, *_cgroup_memory_limits()])

    def hardware(self) -> dict[str, Any]:
        """Describe the machine, for a result's provenance."""
        import torch

        gpu = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else None
        return {
            "device": str(self.device),
            "gpu": gpu,
            "machine": platform.machine(),
            "cores": os.cpu_count(),
            "threads": torch.get_num_threads(),
            "batch_tokens": self.batch_tokens,
            "cards": len(set(self.block_gpus or [0])) if gpu else 0,
            "tf32": bool(gpu) and self.allows_tf32,
        }


def was_given_gpu() -> bool:
    """Return whether a scheduler has set a GPU aside for this process."""
    is_counted = any(os.environ.get(name, "") not in ("", "0") for name in GPU_COUNTS)
    return is_counted or any(os.environ.get(name) for name in GPU_LISTS)


def has_driver() -> bool:
    """Return whether this machine seems to have an NVIDIA GPU, without importing torch."""
    torch = sys.modules.get("torch")
    is_seen = torch is not None and torch.cuda.is_available()
    return is_seen or bool(shutil.which("nvidia-smi")) or Path("/proc/driver/nvidia/version").exists()


def why_no_cuda() -> str:
    """Return the cause and the cure of PyTorch's finding no GPU, as the middle of a sentence."""
    import torch

    if not torch.backends.cuda.is_built():
        return f"PyTorch {torch.__version__} is a build for the CPU alone. Install a CUDA build"
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.init()
        cause = "it sees no GPU"
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:200]
    return f"PyTorch {torch.__version__} for CUDA {torch.version.cuda} cannot start ({cause}). Match it to the driver"


def release_memory() -> None:
    """Free the memory of models that were dropped. Hooks and trainers keep them alive in reference cycles."""
    gc.collect()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.empty_cache()


def _free_on(gpu: torch.device) -> int:
    import torch

    return torch.cuda.mem_get_info(gpu)[0] + torch.cuda.memory_reserved(gpu)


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
