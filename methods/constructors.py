"""A method's constructor, made from the dataclass of its settings."""

import inspect
import sys
from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any

from pytorch_lightning.utilities.parsing import collect_init_args

from benchmark.choices import DESCRIPTIVE
from benchmark.errors import require
from benchmark.methods.settings import REQUIRED, MethodSettings, defaults_of


def constructor(
    method: Any, settings: type[MethodSettings], positional: Sequence[str], start: Callable[[Any, int], None]
) -> Callable[..., None]:
    """Return an `__init__` for the class `method` that takes the settings and `seed`. `start` is its base's."""
    declared = {name: default for name, default in defaults_of(settings).items() if name not in DESCRIPTIVE}
    _, *finishing = inspect.signature(finish := method.__post_init__).parameters.values()
    named = {part.name: part.default for part in finishing if part.kind is not part.VAR_KEYWORD}
    defaults = declared | {"seed": 0} | {name: REQUIRED if v is Parameter.empty else v for name, v in named.items()}
    signature = inspect.Signature(
        [
            Parameter("self", Parameter.POSITIONAL_OR_KEYWORD),
            *(
                Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=defaults[name])
                for name in dict.fromkeys([*positional, *defaults])
            ),
            *(part for part in finishing if part.kind is part.VAR_KEYWORD),
        ]
    )

    def __init__(self: Any, *arguments: Any, **keywords: Any) -> None:
        try:
            bound = signature.bind(self, *arguments, **keywords).arguments
        except TypeError as error:
            raise TypeError(f"{method.__name__}(): {error}") from None
        values = defaults | keywords | {name: value for name, value in bound.items() if name in defaults}
        for name, value in values.items():
            require(not isinstance(value, str) or value != REQUIRED, f"Set method.{name}: it has no default.")
        settings(**{name: values[name] for name in declared}).check()
        start(self, values["seed"])
        # As Lightning does, record the arguments of the subclasses' constructors that called this one too.
        callers = collect_init_args(sys._getframe(1), [], inside=True, classes=(type(self),))
        for given in (values, *callers):
            self.hparams.update(given)
        kept = [name for name in declared if name not in named]
        vars(self).update({name: values[name] for name in kept})
        finish(self, **{name: value for name, value in values.items() if name not in (*kept, "seed")})

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    __init__.__qualname__ = f"{method.__qualname__}.__init__"
    return __init__
