"""The base of the methods' settings. One dataclass types a method's `self.settings`, and is the schema of its YAML.

Every command imports this file and each family's `settings.py`, so they import neither torch nor NumPy.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, TypeVar, dataclass_transform

from benchmark.errors import require, suggest

REQUIRED: Any = "???"
"""A setting with no default, as OmegaConf spells it. YAML gives its value, usually by scale."""


@dataclass
class MethodSettings:
    """The settings of a method that has none."""

    def check(self) -> None:
        """Raise a `UserError` for a value that is wrong whatever the model and the data are."""


Declared = TypeVar("Declared", bound=MethodSettings)
DECLARED: dict[str, type[MethodSettings]] = {}
"""Each class of settings, by its name in YAML."""


@dataclass_transform()
def method_settings(name: str) -> Callable[[type[Declared]], type[Declared]]:
    """Return a decorator that makes a class of settings a dataclass, and offers it to YAML files under `name`.

    `/schema/method/<name>` has all its fields, typed, and refuses other keys. `/settings/<name>` has only the defaults
    that the class itself declares, and leaves the config open, so that a `/family/` can pass it on to users' methods.
    """

    def declare(settings: type[Declared]) -> type[Declared]:
        assert name not in DECLARED, f"{DECLARED[name]} has the name {name} already."
        DECLARED[name] = dataclass(settings)
        return settings

    return declare


def build_settings(method: type, values: dict[str, Any]) -> MethodSettings:
    """Return `values` as the dataclass with which the class `method` annotates `settings`, and check them."""
    annotated = [inspect.get_annotations(base).get("settings") for base in method.__mro__]
    schema = next(found for found in annotated if inspect.isclass(found) and issubclass(found, MethodSettings))
    settings = _from_dict(schema, values, "method", method.__name__)
    settings.check()
    return settings


def _from_dict(schema: Any, values: dict[str, Any], section: str, method: str) -> Any:
    """Build a dataclass, and those nested in it from their dicts. Errors name the config's `section` and `method`."""
    types = {field.name: field.type for field in fields(schema)}
    converted = dict(values)
    for key, value in values.items():
        require(key in types, f"{method} takes no setting {section}.{key}.{suggest(key, types)}")
        if is_dataclass(types[key]) and isinstance(value, dict):
            converted[key] = _from_dict(types[key], value, f"{section}.{key}", method)
    settings = schema(**converted)
    for key, value in vars(settings).items():
        require(not isinstance(value, str) or value != REQUIRED, f"Set {section}.{key}: it has no default.")
    return settings
