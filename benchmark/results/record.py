"""One cell's folder, in format 1. docs/format.md describes every file."""

from __future__ import annotations

import html
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from benchmark.cost import Cost
from benchmark.errors import UserError, require
from benchmark.evaluator.catalogue import define
from benchmark.evaluator.metric import Definition, Metric
from benchmark.evaluator.scores import Scores
from benchmark.progress import as_sentence, warn
from benchmark.storage.files import INPUTS, flatten, read_json, write_json

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from benchmark.tasks.base import Subject

FORMAT = 1
RECORD, EXAMPLES, RESAMPLES, DETAILS = "result.json", "examples.parquet", "resamples.parquet", "details.json"
DISTINCT = "distinct.parquet"  # only where the test rows hold copies
METHOD, REPORT = "method", "report.html"
UNLOGGED = "wandb.pending"  # there until W&B has the cell
RUNS, SUBJECTS = "_runs", "_subjects"


class DamagedResultError(UserError):
    pass


@dataclass
class Result:
    """One stored cell. A notebook shows its table."""

    path: Path
    """The cell's folder, which holds its `report.html`."""
    status: str
    """`ok`, `failed` or `skipped`. `reason` says why."""
    reason: str | None
    method: str
    variant: str
    model: str
    dataset: str
    seed: int
    kind: str
    scale: str
    comparable: str | None = None
    metrics: dict[str, Metric] = field(default_factory=dict)
    """Each metric by its key."""
    controls: dict[str, dict[str, Metric]] = field(default_factory=dict)
    """The same for each control."""
    cost: dict[str, Cost] = field(default_factory=dict)
    """The seconds and the peak memory of each stage."""
    config: dict[str, Any] = field(default_factory=dict, repr=False)
    """Every setting, resolved."""
    provenance: dict[str, Any] = field(default_factory=dict, repr=False)
    warnings: list[str] = field(default_factory=list, kw_only=True)
    """All that the run warned of, as sentences."""
    predates_warnings: bool = field(default=False, init=False, repr=False, compare=False)

    @property
    def label(self) -> str:
        return f"{self.method} ({self.variant})" if self.variant else self.method

    @property
    def title(self) -> str:
        return f"{self.label} on {self.name_of('model')} and {self.name_of('dataset')}, seed {self.seed}"

    @property
    def key(self) -> tuple[str, str]:
        """What a cell is known by even where its record has no config."""
        return f"{self.label} on {self.model} and {self.dataset}, seed {self.seed}", self.scale

    @property
    def swept(self) -> dict[str, Any]:
        """For a cell with no id, the settings that told it from its namesakes in a sweep."""
        return dict(self.provenance.get("swept", {}))

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        return {name: self.define(name) for name in self.metrics}

    def name_of(self, group: str) -> str:
        """Return what a reader knows the `model` or the `dataset` by: for a user's own, the last part of its path."""
        name, config = getattr(self, group), self.config.get(group) or {}
        if name != "custom" or not (place := config.get("test_path") or config.get("path")):
            return str(name)
        parts = PurePath(str(place)).parts
        if INPUTS in parts[-3:-1]:  # it was given in memory, and is stored under its digest
            return f"{group} {parts[-2 if parts[-2] != INPUTS else -1][:6]}"
        return parts[-1] if parts else name

    def define(self, name: str) -> Definition:
        """Return what a metric means. A result holds the definitions of metrics from outside itself."""
        if stored := self.provenance.get("definitions", {}).get(name):
            return Definition.from_json(stored)
        return define(name, self.metrics[name].better if name in self.metrics else "neither", self.kind)

    @property
    def is_generated(self) -> bool:
        return self.provenance.get("data_origin") == "generated"

    @property
    def is_whole(self) -> bool:
        """It finished, and every file that it wrote is still there at its full size."""
        sizes = self.provenance.get("files", {})
        return self.status == "ok" and file_sizes(self.path).items() >= sizes.items()

    @property
    def has_subject(self) -> bool:
        """Every file of the model that it explains is still there, and none is cut short."""
        folder = self.subject_path
        names = self.provenance.get("subject_files") or list(file_sizes(folder))
        return bool(names) and all(_is_readable(folder / name) for name in names)

    @property
    def method_path(self) -> Path:
        """The folder of the fitted method."""
        return self.path / METHOD

    @property
    def subject_path(self) -> Path:
        """The folder of the model that is explained."""
        return self.path.parents[3] / SUBJECTS / self.provenance["subject"]

    @cached_property
    def examples(self) -> pd.DataFrame:
        """A row for each test row, with its prediction, its explanation and its metrics."""
        return self._table(EXAMPLES)

    @cached_property
    def distinct_examples(self) -> pd.DataFrame:
        """The same with one row for all copies of a text. Every figure and page rests on these rows."""
        return self._table(DISTINCT) if self._has_copies else self.examples

    @cached_property
    def resamples(self) -> pd.DataFrame:
        """Each metric in each bootstrap resample. A control's columns are named `<control>/<metric>`."""
        return self._table(RESAMPLES)

    def resample_columns(self) -> dict[str, np.ndarray]:
        """The same as arrays, read anew: for a thousand cells, DataFrames take too long and too much memory."""
        from pyarrow.parquet import ParquetFile

        with self._reading(RESAMPLES) as path, ParquetFile(path) as file:
            table = file.read(use_threads=False)
        return {name: column.to_numpy() for name, column in zip(table.column_names, table.columns, strict=True)}

    def example_columns(self, *names: str, where: str | None = None, limit: int | None = None) -> dict[str, np.ndarray]:
        """Read any of these columns of `distinct_examples`, in the first `limit` rows with a value in `where`."""
        from pyarrow.parquet import ParquetFile

        with self._reading(DISTINCT if self._has_copies else EXAMPLES) as path, ParquetFile(path) as file:
            table = file.read([name for name in names if name in file.schema_arrow.names], use_threads=False)
        if where in table.column_names:
            table = table.filter(table[where].is_valid())
        table = table.slice(0, limit)
        return {name: column.to_numpy() for name, column in zip(table.column_names, table.columns, strict=True)}

    @cached_property
    def details(self) -> dict[str, Any]:
        """What the cell's page needs besides: curves, checks, and figures for each concept."""
        with self._reading(DETAILS) as path:
            return dict(read_json(path))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each metric that has a value, with its interval and the controls' values."""
        import pandas as pd

        from benchmark.results.intervals import restated

        rows = {
            name: {key: getattr(metric, key) for key in ("value", "low", "high", "n", "better")}
            | {control: metrics[name].value for control, metrics in self.controls.items() if name in metrics}
            for name, metric in restated(self, controls=False).metrics.items()
            if metric.value is not None
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    def _repr_html_(self) -> str:
        warnings = "".join(f"<p><b>Warning:</b> {html.escape(warning)}</p>" for warning in self.warnings)
        if self.status != "ok":
            return f"<p>{html.escape(f'{self.title}: {self.status}. {self.reason}')}</p>{warnings}"
        table = self.table.fillna(math.nan).to_html(float_format="{:z.3f}".format, na_rep="–")
        return f"<p><b>{html.escape(self.title)}</b>, with 95% intervals and controls</p>{warnings}{table}"

    @classmethod
    def load(cls, folder: str | Path) -> Result:
        """Open a cell's folder."""
        file = Path(folder) / RECORD
        try:
            record = read_json(file)
            require(
                record["format"] <= FORMAT, f"{file} is in format {record['format']}. Upgrade glassbench to open it."
            )
            record |= {
                "metrics": _metrics(record["metrics"]),
                "controls": {name: _metrics(metrics) for name, metrics in record["controls"].items()},
                "cost": {stage: _build(Cost, cost) for stage, cost in record["cost"].items()},
            }
            result = _checked(_build(cls, record | {"path": file.parent.absolute()}))
            if "warnings" not in record:
                result.warnings, result.predates_warnings = _earlier_warnings(result), True
            return result
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise DamagedResultError(f"{file} is damaged ({type(error).__name__}: {error}).") from None

    def to_json(self) -> dict[str, Any]:
        record = {part.name: getattr(self, part.name) for part in fields(self) if part.init and part.name != "path"}
        if self.predates_warnings and not self.warnings:  # an empty list would claim that there were none
            del record["warnings"]
        return {"format": FORMAT, **record} | {
            "metrics": _records(self.metrics),
            "controls": {name: _records(metrics) for name, metrics in self.controls.items()},
            "cost": {stage: asdict(cost) for stage, cost in self.cost.items()},
        }

    def write(self, folder: Path) -> None:
        write_json(folder / RECORD, self.to_json())

    @property
    def _has_copies(self) -> bool:
        return DISTINCT in self.provenance.get("files", ())

    def _table(self, name: str) -> pd.DataFrame:
        import pandas as pd

        with self._reading(name) as path:
            return pd.read_parquet(path)

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.path / name
        except (OSError, ValueError) as error:
            raise DamagedResultError(f"{self.path / name} is damaged: {error}") from None


def write_tables(folder: Path, subject: Subject, scores: Scores, controls: dict[str, Scores]) -> None:
    import pandas as pd

    per_example, resamples = scores.explanation | scores.per_example, dict(scores.resamples)
    for control, control_scores in controls.items():
        per_example |= {f"{control}/{name}": values for name, values in control_scores.per_example.items()}
        resamples |= {f"{control}/{name}": values for name, values in control_scores.resamples.items()}
    table = pd.concat([subject.examples, pd.DataFrame(per_example)], axis=1)
    if hasattr(subject, "with_copies") and len(every_row := subject.with_copies(table)) > len(table):
        table.to_parquet(folder / DISTINCT, index=False, compression="zstd")
        table = every_row
    table.to_parquet(folder / EXAMPLES, index=False, compression="zstd")
    pd.DataFrame(resamples, dtype="float32").to_parquet(folder / RESAMPLES, index=False, compression="zstd")


def file_sizes(folder: Path) -> dict[str, int]:
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}


