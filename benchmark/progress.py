"""Messages, warnings and progress bars. They go to stderr, so that stdout holds only results."""

import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
LOG_EVERY_SECONDS = 30
QUICK_SECONDS = 5  # a stage that ends sooner gets no line in a log
_collections: ContextVar[tuple[list[str], ...]] = ContextVar("warnings", default=())
_is_muted = ContextVar("is_muted", default=False)
# While a command runs: each of its warnings by its sentence, with the message if that has yet to be printed.
_held: ContextVar[dict[str, str | None] | None] = ContextVar("held", default=None)


def say(message: str, style: str | None = None) -> None:
    """Print a message, in a rich `style` such as `yellow`."""
    console.print(printable(message), style=style)


def printable(message: str) -> str:
    """Escape control characters, with which a label in a user's file could command the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", message)


def warn(message: str, *, keep: bool = True) -> None:
    """Print a warning, once. While a cell runs, its result keeps the warning, and a command prints it only at its end.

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
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar towards `total`. Where no bar can be drawn, print a line now and then."""
    if console.is_interactive or (console.is_jupyter and find_spec("ipywidgets")):
        remaining = TimeRemainingColumn()
        columns = TextColumn(f"{title:<32}", markup=False), BarColumn(), MofNCompleteColumn(), remaining
        with Progress(*columns, console=console, transient=True) as bar:
            task = bar.add_task(title, total=total)
            yield lambda count: bar.advance(task, count)
        return

    start = last_line = time.monotonic()
    done = 0

    def advance(count: int) -> None:
        nonlocal done, last_line
        done += count
        now = time.monotonic()
        if (done == total and now - start >= QUICK_SECONDS) or now - last_line > LOG_EVERY_SECONDS:
            say(f"{title}: {done}/{total} in {now - start:.0f} s")
            last_line = now

    yield advance
