"""A method's settings, declared once: its constructor, its schema and its defaults all come from one dataclass."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from typing import Any, TypeVar, dataclass_transform

REQUIRED: Any = "???"
"""A setting with no default, as OmegaConf spells it. YAML gives its value, usually by scale."""


@dataclass
class MethodSettings:
    def check(self) -> None:
        """Raise a `UserError` for a value that is wrong whatever the model and the data are."""


Declared = TypeVar("Declared", bound=MethodSettings)
DECLARED: dict[str, type[MethodSettings]] = {}


@dataclass_transform()
def method_settings(name: str) -> Callable[[type[Declared]], type[Declared]]:
    """Make a class of `methods/<group>/settings.py` a dataclass, and give YAML two configs under `name`.

    `/schema/method/<name>` has all its fields, typed, and refuses other keys. `/settings/<name>` has only the defaults
    that the class itself declares, and leaves the config open: a `/family/` passes it on to users' methods.
    """

    def declare(settings: type[Declared]) -> type[Declared]:
        assert name not in DECLARED, f"{DECLARED[name]} has the name {name} already."
        DECLARED[name] = dataclass(settings)
        return settings

    return declare


def defaults_of(settings: type[MethodSettings]) -> dict[str, Any]:
    """Return every field's default: first those that the class declares itself, then its bases', nearest first."""
    values = {
        field.name: field.default if field.default_factory is MISSING else field.default_factory()
        for field in fields(settings)
    }
    names = (name for base in settings.__mro__ for name in inspect.get_annotations(base) if name in values)
    return {name: REQUIRED if values[name] is MISSING else values[name] for name in names}
