"""A choice of method, model or dataset as plain settings: which of them build it, and which decide its results."""

from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmark.core.files import file_digest

AXES = ("method", "model", "dataset")
# Keys that describe a config group's choice; all its other keys go to the constructor that `_target_` names.
DESCRIPTIVE = {"_target_", "name", "description", "task", "kind", "version", "default_scale"}
DESCRIPTIVE |= {"controls", "control_settings", "extras", "needs", "model_families", "any_family"}


def settings_of(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in DESCRIPTIVE}


def method_recipe(config: dict[str, Any]) -> dict[str, Any]:
    return code_of(config) | settings_of(config)


def code_of(config: dict[str, Any]) -> dict[str, Any]:
    """Return what identifies a method's code: its version if it is ours, and its source too if it is a user's."""
    code = {"class": config["_target_"], "version": config["version"]}
    if not config["_target_"].startswith("benchmark.") and (source := source_digest(config["_target_"])):
        code["source"] = source
    return code


def source_digest(name: str) -> str | None:
    """Hash the module of `module.name`. Someone is writing that code, and an edit must not find old results."""
    module = name.rpartition(".")[0]
    with suppress(ImportError, ValueError, OSError):  # whoever imports it says what is wrong with the name
        if module and (spec := find_spec(module)) and spec.origin:
            return file_digest(Path(spec.origin))
    return None
