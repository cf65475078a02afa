"""From overrides to cells."""

import json
import os
import pickle
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_module
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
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
from benchmark.config.arguments import GROUPS, PRIMARY, Command, escaped, is_hydras, key_of, quoted
from benchmark.config.errors import check_general_settings, diagnose, resolving
from benchmark.config.loader import RememberingLoader, parsing_once
from benchmark.config.objective import objectives
from benchmark.errors import UserError, require, require_choice, suggest
from benchmark.evaluator.kind import kind_named
from benchmark.runner import Cell
from benchmark.storage.files import digest, flatten
from benchmark.user_code.plugins import plugin_folders

FOR_TRANSLATION = {"model": "custom_teacher", "dataset": "custom_pairs"}  # what `custom` then stands for


class Composer:
    def __init__(self, config_dirs: Sequence[Path] = (), config_name: str = PRIMARY) -> None:
        self.folders, self.config_name = [Path(conf.__file__).parent, *plugin_folders(), *config_dirs], config_name
        searched = [*self.folders[1:], *_site_folders()]
        self.loader = RememberingLoader(searched)
        paths = ",".join(quoted(f"file://{folder}") for folder in searched)
        self.search_path = [f"hydra.searchpath=[{paths}]"] if paths else []  # the same folders, for another loader
        self._module_folders = [str(folder) for folder in (*config_dirs, Path.cwd())] if config_dirs else []
        self._extend_import_path()
        self._composed: dict[tuple[str, ...], DictConfig] = {}
        self._defaults: dict[tuple[str, str], Any] = {}
        for group in GROUPS:  # Hydra would pass over the later file in silence
            names = self.choices(group)
            for name in names:
                require(
                    names.count(name) == 1,
                    f"{group}/{name}.yaml in --config-dir or in a plug-in has a name that is taken. Rename it.",
                )
        if config_name != PRIMARY:
            self._check_primary(searched)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._extend_import_path()

    def __getstate__(self) -> dict[str, Any]:
        """A launcher sends the composer to each job, which has no use for the configs of all the others."""
        return vars(self) | {"_composed": {}, "_defaults": {}}

    def choices(self, group: str) -> list[str]:
        return sorted(file.stem for folder in self.folders for file in (folder / group).glob("*.yaml"))

    def expand(self, command: Command) -> list[list[str]]:
        """Return the overrides of each cell."""
        return self.grid(self.sweep_overrides(command))

    def sweep_overrides(self, command: Command) -> list[str]:
        """Return the command's overrides after those of `hydra.sweeper.params`, which they replace axis by axis."""
        overrides = _last_of_each_key(command.overrides)
        if self.is_multirun(command):
            params = self.hydra_of(command).sweeper.get("params") or {}
            with resolving():
                grid = [f"{key if is_hydras(key) else key_of(key)}={values}" for key, values in params.items()]
            overrides = _last_of_each_key([*grid, *overrides])
        else:
            for override in self._parse(overrides):
                require(
                    not override.is_sweep_override(),
                    f"{override.input_line} lists several values. Add -m to run them all.",
                )
        return self._with_own_parts([str(override.input_line) for override in self._parse(overrides)])

    def is_multirun(self, command: Command) -> bool:
        """Whether the command or its config asks for a sweep."""
        keys = set(map(key_of, command.overrides))
        may_set_mode = self.config_name != PRIMARY or keys & {"experiment", "hydra.mode"}
        return command.multirun or bool(may_set_mode and self.hydra_of(command).mode == RunMode.MULTIRUN)

    def hydra_of(self, command: Command) -> DictConfig:
        """Return Hydra's own settings. Only its overrides and the choices in groups bear on them."""
        lines = [line for line in _last_of_each_key(command.overrides) if is_hydras(line) or "." not in key_of(line)]
        return self.compose(self.samples(lines)[0]).hydra

    def grid(self, overrides: list[str]) -> list[list[str]]:
        """Return every combination of the listed values."""
        parsed = self._parse(overrides)
        for override in parsed:
            require(
                not override.is_interval_sweep(),
                f"{override.input_line}: an interval is for a search, as with hydra/sweeper=optuna. For a grid, list "
                "the values, as in seed=0,1,2.",
            )
        return [list(cell) for cell in BasicSweeper.split_arguments(parsed, None)[0]]

    def samples(self, overrides: list[str]) -> list[list[str]]:
        """Return cells that show the mistakes in a search space: its first, and each axis varied alone."""
        axes = [_telling_values(override) for override in self._parse(overrides)]
        first = [values[0] for values in axes]
        varied = ([*first[:at], value, *first[at + 1 :]] for at, values in enumerate(axes) for value in values[1:])
        return [first, *varied]

    def compose(self, overrides: Sequence[str], config_name: str | None = None) -> DictConfig:
        config_name = config_name or self.config_name
        if (key := (config_name, *overrides)) not in self._composed:
            for override in overrides:
                if (group := key_of(override)) in GROUPS:
                    require_choice(group, override.partition("=")[2].strip("'\""), self.choices(group))
            try:
                with _own_hydra(self.loader):
                    self._composed[key] = compose(config_name, list(overrides), return_hydra_config=True)
            except (HydraException, OmegaConfBaseException, YAMLError) as error:
                raise diagnose(error, overrides, self.compose) from None
        return self._composed[key]

    def settings(self, overrides: Sequence[str]) -> dict[str, Any]:
        """Return the resolved config as plain values."""
        return _plain(self.compose(overrides))

    def launcher(self, overrides: Sequence[str]) -> dict[str, Any]:
        """Return `hydra.launcher` as plain values. Those of ours are resolved against this cell."""
        config = self.compose(overrides).hydra.launcher
        if not config._target_.startswith("benchmark."):
            return {"_target_": config._target_}
        with resolving():
            plain: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        return dict(plain)

    def cell(self, overrides: Sequence[str]) -> Cell:
        config = self.compose(overrides)
        return self.cell_of(config, config.hydra.runtime.choices.method)

    @parsing_once()
    def cell_of(self, composed: DictConfig, chosen_method: str | None) -> Cell:
        """Return the cell of a config that Hydra has composed, with this choice in the group `method`."""
        if not chosen_method:
            raise UserError(f"Choose a method, as in +method=classifsae. Choices: {', '.join(self.choices('method'))}.")
        config = _plain(composed)
        check_general_settings(config)
        objectives(config)
        method, setting = config["method"], {key: config[key] for key in ("model", "dataset", "scale", "seed")}

        def defaults_of(name: str) -> Any:
            """Resolve a method's own file against this cell's model and data, once for all cells that share them."""
            if (key := (name, digest(setting))) not in self._defaults:
                root = pickle.loads(_pickled_config(json.dumps(setting)))
                root.method = self.compose([f"method={name}"], PRIMARY).method
                self._defaults[key] = OmegaConf.to_container(root.method, resolve=True)
            return deepcopy(self._defaults[key])

        defaults = flatten(defaults_of(method["name"] if method["name"] in self.choices("method") else chosen_method))
        changed = {key: value for key, value in flatten(method).items() if value != defaults.get(key)}
        changed |= {key: Path(value).name for key, value in changed.items() if key == "path" and value}
        variant = ",".join(f"{key}={value}" for key, value in changed.items() if key.split(".")[0] not in DESCRIPTIVE)
        controls = {name: _control(defaults_of(name), method["control_settings"]) for name in method["controls"]}
        for settings in (method, *controls.values()):
            if complete := kind_named(settings["kind"]).part("composing", "complete"):
                settings |= complete(settings, defaults_of, config["seed"])
        written: Any = OmegaConf.to_container(composed.method)
        open_keys = tuple(key for key, value in written.items() if str(value).startswith("${by_task:"))
        return Cell(config, variant, controls, open_keys=open_keys)

    def _extend_import_path(self) -> None:
        """Find the modules that the files of a --config-dir name. They come last, so that they shadow nothing."""
        sys.path += [folder for folder in self._module_folders if folder not in sys.path]

    def _check_primary(self, folders: list[Path]) -> None:
        names = sorted(file.stem for folder in folders for file in folder.glob("*.yaml"))
        require(
            any((folder / f"{self.config_name}.yaml").is_file() for folder in folders),
            f"--config-name: no --config-dir has {self.config_name}.yaml.{suggest(self.config_name, names)}",
        )
        require(
            OmegaConf.get_type(self.compose([])) is Config,
            f"{self.config_name}.yaml must build on our config. Begin it with: defaults: [{PRIMARY}, _self_]",
        )

    def _with_own_parts(self, overrides: list[str]) -> list[str]:
        """A user's own teacher and corpus have other settings than her classifier and texts, so other files."""
        swapped = [
            re.sub(r"(?<=[=,])custom(?=,|$)", FOR_TRANSLATION[key], line)
            if (key := key_of(line)) in FOR_TRANSLATION
            else line
            for line in overrides
        ]
        if swapped == overrides:
            return overrides
        cells = self.grid([line for line in overrides if key_of(line) in ("method", "experiment")])
        tasks = {OmegaConf.select(self.compose(cell), "method.task") for cell in cells}
        return swapped if tasks == {"translation"} else overrides

    def _parse(self, lines: list[str]) -> list[Override]:
        """Parse overrides, with the names that a glob matches in its place."""
        overrides = [_parsed(line) for line in lines]
        for at, (line, override) in enumerate(zip(lines, overrides, strict=True)):
            if not override.is_sweep_override():
                continue
            group = override.key_or_group
            require(group != "experiment", "Run one experiment at a time.")
            require(group != "objective", "Write several objectives as a list: objective=[first,second].")
            require(not is_hydras(line), f"Choose one {group} for a sweep.")
            if isinstance(pattern := override.value(), Glob):
                require(names := pattern.filter(self.choices(group)), f"{line} matches nothing.")
                overrides[at] = _parsed(f"{group}={','.join(names)}")
        return overrides


