"""Worker processes on this machine's CPU: how many to start, how to spread work over them, and when they end."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

import psutil

from benchmark.progress import console
from benchmark.runtime.device import GB, Runtime

POLL_SECONDS = 0.5
WORKER_MEMORY = 1.5 * GB
Item = TypeVar("Item")
Output = TypeVar("Output")


def worker_count(runtime: Runtime) -> int:
    """Return how many single-threaded workers fit this machine's cores and memory, or 1 if work runs on a GPU.

    It is at most the number of threads that torch would use, which OMP_NUM_THREADS limits.
    """
    import joblib
    import torch

    if runtime.device.type != "cpu":
        return 1
    return max(1, min(torch.get_num_threads(), joblib.cpu_count(), int(runtime.device_memory() / WORKER_MEMORY)))


def map_in_processes(work: Callable[[Item], Output], items: Sequence[Item], workers: int) -> list[Output]:
    """Return `work(item)` for each item, in order, from at most `workers` processes. With one, it runs in this one."""
    import joblib  # its processes, unlike Python's own, do not run the caller's script again

    workers = min(workers, len(items))
    if workers <= 1:
        return [work(item) for item in items]
    options = {"initializer": _start_worker, "initargs": (os.getpid(),), "idle_worker_timeout": 5}
    with joblib.parallel_config("loky", inner_max_num_threads=1, **options):
        return list(joblib.Parallel(workers, batch_size=1)(map(joblib.delayed(work), items)))


def _start_worker(parent: int) -> None:
    console.is_interactive = False  # several progress bars would draw over each other
    end_with(parent)


def end_with(parent: int) -> None:
    """End this process once the one with the id `parent` has ended. A killed parent cannot stop its workers itself."""

    def watch() -> None:
        # It may be gone already, or stay listed until whoever started it collects its exit code.
        with suppress(psutil.NoSuchProcess):
            while psutil.Process(parent).status() != psutil.STATUS_ZOMBIE:
                time.sleep(POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Run torch on one thread, with denormal numbers flushed to zero, as suits very small models on a CPU.

    Weight decay drives unused weights into denormals, which are slow, and the switch for them covers one thread only.
    """
    import torch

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
