"""A config loader for Hydra that caches. Hydra's own reads every file, and copies every schema, for each cell.

It overrides private methods of Hydra, so a test compares its configs with those of the stock loader.
"""

import copy
import pickle
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from hydra._internal import config_loader_impl, defaults_list
from hydra._internal import hydra as hydra_module
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository, IConfigRepository
from hydra._internal.defaults_list import DefaultsList, Overrides, _create_interpolation_map, create_defaults_list
from hydra._internal.utils import create_config_search_path
from hydra.core import default_element
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.default_element import InputDefault, ResultDefault
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.plugins.config_source import ConfigResult
from omegaconf import AnyNode, DictConfig, OmegaConf, _utils, base, grammar_parser

from benchmark.config.arguments import GROUPS
from benchmark.config.sections import SectionIds
from benchmark.runtime.contexts import replaced

CONFIG_PATH = "pkg://benchmark.conf"
VERSION_BASE = "1.3"  # the release of Hydra whose defaults we take
OUR_PROVIDERS = ("main", "schema", "hydra", "submitit_launcher")  # of the config files that are not a user's
_cached_parse = lru_cache(maxsize=4096)(grammar_parser.parse)
_cached_node = lru_cache(maxsize=4096)(AnyNode)


@contextmanager
def caching_interpolations() -> Iterator[None]:
    """Parse each `${...}` only once in the block.

    OmegaConf parses it whenever it is set or read, which is most of the time that composing a cell takes.
    """
    with replaced(base, "parse", _cached_parse), replaced(_utils, "parse", _cached_parse):
        yield


@lru_cache(maxsize=4096)
def parse_override(line: str) -> Override:
    """Return Hydra's reading of one override. Callers must not change it."""
    return OverridesParser.create().parse_overrides([line])[0]


@dataclass
class _MergedFiles(ResultDefault):
    """Stands in a defaults list for the files that are merged already."""

    pickled: bytes = b""