@lru_cache(maxsize=1024)
def _parsed(line: str) -> Override:
    try:
        return OverridesParser.create().parse_override(line)
    except HydraException:
        raise UserError(f"Cannot read the value in {line}. Put it in quotes: \"key='value'\".") from None


@lru_cache(maxsize=16)
def _pickled_config(settings: str) -> bytes:
    """A config is unpickled in a fraction of the time that creating it takes."""
    return pickle.dumps(OmegaConf.create(escaped(json.loads(settings))))


def _last_of_each_key(overrides: list[str]) -> list[str]:
    return list({key_of(override): override for override in overrides}.values())


def _telling_values(override: Override) -> list[str]:
    """Return an override for each listed value, or for each end of a range or an interval."""
    if isinstance(interval := override.value(), IntervalSweep):
        values = [str(interval.start), str(interval.end)]
    elif override.is_sweep_override():
        values = list(override.sweep_string_iterator())
        require(values, f"{override.input_line} holds no value.")
    else:
        values = [override.get_value_element_as_str()]
    if override.is_range_sweep():
        del values[1:-1]
    return [f"{override.get_key_element()}={value}" for value in values]


def _plain(config: DictConfig) -> dict[str, Any]:
    with resolving():
        if not OmegaConf.is_interpolation(config, "scale"):
            require_choice("scale", config.scale, conf.SCALES)
        return {
            str(key): OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
            if OmegaConf.is_config(value := config[key])
            else value
            for key in config
            if key != "hydra"
        }


def _site_folders() -> list[Path]:
    """The folder whose site/slurm.yaml describes the user's cluster, if there is one."""
    if named := os.environ.get("GLASSBENCH_CONFIG"):
        require(Path(named).expanduser().is_dir(), f"GLASSBENCH_CONFIG: there is no folder {named}.")
    folder = Path(named or user_config_path("glassbench")).expanduser().absolute()
    return [folder] if folder.is_dir() else []


def _control(control: dict[str, Any], shared: dict[str, Any]) -> dict[str, Any]:
    """Searches differ in their settings, as do students, so each takes only the shared ones that it has."""
    takes_all = kind_named(control["kind"]).controls_take_all_settings
    return control | {key: value for key, value in shared.items() if takes_all or key in control}


@contextmanager
def _own_hydra(loader: RememberingLoader) -> Iterator[None]:
    """Use our configs for the block, also inside someone else's Hydra application."""
    state = GlobalHydra.instance()
    outer, state.hydra = state.hydra, None
    try:
        with parsing_once(), loader.serving(), initialize_config_module("benchmark.conf", version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = outer
