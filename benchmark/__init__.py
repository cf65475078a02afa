"""glassbench: one benchmark for NLP interpretability methods.

Importing this package is instant: torch and pandas load only when they are needed.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark import _moved

if TYPE_CHECKING:
    import pandas as pd
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

    from benchmark.methods.concepts.fitted import FittedConcepts
    from benchmark.results import Result

__version__ = "0.1.0"
__all__ = ["load_concepts", "load_results", "run"]

# In a checkout, conf/, tasks/ and methods/ lie beside this package; in a wheel they lie inside it.
if not (Path(__file__).parent / "conf").is_dir():
    __path__.append(str(Path(__file__).parent.parent))
_moved.install()


def run(
    method: str | None = None,
    model: str | os.PathLike[str] | PreTrainedModel | None = None,
    dataset: str | os.PathLike[str] | pd.DataFrame | None = None,
    overrides: Sequence[str] = (),
    *,
    tokenizer: PreTrainedTokenizerBase | None = None,
) -> Result:
    """Run one cell, or load it if it has finished before.

    `model` is a name, a `Path`, or a model in memory with its `tokenizer`. `dataset` is a name, a `Path`, or a
    DataFrame. `overrides` are written as on the command line. A mistake raises `benchmark.core.errors.UserError`.
    """
    from benchmark.cli import in_memory
    from benchmark.cli.arguments import parse
    from benchmark.cli.composition import Composer
    from benchmark.core.errors import UserError
    from benchmark.runner import Cell, run_cell

    if isinstance(overrides, str):
        raise UserError(f'overrides is a list of strings: write overrides=["{overrides}"].')
    given = {"method": method, "model": model, "dataset": dataset}
    own = {group: value for group, value in given.items() if value is not None and not isinstance(value, str)}
    names = [f"{group}={name}" for group, name in (given | dict.fromkeys(own, "custom")).items() if name]

    def cell(*more: str) -> Cell:
        command = parse([*names, *overrides, *more])
        composer = Composer(command.config_dirs)
        if len(cells := composer.expand(command)) != 1:
            raise UserError(
                f"benchmark.run runs one cell, and these settings make {len(cells)}. Call it once for each."
            )
        return composer.cell(cells[0])

    if own or tokenizer is not None:
        return run_cell(cell(*in_memory.as_settings(own, tokenizer, cell().config["output_dir"])))
    return run_cell(cell())


def load_results(directory: str | Path = "outputs") -> pd.DataFrame:
    """Return every result under `directory`, one row per cell and metric."""
    from benchmark.results import find_results
    from benchmark.results.frame import results_frame

    return results_frame(find_results(directory))


def load_concepts(result: Result | str | Path, device: str = "cpu", **options: Any) -> FittedConcepts:
    """Return the concepts of a result, or of a cell's folder, ready to encode new text.

    `options` go to `Classifier.load`, for a base model that has moved or needs trust.
    """
    from benchmark.core.errors import require
    from benchmark.methods.concepts.base import ConceptMethod
    from benchmark.methods.concepts.fitted import FittedConcepts
    from benchmark.results import Result
    from benchmark.tasks.classification.classifier import Classifier

    result = result if isinstance(result, Result) else Result.load(result)
    require("layer" in result.provenance, f"{result.title} has no fitted concepts.")
    classifier = Classifier.load(result.subject_path, device, **options)
    return FittedConcepts(classifier, ConceptMethod.load(result.method_path, device), result.provenance["layer"])
