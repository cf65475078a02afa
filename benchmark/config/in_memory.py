"""What Python callers give as a model or as data, as settings.

Objects in memory become files, named after their content, and then take the path of any others. They go into
`output_dir`, not the cache, because a stored classifier needs its base model.
"""

import os
import tempfile
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from benchmark.config.arguments import quoted_path
from benchmark.errors import UserError, require, suggest
from benchmark.storage.files import INPUTS, digest, file_digest, require_writable, staged

TAKES = {
    "model": "a built-in name, a hub id such as 'owner/name', a folder, a text-classification pipeline, or a Hugging "
    "Face model with tokenizer=",
    "dataset": "a built-in name, a hub id such as 'owner/name', a file or folder, a pandas DataFrame, a "
    "datasets.Dataset or DatasetDict, or a list of texts or of dicts",
}


def is_built_in(group: str, given: Any, choices: Collection[str]) -> bool:
    """Tell a name from a path, a hub id or an object. A string that can be none of them is refused."""
    if not isinstance(given, str) or given in ("", *choices):
        return given is None or isinstance(given, str)
    if set(given) & {"/", os.sep, ".", "-"} or os.path.lexists(given):
        return False
    raise UserError(
        f"Unknown {group} '{given}'.{suggest(given, choices)} It takes {TAKES[group]}. Names: {', '.join(choices)}."
    )


def as_settings(given: dict[str, Any], tokenizer: Any, output_dir: str, *, all_test_rows: bool = False) -> list[str]:
    """Return the overrides that name the given `model` and `dataset`. With `all_test_rows`, one table is not split."""
    home, paths = Path(output_dir).expanduser().absolute() / INPUTS, {}
    require("method" not in given, "method is a name, such as 'occlusion'. For a function, call benchmark.evaluate.")
    if (data := given.get("dataset")) is not None:
        place = _place_of_data(data, home)
        is_table = Path(place).is_file() or (not Path(place).is_dir() and isinstance(data, os.PathLike))
        paths["dataset.test_path" if all_test_rows and is_table else "dataset.path"] = place
    if (model := given.get("model")) is not None and not isinstance(model, str | os.PathLike):
        paths["model.path"] = str(_keep_model(model, tokenizer, home))
    else:
        require(tokenizer is None, "tokenizer= goes with a model in memory.")
        paths |= {"model.path": _place(model)} if model else {}
    return [f"{key}={quoted_path(place)}" for key, place in paths.items()]


def is_bare_texts(data: Any) -> bool:
    """Whether the data is a list, an array or a Series of texts, with no labels."""
    is_sequence = isinstance(data, list | tuple) or getattr(data, "ndim", None) == 1
    return is_sequence and any(isinstance(item, str) for item in data)


def _place(named: str | os.PathLike[str]) -> str:
    """A string that names nothing on the disk may be a hub id."""
    path = Path(named).expanduser()
    return named if isinstance(named, str) and not path.exists() else str(path.absolute())


def _place_of_data(data: Any, home: Path) -> str:
    import pandas as pd

    if isinstance(data, str | os.PathLike):
        return _place(data)
    if isinstance(data, Mapping) and data and all(map(_is_dataset, data.values())):
        return str(_keep(home, partial(_write_splits, data)))
    if _is_dataset(data):
        return str(_keep(home, partial(_write_splits, {"rows": data})) / "rows.parquet")
    if is_bare_texts(data):
        for row, text in enumerate(data):
            require(
                isinstance(text, str) or pd.isna(text) is True, f"Item {row} of the texts is a {type(text).__name__}."
            )
        data = pd.DataFrame({"text": list(data)})
    elif isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        data = pd.DataFrame(list(data))
    require(isinstance(data, pd.DataFrame), f"The data takes {TAKES['dataset']}; not this {type(data).__name__}.")
    require(len(data), "The data has no rows.")
    require(data.columns.is_unique, "The DataFrame has two columns of one name. Rename one.")
    return str(_keep(home, partial(_write_table, data)) / "rows.jsonl")


def _is_dataset(data: Any) -> bool:
    return hasattr(data, "to_parquet") and hasattr(data, "column_names")


def _keep_model(model: Any, tokenizer: Any, home: Path) -> Path:
    from transformers import Pipeline, TextClassificationPipeline

    from benchmark.models.saving import save_model

    if isinstance(model, Pipeline):
        require(
            isinstance(model, TextClassificationPipeline),
            f"model takes {TAKES['model']}; not a {type(model).__name__}.",
        )
        model, tokenizer = model.model, model.tokenizer if tokenizer is None else tokenizer
    require(hasattr(model, "save_pretrained"), f"model takes {TAKES['model']}; not a {type(model).__name__}.")
    require(hasattr(tokenizer, "save_pretrained"), "A model in memory needs its tokenizer: pass tokenizer=.")
    return _keep(home, partial(save_model, model, tokenizer))


def _keep(home: Path, write: Callable[[Path], None]) -> Path:
    require_writable(home, "output_dir")
    with tempfile.TemporaryDirectory(dir=home, prefix=".") as scratch:
        write(Path(scratch))
        files = sorted(Path(scratch).iterdir())
        folder = home / digest({file.name: file_digest(file) for file in files if file.is_file()})
        if not all((folder / file.name).exists() for file in files):
            with staged(folder) as draft:
                for file in files:
                    file.rename(draft / file.name)
    return folder


def _write_table(table: Any, folder: Path) -> None:
    table.to_json(folder / "rows.jsonl", orient="records", lines=True, date_format="iso", default_handler=str)


def _write_splits(splits: Mapping[str, Any], folder: Path) -> None:
    """Parquet keeps the names of a `ClassLabel`."""
    for name, split in splits.items():
        split.to_parquet(folder / f"{Path(str(name)).name}.parquet")
