"""Which rows go into each batch: by a budget of tokens for inference, and in a seeded order for training."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice

import numpy as np
from jaxtyping import Int

from benchmark.errors import NotEnoughMemoryError, is_out_of_memory
from benchmark.progress import warn
from benchmark.runtime.device import release_memory

Rows = Int[np.ndarray, "batch"]
"""The row numbers of one batch."""
Counts = Sequence[int] | Int[np.ndarray, "row"]
PADDED_PER_RUNNING_TOKEN = 8  # the inputs of about this many tokens take the memory of one that runs
BATCHES_PER_POOL = 32  # shuffled rows are sorted by length within a pool of this many batches


def in_token_batches(
    lengths: Counts, budget: int, process: Callable[[Rows], None], running: Counts | None = None
) -> None:
    """Call `process` on every row once, in batches of at most `budget` tokens.

    If memory runs out, the batch is tried again with half the budget.

    Args:
        lengths: Each row's tokens. A batch has rows of similar length, and the longest go first.
        budget: The most tokens in a batch, with its padding.
        process: Is called with the indices of each batch's rows.
        running: How many of each row's tokens are computed, if batches are packed. The rows then keep their order, and
            these tokens count.
    """
    lengths = np.asarray(lengths)
    running = None if running is None else np.asarray(running)
    order = np.argsort(-lengths, kind="stable") if running is None else np.arange(len(lengths))
    while len(order):
        ahead = order[:budget]
        sizes = np.maximum.accumulate(lengths[ahead]) * np.arange(1, len(ahead) + 1)
        if running is not None:
            sizes = np.maximum(running[ahead].cumsum(), sizes // PADDED_PER_RUNNING_TOKEN)
        rows = order[: max(1, int((sizes <= budget).sum()))]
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
                f"Out of memory on a single text of {lengths[rows[0]]} tokens. Lower model.max_length (in translation, "
                "dataset.max_tokens), or use a larger device."
            )
        budget = int(sizes[len(rows) - 1]) // 2
        release_memory()
        warn(f"out of memory; going on with batch_tokens={budget}.")


def training_batches(
    rows: int, batch_size: int, steps: int, seed: int, lengths: Sequence[int] | None = None
) -> Iterator[Rows]:
    """Yield `steps` full batches of the numbers below `rows`, reshuffled each epoch.

    Given each row's length in `lengths`, a batch holds rows of similar length, which saves padding.
    """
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
    """Return `steps` if given, else the number of full batches in `epochs` passes over so many `rows`."""
    return steps or max(1, round((epochs or 0) * max(1, rows // batch_size)))
