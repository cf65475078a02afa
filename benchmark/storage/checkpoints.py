"""Checkpoints, from which stopped work goes on.

A training saves its state to a file that `next_checkpoint` names. Explaining and scoring have no such state, so they
keep a journal: the answers of their long steps, which a later try replays.
"""

import shutil
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from benchmark.cost import credit, work_clock
from benchmark.progress import collecting_warnings, say, warn

Answer = TypeVar("Answer")
FLUSH_SECONDS = 10
_journal: ContextVar["Journal | None"] = ContextVar("journal", default=None)
_training_files: ContextVar[Iterator[Path] | None] = ContextVar("training_files", default=None)


@contextmanager
def training_checkpoints(folder: Path) -> Iterator[None]:
    """Give each training in the block a file in `folder`, the same on every try. Delete them if the block succeeds."""
    token = _training_files.set(folder / f"{number}.ckpt" for number in count())
    try:
        yield
    finally:
        _training_files.reset(token)
    shutil.rmtree(folder, ignore_errors=True)


def next_checkpoint() -> Path | None:
    """Return the checkpoint file of the training that starts now, or None outside `training_checkpoints`."""
    files = _training_files.get()
    return next(files) if files else None


class Journal:
    """The answers of finished steps. A step is known by its key and its count, so only an earlier try's are reused."""

    def __init__(self, folder: Path) -> None:
        import torch

        self.folder = folder
        self.due = time.monotonic() + FLUSH_SECONDS
        self.seen: Counter[str] = Counter()
        self.earlier: dict[str, Any] = {}
        self.unsaved: dict[str, Any] = {}
        for file in folder.glob("*.pt"):
            with suppress(Exception):  # whatever is wrong with a file, its steps run again
                self.earlier |= torch.load(file, "cpu", weights_only=True)
        if self.earlier:
            say(f"Going on from a checkpoint of {len(self.earlier):,} steps")

    def step(self, key: str, compute: Callable[[], Answer]) -> Answer:
        """Return an earlier try's answer, with its time and warnings, or else compute the answer and note it."""
        self.seen[key] += 1
        name = f"{key}/{self.seen[key]}"
        if name in self.earlier:
            answer, seconds, warnings = self.earlier.pop(name)
            credit(seconds)
            for warning in warnings:
                warn(warning)
            return answer
        start = work_clock()
        with journaling(None), collecting_warnings([]) as warnings:
            answer = compute()
        self.unsaved[name] = answer, work_clock() - start, warnings
        if time.monotonic() >= self.due:
            self.flush()
        return answer

    def flush(self) -> None:
        """Write the answers that are not on disk yet."""
        import torch

        if self.unsaved:
            draft = self.folder / f"{uuid.uuid4().hex}.draft"
            try:
                self.folder.mkdir(exist_ok=True)
                torch.save(self.unsaved, draft)
                draft.replace(draft.with_suffix(".pt"))
            except (OSError, RuntimeError):  # a full disk need not end the work
                warn("could not write a checkpoint of explaining and scoring.")
        self.unsaved = {}
        self.due = time.monotonic() + FLUSH_SECONDS


@contextmanager
def journaling(folder: Path | None) -> Iterator[None]:
    """Keep the block's steps in `folder`, which the caller deletes when the work is done. With None, keep none."""
    journal = Journal(folder) if folder else None
    token = _journal.set(journal)
    try:
        yield
    finally:
        _journal.reset(token)
        if journal:
            journal.flush()


def is_journaling() -> bool:
    """Return whether `replayed` keeps its answers here."""
    return _journal.get() is not None


def replayed(key: str, compute: Callable[[], Answer]) -> Answer:
    """Return `compute()`, or what it gave in an earlier try. It must give tensors and plain values on the CPU."""
    journal = _journal.get()
    return journal.step(key, compute) if journal else compute()
