"""Registers the dataclasses of `methods/<family>/settings.py` with Hydra. A new method or family needs no edit here."""

import inspect
import pkgutil
from dataclasses import asdict, dataclass, field, make_dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING

from benchmark import methods
from benchmark.conf.schema import Choice
from benchmark.methods.settings import DECLARED, REQUIRED, MethodSettings


@dataclass
class AnyMethod(Choice):
    """The keys with which every method's YAML describes it. None of them goes to the constructor."""

    kind: str = MISSING
    version: int = MISSING
    """Raise it when code that the method imports has changed, so that its cells run again."""
    controls: list[str] = MISSING
    """The methods that are scored beside it. `[]` leaves them out."""
    control_settings: dict[str, Any] = MISSING
    """Settings that those controls take from it."""
    extras: list[str] = MISSING
    """Costly metrics to add: `shapley` for concepts; `seqpg`, `normalized` or `timing` for token scores; `diagnostics`
    or `stability` for token sets; `planted` for source scores.
    """
    needs: list[str] = field(default_factory=list, kw_only=True)
    """What it asks of a classifier, such as `gradients`. A model that lacks it is refused before any tuning."""
    model_families: list[str] | None = field(default=None, kw_only=True)
    """The architectures that it is limited to, as transformers' `model_type` names them. None allows all."""
    traits: list[str] = field(default_factory=list, kw_only=True)
    """What its kind must know of it. `fits`, for token scores, has `fit_seeds` repeat it.
    For concepts: `linear` needs fewer concepts than the model's width,
    `splits_classes` needs one for each class, and `loads_sae` reads the layer of the autoencoder in `path`.
    """
    proper_name: str | None = field(default=None, kw_only=True)
    """Its name in a paper's tables and figures."""
    bibtex: str | None = field(default=None, kw_only=True)
    """The entries that a paper's paragraph of methods cites for it."""


def _schema(settings: type[MethodSettings]) -> type:
    """Return the dataclass of a config's `method` section: these settings, and the keys of `AnyMethod`."""
    name = settings.__name__.removesuffix("Settings") + "Schema"
    schema = make_dataclass(name, [], bases=(settings, AnyMethod))
    # A launcher pickles a config with its schema, so the class must be found in this module.
    schema.__module__ = __name__
    globals()[name] = schema
    return schema


def _own_defaults(settings: type[MethodSettings]) -> dict[str, Any]:
    """Return, as plain values, the defaults that a class declares itself and does not inherit."""
    defaults = asdict(settings())
    return {name: defaults[name] for name in inspect.get_annotations(settings) if defaults[name] != REQUIRED}


def register_methods() -> None:
    """Import each family's settings, and store each class as `/schema/method/<name>` and `/settings/<name>`."""
    for family in pkgutil.iter_modules(methods.__path__, f"{methods.__name__}."):
        module = f"{family.name}.settings"
        if family.ispkg and find_spec(module):
            import_module(module)
    store = ConfigStore.instance()
    for name, settings in DECLARED.items():
        store.store(group="schema/method", name=name, node=_schema(settings), package="method")
        store.store(group="settings", name=name, node=_own_defaults(settings))
