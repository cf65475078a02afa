"""Reads many configs that are made of few different sections, such as `model` and `seed`, without building each.

A grid of 7 models, 4 datasets and 5 methods has 140 configs and 16 such sections. What is read from one config is
reused for all that agree in the sections which that reading touched.
"""

import os
import pickle
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf

SectionIds = Mapping[str, Hashable]
"""Stands for a config: for each top-level key, a value that is equal only where the unresolved sections are."""


class Sections:
    """The sections that have been added so far, and what has been read from them."""

    def __init__(self) -> None:
        self._root = DictConfig({}, flags={"struct": True})
        self._nodes: dict[tuple[str, Hashable], Any] = {}
        self._variables: dict[str, None] = {}  # those of the environment that a section names
        # By question and environment, then by the sections that it touched, then by their ids: the pickled answer.
        self._answers: dict[Hashable, dict[tuple[str, ...], dict[Any, bytes]]] = defaultdict(dict)

    def lacking(self, ids: SectionIds) -> list[str]:
        """Return the names of the sections that have yet to be added."""
        return [name for name, own in ids.items() if (name, own) not in self._nodes]

    def add(self, ids: SectionIds, config: DictConfig) -> None:
        """Take a copy of those sections of `config` that are new."""
        copy = pickle.loads(pickle.dumps(config))
        OmegaConf.get_cache(self._root).update(OmegaConf.get_cache(config))  # one `${now:...}` for all
        for name in self.lacking(ids):
            node = self._nodes[name, ids[name]] = copy._get_node(name)
            node._set_parent(self._root)
            self._variables |= dict.fromkeys(re.findall(r"oc\.env:\s*(\w+)", str(node)))

    def read(self, ids: SectionIds, question: Callable[..., Any], *arguments: Hashable) -> Any:
        """Return a fresh copy of `question(config, *arguments)`, for the config that has these sections."""
        known = self._answers[question, arguments, *map(os.environ.get, self._variables)]
        for names, answers in known.items():
            if answer := answers.get(tuple(map(ids.get, names))):
                return pickle.loads(answer)
        content = vars(self._root)["_content"] = _Watched({name: self._nodes[name, own] for name, own in ids.items()})
        answer = pickle.dumps(question(self._root, *arguments))
        names = tuple(sorted(content.touched))
        known.setdefault(names, {})[tuple(map(ids.get, names))] = answer
        return pickle.loads(answer)


class _Watched(dict[str, Any]):
    """The content of a config's root, which notes each key that is asked for."""

    def __init__(self, nodes: dict[str, Any]) -> None:
        super().__init__(nodes)
        self.touched: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.touched.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.touched.add(name)
        return super().get(name, default)
