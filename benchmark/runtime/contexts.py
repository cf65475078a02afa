"""Changes to the state of the process that last only for a `with` block."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for the block, and leave the caller's random state as it was."""
    import torch

    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
        torch.manual_seed(seed)
        yield


@contextmanager
def default_environment(**variables: str) -> Iterator[None]:
    """Set those of the environment variables that the user has not set, for the block."""
    unset = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(unset)
    try:
        yield
    finally:
        for name in unset:
            os.environ.pop(name, None)


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Set an attribute on the object `owner` itself for the block. Afterwards it has its own or its class's again."""
    attributes = vars(owner)
    before = {name: attributes[name]} if name in attributes else {}
    attributes[name] = value
    try:
        yield
    finally:
        del attributes[name]
        attributes.update(before)


@contextmanager
def attention_kernels() -> Iterator[None]:
    """Keep attention on CUDA, for the block, from two of the kernels that PyTorch would choose.

    cuDNN's plans anew for each shape. And float32 with grouped queries would get the kernel whose memory is quadratic,
    so there transformers is to repeat the keys and values instead.
    """
    import torch
    from transformers.integrations import sdpa_attention

    def groups_queries(mask: Any, key: Any, *rest: Any, usual: Any = sdpa_attention.use_gqa_in_sdpa) -> bool:
        is_float32 = key.dtype == torch.float32 and not torch.is_autocast_enabled("cuda")
        return not (key.is_cuda and is_float32) and usual(mask, key, *rest)

    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        with replaced(sdpa_attention, "use_gqa_in_sdpa", groups_queries):
            yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(was_enabled)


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
