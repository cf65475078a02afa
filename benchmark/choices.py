"""Reads the config of a chosen method, model or dataset: the keys that build it, and those that decide its results."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmark.storage.files import file_digest
from benchmark.user_code.sources import clone_digest, user_code_in

AXES = ("method", "model", "dataset")
# Keys that describe a config group's choice; all its other keys go to the constructor that `_target_` names.
DESCRIPTIVE = {"_target_", "name", "description", "task", "kind", "version", "default_scale"}
DESCRIPTIVE |= {"controls", "control_settings", "extras", "needs", "model_families"}
DESCRIPTIVE |= {"proper_name", "bibtex", "traits"}


def settings_of(config: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of a choice's config that go to its constructor."""
    return {key: value for key, value in config.items() if key not in DESCRIPTIVE}


def method_recipe(config: dict[str, Any], digest_of: Callable[[Path], str] = file_digest) -> dict[str, Any]:
    """Return all that decides a method's results: its settings and the version of its code.

    A file that a setting names counts by its content, which `digest_of` hashes, and not by its path.
    """

    def by_content(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: by_content(name, part) for name, part in value.items()}
        if isinstance(value, list):
            return [by_content(key, part) for part in value]
        files = named_files(key, value)
        return {"content": [digest_of(file) for file in files]} if files else value

    code = code_of(config) | {"user_code": user_code_in(config), "clone": clone_digest(config["_target_"])}
    return by_content("", settings_of(config)) | {"_code_": code}


def named_files(key: str, value: Any) -> list[Path]:
    """Return the file that a setting's value names or, under a key such as `path` or `sae_path`, its folder's files."""
    if not isinstance(value, str) or not value:
        return []
    path = Path(os.path.expanduser(value))  # noqa: PTH111  (Path's own raises for an unknown ~name)
    with suppress(OSError, ValueError):  # most values are no paths, and some are too long to be
        if key.endswith("path") and path.is_dir():
            return sorted(file for file in path.rglob("[!.]*") if file.is_file())
        if (key.endswith(("path", "file")) or path.suffix or os.sep in value) and path.is_file():
            return [path]
    return []


def code_of(config: dict[str, Any]) -> dict[str, Any]:
    """Return a method's class and version."""
    return {"class": config["_target_"], "version": config["version"]}
