"""The errors that a user can cure, and helpers that raise them. The command line prints these without a traceback."""

import difflib
import errno
import os
from collections.abc import Collection, Iterable, Sequence

DISK_FULL = (
    "A disk is full. Make room in output_dir and cache_dir, or set them to another disk, and repeat the command: "
    "what has finished is kept."
)


class UserError(Exception):
    """A mistake in the settings or the inputs. The message names the cause and the cure."""


class UnavailableError(UserError):
    """Weights or data cannot be had."""


class NotEnoughMemoryError(UserError):
    """The device cannot hold the work."""


class InapplicableError(UserError):
    """This method, model and dataset do not go together. A sweep records the cell as skipped."""


def describe(error: BaseException) -> str:
    """Return an error as one message. Any but a `UserError` starts with its type."""
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether the GPU or the RAM ran out. For the RAM, torch raises a plain RuntimeError."""
    return type(error).__name__ in ("OutOfMemoryError", "MemoryError") or "can't allocate memory" in str(error)


def is_disk_full(error: BaseException) -> bool:
    """Return whether a disk or a quota is full. Only the message tells, as libraries wrap the system's error."""
    causes = (error, error.__cause__, error.__context__)
    return any(os.strerror(code) in str(cause) for code in (errno.ENOSPC, errno.EDQUOT) for cause in causes)


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the closest choice, or nothing if none is close."""
    close = difflib.get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean '{close[0]}'?" if close else ""


def shortened(text: str, longest: int = 60) -> str:
    """Cut a text to `longest` characters, and mark the cut."""
    return text if len(text) <= longest else f"{text[:longest]}…"


def listed(names: Sequence[str], most: int = 10) -> str:
    """Join the first `most` names for a message, and count the rest."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(shortened(name, 40) for name in names[:most]) + rest


def require(condition: object, message: str) -> None:
    """Raise a `UserError` with `message` unless `condition` is true."""
    if not condition:
        raise UserError(message)


def require_choice(key: str, value: str, choices: Collection[str]) -> None:
    """Refuse a value of the setting `key` that is not among `choices`, and suggest the closest."""
    if value not in choices:
        raise UserError(f"Unknown {key} '{value}'.{suggest(value, choices)} Choices: {', '.join(choices)}.")


def require_positive(section: str, **values: float | None) -> None:
    """Refuse a setting `<section>.<keyword>` of 0 or less. None stands for "no limit", and passes."""
    for key, value in values.items():
        require(value is None or value > 0, f"{section}.{key} must be above 0, not {value}.")


def require_non_negative(section: str, **values: float) -> None:
    """Refuse a setting `<section>.<keyword>` below 0."""
    for key, value in values.items():
        require(value >= 0, f"{section}.{key} must be 0 or more, not {value}.")


def require_steps_or_epochs(section: str, steps: int | None, epochs: float | None) -> None:
    """Refuse a training whose length is given both in steps and in epochs, or in neither."""
    require_positive(section, steps=steps, epochs=epochs)
    require(
        (steps is None) != (epochs is None),
        f"Give either {section}.steps (now {steps}) or {section}.epochs (now {epochs}), and set the other to null.",
    )