class CachingLoader(ConfigLoaderImpl):
    """Reads each file once, and merges each list of files once. It misses later edits, so it is for one command.

    Configs are cached as pickles, since unpickling copies one in a fraction of `deepcopy`'s time.

    Args:
        folders: Where to look for configs beside ours.
    """

    def __init__(self, folders: Sequence[Path] = ()) -> None:
        search_path = create_config_search_path(CONFIG_PATH)
        for folder in folders:  # where Hydra puts a --config-dir, of which it takes only one
            search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
        super().__init__(search_path)
        self._timestamps: dict[Any, str] = {}
        self._repositories: dict[tuple[Any, ...], CachingConfigRepository] = {}
        self._defaults_lists: dict[tuple[Any, ...], DefaultsList] = {}
        self._files: dict[tuple[Any, ...], bytes] = {}
        self._merged: dict[tuple[Any, ...], bytes] = {}
        self._last_merged: tuple[Any, ...] = ()
        self._outlines: dict[tuple[Any, ...], tuple[list[str], bool]] = {}
        self._groups: dict[tuple[Any, ...], bool] = {}

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Be the loader of the first Hydra that starts in the block, but not of one that a cell's own code starts."""

        def take_once(config_search_path: ConfigSearchPath) -> ConfigLoaderImpl:
            stack.close()
            return self

        with ExitStack() as stack:  # Hydra takes no argument for its loader
            stack.enter_context(replaced(hydra_module, "ConfigLoaderImpl", take_once))
            yield

    def load_configuration(self, *arguments: Any, **keywords: Any) -> DictConfig:
        """Compose a config. A `${now:...}` has one value in all of them, so a cell runs as it was checked."""
        with replaced(config_loader_impl, "create_defaults_list", self._defaults_list):
            config = super().load_configuration(*arguments, **keywords)
        OmegaConf.get_cache(config)["now"] = self._timestamps
        return config

    def outline(self, config_name: str, overrides: Sequence[str]) -> tuple[SectionIds, dict[str, Any]]:
        """Return the ids of a config's sections, and its choice in each group, without merging any file.

        A section's id is the files and the overrides that write to it. Merging a user's `${...}` can copy from another
        section, so if there is one, the ids are this config's alone.
        """
        parsed, repo = self._parse_overrides_and_create_caching_repo(config_name, list(overrides))
        listed = self._defaults_list(repo, parsed, config_name=config_name, prepend_hydra=True, skip_missing=False)
        writers: dict[str, list[Any]] = defaultdict(list)
        is_apart = any("${" in line or "hydra.searchpath" in line for line in overrides)
        for default in listed.defaults:
            file = default.config_path, default.package
            if (repo, file) not in self._outlines:
                loaded = self._load_single_config(default, repo)
                refers = loaded.provider not in OUR_PROVIDERS and "${" in str(loaded.config)
                self._outlines[repo, file] = [str(name) for name in loaded.config if name != "defaults"], refers
            names, refers = self._outlines[repo, file]
            is_apart |= refers
            for name in names:
                writers[name].append(file)
        for override in listed.config_overrides:
            writers[re.split(r"[.\[]", override.key_or_group)[0]].append(override.input_line)
        ids = {name: (config_name, *overrides) if is_apart else tuple(own) for name, own in writers.items()}
        return ids, listed.overrides.known_choices

    def _defaults_list(self, repo: IConfigRepository, overrides_list: list[Override], **options: Any) -> DefaultsList:
        """List the files of a config. They depend on the overrides that choose in a group, not on those of values."""
        for override in overrides_list:
            if (repo, override.input_line) not in self._groups:
                self._groups[repo, override.input_line] = not Overrides(repo, [override]).config_overrides
        values = [override for override in overrides_list if not self._groups[repo, override.input_line]]
        choices = [_first_choice(override) for override in overrides_list if self._groups[repo, override.input_line]]
        key = (repo, *sorted(options.items()), *(choice.input_line for choice in choices))
        if key not in self._defaults_lists:
            with (
                replaced(defaults_list, "_create_interpolation_map", _interpolation_map_if_needed),
                replaced(defaults_list, "copy", SimpleNamespace(copy=copy.copy, deepcopy=_copy_defaults)),
                replaced(default_element, "AnyNode", _cached_node),  # made only to ask whether a name has a `${...}`
            ):
                self._defaults_lists[key] = create_defaults_list(repo, overrides_list=choices, **options)
        return replace(self._defaults_lists[key], config_overrides=values)

    def _parse_overrides_and_create_caching_repo(
        self, config_name: str | None, overrides: list[str]
    ) -> tuple[list[Override], CachingConfigRepository]:
        """Parse the overrides, and keep one repository of files for each search path."""
        paths = [override for override in overrides if "hydra.searchpath" in override]
        key = (config_name, *paths)
        if key not in self._repositories:
            self._repositories[key] = super()._parse_overrides_and_create_caching_repo(config_name, paths)[1]
        return list(map(parse_override, overrides)), self._repositories[key]

    def _load_single_config(self, default: ResultDefault, repo: IConfigRepository) -> ConfigResult:
        """Return a fresh copy of one file, since a merge takes over the nodes that it is given."""
        if isinstance(default, _MergedFiles):
            return ConfigResult("glassbench", "", pickle.loads(default.pickled), {})
        key = (repo, default.config_path, default.package)
        if key not in self._files:
            self._files[key] = pickle.dumps(super()._load_single_config(default, repo))
        return pickle.loads(self._files[key])

    def _compose_config_from_defaults_list(self, defaults: list[ResultDefault], repo: IConfigRepository) -> DictConfig:
        """Merge the files, going on from the longest prefix that is cached.

        The cells of a sweep begin with the same files, so the prefix shared with the last cell is cached too.
        """
        key = (repo, *((part.config_path, part.package) for part in defaults))  # key[:n] stands for n - 1 files
        shared = _shared_prefix_length(key, self._last_merged)
        self._last_merged = key
        for end in (shared, len(key)):
            if end > 1 and key[:end] not in self._merged:
                start = next((start for start in range(end, 1, -1) if key[:start] in self._merged), 1)
                cached = [_MergedFiles(pickled=self._merged[key[:start]])] if start > 1 else []
                merged = super()._compose_config_from_defaults_list([*cached, *defaults[start - 1 : end - 1]], repo)
                self._merged[key[:end]] = pickle.dumps(merged)
        return pickle.loads(self._merged[key])


def _shared_prefix_length(first: tuple[Any, ...], second: tuple[Any, ...]) -> int:
    shortest = min(len(first), len(second))
    return next((at for at in range(shortest) if first[at] != second[at]), shortest)


def _copy_defaults(defaults: list[InputDefault] | None) -> list[InputDefault]:
    """Copy a file's defaults list. Hydra only sets attributes of its entries, so they need no deep copy."""
    return list(map(copy.copy, defaults or ()))


def _first_choice(override: Override) -> Override:
    """Reduce a swept group to its first choice.

    Hydra first composes a sweep without its swept groups, and there `method.lr=` would find no method.
    """
    if override.is_discrete_sweep() and override.key_or_group in GROUPS:
        first = next(override.sweep_string_iterator())
        return parse_override(f"{override.key_or_group}={first}")
    return override


def _interpolation_map_if_needed(
    overrides: Overrides, defaults: list[InputDefault], self_added: bool
) -> DictConfig | None:
    """Build Hydra's config of all choices only for a defaults list with a `${...}`. Hydra does so for every file."""
    is_needed = any(default.is_interpolation() for default in (*defaults, *overrides.append_group_defaults))
    return _create_interpolation_map(overrides, defaults, self_added) if is_needed else None
