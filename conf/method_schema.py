"""The methods' configs that come from `methods/<group>/settings.py`. A new method or group needs no edit here."""

import inspect
import pkgutil
from dataclasses import asdict, dataclass, field, is_dataclass, make_dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING

from benchmark import methods
from benchmark.conf.schema import Choice
from benchmark.methods.settings import DECLARED, REQUIRED, MethodSettings, defaults_of


@dataclass
class AnyMethod(Choice):
    """What every method says about itself. None of it goes to the constructor."""

    kind: str = MISSING
    version: int = MISSING
    """Raise it when code that the method imports has changed, so that its cells run again."""
    controls: list[str] = MISSING
    """The methods that are scored beside it. `[]` leaves them out."""
    control_settings: dict[str, Any] = MISSING
    """Settings that those controls take from it."""
    extras: list[str] = MISSING
    """Costly metrics to add: `shapley` for concepts; `seqpg`, `normalized` or `timing` for token scores; `diagnostics`
    or `stability` for token sets.
    """
    needs: list[str] = field(default_factory=list, kw_only=True)
    """What it asks of a classifier, such as `gradients`. A model that lacks it is refused before any tuning."""
    proper_name: str | None = field(default=None, kw_only=True)
    """Its name in a paper's tables and figures."""
    bibtex: str | None = field(default=None, kw_only=True)
    """The entries that a paper's paragraph of methods cites for it."""


@cache
def schema_of(settings: type[MethodSettings]) -> type:
    """Schemas descend from one another as their settings do, since OmegaConf merges only such."""
    parents = [schema_of(base) for base in settings.__bases__ if base in DECLARED.values()]
    name = settings.__name__.removesuffix("Settings") + "Schema"
    schema = make_dataclass(name, [], bases=(settings, *parents, AnyMethod))
    schema.__module__, globals()[name] = __name__, schema  # a launcher pickles a config with its schema
    return schema


def declared_defaults(settings: type[MethodSettings]) -> dict[str, Any]:
    """Return, as plain values, the defaults that a class declares itself."""
    return {
        name: asdict(value) if is_dataclass(value) else value  # type: ignore[arg-type]
        for name, value in defaults_of(settings).items()
        if name in inspect.get_annotations(settings) and value != REQUIRED
    }


def register_methods() -> None:
    for group in pkgutil.iter_modules(methods.__path__, f"{methods.__name__}."):
        if group.ispkg and find_spec(module := f"{group.name}.settings"):
            import_module(module)
    store = ConfigStore.instance()
    for name, settings in DECLARED.items():
        schema = schema_of(settings)  # type: ignore[arg-type]  # a class can be hashed
        store.store(group="schema/method", name=name, node=schema, package="method")
        store.store(group="settings", name=name, node=declared_defaults(settings))
