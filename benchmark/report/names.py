"""The words that a paper has for methods, models, datasets and settings, from `names.yaml` here and in each kind.

A kind's file has the sections `methods`, `controls`, `metrics`, `settings` and `terms`. An entry has a `name`, and
under `cite` the keys of entries in a `references.bib`. The key `<method> <setting>=<value>` names one variant of a
method, and the method's `default` is the setting that its label leaves out. The order of the methods decides their
colours, so a new one goes last. A method needs no entry: it keeps the name that it was given, or states `proper_name`
and `bibtex` in its config.

`settings` has a phrase for a `<key>`, where `{}` stands for the value, or for one `<key>=<value>`. Either may follow a
method's name, and then holds only for that method. `terms` has the definitions that a caption adds if it uses the term.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache
from importlib import import_module
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

import yaml

from benchmark.evaluator.kind import kinds
from benchmark.results.paths import name_of_path

if TYPE_CHECKING:
    from benchmark.results.compare import Row
    from benchmark.results.record import Result

NAMES_FILE = "names.yaml"
# A row's label: a method, the settings that differ from its defaults, and perhaps a digest.
LABEL = re.compile(r"(?P<method>.*?)(?: \((?P<variant>[\w.]+=.*)\))?(?P<digest> \[[0-9a-f]{6}\])?", re.DOTALL)
CONTROL_OF = re.compile(r"(?P<control>\w+) (?P<relation>on|for) (?P<method>.+)", re.DOTALL)
NUMBER = re.compile(r"-?(0|[1-9]\d{0,11})(\.\d+)?(e-\d\d?)?")
CONSTANTS = {"true": "True", "false": "False", "null": "None"}
ABBREVIATIONS = {"lr": "learning rate", "max": "maximum", "min": "minimum", "hidden": "width", "beta2": "β2"}


@dataclass(frozen=True)
class Entry:
    """One entry of a `names.yaml`."""

    name: str = ""
    cite: Sequence[str] = ()
    default: str = ""
    meaning: str = ""
    """What a control does, or a metric's definition in a caption if its own would not do there."""
    place: int = 0
    """Its position in its section, which decides its colour."""


@dataclass(frozen=True)
class Label:
    """A row's label, taken apart."""

    method: str
    """The method's key, with the setting that is part of its name, if it has one."""
    settings: list[str]
    """Its other settings, each as `key=value`."""
    digest: str = ""
    """The ` [0a1b2c]` that tells it from another row of the same name, if it has one."""
    suffix: str = ""
    """For a control that ran once for each of several methods: `on` or `for`, and that method's label."""

    @classmethod
    def parse(cls, label: str) -> Label:
        """Split a label such as `lime (samples=9) [0a1b2c]` or `random_tokens on bcos`."""
        named = named_methods()
        control = CONTROL_OF.fullmatch(label)
        if control and control["control"] in named:
            return cls(control["control"], [], suffix=f"{control['relation']} {control['method']}")
        parts = LABEL.fullmatch(label)
        assert parts
        method = parts["method"]
        settings = re.split(r",(?=[\w.]+=)", parts["variant"]) if parts["variant"] else []
        if default := named.get(method, Entry()).default:
            key = default.partition("=")[0]
            if not any(setting.startswith(f"{key}=") for setting in settings):
                settings.append(default)
        naming = next((setting for setting in settings if f"{method} {setting}" in named), None)
        if naming:
            method = f"{method} {naming}"
            settings.remove(naming)
        return cls(method, settings, parts["digest"] or "")


def proper_name(label: str, name: str | None = None) -> str:
    """Return the name for readers of a method, a control or a row: `lime (samples=9)` is `LIME (9 samples)`.

    `name` is one that the method gives itself.
    """
    parts = Label.parse(label)
    name = name or named_methods().get(parts.method, Entry(parts.method)).name
    if parts.suffix:
        relation, _, method = parts.suffix.partition(" ")
        return f"{name} {relation} {proper_name(method)}"
    if parts.settings:
        name += f" ({', '.join(setting_in_words(setting, parts.method) for setting in parts.settings)})"
    return name + parts.digest


def setting_in_words(setting: str, method: str = "") -> str:
    """Say a `key=value` in words: by its phrase in a `names.yaml`, or else by the words of its key.

    `method` is the key of the method whose setting it is, if it is one's.
    """
    key, _, value = setting.partition("=")
    phrases = entries("settings")
    value = CONSTANTS.get(value, value)
    keys = (f"{method} {key}={value}", f"{key}={value}", *(() if value == "None" else (f"{method} {key}", key)))
    if NUMBER.fullmatch(value):
        value = f"{Decimal(value).normalize():,f}"
    if phrase := next((phrases[known].name for known in keys if known in phrases), None):
        return phrase.replace("(s)", "" if value == "1" else "s").replace("{}", value)
    words = " ".join(ABBREVIATIONS.get(word, word) for word in re.split("[._]", key))
    switches = {"True": f"with {words}", "False": f"without {words}", "None": f"{words} not set"}
    return switches.get(value, f"{words} {value}")


def row_name(row: Row) -> str:
    """Return a row's name for readers: the `proper_name` that its method states, or else that of `names.yaml`."""
    return proper_name(row.label, latest_setting(row, "proper_name"))


def latest_setting(row: Row, key: str) -> str | None:
    """Return `method.<key>` from the latest of a row's cells that sets it, or None."""
    values = [result.config.get("method", {}).get(key) for result in row.results.values()]
    return next((str(value) for value in reversed(values) if value), None)


def model_entry(result: Result) -> Entry:
    """Return the name and citations of the weights that a cell loaded, whichever config it loaded them with."""
    model = result.config.get("model", {})
    path, revision = model.get("path"), model.get("revision")
    entry = entries("models").get(path or result.model, Entry(name_of_path(path, "model") if path else result.model))
    return replace(entry, name=f"{entry.name} (revision {revision[:16]})") if revision else entry


def dataset_entry(result: Result) -> Entry:
    """Return the name and citations of a cell's dataset. A user's own is named after its file."""
    dataset = result.config.get("dataset", {})
    path = dataset.get("test_path") or dataset.get("path")
    return entries("datasets").get(result.dataset, Entry(PurePath(path).name if path else result.dataset))


def named_methods() -> dict[str, Entry]:
    """Return the entries of all methods and controls, by key."""
    return entries("methods", "controls")


def entries(*sections: str) -> dict[str, Entry]:
    """Return the entries in these sections of every `names.yaml`, by key."""
    return _merged(sections, _packages())


def data_folders() -> list[Path]:
    """Return the folders that may hold a `names.yaml` and a `references.bib`."""
    return list(map(_folder, _packages()))


@cache
def read_names(file: Path) -> dict[str, dict[str, Entry]]:
    """Return the entries of one `names.yaml`, by section and key. A file that does not exist has none."""
    sections = yaml.safe_load(file.read_text("utf-8")) if file.exists() else {}
    return {
        section: {
            key: Entry(entry) if isinstance(entry, str) else Entry(**entry, place=place)
            for place, (key, entry) in enumerate(listed.items())
        }
        for section, listed in sections.items()
    }


def _packages() -> tuple[str, ...]:
    return "benchmark.report", *[kind.package for kind in kinds().values()]


def _folder(package: str) -> Path:
    return Path(import_module(package).__path__[0])


@cache
def _merged(sections: tuple[str, ...], packages: tuple[str, ...]) -> dict[str, Entry]:
    files = [read_names(_folder(package) / NAMES_FILE) for package in packages]
    return {key: entry for file in files for section in sections for key, entry in file.get(section, {}).items()}
