"""A cache of folders, each keyed by everything that decides its content. It is safe to share and to delete."""

import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from benchmark import progress
from benchmark.cost import Cost, measure
from benchmark.storage.checkpoints import training_checkpoints
from benchmark.storage.files import (
    atomic_folder,
    digest,
    file_digest,
    inherit_permissions,
    read_json,
    require_writable,
    write_json,
)
from benchmark.storage.locks import write_lock
from benchmark.storage.memo import remembered

MANIFEST = "entry.json"
NO_MODEL_STAGES = ("dataset", "digests")  # these depend on neither arithmetic nor a user's code
# What a stage is called while it is built, for as long as it shows no progress of its own.
TITLES = {
    "classifier": "Loading and checking the model",
    "check": "Loading and checking the model",
    "activations": "Preparing to read activations",
    "tail": "Saving the model's top layers",
    "fit": "Fitting the method",
    "control": "Fitting and scoring a control",
}


@dataclass(frozen=True)
class Entry:
    """One finished folder of the cache, with what it cost to build and the digest of each of its files."""

    path: Path
    cost: Cost
    digests: dict[str, str]
    warnings: tuple[str, ...] = ()

    def repeat_warnings(self) -> Self:
        """Warn again of all that was warned of while the entry was built."""
        for warning in self.warnings:
            progress.warn(warning)
        return self


@dataclass(frozen=True)
class Cache:
    """The folders `<root>/<stage>/<digest of a key>`. A stage is a kind of work, such as `activations` or `fit`."""

    root: Path
    rounding: str | None = field(default=None, kw_only=True)
    """Names a less exact arithmetic, such as `tf32`. Its entries are kept apart from the exact ones."""
    attempt: str | None = field(default=None, kw_only=True)
    """Names one run of a user's code. Its entries stay in a folder of their own, until `discard_attempt`."""

    def find(self, stage: str, key: Any) -> Entry | None:
        """Return the entry for `key` if it is there and whole."""
        return self._open(self._path(stage, key))

    def get(self, stage: str, key: Any, build: Callable[[Path], Cost | None], *, rebuild: bool = False) -> Entry:
        """Return the entry for `key`. If it is missing or damaged, or with `rebuild`, have `build` fill a folder.

        The entry's cost is that of `build`, unless `build` returns a cost that it has measured itself. The warnings of
        `build` are repeated whenever the entry is used.
        """
        path = self._path(stage, key)
        if not rebuild and (entry := self._open(path)):
            return entry.repeat_warnings()
        self.folder(stage)
        with write_lock(path, f"the {stage} stage", path.with_suffix(".lock")):
            if not rebuild and (entry := self._open(path)):
                return entry.repeat_warnings()
            with training_checkpoints(path.with_suffix(".resume")), atomic_folder(path) as draft:
                title = TITLES.get(stage, f"Computing the {stage} stage")
                with progress.stage(title), progress.collecting_warnings([]) as warnings, measure() as whole:
                    cost = build(draft) or whole
                files = sorted(file for file in draft.rglob("*") if file.is_file())
                digests = {file.relative_to(draft).as_posix(): self.digest_of(file) for file in files}
                manifest = {"key": key, "cost": asdict(cost), "digests": digests, "warnings": warnings}
                write_json(draft / MANIFEST, manifest)
                inherit_permissions(self.root, draft, *draft.rglob("*"))
            return Entry(path, cost, digests, tuple(warnings))

    def folder(self, stage: str) -> Path:
        """Make a stage's folder, writable by all who may write to the cache, and return it."""
        require_writable(folder := self._home(stage) / stage, "cache_dir")
        inherit_permissions(self.root, folder)
        return folder

    def discard_attempt(self) -> None:
        """Delete all that this attempt has cached."""
        if self.attempt:
            shutil.rmtree(self._attempt_folder, ignore_errors=True)

    def export(self, entry: Entry, names: Sequence[str], folder: Path) -> Path:
        """Copy some of an entry's files to `folder`, unless they are there already."""
        return self.gather({name: (entry, name) for name in names}, folder)

    def gather(self, files: Mapping[str, tuple[Entry, str]], folder: Path, records: Mapping[str, Any] = {}) -> Path:
        """Copy files of several entries to `folder`, unless they are there already.

        Args:
            files: For each new name, the entry and the file's name in it.
            folder: Where they go.
            records: For each further name, plain data to write beside them as JSON.
        """
        with write_lock(folder, f"copying to {folder}"):
            if not self._holds(folder, files, records):
                with atomic_folder(folder) as draft:
                    for name, (entry, source) in files.items():
                        shutil.copyfile(entry.path / source, draft / name)
                    for name, record in records.items():
                        write_json(draft / name, record)
        return folder

    def digest_of(self, file: Path) -> str:
        """Return the digest of a file's bytes. That of a large file is remembered by its path, size and times."""
        stat = file.stat()
        if time.time() - stat.st_ctime < 2:  # a file system's clock may tick this seldom
            return file_digest(file)
        # ctime, unlike mtime, also moves when a copy keeps the old file's date.
        return self._settled_digest(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)

    @remembered
    def _settled_digest(self, file: Path, size: int, *times: int) -> str:
        if size < 2**20:
            return file_digest(file)
        memo = self._path("digests", [str(file.resolve()), size, *times])
        try:
            return str(read_json(memo))
        except (OSError, ValueError):
            value = file_digest(file)
            with suppress(OSError):
                write_json(memo, value)
                inherit_permissions(self.root, memo.parent, memo)
            return value

    def _holds(self, folder: Path, files: Mapping[str, tuple[Entry, str]], records: Mapping[str, Any]) -> bool:
        try:
            written = {name: read_json(folder / name) for name in records}
            return digest(written) == digest(dict(records)) and all(
                self.digest_of(folder / name) == entry.digests[source] for name, (entry, source) in files.items()
            )
        except (OSError, ValueError):
            return False

    def _path(self, stage: str, key: Any) -> Path:
        is_exact = self.rounding is None or stage in NO_MODEL_STAGES
        return self._home(stage) / stage / digest(key if is_exact else [key, self.rounding])

    def _home(self, stage: str) -> Path:
        return self._attempt_folder if self.attempt and stage not in NO_MODEL_STAGES else self.root

    @property
    def _attempt_folder(self) -> Path:
        return self.root / f"attempt-{self.attempt}"

    def _open(self, path: Path) -> Entry | None:
        """Return the entry at `path`, unless a file is missing or differs from its digest."""
        try:
            manifest = read_json(path / MANIFEST)
            if all(self.digest_of(path / name) == known for name, known in manifest["digests"].items()):
                cost = replace(Cost(**manifest["cost"]), cached=True)
                return Entry(path, cost, manifest["digests"], tuple(manifest.get("warnings", ())))
        except (OSError, ValueError, KeyError, TypeError):
            pass
        return None
