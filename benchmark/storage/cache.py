"""A cache of folders, keyed by everything that decides their content. Safe to share and to delete."""

import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from benchmark.cost import Cost, measure
from benchmark.progress import collecting_warnings, warn
from benchmark.storage.files import digest, file_digest, read_json, require_writable, share_like, staged, write_json
from benchmark.storage.locks import sole_writer
from benchmark.storage.resuming import resuming

MANIFEST = "entry.json"
NO_MODEL_STAGES = ("dataset", "digests")  # these depend on neither arithmetic nor a user's code


@dataclass(frozen=True)
class Entry:
    path: Path
    cost: Cost
    digests: dict[str, str]
    warnings: tuple[str, ...] = ()

    def repeat_warnings(self) -> Self:
        """Warn again of all that was warned of while the entry was built."""
        for warning in self.warnings:
            warn(warning)
        return self


@dataclass(frozen=True)
class Cache:
    root: Path
    rounding: str | None = field(default=None, kw_only=True)
    """Names a less exact arithmetic, whose entries no exact cell may find."""
    attempt: str | None = field(default=None, kw_only=True)
    """Names one run of a user's code. Its entries stay in a folder of their own, until `discard_attempt`."""

    def find(self, stage: str, key: Any) -> Entry | None:
        """Return the entry for `key` if it is there and whole."""
        return self._open(self._path(stage, key))

    def get(self, stage: str, key: Any, build: Callable[[Path], Cost | None], *, rebuild: bool = False) -> Entry:
        """Return the entry for `key`; if it is missing or damaged, have `build` fill an empty folder first.

        The entry's cost is that of `build`, unless `build` returns a cost of its own measuring. What `build`
        has warned of is warned of again whenever the entry is used.
        """
        path = self._path(stage, key)
        if not rebuild and (entry := self._open(path)):
            return entry.repeat_warnings()
        self.folder(stage)
        with sole_writer(path, f"the {stage} stage", path.with_suffix(".lock")):
            if not rebuild and (entry := self._open(path)):
                return entry.repeat_warnings()
            with resuming(path.with_suffix(".resume")), staged(path) as draft:
                with collecting_warnings([]) as warnings, measure() as whole:
                    cost = build(draft) or whole
                files = sorted(file for file in draft.rglob("*") if file.is_file())
                digests = {file.relative_to(draft).as_posix(): self.digest_of(file) for file in files}
                manifest = {"key": key, "cost": asdict(cost), "digests": digests, "warnings": warnings}
                write_json(draft / MANIFEST, manifest)
                share_like(self.root, draft, *draft.rglob("*"))
            return Entry(path, cost, digests, tuple(warnings))

    def folder(self, stage: str) -> Path:
        """Return a stage's folder, in which whoever may write to the cache may write."""
        require_writable(folder := self._home(stage) / stage, "cache_dir")
        share_like(self.root, folder)
        return folder

    def discard_attempt(self) -> None:
        if self.attempt:
            shutil.rmtree(self._home("fit"), ignore_errors=True)

    def export(self, entry: Entry, names: Sequence[str], folder: Path) -> Path:
        """Copy some of an entry's files to `folder`, unless they are there already."""
        return self.gather({name: (entry, name) for name in names}, folder)

    def gather(self, files: Mapping[str, tuple[Entry, str]], folder: Path, records: Mapping[str, Any] = {}) -> Path:
        """As `export`, for files of several entries under new names. `records` go beside them as JSON files."""
        with sole_writer(folder, f"copying to {folder}"):
            if not self._holds(folder, files, records):
                with staged(folder) as draft:
                    for name, (entry, source) in files.items():
                        shutil.copyfile(entry.path / source, draft / name)
                    for name, record in records.items():
                        write_json(draft / name, record)
        return folder

    def digest_of(self, file: Path) -> str:
        """Return the digest of a file's bytes. That of a large file is remembered by its path, size and times."""
        stat = file.stat()
        if stat.st_size < 2**20 or time.time() - stat.st_ctime < 2:  # a file system's clock may tick this seldom
            return file_digest(file)
        # ctime, unlike mtime, also moves when a copy keeps the old file's date.
        memo = self._path("digests", [str(file.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
        try:
            return str(read_json(memo))
        except (OSError, ValueError):
            value = file_digest(file)
            with suppress(OSError):
                write_json(memo, value)
                share_like(self.root, memo.parent, memo)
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
        return self.root / f"attempt-{self.attempt}" if self.attempt and stage not in NO_MODEL_STAGES else self.root

    def _open(self, path: Path) -> Entry | None:
        try:
            manifest = read_json(path / MANIFEST)
            if all(self.digest_of(path / name) == known for name, known in manifest["digests"].items()):
                cost = replace(Cost(**manifest["cost"]), cached=True)
                return Entry(path, cost, manifest["digests"], tuple(manifest.get("warnings", ())))
        except (OSError, ValueError, KeyError, TypeError):
            pass
        return None
