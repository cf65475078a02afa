"""The kinds of explanation that are known: the folders of `benchmark/kinds/`, and any that were registered."""

import math
import pkgutil
from dataclasses import KW_ONLY, dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from benchmark.errors import require
from benchmark.user_code.plugins import import_plugins

DEFAULT = "concepts"  # a concept method may give its kind any name
_kinds: dict[str, "Kind"] = {}


@dataclass(frozen=True)
class Kind:
    """A kind of explanation, named after the package that holds all of its code.

    The package's `__init__.py` calls `Kind(__name__).register()`. Of these parts it needs only the first:

    - `metrics.py`: functions decorated with `metric(..., kind=<name>)`. It imports no torch.
    - `scorer.py`: a subclass of `Scorer` named `SCORER`, for work that its metrics share. It imports no torch.
    - `page.html`, which extends `cell.html`, and `page.py` with `page_values(result)` for what that shows.
    - `report.py`: `overview(results)` for tables across cells, and `supplement(comparison)` for more beside a table.
      `across_tables(comparisons)` says what holds across its tables.
    - `seeds.py`: `ignores_seed(method)`, true for the settings of a method that draws nothing at random.
    - `composing.py`: `complete(method, defaults_of, seed)`, for a setting that names another method, and
      `settle(config, controls, open_keys, task)`, for settings that follow from the model or the data, and
      `download(config, runtime)`, for what its metrics and methods fetch from the hub. No torch.
    - `new_texts.py`: `explain(result, method, inputs)`, which yields what `benchmark.explain` returns.
    """

    package: str
    _: KW_ONLY
    place: float = math.inf
    """Orders the kinds in a report."""
    settings: type | None = None
    """For a built-in kind, the dataclass of its `evaluator.*` keys."""
    by_text: bool = True
    """Whether methods get the whole model and the texts. If not, they get a classifier's activations."""
    controls_take_all_settings: bool = True
    """If not, a control takes only those of `method.control_settings` that it has itself."""
    telling_settings: tuple[str, ...] = ()
    """The keys of `method` that a report shows beside its name, since they decide what its scores are worth."""
    memory_settings: str = "batch_tokens or model.max_length"
    """What to lower when memory runs out."""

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

    def part(self, module: str, name: str) -> Any:
        """Return `name` from one of the package's modules, or None if either is absent."""
        path = f"{self.package}.{module}"
        return getattr(import_module(path), name, None) if find_spec(path) else None


@cache
def built_in_kinds() -> list[Kind]:
    root = import_module("benchmark.kinds")
    names = [folder.name for folder in pkgutil.iter_modules(root.__path__) if folder.ispkg]
    for name in names:
        import_module(f"{root.__name__}.{name}")
    return sorted((_kinds[name] for name in names), key=lambda kind: kind.place)


def kinds() -> dict[str, Kind]:
    """Return all kinds by name, in the order of a report."""
    built_in_kinds()
    import_plugins()
    return dict(sorted(_kinds.items(), key=lambda item: item[1].place))


def kind_named(name: str) -> Kind:
    known = kinds()
    return known.get(name, known[DEFAULT])
