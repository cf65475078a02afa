"""The GPUs that a process may use, and how it computes on them."""

import os
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ASKED_GPUS, OWN_CARD = "GLASSBENCH_GPUS", "GLASSBENCH_CARD"  # set by our launchers, for a job and for a local worker
GRANTS = (ASKED_GPUS, "SLURM_GPUS_ON_NODE", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "PBS_GPUFILE", "SGE_HGR_gpu")
COUNTS = GRANTS[:2]  # in the others, 0 names a card


def was_given_gpu() -> bool:
    """Whether a scheduler has set a GPU aside for this process."""
    return any(os.environ.get(name, "") not in ("", "0" * (name in COUNTS)) for name in GRANTS)


def has_driver() -> bool:
    """Whether this machine seems to have an NVIDIA card. It does not import torch."""
    torch = sys.modules.get("torch")
    is_seen = torch is not None and torch.cuda.is_available()
    return is_seen or bool(shutil.which("nvidia-smi")) or Path("/proc/driver/nvidia/version").exists()


def why_no_cuda() -> str:
    import torch

    if not torch.backends.cuda.is_built():
        return f"PyTorch {torch.__version__} is a build for the CPU alone. Install a CUDA build"
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.init()
        cause = "it sees no card"
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:200]
    return f"PyTorch {torch.__version__} for CUDA {torch.version.cuda} cannot start ({cause}). Match it to the driver"


@contextmanager
def tf32(is_allowed: bool) -> Iterator[None]:
    """Allow or forbid, for the block, float32 matrix multiplications on CUDA with 10 bits of mantissa."""
    import torch

    # Torch has an old switch, which Lightning reads, and two new ones. Reading the old one fails if they disagree.
    cuda, cpu = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = cuda.fp32_precision, cpu.fp32_precision
    torch.set_float32_matmul_precision("high" if is_allowed else "highest")
    try:
        yield
    finally:
        level = "medium" if before[1] == "bf16" else "high" if before[0] == "tf32" else "highest"
        torch.set_float32_matmul_precision(level)
        cuda.fp32_precision, cpu.fp32_precision = before
