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
BATCHES_PER_POOL = 32  # shuffled rows are sorted by length within a pool of this many batches


def in_token_batches(lengths: Sequence[int], budget: int, process: Callable[[Rows], None]) -> None:
    """Call `process` on every row once, in batches of similar length and at most `budget` padded tokens.

    `lengths` gives each row's tokens. If memory runs out, the batch is tried again with half the budget. The longest
    rows go first, so that this happens early.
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
