"""Using a CPU well. The matrices are too small to share among threads, so each core gets a stack and a process."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import joblib
import torch

from benchmark.progress import console, say
from benchmark.runtime.device import GB, Runtime
from benchmark.runtime.workers import end_with

WORKER_MEMORY = 1.5 * GB


@contextmanager
def one_quick_thread() -> Iterator[None]:
    """Weight decay drives unused weights into denormals, which are slow. The switch for that covers one thread only."""
    # Once a block this large has been freed, glibc keeps smaller ones for reuse and does not map them anew each step.
    torch.empty(31 * 2**20, dtype=torch.uint8)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def worker_count(runtime: Runtime) -> int:
    """As many as torch would use threads, which OMP_NUM_THREADS limits. A GPU takes one stack at a time."""
    if runtime.device.type != "cpu":
        return 1
    return max(1, min(torch.get_num_threads(), joblib.cpu_count(), int(runtime.device_memory() / WORKER_MEMORY)))


def on_cores(work: Callable[[Any], Any], items: Sequence[Any], workers: int) -> list[Any]:
    """Return `work` of each item. joblib's processes, unlike Python's own, do not run the caller's script again."""
    if (workers := min(workers, len(items))) <= 1:
        return [work(item) for item in items]
    say(f"Working on {len(items)} stacks in {workers} processes")
    options = {"initializer": _start_worker, "initargs": (os.getpid(),), "idle_worker_timeout": 5}
    with joblib.parallel_config("loky", inner_max_num_threads=1, **options):
        return list(joblib.Parallel(workers, batch_size=1)(map(joblib.delayed(work), items)))


def _start_worker(parent: int) -> None:
    console.is_interactive = False  # several bars would draw over each other
    end_with(parent)
