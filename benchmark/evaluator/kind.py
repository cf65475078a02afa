"""The kinds of explanation that are known: the folders of `benchmark/kinds/`, and any that were registered."""

import math
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from benchmark.errors import require
from benchmark.user_code.plugins import import_plugins

DEFAULT_KIND = "concepts"  # stands for any unknown name, since a concept method may give its kind any name
_kinds: dict[str, "Kind"] = {}


@dataclass
class SharedSettings:
    """The `evaluator.*` keys that all kinds of explanation have."""

    resamples: int = 1000
    """Bootstrap resamples, which all methods share."""
    imports: list[str] = field(default_factory=list)
    """Modules to import, for the metrics and kinds that they define."""


@dataclass(frozen=True)
class Kind:
    """A kind of explanation, named after the package that holds all of its code.

    The package's `__init__.py` calls `Kind(__name__).register()`. Of these files it needs only the first:

    - `metrics.py`: functions decorated with `metric(..., kind=<name>)`. It must not import torch at its top.
    - `scorer.py`: a subclass of `Scorer` named `SCORER`, for work that its metrics share. Likewise without torch.
    - `page.html`, which extends `cell.html`, and `page.py`, whose `page_values(result)` returns its variables.
    - `report.py`: `overview(results)` returns tables across cells, `supplement(comparison)` what is shown beside one
      table, and `across_tables(comparisons)` what holds across several tables. `exhibits(result)` returns a few
      things that a method found, each an `Exhibit`.
    - `composing.py`, without torch: `complete(method, defaults_of, seed)` resolves a setting that names another method,
      `prepare(config)` returns the config from which the task is built,
      `settle(config, controls, open_keys, task)` fills in settings that follow from the model or the data, and
      `download(config, runtime)` fetches what its metrics and methods need from the hub.
    - `new_texts.py`: `explain(result, method, inputs)` yields what `benchmark.explain` returns.

    Args:
        package: The package's import path: pass `__name__`.
        place: Its position among the kinds in a report. By default it comes last.
        ranked_by: The metric that ranks its methods, with a few words that explain it. Of several, the first that the
            model and the data allow counts. The default is the first main metric in `metrics.py`.
        minimums: By metric, the least that a method must score to lead.
        trivial_controls: The controls that a leader must beat. Each class is checked against the first.
        references: By control, the metrics that it wins by construction. It is not tested on those.
        fits: Whether its methods are fitted, and so need three seeds. By default, those that store a fit are.
        cautions: Yields warnings about a whole table, given one of its results.
        settings: For a built-in kind, the dataclass of its own `evaluator.*` keys.
        by_text: True if its methods get the whole model and the texts, and False for a classifier's activations.
        controls_take_all_settings: If False, a control takes only those of `method.control_settings` that it has.
        shown_settings: The keys of `method` that a report shows beside the method's name.
        memory_settings: The settings that an out-of-memory error tells the user to lower.
    """

    package: str
    _: KW_ONLY
    place: float = math.inf
    """Orders the kinds in a report."""
    ranked_by: Mapping[str, str] = field(default_factory=dict, hash=False)
    minimums: Mapping[str, float] = field(default_factory=dict, hash=False)
    trivial_controls: tuple[str, ...] = ()
    references: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    fits: bool | None = None
    cautions: Callable[[Any], Iterable[str]] | None = None
    settings: type[SharedSettings] | None = None
    by_text: bool = True
    """Whether methods get the whole model and the texts. If not, they get a classifier's activations."""
    controls_take_all_settings: bool = True
    shown_settings: tuple[str, ...] = ()
    memory_settings: str = "batch_tokens or model.max_length"

    @property
    def name(self) -> str:
        return self.package.rpartition(".")[2]

    @property
    def folder(self) -> Path:
        return Path(import_module(self.package).__path__[0])

    def register(self) -> Self:
        """Make the kind known to the runner and the report."""
        taken = _kinds.get(self.name, self).package
        require(taken == self.package, f"{self.package} cannot be a kind of explanation, since {taken} has its name.")
        _kinds[self.name] = self
        return self

    def rules(self) -> dict[str, Any]:
        """Return what a report needs to judge this kind's results without its code."""
        names = ("ranked_by", "minimums", "trivial_controls", "references", "fits")
        return {name: getattr(self, name) for name in names}

    def part(self, module: str, name: str) -> Any:
        """Return `name` from one of the package's modules, or None if either is absent."""
        path = f"{self.package}.{module}"
        return getattr(import_module(path), name, None) if find_spec(path) else None


@cache
def built_in_kinds() -> list[Kind]:
    """Import the packages in `benchmark/kinds/`, and return their kinds in the order of a report."""
    root = import_module("benchmark.kinds")
    names = [folder.name for folder in pkgutil.iter_modules(root.__path__) if folder.ispkg]
    for name in names:
        import_module(f"{root.__name__}.{name}")
    return sorted((_kinds[name] for name in names), key=lambda kind: kind.place)


def kinds() -> dict[str, Kind]:
    """Return all kinds by name, those of plug-ins too, in the order of a report."""
    built_in_kinds()
    import_plugins()
    return dict(sorted(_kinds.items(), key=lambda item: item[1].place))


def kind_named(name: str) -> Kind:
    """Return the kind with this name, or that of concepts if there is none."""
    known = kinds()
    return known.get(name, known[DEFAULT_KIND])
