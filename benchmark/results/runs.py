"""What each command set out to do, and how far it came: the folders in `<output_dir>/_runs/`.

Neither exit codes nor a scheduler's states tell which cells finished. These records do.
"""

import math
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from benchmark.errors import describe
from benchmark.progress import warn
from benchmark.results.folders import walk
from benchmark.results.record import RECORD, RUNS, Result
from benchmark.storage.files import digest, flatten, read_json, write_json

MANIFEST = "manifest.json"  # in a command's folder: the cells that it expects
OUTCOME = "outcome.json"  # in a numbered folder below that: how one cell ended
IDENTITY_KEYS = ("method", "model", "dataset", "evaluator", "seed", "scale")
REQUEST_KEYS = (*IDENTITY_KEYS, "experiment", "--config-name")  # overrides that say what to run, not how or where
NAME_FIELDS = ("method", "variant", "model", "dataset", "seed", "kind", "scale")
NEVER = datetime.min.replace(tzinfo=UTC)

Names = tuple[str, str, str, int, str]  # method, model, dataset, seed and scale


@dataclass(frozen=True)
class Outcome:
    """How one cell of a command ended."""

    cell: str
    status: str
    reason: str | None
    path: str | None
    """The folder of a finished cell."""

    def write(self, folder: Path) -> None:
        write_json(folder / OUTCOME, asdict(self))

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Return the outcome in `folder`, or None if it is absent or damaged."""
        try:
            return cls(**read_json(folder / OUTCOME))
        except (OSError, ValueError, TypeError):
            return None


def identity(config: dict[str, Any]) -> str:
    """Return a digest that recognises a cell across commands. Unlike its id, it needs neither model nor data."""
    return digest([config.get(key) for key in IDENTITY_KEYS])


def write_manifest(
    folder: Path, overrides: list[list[str]], expected: Sequence[Result], typed: list[list[str]] | None = None
) -> None:
    """Record in a command's `folder` the cells that it is about to run, each with its overrides.

    `typed` has each cell's flags and overrides as a user would type them.
    """
    cells = [
        {"identity": identity(cell.config), "provenance": cell.provenance, "config": _paths(cell.config)}
        | {key: getattr(cell, key) for key in NAME_FIELDS}
        for cell in expected
    ]
    write_json(folder / MANIFEST, {"cells": overrides, "typed": typed, "expected": cells, "started": now()})


def expected_cells(run: Path, on_damage: Callable[[str], None] = warn) -> Iterator[tuple[str, Result]]:
    """Yield the identity of each cell of the command in the folder `run`, and a record that says it is missing."""
    for key, _, cell in _read_manifest(run, on_damage):
        yield key, cell


def find_missing(
    directory: str | Path, results: Sequence[Result], on_damage: Callable[[str], None] = warn
) -> list[Result]:
    """Return the cells under `directory` that were expected, and have neither an outcome nor one of these results.

    Only the last command that asked for a cell counts. It may know the cell by another identity than an earlier one,
    since a new release or an edited config changes the settings that the same overrides give.
    """
    expected = [entry for run in _command_folders(directory) for entry in _read_manifest(run, on_damage)]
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
    """Return the results without the unfinished cells that a later run under `directory` has mended.

    Correcting a setting, the code or the data gives a cell another id. So a later finished cell mends it if it has the
    same method, model, dataset, seed and scale, unless it read other files or was its sibling in a sweep.
    """
    if all(result.status == "ok" for result in results):
        return list(results)
    sweeps: dict[Names, list[list[Result]]] = defaultdict(list)
    last_requested: dict[str, datetime] = {}  # by a cell's id: when a command last asked for it, and got it
    for run in _command_folders(directory):
        by_names = defaultdict(list)
        for _, cell in expected_cells(run, on_damage=lambda _: None):
            by_names[_names(cell)].append(cell)
            outcome = Outcome.read(cell.path)
            if outcome and outcome.path:
                last_requested[Path(outcome.path).name] = _timestamp(cell)
        for names, cells in by_names.items():
            sweeps[names].append(cells)
    finished = defaultdict(list)
    for result in results:
        if result.status == "ok":
            time = max(_timestamp(result), last_requested.get(result.path.name, NEVER))
            finished[_names(result)].append((time, result))

    def is_mended(failure: Result) -> bool:
        names, failed_at = _names(failure), _timestamp(failure)
        later = (
            result for time, result in finished[names] if time > failed_at and not _reads_other_files(failure, result)
        )
        return any(not any(_are_siblings(failure, result, cells) for cells in sweeps[names]) for result in later)

    return [result for result in results if result.status == "ok" or not is_mended(result)]


def command_for_seeds(results: Sequence[Result], seeds: Sequence[int], *, report: bool = False) -> str | None:
    """Return the shell command that runs these cells with these seeds, or None unless a command line ran them all.

    With `report`, it then compares them with the other results in their folder.
    """
    cells = [_typed_arguments(result) for result in results]
    if not all(cells):
        return None
    distinct = list({frozenset(cell.items()): cell for cell in cells}.values())
    values = {key: list(dict.fromkeys(cell.get(key) for cell in distinct)) for cell in distinct for key in cell}
    is_grid = math.prod(map(len, values.values())) == len(distinct) and all(
        None not in found and (len(found) == 1 or not key.startswith(("-", "experiment", "output_dir")))
        for key, found in values.items()
    )
    commands = []
    for cell in [{key: ",".join(map(str, found)) for key, found in values.items()}] if is_grid else distinct:
        arguments = [key if key.startswith("-") else f"{key}={value}" for key, value in cell.items()]
        commands.append(
            shlex.join(["python", "-m", "benchmark", "-m", *arguments, f"seed={','.join(map(str, seeds))}"])
        )
    if report:
        commands.append(shlex.join(["python", "-m", "benchmark", "report", str(_output_dir(results[0]))]))
    return " && ".join(commands)


def now() -> str:
    """Return the time in UTC, as records store it."""
    return datetime.now(UTC).isoformat()


def _output_dir(result: Result) -> Path:
    """Return the folder above a cell's `<method>/<model>/<dataset>/<id>`."""
    return Path(*result.path.parts[:-4])


