"""`list`: show the methods, models, datasets and presets, and what fits what."""

from collections.abc import Sequence
from pathlib import Path
from posixpath import dirname, join
from typing import Any

import yaml
from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, OmegaConf

from benchmark.config.arguments import parse
from benchmark.config.composer import Composer
from benchmark.errors import UserError, require
from benchmark.report.terminal import plain_table, show, show_table

# The settings that each group's table shows between a name and its description.
COLUMNS = {"method": ("task", "needs"), "model": ("task", "default_scale"), "dataset": ("task",), "experiment": ()}


def main(arguments: list[str]) -> int:
    """Print a table for each config group, with the choices of any `--config-dir`."""
    command = parse(arguments)
    require(not command.overrides, "list takes no settings. To see one cell's, use +method=NAME --cfg job.")
    composer = Composer(command.config_dirs)
    choices = {
        group: {name: read_choice(composer.folders, group, name) for name in composer.choices(group)}
        for group in COLUMNS
    }
    for group, keys in COLUMNS.items():
        table = plain_table(group, *(key.replace("_", " ") for key in keys), "", text_columns=len(keys) + 2)
        for name, settings in choices[group].items():
            table.add_row(name, *(_as_text(settings.get(key, "")) for key in (*keys, "description")))
        show_table(table)
        show()
    show("A method fits every model and dataset of its task that offers what it needs.")
    for name, settings in choices["method"].items():
        if families := settings.get("model_families"):
            show(f"{name} needs a model of one of these families: {', '.join(families)}.")
    return 0


def read_choice(folders: Sequence[Path], group: str, name: str) -> dict[str, Any]:
    """Return the unresolved settings of `<group>/<name>.yaml`, with those of the files and schemas that it builds on.

    It reads the files in `folders` directly, since composing every choice takes Hydra far longer.
    """

    def read(path: str) -> dict[str, Any]:
        file = next(filter(Path.is_file, (folder / f"{path}.yaml" for folder in folders)), None)
        if file is None:
            schema: Any = OmegaConf.to_container(ConfigStore.instance().load(f"{path}.yaml").node)
            return {key: value for key, value in schema.items() if value != MISSING}
        text = file.read_text("utf-8")
        try:
            content = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}
        except yaml.YAMLError as error:
            raise UserError(f"{file} is not valid YAML: {error}") from None
        defaults = [entry for entry in content.pop("defaults", []) if isinstance(entry, str)]
        nests_under_group = "@package _global_" in text and group != "experiment"
        settings: dict[str, Any] = {}
        for entry in defaults if "_self_" in defaults else [*defaults, "_self_"]:
            if entry == "_self_":
                settings |= content.get(group, {}) if nests_under_group else content
            else:
                included = entry.partition("@")[0].removesuffix(".yaml")  # "/family/sae@method" names /family/sae
                settings |= read(join(dirname(path), included).lstrip("/"))
        return settings

    return read(f"{group}/{name}")


def _as_text(value: str | Sequence[str] | None) -> str:
    return value if isinstance(value, str) else ", ".join(value or ())
