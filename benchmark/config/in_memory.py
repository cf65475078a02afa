"""Turns the model and the data that a Python caller passes into `model.path` and `dataset.path` settings.

Objects in memory are saved as files, in a folder named after their content, and are then read like any other files.
They go into `output_dir`, not the cache, because a stored classifier needs its base model.
"""

import os
import tempfile
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from benchmark.config.arguments import quoted_path
from benchmark.errors import UserError, require, suggest
from benchmark.storage.files import INPUTS, atomic_folder, digest, file_digest, require_writable

ACCEPTED = {
    "model": "a built-in name, a hub id such as 'owner/name', a folder, a text-classification pipeline, or a Hugging "
    "Face model with tokenizer=",
    "dataset": "a built-in name, a hub id such as 'owner/name', a file or folder, a pandas DataFrame, a "
    "datasets.Dataset or DatasetDict, or a list of texts or of dicts",
}


def is_built_in(group: str, given: object, choices: Collection[str]) -> bool:
    """Return whether `given` is one of a group's `choices`, or left out, and not a path, a hub id or an object.

    A string that can be none of these is refused.
    """
    if not isinstance(given, str):
        return given is None
    if given in ("", *choices):
        return True
    if set(given) & {"/", os.sep, ".", "-"} or os.path.lexists(given):
        return False
    raise UserError(
        f"Unknown {group} '{given}'.{suggest(given, choices)} It takes {ACCEPTED[group]}. Names: {', '.join(choices)}."
    )


def is_bare_texts(data: Any) -> bool:
    """Return whether the data is a list, an array or a Series of texts, with no labels."""
    is_sequence = isinstance(data, list | tuple) or getattr(data, "ndim", None) == 1
    return is_sequence and any(isinstance(item, str) for item in data)


def path_overrides(given: dict[str, Any], tokenizer: Any, output_dir: str, *, all_test_rows: bool = False) -> list[str]:
    """Save what is in memory, and return the overrides that give the paths of the model and the data.

    Args:
        given: The caller's `model` and `dataset`, where they are not built-in names.
        tokenizer: That of a model in memory.
        output_dir: Where objects in memory are saved.
        all_test_rows: Whether a single table is all test rows. If not, it is split.
    """
    inputs = Path(output_dir).expanduser().absolute() / INPUTS
    model, data = given.get("model"), given.get("dataset")
    paths = {}
    if data is not None:
        path = _path_or_hub_id(data) if isinstance(data, str | os.PathLike) else str(_save_data(data, inputs))
        is_table = Path(path).is_file() or (not Path(path).is_dir() and isinstance(data, os.PathLike))
        paths["dataset.test_path" if all_test_rows and is_table else "dataset.path"] = path
    if model is None or isinstance(model, str | os.PathLike):
        require(tokenizer is None, "tokenizer= goes with a model in memory.")
        if model:
            paths["model.path"] = _path_or_hub_id(model)
    else:
        paths["model.path"] = str(_save_model(model, tokenizer, inputs))
    return [f"{key}={quoted_path(path)}" for key, path in paths.items()]


def _path_or_hub_id(named: str | os.PathLike[str]) -> str:
    """Make a path absolute. A string that names nothing on the disk may be a hub id, and stays as it is."""
    path = Path(named).expanduser()
    return named if isinstance(named, str) and not path.exists() else str(path.absolute())


def _save_data(data: Any, inputs: Path) -> Path:
    """Save data under `inputs`, and return its file, or the folder of its splits."""
    import pandas as pd

    if isinstance(data, Mapping) and data and all(map(_is_dataset, data.values())):
        return _save_by_content(inputs, partial(_write_splits, data))
    if _is_dataset(data):
        return _save_by_content(inputs, partial(_write_splits, {"rows": data})) / "rows.parquet"
    if is_bare_texts(data):
        for row, text in enumerate(data):
            require(
                isinstance(text, str) or pd.isna(text) is True, f"Item {row} of the texts is a {type(text).__name__}."
            )
        data = pd.DataFrame({"text": list(data)})
    elif isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        data = pd.DataFrame(list(data))
    require(isinstance(data, pd.DataFrame), f"The data takes {ACCEPTED['dataset']}; not this {type(data).__name__}.")
    require(len(data), "The data has no rows.")
    require(data.columns.is_unique, "The DataFrame has two columns of one name. Rename one.")
    return _save_by_content(inputs, partial(_write_table, data)) / "rows.jsonl"


def _is_dataset(data: object) -> bool:
    """Recognise a `datasets.Dataset` without importing that library."""
    return hasattr(data, "to_parquet") and hasattr(data, "column_names")


def _save_model(model: Any, tokenizer: Any, inputs: Path) -> Path:
    """Save a model or a pipeline under `inputs`, and return its folder."""
    from transformers import Pipeline, TextClassificationPipeline

    from benchmark.models.saving import save_model

    if isinstance(model, Pipeline):
        require(
            isinstance(model, TextClassificationPipeline),
            f"model takes {ACCEPTED['model']}; not a {type(model).__name__}.",
        )
        if tokenizer is None:
            tokenizer = model.tokenizer
        model = model.model
    require(hasattr(model, "save_pretrained"), f"model takes {ACCEPTED['model']}; not a {type(model).__name__}.")
    require(hasattr(tokenizer, "save_pretrained"), "A model in memory needs its tokenizer: pass tokenizer=.")
    return _save_by_content(inputs, partial(save_model, model, tokenizer))


def _save_by_content(inputs: Path, write: Callable[[Path], None]) -> Path:
    """Have `write` fill a folder, and return its place under `inputs`, where it is named after its files' hashes."""
    require_writable(inputs, "output_dir")
    with tempfile.TemporaryDirectory(dir=inputs, prefix=".") as scratch:
        write(Path(scratch))
        files = sorted(Path(scratch).iterdir())
        folder = inputs / digest({file.name: file_digest(file) for file in files if file.is_file()})
        if not all((folder / file.name).exists() for file in files):
            with atomic_folder(folder) as draft:
                for file in files:
                    file.rename(draft / file.name)
    return folder


def _write_table(table: Any, folder: Path) -> None:
    table.to_json(folder / "rows.jsonl", orient="records", lines=True, date_format="iso", default_handler=str)


def _write_splits(splits: Mapping[str, Any], folder: Path) -> None:
    """Write each split as Parquet, which keeps the names of a `ClassLabel`."""
    for name, split in splits.items():
        split.to_parquet(folder / f"{Path(str(name)).name}.parquet")
