"""Fit a cell into its device, and say what to do when memory or disk runs out."""

from collections.abc import Iterator
from contextlib import contextmanager

from benchmark.errors import DISK_FULL, NotEnoughMemoryError, UserError, is_disk_full, is_out_of_memory
from benchmark.progress import say
from benchmark.runtime.device import GB, Runtime
from benchmark.tasks.base import Spreads, Stage, Task


def fit_into_memory(task: Task, runtime: Runtime, model: str) -> None:
    """Set smaller batches in `runtime` or, failing that, more cards. Refuse a cell that still does not fit."""
    asked = runtime.batch_tokens
    stage = _shrink_batches(task, runtime, capacity := runtime.device_memory())
    if stage.memory > capacity and isinstance(task, Spreads):
        _spread(task, runtime, asked)
    if runtime.block_cards:
        say(f"The model does not fit one card, and is spread over {len(set(runtime.block_cards))}.")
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


def _shrink_batches(task: Task, runtime: Runtime, capacity: int) -> Stage:
    """Halve `batch_tokens` for as long as that helps a stage to fit. Return the largest stage that is to run."""

    def largest() -> Stage:
        return max((stage for stage in task.plan() if not stage.cached), key=lambda stage: stage.memory)

    stage = largest()
    while stage.memory > capacity and (tokens := runtime.batch_tokens) > 1:
        runtime.requested_batch_tokens = tokens // 2
        if (smaller := largest()).memory == stage.memory:
            runtime.requested_batch_tokens = tokens
            break
        stage = smaller
    return stage


def _spread(task: Spreads, runtime: Runtime, asked: int) -> None:
    """Take the fewest cards that hold the smallest batch, and then the largest batch that they hold."""
    memories = runtime.card_memories()
    cards, smallest = task.spread(memories), runtime.batch_tokens
    runtime.requested_batch_tokens = asked
    while runtime.batch_tokens > smallest and task.spread(memories) != cards:
        runtime.requested_batch_tokens = runtime.batch_tokens // 2
    runtime.block_cards = cards
