"""Fit a cell into its device's memory, and say what to do when memory or disk runs out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from benchmark.errors import DISK_FULL, NotEnoughMemoryError, UserError, is_disk_full, is_out_of_memory
from benchmark.progress import say
from benchmark.runtime.device import GB, Runtime


@dataclass(frozen=True)
class Stage:
    """One step of a cell's work, such as tuning, with what it is expected to need."""

    name: str
    cached: bool
    """Whether its output is in the cache, so that it will not run."""
    memory: int
    """Bytes on the device."""
    disk: int
    """Bytes in the cache."""
    advice: str
    """The settings with which it would need less memory."""


Plan = Callable[[], list[Stage]]
Spread = Callable[[list[int]], list[int] | None]


def fit_into_memory(plan: Plan, spread: Spread, runtime: Runtime, model: str) -> None:
    """Set smaller batches in `runtime` or, failing that, more GPUs. Refuse a cell that still does not fit.

    Args:
        plan: Returns the cell's stages, for the batch size that `runtime` has at the time.
        spread: Takes the free bytes of each GPU, and returns the GPU of each block, or None if they do not suffice.
        runtime: Gets the batch size and the GPUs.
        model: The model's name, for the message.
    """
    asked = runtime.batch_tokens
    capacity = runtime.device_memory()
    stage = _shrink_batches(plan, runtime, capacity)
    if stage.memory > capacity:
        _spread_over_gpus(spread, runtime, asked)
    if runtime.block_gpus:
        say(f"The model does not fit one GPU, and is spread over {len(set(runtime.block_gpus))}.")
    elif stage.memory > capacity:
        raise NotEnoughMemoryError(
            f"Not enough memory: {stage.name} for {model} needs about {stage.memory / GB:.1f} GB, and "
            f"{runtime.device} has {capacity / GB:.1f} GB to give. Use a larger device, a smaller model, or "
            f"{stage.advice}. To try anyway, set check_memory=false."
        )
    if runtime.batch_tokens < asked:
        say(f"Going on with batch_tokens={runtime.batch_tokens}, to fit the memory.")


@contextmanager
def explaining_lack_of_room(settings: str) -> Iterator[None]:
    """Turn a full disk or device into a `UserError`, which names the `settings` to lower."""
    try:
        yield
    except Exception as error:
        if is_disk_full(error):
            raise UserError(DISK_FULL) from None
        if not is_out_of_memory(error):
            raise
        raise NotEnoughMemoryError(
            f"Out of memory ({str(error).partition('. ')[0]}). Free the device or use a larger one; or lower "
            f"{settings}. `plan` estimates what each cell needs."
        ) from None


def _shrink_batches(plan: Plan, runtime: Runtime, capacity: int) -> Stage:
    """Halve `batch_tokens` for as long as that helps a stage to fit. Return the largest stage that is to run."""

    def largest_stage() -> Stage:
        return max((stage for stage in plan() if not stage.cached), key=lambda stage: stage.memory)

    stage = largest_stage()
    while stage.memory > capacity and runtime.batch_tokens > 1:
        tokens = runtime.batch_tokens
        runtime.requested_batch_tokens = tokens // 2
        smaller = largest_stage()
        if smaller.memory == stage.memory:
            runtime.requested_batch_tokens = tokens
            break
        stage = smaller
    return stage


def _spread_over_gpus(spread: Spread, runtime: Runtime, asked: int) -> None:
    """Take the fewest GPUs that hold the smallest batch, and then the largest batch up to `asked` that they hold."""
    memories = runtime.gpu_memories()
    gpus = spread(memories)
    if gpus is None:
        return
    smallest = runtime.batch_tokens
    runtime.requested_batch_tokens = asked
    while runtime.batch_tokens > smallest and spread(memories) != gpus:
        runtime.requested_batch_tokens = runtime.batch_tokens // 2
    runtime.block_gpus = gpus