def _typed_arguments(result: Result) -> dict[str, str]:
    """Return by key the overrides of the last command that ran a cell, but for its seed. A flag has no value."""
    output_dir = _output_dir(result)
    for file in sorted(output_dir.glob(f"{RUNS}/*/*/{OUTCOME}"), reverse=True):
        outcome = Outcome.read(file.parent)
        if outcome and outcome.path and Path(outcome.path).name == result.path.name:
            with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
                manifest = read_json(file.parents[1] / MANIFEST)
                lines = (manifest.get("typed") or manifest["cells"])[int(file.parent.name)]
                found = dict((line, "") if line.startswith("-") else line.split("=", 1) for line in lines)
                if Path(found.get("output_dir", "outputs")).absolute() != output_dir:  # it has moved, or we have
                    found["output_dir"] = str(output_dir)
                return {key: value for key, value in found.items() if key not in ("seed", "fit_seeds", "force")}
    return {}


def _names(result: Result) -> Names:
    return result.method, result.model, result.dataset, result.seed, result.scale


def _timestamp(result: Result) -> datetime:
    """Return when a cell ended, or when a command expected it. A record that does not say has its file's time."""
    with suppress(KeyError, TypeError, ValueError):
        return datetime.fromisoformat(result.provenance["finished"]).astimezone(UTC)
    file = result.path.with_name(MANIFEST) if result.status == "missing" else result.path / RECORD
    return datetime.fromtimestamp(file.stat().st_mtime, UTC)


def _reads_other_files(failure: Result, later: Result) -> bool:
    """Return whether the failure had another model or data that exist. A path that does not exist was a typo."""
    failed, finished = flatten(_paths(failure.config)), flatten(_paths(later.config))
    pairs = [(os.path.realpath(path), os.path.realpath(finished[key] or "")) for key, path in failed.items() if path]
    return any(own != other and Path(own).exists() for own, other in pairs)


def _are_siblings(first: Result, second: Result, sweep: list[Result]) -> bool:
    """Return whether the two results have the swept settings of different cells of one sweep."""
    varies_method = len({cell.variant for cell in sweep}) > 1

    def matching_cells(result: Result) -> set[int]:
        settings = flatten(result.config) | result.swept
        return {
            index
            for index, cell in enumerate(sweep)
            if (cell.variant == result.variant or not varies_method)
            and all(settings.get(key) == value for key, value in cell.swept.items())
        }

    own, others = matching_cells(first), matching_cells(second)
    return bool(own and others) and own.isdisjoint(others)


def _command_folders(directory: str | Path) -> list[Path]:
    """Return the folder of each command under `directory`, from the earliest to the latest."""
    return [run.absolute() for run, files in walk(directory) if run.parent.name == RUNS and MANIFEST in files]


def _paths(config: dict[str, Any]) -> dict[str, Any]:
    """Return the settings by which a title names a user's model and data."""
    return {
        group: {key: config.get(group, {}).get(key) for key in ("path", "test_path")} for group in ("model", "dataset")
    }


def _read_manifest(run: Path, on_damage: Callable[[str], None]) -> Iterator[tuple[str, str, Result]]:
    """Yield each cell's identity, a digest of the overrides that asked for it, and its record as a missing cell."""
    reason = f"{RUNS}/{run.name} expected it: it was stopped, or has yet to end."
    try:
        manifest = read_json(run / MANIFEST)
        for number, cell in enumerate(manifest.get("expected", ())):
            names = {key: cell[key] for key in NAME_FIELDS}
            request = sorted(line for line in manifest["cells"][number] if re.split(r"[.=]", line)[0] in REQUEST_KEYS)
            missing = Result(run / str(number), "missing", reason, provenance=cell["provenance"], **names)
            missing.config = cell.get("config", {})
            missing.provenance["finished"] = manifest.get("started")
            yield cell["identity"], digest([str(run.parent), names, request]), missing
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        on_damage(f"{run / MANIFEST} is damaged ({describe(error)}).")
