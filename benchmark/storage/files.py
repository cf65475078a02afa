"""Plain data on disk: digests, strict JSON, and atomic writes of files and folders."""

import glob
import hashlib
import json
import os
import platform
import shutil
import stat
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from benchmark.errors import UserError, describe, require

DRAFT_SECONDS = 7 * 24 * 3600  # longer than any job
INPUTS = "_inputs"  # beside the results: copies of the models and tables that were given in memory


def digest(value: Any) -> str:
    """Return a short hash of plain data, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def flatten(nested: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the leaves of nested settings under dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def file_digest(path: Path) -> str:
    """Return a short hash of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def read_json(path: Path) -> Any:
    """Return the content of a JSON file in UTF-8."""
    return json.loads(path.read_text(encoding="utf-8"))


def read_stored(path: Path) -> dict[str, Any]:
    """Return the config of a stored model without its format number, and refuse one of a newer format."""
    try:
        stored = dict(read_json(path))
        is_newer = stored.pop("format") != 1
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise UserError(f"{path.parent} holds no readable {path.name} ({describe(error)}).") from None
    require(not is_newer, f"{path.parent} was stored by a newer glassbench. Upgrade to open it.")
    return stored


def write_json(path: Path, value: Any) -> None:
    """Write strict JSON, with no NaN, atomically."""
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def write_text(path: Path, text: str) -> None:
    """Write a text file atomically: a reader sees the old text or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _hidden_sibling(path)
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def require_writable(folder: Path, setting: str) -> None:
    """Make `folder`, and refuse it if it cannot be written to. `setting` is the key that named it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Set {setting} to another folder.") from None


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty draft folder, which takes the place of `folder` if the block succeeds."""
    draft, old = _hidden_sibling(folder), _hidden_sibling(folder)
    draft.mkdir(parents=True)
    try:
        yield draft
        usual = draft.stat().st_mode & 0o666  # safetensors writes files that only their owner can read
        for file in draft.rglob("*.safetensors"):
            file.chmod(stat.S_IMODE(file.stat().st_mode) | usual)
        with suppress(FileNotFoundError):
            folder.rename(old)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # otherwise another process has just put the same content there
                with suppress(FileNotFoundError):
                    old.rename(folder)
                raise
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def clear_drafts(folder: Path) -> None:
    """Delete the drafts of `folder` that killed processes have left. Those of other machines go when they are old."""
    for draft in folder.parent.glob(f".{glob.escape(folder.name)}.*/"):
        with suppress(OSError):
            if _is_abandoned(draft):
                shutil.rmtree(draft, ignore_errors=True)


def inherit_permissions(root: Path, *paths: Path) -> None:
    """Give `paths` the group's and others' permissions of `root`, whatever this user's umask is."""
    with suppress(OSError):
        others = root.stat().st_mode & 0o2077
        for path in paths:
            with suppress(OSError):  # another user's
                mode = stat.S_IMODE(path.stat().st_mode)
                path.chmod(mode | (others if path.is_dir() else others & 0o066))


def _is_abandoned(draft: Path) -> bool:
    host, _, rest = draft.suffix[1:].partition("-")
    process = rest.partition("-")[0]
    if not process.isdigit() or (host == _host() and not psutil.pid_exists(int(process))):
        return True
    last_written = max(part.stat().st_mtime for part in (draft, *draft.rglob("*")))
    return time.time() - last_written > DRAFT_SECONDS


def _hidden_sibling(path: Path) -> Path:
    """Return a path for a draft of `path`, whose name tells the machine and the process that write it."""
    return path.with_name(f".{path.name}.{_host()}-{os.getpid()}-{uuid.uuid4().hex[:8]}")


def _host() -> str:
    return digest(platform.node())[:6]
