"""Expands a command's overrides into those of each cell, has Hydra compose them, and builds the `Cell`."""

import json
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hydra import compose, initialize_config_module, version
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Glob, IntervalSweep, Override
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from platformdirs import user_config_path
from yaml import YAMLError

from benchmark import conf
from benchmark.choices import DESCRIPTIVE
from benchmark.conf.schema import Config
from benchmark.config.arguments import DEFAULT_CONFIG, GROUPS, Command, configures_hydra, escape_references, key_of
from benchmark.config.checks import check_general_settings, explain_hydra_error, explaining_omegaconf_errors
from benchmark.config.loader import VERSION_BASE, CachingLoader, caching_interpolations, parse_override
from benchmark.config.sections import SectionIds, Sections
from benchmark.errors import UserError, require, require_choice, suggest
from benchmark.evaluator.kind import kind_named
from benchmark.results.paths import built_in_weights
from benchmark.runner import Cell
from benchmark.storage.files import flatten
from benchmark.user_code.plugins import plugin_folders

CUSTOM_FOR_TRANSLATION = {"model": "custom_teacher", "dataset": "custom_pairs"}


class ResolvedConfig(NamedTuple):
    """All that a cell takes from a composed config. Equal ones give equal cells."""

    settings: dict[str, Any]
    """Plain values, with each `${...}` resolved."""
    chosen_method: str
    """The file that was chosen in the group `method`."""
    open_keys: tuple[str, ...]
    """The method's settings that are written as `${by_task:...}`."""


