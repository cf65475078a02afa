"""Lets one process at a time write a folder, also across the machines of a shared file system."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from filelock import SoftFileLease, Timeout

from benchmark.progress import say, stage
from benchmark.storage.files import clear_drafts

LEASE_SECONDS = 120  # above the minute for which NFS may hide another machine's write


@contextmanager
def write_lock(folder: Path, what: str, lock_file: Path | None = None) -> Iterator[None]:
    """Wait for the right to write `folder`, and clear the drafts of any writer that was killed.

    The lock is a file that its holder keeps renewing, since many clusters have no `flock`, or one for each node. A
    dead process's lock is taken at once on its own machine, and on others once its lease has run out.

    Args:
        folder: What is to be written.
        what: Names the work in the message of a process that has to wait.
        lock_file: Where the lock lies, if not in a hidden file beside the folder.
    """
    lock = _lease(folder, lock_file)
    try:
        lock.acquire(timeout=0.2)
    except Timeout:
        say(waiting := f"Waiting for another process to finish {what}")
        with stage(waiting):
            lock.acquire(poll_interval=0.25)
    try:
        clear_drafts(folder)
        yield
    finally:
        lock.release()


def is_held(folder: Path) -> bool:
    """Return whether a second writer of `folder` would have to wait."""
    try:
        with ThreadPoolExecutor(1) as other:  # a thread that asks for its own lock is told of a deadlock instead
            other.submit(lambda: _lease(folder).acquire(blocking=False).lock.release()).result()
    except Timeout:
        return True
    return False


def _lease(folder: Path, lock_file: Path | None = None) -> SoftFileLease:
    file = (lock_file or folder.with_name(f".{folder.name}.lock")).with_suffix(".lease")
    return SoftFileLease(file, lease_duration=LEASE_SECONDS, heartbeat_interval=LEASE_SECONDS / 12, mode=0o644)
