"""A choice's own settings, read straight from its files. Composing them all takes Hydra far longer."""

from collections.abc import Sequence
from pathlib import Path
from posixpath import dirname, join
from typing import Any

import yaml
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from benchmark.errors import UserError


def outline(folders: Sequence[Path], group: str, name: str) -> dict[str, Any]:
    """Return the group's keys, unresolved, as the choice and the files that it builds on set them."""

    def settings_in(path: str) -> dict[str, Any]:
        if not (file := next(filter(Path.is_file, (folder / f"{path}.yaml" for folder in folders)), None)):
            return schema_in(path)
        text = file.read_text("utf-8")
        try:
            content = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}
        except yaml.YAMLError as error:
            raise UserError(f"{file} is not valid YAML: {error}") from None
        parts = [part for part in content.pop("defaults", []) if isinstance(part, str)]
        is_global = "@package _global_" in text and group != "experiment"
        found: dict[str, Any] = {}
        for part in parts if "_self_" in parts else [*parts, "_self_"]:
            if part == "_self_":
                found |= content.get(group, {}) if is_global else content
            else:
                found |= settings_in(join(dirname(path), part.partition("@")[0].removesuffix(".yaml")).lstrip("/"))
        return found

    def schema_in(path: str) -> dict[str, Any]:
        plain: Any = OmegaConf.to_container(ConfigStore.instance().load(f"{path}.yaml").node)
        return {key: value for key, value in plain.items() if value != "???"}

    return settings_in(f"{group}/{name}")