class Composer:
    """Makes the cells of one command: `composer.cell(overrides) for overrides in composer.expand(command)`.

    It reads each config file once, so it does not see later edits.

    Args:
        config_dirs: The user's folders of configs, which are searched after ours and those of plug-ins.
        config_name: The primary config, which is ours or a file in one of those folders.
    """

    def __init__(self, config_dirs: Sequence[Path] = (), config_name: str = DEFAULT_CONFIG) -> None:
        self.config_name = config_name
        self.folders = [Path(conf.__file__).parent, *plugin_folders(), *config_dirs]
        self.search_path = [*self.folders[1:], *_site_folders()]  # what Hydra searches beside conf/
        self.loader = CachingLoader(self.search_path)
        self._module_folders = [str(folder) for folder in (*config_dirs, Path.cwd())] if config_dirs else []
        self._composed: dict[tuple[str, ...], DictConfig] = {}
        self._sections = Sections()
        self._outlines: dict[tuple[str, ...], tuple[SectionIds, Mapping[str, Any]]] = {}
        self._choices: dict[str, list[str]] = {}
        self._extend_import_path()
        self._check_config_files()

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the composed configs. A launcher sends the composer to each job, which has no use for them."""
        return vars(self) | {"_composed": {}, "_sections": None, "_outlines": {}, "_choices": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _sections=Sections())
        self._extend_import_path()

    def choices(self, group: str) -> list[str]:
        """Return the names of the files of a config group, such as `method`."""
        if group not in self._choices:
            files = (file for folder in self.folders for file in (folder / group).glob("*.yaml"))
            self._choices[group] = sorted(file.stem for file in files)
        return list(self._choices[group])

    def expand(self, command: Command) -> list[list[str]]:
        """Return the overrides of each cell of a command."""
        return self.with_fit_seeds(self.grid(self.sweep_overrides(command)))

    def with_fit_seeds(self, cells: list[list[str]]) -> list[list[str]]:
        """Repeat each cell whose method is fitted, so that it has `fit_seeds` seeds. A `seed` that is given stands."""
        if "seed" in map(key_of, cells[0]) or self.compose(cells[0]).fit_seeds == 1:
            return cells
        repeated = []
        for overrides in cells:
            config = self.resolved(overrides).settings
            method = config["method"]
            is_fitted = kind_named(method["kind"]).fits or "fits" in method["traits"] or "concepts" in method
            further = range(1, config["fit_seeds"] if is_fitted else 1)
            repeated += [overrides, *([*overrides, f"seed={config['seed'] + step}"] for step in further)]
        return repeated

    def sweep_overrides(self, command: Command) -> list[str]:
        """Return one override for each key: the command's, or else that of a preset's `hydra.sweeper.params`."""
        overrides = _last_of_each_key(command.overrides)
        if self.is_multirun(command):
            params = self.hydra_settings(command).sweeper.get("params") or {}
            with explaining_omegaconf_errors():
                preset = [f"{key if configures_hydra(key) else key_of(key)}={values}" for key, values in params.items()]
            overrides = _last_of_each_key([*preset, *overrides])
        else:
            for override in self._parse(overrides):
                require(
                    not override.is_sweep_override(),
                    f"{override.input_line} lists several values. Add -m to run them all.",
                )
        return self._with_custom_for_translation([str(override.input_line) for override in self._parse(overrides)])

    def is_multirun(self, command: Command) -> bool:
        """Return whether the command or its config asks for a sweep."""
        keys = set(map(key_of, command.overrides))
        may_set_mode = self.config_name != DEFAULT_CONFIG or keys & {"experiment", "hydra.mode"}
        return command.multirun or bool(may_set_mode and self.hydra_settings(command).mode == RunMode.MULTIRUN)

    def hydra_settings(self, command: Command) -> DictConfig:
        """Return the config's `hydra` section, which depends only on its own overrides and on the chosen groups."""
        overrides = _last_of_each_key(command.overrides)
        relevant = [override for override in overrides if configures_hydra(override) or "." not in key_of(override)]
        return self.compose(self.samples(relevant)[0]).hydra

    def grid(self, overrides: list[str]) -> list[list[str]]:
        """Return every combination of the values that the overrides list."""
        parsed = self._parse(overrides)
        for override in parsed:
            require(
                not override.is_interval_sweep(),
                f"{override.input_line}: an interval is for a search, as with hydra/sweeper=optuna. For a grid, list "
                "the values, as in seed=0,1,2.",
            )
        return [list(cell) for cell in BasicSweeper.split_arguments(parsed, None)[0]]

    def samples(self, overrides: list[str]) -> list[list[str]]:
        """Return a few cells that show any mistake in a search space: its first, then each axis varied alone."""
        axes = [_sample_values(override) for override in self._parse(overrides)]
        first = [values[0] for values in axes]
        varied = ([*first[:at], value, *first[at + 1 :]] for at, values in enumerate(axes) for value in values[1:])
        return [first, *varied]

    def compose(self, overrides: Sequence[str], config_name: str | None = None) -> DictConfig:
        """Return Hydra's config for one cell's overrides, with its `hydra` section. Callers must not change it."""
        config_name = config_name or self.config_name
        key = (config_name, *overrides)
        if key not in self._composed:
            for override in overrides:
                group = key_of(override)
                if group in GROUPS:
                    require_choice(group, override.partition("=")[2].strip("'\""), self.choices(group))
            try:
                with _own_hydra(self.loader):
                    self._composed[key] = compose(config_name, list(overrides), return_hydra_config=True)
            except (HydraException, OmegaConfBaseException, YAMLError) as error:
                raise explain_hydra_error(error, overrides, self.compose) from None
        return self._composed[key]

    def settings(self, overrides: Sequence[str]) -> dict[str, Any]:
        """Return the config for these overrides as plain values, unchecked."""
        return _plain_settings(partial(self.read, overrides))

    def cell(self, overrides: Sequence[str]) -> Cell:
        """Return the cell of these overrides, of which each has one value."""
        return self.build_cell(self.resolved(overrides))

    @caching_interpolations()
    def read(self, overrides: Sequence[str], question: Callable[..., Any], *arguments: str) -> Any:
        """Return `question(self.compose(overrides), *arguments)`, if that reads nothing which Hydra fills in itself."""
        return self._sections.read(self._outline(overrides)[0], question, *arguments)

    @caching_interpolations()
    def resolved(self, overrides: Sequence[str]) -> ResolvedConfig:
        """Return what `resolve` does for the config of these overrides, which is composed only for a new section."""
        ids, choices = self._outline(overrides)
        return self._resolve(partial(self._sections.read, ids), choices, overrides)

    @caching_interpolations()
    def resolve(self, config: DictConfig, hydra: Any) -> ResolvedConfig:
        """Resolve a composed config. `hydra` is its `hydra` section, which Hydra takes out of a job's config."""

        def read(question: Callable[..., Any], *arguments: str) -> Any:
            return question(config, *arguments)

        return self._resolve(read, hydra.runtime.choices, hydra.overrides.task)

    @caching_interpolations()
    def build_cell(self, resolved: ResolvedConfig) -> Cell:
        """Check a resolved config, and return its cell, with the variant's name and the controls' settings."""
        config = pickle.loads(pickle.dumps(resolved.settings))  # quicker than deepcopy
        check_general_settings(config)
        method = config["method"]
        context = {key: json.dumps(config[key]) for key in ("model", "dataset", "scale", "seed")}
        if new := self._sections.lacking(context):
            self._sections.add(context, OmegaConf.create(escape_references({key: config[key] for key in new})))
        defaults_of: Callable[[str], dict[str, Any]] = partial(self._method_defaults, context=context)
        base = method["name"] if method["name"] in self.choices("method") else resolved.chosen_method
        variant = _variant(method, defaults_of(base))
        controls = {name: _control(defaults_of(name), method["control_settings"]) for name in method["controls"]}
        for settings in (method, *controls.values()):
            if complete := kind_named(settings["kind"]).part("composing", "complete"):
                settings |= complete(settings, defaults_of, config["seed"])
        return Cell(config, variant, controls, open_keys=resolved.open_keys)

    def _outline(self, overrides: Sequence[str]) -> tuple[SectionIds, Mapping[str, Any]]:
        """Return the ids of a config's sections, which are then known to `_sections`, and its choices."""
        key = tuple(overrides)
        if key not in self._outlines:
            version.setbase(VERSION_BASE)
            try:
                ids, choices = self.loader.outline(self.config_name, overrides)
            except Exception:
                self.compose(overrides)  # which says what is wrong
                raise
            if self._sections.lacking(ids):
                self._sections.add(ids, self.compose(overrides))
            self._outlines[key] = ids, choices
        return self._outlines[key]

    def _resolve(
        self, read: Callable[..., Any], choices: Mapping[str, Any], overrides: Sequence[str]
    ) -> ResolvedConfig:
        """Resolve a config, of which `read(question, *arguments)` answers a question."""
        if not choices["method"]:
            raise UserError(f"Choose a method, as in +method=classifsae. Choices: {', '.join(self.choices('method'))}.")
        settings = _plain_settings(read)
        keys = set(map(key_of, overrides))
        if "model.path" in keys and "model.name" not in keys and not built_in_weights(settings["model"]["name"]):
            settings["model"]["name"] = "custom"  # a result could not tell that a user's config had other weights
        return ResolvedConfig(settings, choices["method"], read(open_keys, "method"))

    def _method_defaults(self, name: str, context: SectionIds) -> dict[str, Any]:
        """Return a method's default settings, where `context` is the cell's model, dataset, scale and seed."""
        ids = {**context, "method": name}
        if self._sections.lacking(ids):
            self._sections.add(ids, self.compose([f"method={name}"], DEFAULT_CONFIG))
        return dict(self._sections.read(ids, plain_value, "method"))

    def _extend_import_path(self) -> None:
        """Let Python find the modules that a --config-dir's files name. They come last, so they shadow nothing."""
        sys.path += [folder for folder in self._module_folders if folder not in sys.path]

    def _check_config_files(self) -> None:
        """Refuse a file whose name is taken, which Hydra would ignore, and a primary config not built on ours."""
        for group in GROUPS:
            names = self.choices(group)
            for name in names:
                require(
                    names.count(name) == 1,
                    f"{group}/{name}.yaml in --config-dir or in a plug-in has a name that is taken. Rename it.",
                )
        if self.config_name == DEFAULT_CONFIG:
            return
        names = sorted(file.stem for folder in self.search_path for file in folder.glob("*.yaml"))
        require(
            any((folder / f"{self.config_name}.yaml").is_file() for folder in self.search_path),
            f"--config-name: no --config-dir has {self.config_name}.yaml.{suggest(self.config_name, names)}",
        )
        require(
            OmegaConf.get_type(self.compose([])) is Config,
            f"{self.config_name}.yaml must build on our config. Begin it with: defaults: [{DEFAULT_CONFIG}, _self_]",
        )

    def _with_custom_for_translation(self, overrides: list[str]) -> list[str]:
        """If every method is for translation, read `custom` as `custom_teacher` or `custom_pairs`."""
        swapped = []
        for override in overrides:
            name = CUSTOM_FOR_TRANSLATION.get(key_of(override))
            swapped.append(re.sub(r"(?<=[=,])custom(?=,|$)", name, override) if name else override)
        if swapped == overrides:
            return overrides
        cells = self.grid([override for override in overrides if key_of(override) in ("method", "experiment")])
        tasks = {OmegaConf.select(self.compose(cell), "method.task") for cell in cells}
        return swapped if tasks == {"translation"} else overrides

    def _parse(self, lines: list[str]) -> list[Override]:
        """Parse overrides, replace each glob by the names that it matches, and refuse what cannot be swept."""
        overrides = [_parse_override(line) for line in lines]
        for at, (line, override) in enumerate(zip(lines, overrides, strict=True)):
            if not override.is_sweep_override():
                continue
            group = override.key_or_group
            require(group != "experiment", "Run one experiment at a time.")
            require(group != "objective", "Write several objectives as a list: objective=[first,second].")
            require(not configures_hydra(line), f"Choose one {group} for a sweep.")
            pattern = override.value()
            if isinstance(pattern, Glob):
                names = pattern.filter(self.choices(group))
                require(names, f"{line} matches nothing.")
                overrides[at] = _parse_override(f"{group}={','.join(names)}")
        return overrides


