"""glassbench: one benchmark for NLP interpretability methods.

Importing this package is instant: torch and pandas load only when they are needed.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from benchmark.results import Result

__version__ = "0.1.0"
__all__ = ["load_results", "run"]

# In a checkout, conf/, tasks/ and methods/ lie beside this package; in a wheel they lie inside it.
if not (Path(__file__).parent / "conf").is_dir():
    __path__.append(str(Path(__file__).parent.parent))


def run(
    method: str | None = None,
    model: str | None = None,
    dataset: str | None = None,
    overrides: Sequence[str] = (),
) -> Result:
    """Run one cell, or load it if it has finished before.

    `overrides` are written as on the command line. A mistake in them raises `benchmark.core.errors.UserError`.
    """
    from benchmark.cli.arguments import parse
    from benchmark.cli.composition import Composer
    from benchmark.core.errors import UserError
    from benchmark.runner import run_cell

    if isinstance(overrides, str):
        raise UserError(f'overrides is a list of strings: write overrides=["{overrides}"].')
    groups = {"method": method, "model": model, "dataset": dataset}
    command = parse([*(f"{group}={name}" for group, name in groups.items() if name), *overrides])
    composer = Composer(command.config_dirs)
    cells = composer.expand(command)
    if len(cells) != 1:
        raise UserError(f"benchmark.run runs one cell, and these settings make {len(cells)}. Call it once for each.")
    return run_cell(composer.cell(cells[0]))


def load_results(directory: str | Path = "outputs") -> pd.DataFrame:
    """Return every result under `directory`, one row per cell and metric."""
    from benchmark.results import find_results
    from benchmark.results.frame import results_frame

    return results_frame(find_results(directory))
