"""`Result`: one cell's folder, in format 1. docs/format.md describes every file.

Importing this module imports neither numpy nor pandas, so that commands which only read records start quickly.
"""

from __future__ import annotations

import html
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.cost import Cost
from benchmark.errors import UserError, require
from benchmark.evaluator.catalogue import define
from benchmark.evaluator.metric import Definition, Metric
from benchmark.results.legacy import (
    infer_subject_files,
    recompute_intervals,
    recover_warnings,
)
from benchmark.results.paths import built_in_weights, name_of_path
from benchmark.storage.files import read_json, write_json

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

FORMAT = 1

# What a cell's folder holds.
RECORD = "result.json"
EXAMPLES = "examples.parquet"
DISTINCT = "distinct.parquet"  # only where the test rows hold copies
RESAMPLES = "resamples.parquet"
DETAILS = "details.json"
METHOD = "method"
REPORT = "report.html"
UNLOGGED = "wandb.pending"  # there until W&B has the cell

AUDIT_CELLS = "_cells"  # in the folder of the audits
# The folders of an output_dir that hold no cells: the commands that ran, and the models that were explained.
RUNS = "_runs"
SUBJECTS = "_subjects"


class DamagedResultError(UserError):
    """A file of a stored result cannot be read. The message starts with its path."""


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
    """The method's settings that differ from its defaults, as `key=value,key=value`."""
    model: str
    dataset: str
    seed: int
    kind: str
    scale: str
    comparable: str | None = None
    """A digest of the examples and the protocol. Only results that share it are compared."""
    metrics: dict[str, Metric] = field(default_factory=dict)
    """Each metric by its key."""
    controls: dict[str, dict[str, Metric]] = field(default_factory=dict)
    """The same for each control."""
    cost: dict[str, Cost] = field(default_factory=dict)
    """The seconds and the peak memory of each stage."""
    config: dict[str, Any] = field(default_factory=dict, repr=False)
    """Every setting, resolved."""
    provenance: dict[str, Any] = field(default_factory=dict, repr=False)
    """Where the figures come from: digests, versions, row counts and hardware."""
    warnings: list[str] = field(default_factory=list, kw_only=True)
    """All that the run warned of, as sentences."""
    predates_warnings: bool = field(default=False, init=False, repr=False, compare=False)
    """Whether its record has no `warnings` key, so that `warnings` may be incomplete."""

    @classmethod
    def load(cls, folder: str | Path) -> Result:
        """Open a cell's folder.

        Args:
            folder: The folder that holds the cell's `result.json`.
        """
        file = Path(folder) / RECORD
        try:
            record = read_json(file)
            require(
                record["format"] <= FORMAT, f"{file} is in format {record['format']}. Upgrade glassbench to open it."
            )
            record |= {
                "path": file.parent.absolute(),
                "metrics": _metrics_from_json(record["metrics"]),
                "controls": {name: _metrics_from_json(metrics) for name, metrics in record["controls"].items()},
                "cost": {stage: _from_json(Cost, cost) for stage, cost in record["cost"].items()},
            }
            result = _from_json(cls, record)
            _check_types(result)
            if "warnings" not in record:
                result.warnings = recover_warnings(result.provenance, result.path / DETAILS)
                result.predates_warnings = True
            return result
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise DamagedResultError(f"{file} is damaged ({type(error).__name__}: {error}).") from None

    def to_json(self) -> dict[str, Any]:
        """Return the content of `result.json`."""
        record = {part.name: getattr(self, part.name) for part in fields(self) if part.init and part.name != "path"}
        if self.predates_warnings and not self.warnings:  # an empty list would claim that there were none
            del record["warnings"]
        return {"format": FORMAT, **record} | {
            "metrics": _metrics_to_json(self.metrics),
            "controls": {name: _metrics_to_json(metrics) for name, metrics in self.controls.items()},
            "cost": {stage: asdict(cost) for stage, cost in self.cost.items()},
        }

    def write(self, folder: Path) -> None:
        """Write `result.json` into `folder`."""
        write_json(folder / RECORD, self.to_json())

    @property
    def label(self) -> str:
        """The method with its variant, as in `lime (samples=9)`."""
        return f"{self.method} ({self.variant})" if self.variant else self.method

    @property
    def title(self) -> str:
        """The cell's name for readers, as in `lime on minilm and reviews.csv, seed 0`."""
        return f"{self.label} on {self.name_of('model')} and {self.name_of('dataset')}, seed {self.seed}"

    @property
    def key(self) -> tuple[str, str]:
        """The cell's names and its scale, which identify it even if its record has no config."""
        return f"{self.label} on {self.model} and {self.dataset}, seed {self.seed}", self.scale

    @property
    def swept(self) -> dict[str, Any]:
        """For a cell with no id, the settings that tell it from others with the same `key` in its sweep."""
        return dict(self.provenance.get("swept", {}))

    def name_of(self, group: str) -> str:
        """Return the name of the `model` or the `dataset`. Weights or rows of a user's choice go by their path."""
        name = str(getattr(self, group))
        config = self.config.get(group) or {}
        path = config.get("test_path") or config.get("path")
        if path and (name == "custom" or (group == "model" and built_in_weights(name) not in (None, path))):
            name = name_of_path(str(path), group)
        return f"{name}@{config['revision'][:16]}" if group == "model" and config.get("revision") else name

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        """The definition of each of its metrics, by key."""
        return {name: self.define(name) for name in self.metrics}

    def define(self, name: str) -> Definition:
        """Return a metric's definition: the stored one for a user's metric, and else that of the catalogue."""
        if stored := self.provenance.get("definitions", {}).get(name):
            return Definition.from_json(stored)
        return define(name, self.metrics[name].better if name in self.metrics else "neither", self.kind)

    @property
    def is_generated(self) -> bool:
        """Whether its data is generated, and no real text."""
        return self.provenance.get("data_origin") == "generated"

    @property
    def is_whole(self) -> bool:
        """Whether it finished, and every file that it wrote is still there at its full size."""
        sizes = self.provenance.get("files", {})
        return self.status == "ok" and file_sizes(self.path).items() >= sizes.items()

    @property
    def has_subject(self) -> bool:
        """Whether every file of the model that it explains is still there, and none is cut short."""
        folder = self.subject_path
        files = [folder / name for name in self.provenance.get("subject_files") or ()] or infer_subject_files(folder)
        return bool(files) and all(map(_is_readable, files))

    @property
    def method_path(self) -> Path:
        """The folder of the fitted method."""
        return self.path / METHOD

    @property
    def subject_path(self) -> Path:
        """The folder of the model that is explained."""
        return self.path.parents[3] / SUBJECTS / self.provenance["subject"]

    @cached_property
    def details(self) -> dict[str, Any]:
        """What the cell's page needs besides: curves, checks, and figures for each concept."""
        with self._reading(DETAILS) as path:
            return dict(read_json(path))

    @cached_property
    def examples(self) -> pd.DataFrame:
        """A row for each test row, with its prediction, its explanation and its metrics."""
        return self._read_frame(EXAMPLES)

    @cached_property
    def distinct_examples(self) -> pd.DataFrame:
        """`examples` with one row for all copies of a text. Every figure and page rests on these rows."""
        return self._read_frame(DISTINCT) if self._has_copies else self.examples

    @cached_property
    def resamples(self) -> pd.DataFrame:
        """Each metric in each bootstrap resample. A control's columns are named `<control>/<metric>`."""
        return self._read_frame(RESAMPLES)

    def resample_columns(self) -> dict[str, np.ndarray]:
        """Read `resamples` as arrays, uncached. For a thousand cells, DataFrames take too long and too much memory."""
        from pyarrow.parquet import ParquetFile

        with self._reading(RESAMPLES) as path, ParquetFile(path) as file:
            table = file.read(use_threads=False)
        return {name: table[name].to_numpy() for name in table.column_names}

    def example_columns(self, *names: str, where: str | None = None, limit: int | None = None) -> dict[str, np.ndarray]:
        """Read some columns of `distinct_examples` as arrays.

        Args:
            *names: The columns. One that the table lacks is left out.
            where: One of `names`. Only rows with a value in it are kept.
            limit: How many rows to keep at most, from the first.
        """
        from pyarrow.parquet import ParquetFile

        with self._reading(DISTINCT if self._has_copies else EXAMPLES) as path, ParquetFile(path) as file:
            table = file.read([name for name in names if name in file.schema_arrow.names], use_threads=False)
        if where in table.column_names:
            table = table.filter(table[where].is_valid())
        table = table.slice(0, limit)
        return {name: table[name].to_numpy() for name in table.column_names}

    def restated(self, resamples: Mapping[str, np.ndarray] | None = None, *, controls: bool = True) -> Result:
        """Return a copy whose metrics hold their resamples, with intervals by this release's procedure.

        If the resamples are damaged, it returns the result as it was stored.

        Args:
            resamples: Those of `resample_columns`, if they have been read already.
            controls: Whether to restate the controls' metrics too.
        """
        if resamples is None:
            try:
                resamples = self.resample_columns() if self.metrics else {}
            except DamagedResultError:
                return self
        restated = replace(self, metrics=recompute_intervals(self.metrics, resamples, self.define))
        if controls:
            restated.controls = {
                name: recompute_intervals(metrics, resamples, self.define, prefix=f"{name}/")
                for name, metrics in self.controls.items()
            }
        return restated

    @property
    def table(self) -> pd.DataFrame:
        """A row for each metric that has a value, with its interval and the controls' values."""
        import pandas as pd

        rows = {
            name: {key: getattr(metric, key) for key in ("value", "low", "high", "n", "better")}
            | {control: metrics[name].value for control, metrics in self.controls.items() if name in metrics}
            for name, metric in self.restated(controls=False).metrics.items()
            if metric.value is not None
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    def _repr_html_(self) -> str:
        warnings = "".join(f"<p><b>Warning:</b> {html.escape(warning)}</p>" for warning in self.warnings)
        if self.status != "ok":
            return f"<p>{html.escape(f'{self.title}: {self.status}. {self.reason}')}</p>{warnings}"
        table = self.table.fillna(math.nan).to_html(float_format="{:z.3f}".format, na_rep="–")
        return f"<p><b>{html.escape(self.title)}</b>, with 95% intervals and controls</p>{warnings}{table}"

    @property
    def _has_copies(self) -> bool:
        return DISTINCT in self.provenance.get("files", ())

    def _read_frame(self, name: str) -> pd.DataFrame:
        import pandas as pd

        with self._reading(name) as path:
            return pd.read_parquet(path)

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        """Yield the path of one of the cell's files, and turn a failure to read it into `DamagedResultError`."""
        try:
            yield self.path / name
        except (OSError, ValueError) as error:
            raise DamagedResultError(f"{self.path / name} is damaged: {error}") from None


def file_sizes(folder: Path) -> dict[str, int]:
    """Return the size in bytes of each file under `folder`, by its relative path."""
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


def _check_types(result: Result) -> None:
    """Raise TypeError for valid JSON that holds the wrong things. One such record must not end a whole report."""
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


def _from_json(cls: Any, record: dict[str, Any]) -> Any:
    """Build a dataclass from a record. Unknown keys are ignored: a later release may add some within the format."""
    return cls(**{part.name: record[part.name] for part in fields(cls) if part.init and part.name in record})


def _metrics_from_json(records: dict[str, Any]) -> dict[str, Metric]:
    return {name: _from_json(Metric, record) for name, record in records.items()}


def _metrics_to_json(metrics: dict[str, Metric]) -> dict[str, Any]:
    return {name: metric.to_json() for name, metric in metrics.items()}
