"""Results as one long DataFrame, for `benchmark.load_results` and results.csv."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from benchmark.results.description import describe_setting
from benchmark.results.record import Result

CELL_COLUMNS = ("method", "variant", "model", "dataset", "seed", "kind", "scale", "status", "reason", "comparable")
METRIC_COLUMNS = ("metric", "value", "low", "high", "n", "better", "note")


def results_frame(results: Iterable[Result], resamples: Mapping[Path, Mapping[str, Any]] | None = None) -> pd.DataFrame:
    """Return a row per cell and metric, with a `control_<name>` column for each control's value.

    A cell that failed or was skipped has one row, with no metric. `resamples` holds those that have been read
    already, by the cell's folder.
    """
    rows = []
    for result in results:
        cell = {key: getattr(result, key) for key in CELL_COLUMNS} | {"id": result.path.name, "path": str(result.path)}
        cell |= {"setting": describe_setting(result) or None, "warnings": "\n".join(result.warnings) or None}
        cell["weights"] = result.name_of("model")
        current = result.restated((resamples or {}).get(result.path), controls=False)
        for name, metric in current.metrics.items():
            controls = {
                f"control_{control}": scored[name].value
                for control, scored in result.controls.items()
                if name in scored
            }
            rows.append(cell | {"metric": name, "label": result.define(name).label} | metric.to_json() | controls)
        if not result.metrics:
            rows.append(cell)
    columns = [*CELL_COLUMNS, *METRIC_COLUMNS, "id", "path", "label", "setting", "warnings", "weights"]
    columns += [key for row in rows for key in row]
    return pd.DataFrame(rows, columns=list(dict.fromkeys(columns)))
