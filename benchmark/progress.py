"""Messages, warnings, progress bars and signs of life. They go to stderr, so that stdout holds only results."""

import re
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from datetime import timedelta
from importlib.util import find_spec

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
LONGEST_SILENCE = 25  # seconds, which leaves a busy machine five more within half a minute
LONG_COMMAND_SECONDS = 120  # from then on, warnings are printed as they arise, and not only at the end
QUICK_SECONDS = 5  # a stage that ends sooner gets no line in a log
_collections: ContextVar[tuple[list[str], ...]] = ContextVar("warnings", default=())
_is_muted = ContextVar("is_muted", default=False)
# While a command runs: each of its warnings by its sentence, with the message if that has yet to be printed.
_held: ContextVar[dict[str, str | None] | None] = ContextVar("held", default=None)


@dataclass(eq=False)
class _Stage:
    """A piece of work that is under way."""

    title: str
    total: int | None = None
    has_bar: bool = False
    done: int = 0
    started: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        elapsed = timedelta(seconds=round(time.monotonic() - self.started))
        return (
            f"{self.title}: {elapsed} so far"
            if self.total is None
            else f"{self.title}: {self.done}/{self.total} in {elapsed}"
        )


_stages: list[_Stage] = []  # from the outermost to the innermost
_last_line = 0.0  # when something was last printed


def say(message: str, style: str | None = None) -> None:
    """Print a message, in a rich `style` such as `yellow`."""
    global _last_line
    _last_line = time.monotonic()
    console.print(printable(message), style=style)


def printable(message: str) -> str:
    """Escape control characters, with which a label in a user's file could command the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", message)


def warn(message: str, *, keep: bool = True) -> None:
    """Print a warning, once. While a cell runs, its result keeps the warning, and a short command prints it at its end.

    `keep=False` is for a warning about the run that cannot wait. No result keeps it.
    """
    sentence = as_sentence(message)
    collections = _collections.get() if keep else ()
    held = _held.get()
    if not _is_muted.get() and not any(sentence in collected for collected in collections):
        if collections and held is not None:
            held.setdefault(sentence, message)
        elif is_new_warning(sentence):
            say(f"Warning: {message}", "yellow")
    for collected in collections:
        if sentence not in collected:
            collected.append(sentence)


def is_new_warning(sentence: str) -> bool:
    """Return whether the running command has yet to print this warning, and count it as printed."""
    held = _held.get()
    if held is None:
        return True
    is_new = held.get(sentence, sentence) is not None
    held[sentence] = None
    return is_new


@contextmanager
def holding_warnings() -> Iterator[None]:
    """Hold back the warnings of a command's cells, so that each is printed once: beside its table, or at the end."""
    holding = _held.set({})
    try:
        yield
    finally:
        release_warnings()
        _held.reset(holding)


def release_warnings(but: Collection[str] = ()) -> None:
    """Print the warnings that were held back. Those in `but` are left to the tables of the results that keep them."""
    held = _held.get() or {}
    for sentence, message in list(held.items()):
        if message and sentence in but:
            del held[sentence]
        elif message and is_new_warning(sentence):
            say(f"Warning: {message}", "yellow")


def as_sentence(message: str) -> str:
    """Capitalise a message, unless its first word is a setting or a path."""
    return message[0].upper() + message[1:] if re.match(r"[a-z]+[ ,]", message) else message


@contextmanager
def collecting_warnings(collected: list[str], *, muted: bool = False) -> Iterator[list[str]]:
    """Add each warning in the block to `collected`, once. If `muted`, do not print it or pass it further out."""
    outer = () if muted else _collections.get()
    collections = _collections.set((*outer, collected))
    muting = _is_muted.set(muted or _is_muted.get())
    try:
        yield collected
    finally:
        _collections.reset(collections)
        _is_muted.reset(muting)


@contextmanager
def stage(title: str, total: int | None = None, *, has_bar: bool = False) -> Iterator[_Stage]:
    """Name the work in the block. Whenever nothing has been printed for a while, a line names the innermost stage.

    A thread prints that line, so it also comes during one long step, or a wait.
    """
    current, ended = _Stage(title, total, has_bar), threading.Event()
    if not _stages:
        threading.Thread(target=copy_context().run, args=(_break_silences, current, ended), daemon=True).start()
    _stages.append(current)
    try:
        yield current
    finally:
        _stages.remove(current)
        ended.set()


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a `stage` towards `total`. It has a bar where one can be drawn."""
    if console.is_interactive or (console.is_jupyter and find_spec("ipywidgets")):
        counts = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
        bar = Progress(TextColumn(f"{title:<32}", markup=False), *counts, console=console, transient=True)
        with stage(title, total, has_bar=True), bar:
            task = bar.add_task(title, total=total)
            yield lambda count: bar.advance(task, count)
        return

    def advance(count: int) -> None:
        current.done += count
        if current.done == total and time.monotonic() - current.started >= QUICK_SECONDS:
            say(str(current))

    with stage(title, total) as current:
        yield advance


def _break_silences(outermost: _Stage, ended: threading.Event) -> None:
    """Until `ended`, print the innermost stage after each silence and, in a long command, the warnings held back."""
    shown: set[str] = set()
    pause: float = LONGEST_SILENCE
    while not ended.wait(pause):
        now = time.monotonic()
        if now - outermost.started >= LONG_COMMAND_SECONDS:
            for sentence, message in (_held.get() or {}).copy().items():
                if message and sentence not in shown:
                    shown.add(sentence)
                    say(f"Warning: {message}", "yellow")
        pause = _last_line + LONGEST_SILENCE - now
        if pause <= 0:
            pause = LONGEST_SILENCE
            if (stages := _stages.copy()) and not any(running.has_bar for running in stages):  # a bar has a clock
                say(str(stages[-1]), "dim")