def _is_readable(file: Path) -> bool:
    from safetensors import SafetensorError, safe_open

    try:
        if file.suffix == ".json":
            read_json(file)
        elif file.suffix == ".safetensors":
            safe_open(file, "numpy")
        return file.stat().st_size > 0
    except (OSError, ValueError, SafetensorError):
        return False


def folders(directory: str | Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder under `directory` with the names of its files, in order. Hidden ones are unfinished drafts."""
    require(Path(directory).expanduser().is_dir(), f"There is no folder {directory}.")
    for folder, subfolders, files in os.walk(Path(directory).expanduser()):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield Path(folder), files


def find_results(directory: str | Path, on_damage: Callable[[str], None] = warn) -> list[Result]:
    """Load every result under `directory`. One that cannot be opened is named to `on_damage` and passed over.

    A cell that failed before it had an id is recorded with its command. The latest such record is listed, until
    the cell has one of its own.
    """
    results = []
    for folder, files in folders(directory):
        if RECORD in files:
            try:
                results.append(Result.load(folder))
            except UserError as error:
                on_damage(str(error))
    cells = [result for result in results if result.path.parent.parent.name != RUNS]
    early = {(result.key, str(result.swept)): result for result in results if result.path.parent.parent.name == RUNS}

    def is_known(failure: Result) -> bool:
        namesakes = (flatten(cell.config) for cell in cells if cell.key == failure.key)
        return any(all(config.get(key) == value for key, value in failure.swept.items()) for config in namesakes)

    return cells + [result for result in early.values() if not is_known(result)]


def _earlier_warnings(result: Result) -> list[str]:
    """Return what a result from before `warnings` has kept of them, in its check and its details."""
    check, details = result.provenance.get("check", {}), result.path / DETAILS
    found = [
        *check.get("notes", ()),
        *(f"{name} is off, as {why}." for name, why in check.get("switched_off", {}).items()),
    ]
    with suppress(OSError, ValueError):
        if re.search(rb'"notices": \[\s*"', details.read_bytes()):  # far faster than parsing every file
            found += read_json(details).get("notices", ())
    return list(dict.fromkeys(map(as_sentence, found)))


def _checked(result: Result) -> Result:
    """Valid JSON can still hold the wrong things, and one such record must not end a report on a thousand."""
    metrics = [metric for row in (result.metrics, *result.controls.values()) for metric in row.values()]
    figures = [part for metric in metrics for part in (metric.value, metric.low, metric.high) if part is not None]
    expected: list[tuple[Any, list[Any]]] = [
        (str, [result.status, result.method, result.variant, result.model, result.dataset, result.kind, result.scale]),
        (list, [result.warnings]),
        (str, result.warnings),
        (int, [result.seed, *(metric.n for metric in metrics)]),
        (int | float, [*figures, *(cost.seconds for cost in result.cost.values())]),
        (dict, [result.config, result.provenance, *(cost.details for cost in result.cost.values())]),
    ]
    for kind, values in expected:
        for value in values:
            if not isinstance(value, kind):
                raise TypeError(f"{value!r} stands where there should be {getattr(kind, '__name__', 'a number')}")
    return result


def _build(kind: Any, record: dict[str, Any]) -> Any:
    """Pass over unknown keys: a later release may add some without changing the format."""
    return kind(**{part.name: record[part.name] for part in fields(kind) if part.init and part.name in record})


def _metrics(records: dict[str, Any]) -> dict[str, Metric]:
    return {name: _build(Metric, record) for name, record in records.items()}


def _records(metrics: dict[str, Metric]) -> dict[str, Any]:
    return {name: metric.to_json() for name, metric in metrics.items()}
