"""Batches for inference (by token budget) and for training (seeded)."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice

import numpy as np
from jaxtyping import Int

from benchmark.errors import NotEnoughMemoryError, is_out_of_memory
from benchmark.progress import warn
from benchmark.runtime.device import release_memory

Rows = Int[np.ndarray, "batch"]
BATCHES_PER_POOL = 32


def in_token_batches(lengths: Sequence[int], budget: int, process: Callable[[Rows], None]) -> None:
    """Call `process` on every row once, in batches of similar length and at most `budget` padded tokens.

    The longest rows go first, so that a budget that is too large shows at once. It is then halved.
    """
    order = np.argsort(-np.asarray(lengths), kind="stable")
    while len(order):
        longest = lengths[order[0]]
        rows = order[: max(1, budget // longest)]
        try:
            process(rows)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        else:
            order = order[len(rows) :]
            continue
        # Outside the handler, whose traceback keeps the failed batch's tensors alive.
        if len(rows) == 1:
            raise NotEnoughMemoryError(
                f"Out of memory on a single text of {longest} tokens. Lower model.max_length (in translation, "
                "dataset.max_tokens), or use a larger device."
            )
        budget = len(rows) * longest // 2
        release_memory()
        warn(f"out of memory; going on with batch_tokens={budget}.")


def training_batches(
    rows: int, batch_size: int, steps: int, seed: int, lengths: Sequence[int] | None = None
) -> Iterator[Rows]:
    """Yield `steps` full batches, reshuffling each epoch. Given `lengths`, a batch holds rows of similar length."""
    batch_size = min(batch_size, rows)

    def epoch(number: int) -> Int[np.ndarray, "step batch"]:
        generator = np.random.default_rng([seed, number])
        order = generator.permutation(rows)[: rows - rows % batch_size]
        if lengths is None:
            return order.reshape(-1, batch_size)
        pool = np.arange(len(order)) // (BATCHES_PER_POOL * batch_size)
        order = order[np.lexsort((np.asarray(lengths)[order], pool))]
        return generator.permutation(order.reshape(-1, batch_size))

    return islice((batch for number in count() for batch in epoch(number)), steps)


def step_budget(steps: int | None, epochs: float | None, rows: int, batch_size: int) -> int:
    """Return `steps` if given, else the steps of `epochs` passes over the rows."""
    return steps or max(1, round((epochs or 0) * max(1, rows // batch_size)))
