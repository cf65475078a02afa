"""What each command set out to do, and how far it came: the folders in `<output_dir>/_runs/`.

Neither exit codes nor a scheduler's states tell which cells finished. These records do.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from benchmark.errors import describe
from benchmark.progress import warn
from benchmark.results.record import RECORD, RUNS, Result, folders
from benchmark.storage.files import digest, flatten, read_json, write_json

MANIFEST, OUTCOME = "manifest.json", "outcome.json"
DECIDING = ("method", "model", "dataset", "evaluator", "seed", "scale")
ASKING = (*DECIDING, "experiment", "--config-name")  # not how or where a cell runs
NAMES = ("method", "variant", "model", "dataset", "seed", "kind", "scale")
NEVER = datetime.min.replace(tzinfo=UTC)

Names = tuple[str, str, str, int, str]


@dataclass(frozen=True)
class Outcome:
    cell: str
    status: str
    reason: str | None
    path: str | None
    """The folder of a finished cell."""

    def write(self, folder: Path) -> None:
        write_json(folder / OUTCOME, asdict(self))

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        try:
            return cls(**read_json(folder / OUTCOME))
        except (OSError, ValueError, TypeError):
            return None


def identity(config: dict[str, Any]) -> str:
    """Recognise a cell from one command to the next. Unlike the id, this needs neither the model nor the data."""
    return digest([config.get(key) for key in DECIDING])


def write_manifest(folder: Path, overrides: list[list[str]], expected: Sequence[Result]) -> None:
    cells = [
        {"identity": identity(cell.config), "provenance": cell.provenance, "config": _places(cell.config)}
        | {key: getattr(cell, key) for key in NAMES}
        for cell in expected
    ]
    write_json(folder / MANIFEST, {"cells": overrides, "expected": cells, "started": now()})


def expected_cells(run: Path, on_damage: Callable[[str], None] = warn) -> Iterator[tuple[str, Result]]:
    """Yield the identity of each cell of one command, and a record that says it is missing."""
    for key, _, cell in _read_manifest(run, on_damage):
        yield key, cell


def find_missing(
    directory: str | Path, results: Sequence[Result], on_damage: Callable[[str], None] = warn
) -> list[Result]:
    """Return the cells under `directory` that were expected, and have neither an outcome nor one of these results.

    Only the last command that asked for a cell counts. It may know the cell by another identity than an earlier one,
    since a new release or an edited config changes the settings that the same words give.
    """
    expected = [entry for run in _commands(directory) for entry in _read_manifest(run, on_damage)]
    last_by_identity = {key: cell for key, _, cell in expected}
    last_by_request = {request: cell for _, request, cell in expected}
    known = {identity(result.config) for result in results}
    return [
        cell
        for key, request, cell in expected
        if last_by_identity[key] is last_by_request[request] is cell
        and key not in known
        and not Outcome.read(cell.path)
    ]


def without_mended(results: Sequence[Result], directory: str | Path) -> list[Result]:
    """Leave out each unfinished cell that a later run has mended.

    Correcting a setting, the code or the data gives a cell another id. So a later finished cell mends it if it has the
    same method, model, dataset, seed and scale, unless it read other files or was its sibling in a sweep.
    """
    if all(result.status == "ok" for result in results):
        return list(results)
    sweeps: dict[Names, list[list[Result]]] = defaultdict(list)
    found_again: dict[str, datetime] = {}  # by a cell's id: when a command last asked for it, and got it
    for run in _commands(directory):
        namesakes = defaultdict(list)
        for _, cell in expected_cells(run, on_damage=lambda _: None):
            namesakes[_names(cell)].append(cell)
            if (outcome := Outcome.read(cell.path)) and outcome.path:
                found_again[Path(outcome.path).name] = _time(cell)
        for names, cells in namesakes.items():
            sweeps[names].append(cells)
    finished = defaultdict(list)
    for result in results:
        if result.status == "ok":
            finished[_names(result)].append((max(_time(result), found_again.get(result.path.name, NEVER)), result))

    def is_mended(failure: Result) -> bool:
        names, failed_at = _names(failure), _time(failure)
        later = (
            result for time, result in finished[names] if time > failed_at and not _reads_other_files(failure, result)
        )
        return any(not any(_are_apart(failure, result, cells) for cells in sweeps[names]) for result in later)

    return [result for result in results if result.status == "ok" or not is_mended(result)]


def now() -> str:
    return datetime.now(UTC).isoformat()


def _names(result: Result) -> Names:
    return result.method, result.model, result.dataset, result.seed, result.scale


def _time(result: Result) -> datetime:
    """Return when a cell ended, or when a command expected it. A record that does not say has its file's time."""
    with suppress(KeyError, TypeError, ValueError):
        return datetime.fromisoformat(result.provenance["finished"]).astimezone(UTC)
    file = result.path.with_name(MANIFEST) if result.status == "missing" else result.path / RECORD
    return datetime.fromtimestamp(file.stat().st_mtime, UTC)


def _reads_other_files(failure: Result, later: Result) -> bool:
    """Return whether the failure had another model or data, which exist. A path that does not was a slip."""
    failed, finished = flatten(_places(failure.config)), flatten(_places(later.config))
    places = [(os.path.realpath(path), os.path.realpath(finished[key] or "")) for key, path in failed.items() if path]
    return any(own != other and Path(own).exists() for own, other in places)


def _are_apart(first: Result, second: Result, sweep: list[Result]) -> bool:
    """Return whether the two results have the swept settings of different cells of a sweep."""
    varies_method = len({cell.variant for cell in sweep}) > 1

    def places(result: Result) -> set[int]:
        settings = flatten(result.config) | result.swept
        return {
            place
            for place, cell in enumerate(sweep)
            if (cell.variant == result.variant or not varies_method)
            and all(settings.get(key) == value for key, value in cell.swept.items())
        }

    own, others = places(first), places(second)
    return bool(own and others) and own.isdisjoint(others)


def _commands(directory: str | Path) -> list[Path]:
    """Return the folder of each command under `directory`, from the earliest to the latest."""
    return [run.absolute() for run, files in folders(directory) if run.parent.name == RUNS and MANIFEST in files]


def _places(config: dict[str, Any]) -> dict[str, Any]:
    """Return the settings by which a title names a user's model and data."""
    return {
        group: {key: config.get(group, {}).get(key) for key in ("path", "test_path")} for group in ("model", "dataset")
    }


def _read_manifest(run: Path, on_damage: Callable[[str], None]) -> Iterator[tuple[str, str, Result]]:
    """Yield each cell's identity, a digest of the words that asked for it, and its record as a missing cell."""
    reason = f"{RUNS}/{run.name} expected it: it was stopped, or has yet to end."
    try:
        manifest = read_json(run / MANIFEST)
        for number, cell in enumerate(manifest.get("expected", ())):
            names = {key: cell[key] for key in NAMES}
            words = sorted(line for line in manifest["cells"][number] if re.split(r"[.=]", line)[0] in ASKING)
            missing = Result(run / str(number), "missing", reason, provenance=cell["provenance"], **names)
            missing.config = cell.get("config", {})
            missing.provenance["finished"] = manifest.get("started")
            yield cell["identity"], digest([str(run.parent), names, words]), missing
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        on_damage(f"{run / MANIFEST} is damaged ({describe(error)}).")
