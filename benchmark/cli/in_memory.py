"""Models and tables in memory become files, named after their content, and then take the path of any others.

They go into `output_dir`, not the cache, because a stored classifier needs its base model.
"""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmark.cli.arguments import quoted
from benchmark.core.errors import require
from benchmark.core.files import INPUTS, digest, file_digest, require_writable, staged


def as_settings(given: dict[str, Any], tokenizer: Any, output_dir: str) -> list[str]:
    """Return the overrides that name the given `model` and `dataset`."""
    home, paths = Path(output_dir).expanduser().absolute() / INPUTS, dict(given)
    require("method" not in given, "method is a name, such as 'occlusion'.")
    if (table := given.get("dataset")) is not None and not isinstance(table, os.PathLike):
        require(hasattr(table, "iloc") and table.ndim == 2, "dataset is a name, a Path or a pandas DataFrame.")
        require(table.columns.is_unique, "The DataFrame has two columns of one name. Rename one.")
        paths["dataset"] = _keep(home, lambda folder: _write_table(table, folder)) / "rows.jsonl"
    if (model := given.get("model")) is not None and not isinstance(model, os.PathLike):
        require(hasattr(model, "save_pretrained"), "model is a name, a Path or a Hugging Face model.")
        require(hasattr(tokenizer, "save_pretrained"), "A model in memory needs its tokenizer: pass tokenizer=.")
        from benchmark.models.saving import save_model

        paths["model"] = _keep(home, lambda folder: save_model(model, tokenizer, folder))
    else:
        require(tokenizer is None, "tokenizer= goes with a model in memory.")
    return [f"{group}.path={quoted(str(Path(path).expanduser().absolute()))}" for group, path in paths.items()]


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
