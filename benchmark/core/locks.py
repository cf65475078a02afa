"""One process at a time, also across the machines of a shared file system."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from benchmark.core.progress import say


@contextmanager
def sole_writer(folder: Path, what: str, lock_file: Path | None = None) -> Iterator[None]:
    """Wait for the right to write `folder`, and clear the drafts of any writer that was killed.

    The operating system frees the lock of a process that dies, so none is ever stale.
    """
    lock = FileLock(lock_file or folder.with_name(f".{folder.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another process to finish {what}")
        lock.acquire()
    try:
        for draft in folder.parent.glob(f".{folder.name}.*/"):
            shutil.rmtree(draft, ignore_errors=True)
        yield
    finally:
        lock.release()