def _parse_override(line: str) -> Override:
    try:
        return parse_override(line)
    except HydraException:
        raise UserError(f"Cannot read the value in {line}. Put it in quotes: \"key='value'\".") from None


def _last_of_each_key(overrides: list[str]) -> list[str]:
    return list({key_of(override): override for override in overrides}.values())


def _sample_values(override: Override) -> list[str]:
    """Return an override for each listed value, or for each end of a range or an interval."""
    value = override.value()
    if isinstance(value, IntervalSweep):
        values = [str(value.start), str(value.end)]
    elif override.is_sweep_override():
        values = list(override.sweep_string_iterator())
        require(values, f"{override.input_line} holds no value.")
    else:
        values = [override.get_value_element_as_str()]
    if override.is_range_sweep():
        del values[1:-1]
    return [f"{override.get_key_element()}={text}" for text in values]


def plain_value(config: DictConfig, key: str) -> Any:
    """Resolve one key of a config into plain values."""
    with explaining_omegaconf_errors():
        value = config[key]
        is_nested = OmegaConf.is_config(value)
        return OmegaConf.to_container(value, resolve=True, throw_on_missing=True) if is_nested else value


def open_keys(config: DictConfig, section: str) -> tuple[str, ...]:
    """Return the keys of a section that are written as `${by_task:...}`, and so have not been set by the user."""
    written: Any = OmegaConf.to_container(config[section])
    return tuple(key for key, value in written.items() if str(value).startswith("${by_task:"))


