"""Checkpoints for work that is no training: the answers of its long steps, which a later try replays."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from benchmark.cost import credit
from benchmark.progress import collecting_warnings, say, warn

Answer = TypeVar("Answer")
FLUSH_SECONDS = 10
_journal: ContextVar["Journal | None"] = ContextVar("journal", default=None)


class Journal:
    """A step is known by its key and by how often that has come up, so only an earlier try's answers are reused."""

    def __init__(self, folder: Path) -> None:
        import torch

        self.folder, self.due = folder, time.monotonic() + FLUSH_SECONDS
        self.seen: Counter[str] = Counter()
        self.earlier: dict[str, Any] = {}
        self.unsaved: dict[str, Any] = {}
        for file in folder.glob("*.pt"):
            with suppress(Exception):  # whatever is wrong with a file, its steps run again
                self.earlier |= torch.load(file, "cpu", weights_only=True)
        if self.earlier:
            say(f"Going on from a checkpoint of {len(self.earlier):,} steps")

    def step(self, key: str, compute: Callable[[], Answer]) -> Answer:
        self.seen[key] += 1
        if (name := f"{key}/{self.seen[key]}") in self.earlier:
            answer, seconds, warnings = self.earlier.pop(name)
            credit(seconds)
            for warning in warnings:
                warn(warning)
            return answer
        start = time.monotonic()
        with journaling(None), collecting_warnings([]) as warnings:
            answer = compute()
        self.unsaved[name] = answer, time.monotonic() - start, warnings
        if time.monotonic() >= self.due:
            self.flush()
        return answer

    def flush(self) -> None:
        import torch

        if self.unsaved:
            draft = self.folder / f"{uuid.uuid4().hex}.draft"
            try:
                self.folder.mkdir(exist_ok=True)
                torch.save(self.unsaved, draft)
                draft.replace(draft.with_suffix(".pt"))
            except (OSError, RuntimeError):  # a full disk need not end the work
                warn("could not write a checkpoint of explaining and scoring.")
        self.unsaved, self.due = {}, time.monotonic() + FLUSH_SECONDS


@contextmanager
def journaling(folder: Path | None) -> Iterator[None]:
    """Keep the block's steps in `folder`, which the caller deletes once it needs them no more. None keeps none."""
    token = _journal.set(journal := Journal(folder) if folder else None)
    try:
        yield
    finally:
        _journal.reset(token)
        if journal:
            journal.flush()


def is_journaling() -> bool:
    return _journal.get() is not None


def replayed(key: str, compute: Callable[[], Answer]) -> Answer:
    """Return `compute()`, or what it gave in an earlier try. It must give tensors and plain values on the CPU."""
    journal = _journal.get()
    return journal.step(key, compute) if journal else compute()
