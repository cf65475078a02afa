"""Names the weights and the rows that a cell has read by their path, since its config's name may not be theirs."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path, PurePath

import yaml

from benchmark.storage.files import INPUTS

# Folders that are named alike for all models, and so need the name of the folder above.
GENERIC_FOLDER = re.compile(r"(checkpoint|epoch|step)[-_]?\d*|final|best|last|latest")


def name_of_path(path: str, group: str) -> str:
    """Return the end of the path or hub id of a `model` or a `dataset`, as in `gpt2` or `run3/checkpoint-500`."""
    *above, last = PurePath(path).parts or [path]
    if INPUTS in above[-2:]:  # it was given in memory, and is stored under its digest
        return f"{group} {(last if above[-1] == INPUTS else above[-1])[:6]}"
    if len(above) > 1 and above[-1] == "snapshots":  # in the hub's cache
        return f"{above[-2].rpartition('--')[2]}@{last[:7]}"
    return f"{above[-1]}/{last}" if above and GENERIC_FOLDER.fullmatch(last) else last


@cache
def built_in_weights(name: str) -> str | None:
    """Return the `path` of the built-in model with this name, or None if there is no such model or it has none."""
    package = find_spec("benchmark.conf")
    assert package and package.origin
    file = Path(package.origin).with_name("model") / f"{name}.yaml"
    if not file.is_file():
        return None
    config = yaml.safe_load(file.read_text("utf-8"))
    bases = [entry for entry in config.get("defaults", ()) if isinstance(entry, str) and entry.isidentifier()]
    return config.get("path") or next(filter(None, map(built_in_weights, bases)), None)
