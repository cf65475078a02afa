"""Hydra's config loader, with a memory. Hydra's own reads every file, and copies every schema, for each cell."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any

from hydra._internal import config_loader_impl, defaults_list
from hydra._internal import hydra as hydra_module
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository, IConfigRepository
from hydra._internal.defaults_list import DefaultsList, Overrides, _create_interpolation_map, create_defaults_list
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.default_element import InputDefault, ResultDefault
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf, _utils, base, grammar_parser

from benchmark.config.arguments import GROUPS
from benchmark.runtime.device import replaced

CONFIGS = "pkg://benchmark.conf"
_parse = lru_cache(maxsize=4096)(grammar_parser.parse)


@contextmanager
def parsing_once() -> Iterator[None]:
    """OmegaConf parses an interpolation each time that it is set or read, which is most of a cell's composition."""
    with replaced(base, "parse", _parse), replaced(_utils, "parse", _parse):
        yield


@dataclass
class _Merged(ResultDefault):
    """Stands in a defaults list for the files that are merged already."""

    config: bytes = b""


class RememberingLoader(ConfigLoaderImpl):
    """Reads a file once, and merges a list of files once. It misses later edits, so it serves one command."""

    def __init__(self, folders: Sequence[Path] = ()) -> None:
        search_path = create_config_search_path(CONFIGS)
        for folder in folders:  # where Hydra puts a --config-dir, of which it takes only one
            search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
        super().__init__(search_path)
        self._times: dict[Any, str] = {}
        self._repositories: dict[tuple[Any, ...], CachingConfigRepository] = {}
        self._lists: dict[tuple[Any, ...], DefaultsList] = {}
        self._parts: dict[tuple[Any, ...], bytes] = {}
        self._merged: dict[tuple[Any, ...], bytes] = {}
        self._latest: tuple[Any, ...] = ()

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Be the loader of the first Hydra that starts in the block, and not of one that a cell's own code starts."""

        def once(config_search_path: ConfigSearchPath) -> ConfigLoaderImpl:
            stack.close()
            return self

        with ExitStack() as stack:  # Hydra takes no argument for its loader
            stack.enter_context(replaced(hydra_module, "ConfigLoaderImpl", once))
            yield

    def load_configuration(self, *arguments: Any, **keywords: Any) -> DictConfig:
        with replaced(config_loader_impl, "create_defaults_list", self._defaults_list):
            config = super().load_configuration(*arguments, **keywords)
        OmegaConf.get_cache(config)["now"] = self._times  # a cell's `${now:...}` is the same when checked and when run
        return config

    def _defaults_list(self, repo: IConfigRepository, overrides_list: list[Override], **options: Any) -> DefaultsList:
        """Which files make a config depends on the overrides that choose in a group, not on those that set a value."""
        values = Overrides(repo, overrides_list).config_overrides
        choices = [_first_choice(override) for override in overrides_list if override not in values]
        if (key := (repo, *options.items(), *(choice.input_line for choice in choices))) not in self._lists:
            with replaced(defaults_list, "_create_interpolation_map", _choices_if_interpolated):
                self._lists[key] = create_defaults_list(repo, overrides_list=choices, **options)
        return replace(self._lists[key], config_overrides=values)

    def _parse_overrides_and_create_caching_repo(
        self, config_name: str | None, overrides: list[str]
    ) -> tuple[list[Override], CachingConfigRepository]:
        paths = [override for override in overrides if "hydra.searchpath" in override]
        if (key := (config_name, *paths)) not in self._repositories:
            self._repositories[key] = super()._parse_overrides_and_create_caching_repo(config_name, paths)[1]
        return OverridesParser.create().parse_overrides(overrides), self._repositories[key]

    def _load_single_config(self, default: ResultDefault, repo: IConfigRepository) -> ConfigResult:
        """A merge takes its parts' nodes for its own, so each gets a copy."""
        if isinstance(default, _Merged):
            return ConfigResult("glassbench", "", pickle.loads(default.config), {})
        if (key := (repo, default.config_path, default.package)) not in self._parts:
            self._parts[key] = pickle.dumps(super()._load_single_config(default, repo))
        return pickle.loads(self._parts[key])

    def _compose_config_from_defaults_list(self, defaults: list[ResultDefault], repo: IConfigRepository) -> DictConfig:
        """The cells of a sweep begin with the same files, so the part in common with the last cell is kept too."""
        key = (repo, *((part.config_path, part.package) for part in defaults))
        common = sum(1 for _ in takewhile(bool, map(eq, key, self._latest)))
        self._latest = key
        for end in (common, len(key)):
            if end > 1 and key[:end] not in self._merged:
                start = next((start for start in range(end, 1, -1) if key[:start] in self._merged), 1)
                earlier = [_Merged(config=self._merged[key[:start]])] if start > 1 else []
                merged = super()._compose_config_from_defaults_list([*earlier, *defaults[start - 1 : end - 1]], repo)
                self._merged[key[:end]] = pickle.dumps(merged)  # which copies a config in a fraction of deepcopy's time
        return pickle.loads(self._merged[key])


def _first_choice(override: Override) -> Override:
    """Hydra first composes a sweep without its swept groups, where `method.lr=` would find no method."""
    if override.is_discrete_sweep() and override.key_or_group in GROUPS:
        first = next(override.sweep_string_iterator())
        return OverridesParser.create().parse_override(f"{override.key_or_group}={first}")
    return override


def _choices_if_interpolated(overrides: Overrides, defaults: list[InputDefault], self_added: bool) -> DictConfig | None:
    """Hydra builds a config of all choices for every file, and reads it only for a `${...}` in a defaults list."""
    is_read = any(default.is_interpolation() for default in (*defaults, *overrides.append_group_defaults))
    return _create_interpolation_map(overrides, defaults, self_added) if is_read else None
