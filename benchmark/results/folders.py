"""The folders of results: finding all under an output_dir, writing a cell's tables, and checking its page."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from benchmark.errors import UserError, require
from benchmark.evaluator.metric import Scores
from benchmark.progress import warn
from benchmark.results.record import AUDIT_CELLS, DISTINCT, EXAMPLES, RECORD, REPORT, RESAMPLES, RUNS, Result
from benchmark.storage.files import flatten

if TYPE_CHECKING:
    from benchmark.tasks.base import Subject

PAGE_END = b"</html>"


def walk(directory: str | Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder under `directory` in order, with the names of its files.

    It skips hidden ones, which are drafts, and the cells of audits, which have too few texts and controls to compare.
    """
    root = Path(directory).expanduser()
    require(root.is_dir(), f"There is no folder {directory}.")
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name != AUDIT_CELLS)
        yield Path(folder), files


def find_results(directory: str | Path, on_damage: Callable[[str], None] = warn) -> list[Result]:
    """Load every result under `directory`. For one that cannot be opened, `on_damage` gets a message.

    A cell that failed before it had an id is recorded in the folder of its command. The latest such record is
    included, until the cell has a folder of its own.
    """
    cells = []
    early_failures = {}
    for folder, files in walk(directory):
        if RECORD not in files:
            continue
        try:
            result = Result.load(folder)
        except UserError as error:
            on_damage(str(error))
            continue
        if result.path.parent.parent.name == RUNS:
            early_failures[result.key, str(result.swept)] = result
        else:
            cells.append(result)

    def has_own_folder(failure: Result) -> bool:
        configs = (flatten(cell.config) for cell in cells if cell.key == failure.key)
        return any(all(config.get(key) == value for key, value in failure.swept.items()) for config in configs)

    return cells + [failure for failure in early_failures.values() if not has_own_folder(failure)]


def write_tables(folder: Path, subject: "Subject", scores: Scores, controls: dict[str, Scores]) -> None:
    """Write a cell's tables of examples and of bootstrap resamples. A control's columns are `<control>/<metric>`."""
    import pandas as pd

    per_example = scores.explanation | scores.per_example
    resamples = dict(scores.resamples)
    for control, control_scores in controls.items():
        per_example |= {f"{control}/{name}": values for name, values in control_scores.per_example.items()}
        resamples |= {f"{control}/{name}": values for name, values in control_scores.resamples.items()}
    distinct = pd.concat([subject.examples, pd.DataFrame(per_example)], axis=1)
    examples = subject.with_copies(distinct)
    if len(examples) > len(distinct):
        distinct.to_parquet(folder / DISTINCT, index=False, compression="zstd")
    else:
        examples = distinct
    examples.to_parquet(folder / EXAMPLES, index=False, compression="zstd")
    pd.DataFrame(resamples, dtype="float32").to_parquet(folder / RESAMPLES, index=False, compression="zstd")


def has_whole_page(result: Result) -> bool:
    """Return whether the cell's report.html exists and was not cut short, as by a copy that stopped halfway."""
    try:
        with (result.path / REPORT).open("rb") as file:
            file.seek(-2 * len(PAGE_END), os.SEEK_END)
            return file.read().rstrip().endswith(PAGE_END)
    except OSError:
        return False
