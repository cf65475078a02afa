"""Where training keeps its checkpoints: beside the cache entry that is being built, until that is whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from pathlib import Path

_files: ContextVar[Iterator[Path] | None] = ContextVar("checkpoints", default=None)


@contextmanager
def resuming(folder: Path) -> Iterator[None]:
    """Give each training in the block a file of its own, the same one on every try."""
    token = _files.set(folder / f"{number}.ckpt" for number in count())
    try:
        yield
    finally:
        _files.reset(token)
    shutil.rmtree(folder, ignore_errors=True)


def next_checkpoint() -> Path | None:
    files = _files.get()
    return next(files) if files else None