def _plain_settings(read: Callable[..., Any]) -> dict[str, Any]:
    """Resolve all but the `hydra` section into plain values. `read(question, *arguments)` asks the config."""
    read(_check_scale)
    return {key.name: read(plain_value, key.name) for key in fields(Config)}


def _check_scale(config: DictConfig) -> None:
    """Refuse an unknown scale, before `${by_scale:...}` trips over it."""
    if not OmegaConf.is_interpolation(config, "scale"):
        require_choice("scale", config.scale, conf.SCALES)


def _variant(method: dict[str, Any], defaults: dict[str, Any]) -> str:
    """Spell the settings in which a method differs from its defaults, as in `concepts=30,k=5`."""
    usual = flatten(defaults)
    changed = {key: value for key, value in flatten(method).items() if value != usual.get(key)}
    if changed.get("path"):
        changed["path"] = Path(changed["path"]).name
    return ",".join(f"{key}={value}" for key, value in changed.items() if key.split(".")[0] not in DESCRIPTIVE)


def _control(defaults: dict[str, Any], control_settings: dict[str, Any]) -> dict[str, Any]:
    """Apply a method's `control_settings` to a control. In some kinds, a control takes only the keys that it has."""
    takes_all = kind_named(defaults["kind"]).controls_take_all_settings
    return defaults | {key: value for key, value in control_settings.items() if takes_all or key in defaults}


def _site_folders() -> list[Path]:
    """Return the user's folder for `site/slurm.yaml`, which describes her cluster, if she has that folder."""
    named = os.environ.get("GLASSBENCH_CONFIG")
    folder = Path(named or user_config_path("glassbench")).expanduser().absolute()
    require(not named or folder.is_dir(), f"GLASSBENCH_CONFIG: there is no folder {named}.")
    return [folder] if folder.is_dir() else []


@contextmanager
def _own_hydra(loader: CachingLoader) -> Iterator[None]:
    """Start Hydra with our configs for the block, also inside someone else's Hydra application."""
    outer = GlobalHydra.instance().hydra
    GlobalHydra.instance().hydra = None
    try:
        with (
            caching_interpolations(),
            loader.installed(),
            initialize_config_module("benchmark.conf", version_base=VERSION_BASE),
        ):
            yield
    finally:
        GlobalHydra.instance().hydra = outer
