"""Messages and progress bars, on stderr so that stdout holds only results."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
LOG_EVERY_SECONDS = 30


def say(message: str, style: str | None = None) -> None:
    console.print(message, style=style)


def warn(message: str) -> None:
    say(f"Warning: {message}", "yellow")


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. A log file gets a line now and then instead."""
    if console.is_interactive or console.is_jupyter:
        remaining = TimeRemainingColumn(elapsed_when_finished=True)
        columns = TextColumn(f"{title:<32}", markup=False), BarColumn(), MofNCompleteColumn(), remaining
        with Progress(*columns, console=console) as bar:
            task = bar.add_task(title, total=total)
            yield lambda count: bar.advance(task, count)
        return

    start = last_line = time.monotonic()
    done = 0

    def advance(count: int) -> None:
        nonlocal done, last_line
        done, now = done + count, time.monotonic()
        if done == total or now - last_line > LOG_EVERY_SECONDS:
            say(f"{title}: {done}/{total} in {now - start:.0f} s")
            last_line = now

    yield advance
