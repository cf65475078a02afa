"""The names that a paper gives methods, models and datasets, from the `names.yaml` here and in each kind's folder.

A kind's file has the sections `methods`, `controls` and `metrics`. An entry has a `name`, and under `cite` the keys of
entries in a `references.bib`. The key `<method> <setting>=<value>` names one variant of a method, and the method's
`default` is the setting that its label leaves out. The order of the entries decides their colours, so a new one goes
last. A method needs no entry: it keeps the name that it was given, or states `proper_name` and `bibtex` in its config.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

import yaml

from benchmark.evaluator.kind import kinds

if TYPE_CHECKING:
    from benchmark.results.compare import Row
    from benchmark.results.record import Result

NAMES = "names.yaml"
# A row's label: a method, the settings that differ from its defaults, and a digest that tells it from a namesake.
LABEL = re.compile(r"(?P<method>.*?)(?: \((?P<variant>[\w.]+=.*)\))?(?P<digest> \[[0-9a-f]{6}\])?", re.DOTALL)
CONTROL_OF = re.compile(r"(?P<control>\w+) (?P<relation>on|for) (?P<method>.+)", re.DOTALL)


@dataclass(frozen=True)
class Entry:
    name: str = ""
    cite: Sequence[str] = ()
    default: str = ""
    place: int = 0
    """In its section of its file."""


@dataclass(frozen=True)
class Label:
    """A row's label, taken apart."""

    method: str
    """With the setting that is part of its name, if it has one."""
    settings: list[str]
    digest: str = ""
    beside: str = ""
    """For a control that ran once for each of several methods: `on` or `for`, and that method's label."""

    @classmethod
    def parse(cls, label: str) -> Label:
        named = named_methods()
        if (control := CONTROL_OF.fullmatch(label)) and control["control"] in named:
            return cls(control["control"], [], beside=f"{control['relation']} {control['method']}")
        parts = LABEL.fullmatch(label)
        assert parts
        method, settings = parts["method"], re.split(r",(?=[\w.]+=)", parts["variant"]) if parts["variant"] else []
        if (entry := named.get(method)) and entry.default:
            key = entry.default.partition("=")[0]
            settings += [entry.default] * (not any(setting.startswith(f"{key}=") for setting in settings))
        if naming := next((setting for setting in settings if f"{method} {setting}" in named), None):
            method = f"{method} {naming}"
            settings.remove(naming)
        return cls(method, settings, parts["digest"] or "")


def proper_name(label: str, name: str | None = None) -> str:
    """Return the name for readers of a method, a control or a row: `lime (samples=9)` is `LIME (samples=9)`.

    `name` is one that the method gives itself.
    """
    parts = Label.parse(label)
    name = name or named_methods().get(parts.method, Entry(parts.method)).name
    if parts.beside:
        relation, _, method = parts.beside.partition(" ")
        return f"{name} {relation} {proper_name(method)}"
    return name + f" ({', '.join(parts.settings)})" * bool(parts.settings) + parts.digest


def row_name(row: Row) -> str:
    return proper_name(row.label, stated(row, "proper_name"))


def stated(row: Row, key: str) -> str | None:
    """Return what the latest of a row's cells says of its method under a descriptive key."""
    values = [result.config.get("method", {}).get(key) for result in row.results.values()]
    return next((str(value) for value in reversed(values) if value), None)


def model_entry(result: Result) -> Entry:
    """Name the weights that were loaded, whichever config they were loaded with."""
    path = result.config.get("model", {}).get("path")
    return entries("models").get(path or result.model, Entry(PurePath(path).name if path else result.model))


def dataset_entry(result: Result) -> Entry:
    dataset = result.config.get("dataset", {})
    path = dataset.get("test_path") or dataset.get("path")
    return entries("datasets").get(result.dataset, Entry(PurePath(path).name if path else result.dataset))


def named_methods() -> dict[str, Entry]:
    return entries("methods", "controls")


def entries(*sections: str) -> dict[str, Entry]:
    """Return these sections of all the files."""
    return _merged(sections, _packages())


def data_folders() -> list[Path]:
    """Return the folders that may hold a `names.yaml` and a `references.bib`."""
    return list(map(_folder, _packages()))


@cache
def read_names(file: Path) -> dict[str, dict[str, Entry]]:
    sections = yaml.safe_load(file.read_text("utf-8")) if file.exists() else {}
    return {
        section: {key: Entry(**entry, place=place) for place, (key, entry) in enumerate(listed.items())}
        for section, listed in sections.items()
    }


def _packages() -> tuple[str, ...]:
    return "benchmark.report", *[kind.package for kind in kinds().values()]


def _folder(package: str) -> Path:
    return Path(import_module(package).__path__[0])


@cache
def _merged(sections: tuple[str, ...], packages: tuple[str, ...]) -> dict[str, Entry]:
    files = [read_names(_folder(package) / NAMES) for package in packages]
    return {key: entry for file in files for section in sections for key, entry in file.get(section, {}).items()}
