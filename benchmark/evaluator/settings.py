"""The `evaluator.*` keys: those that all kinds share, then each built-in kind's own."""

from dataclasses import dataclass, field, make_dataclass
from typing import TYPE_CHECKING, Any

from benchmark.evaluator.kind import built_in_kinds


@dataclass
class SharedSettings:
    resamples: int = 1000
    """Bootstrap resamples, which all methods share."""
    imports: list[str] = field(default_factory=list, kw_only=True)
    """Modules to import, for the metrics and kinds that they define."""


if TYPE_CHECKING:
    EvaluatorSettings = Any
else:
    _parts = [SharedSettings, *(kind.settings for kind in built_in_kinds() if kind.settings)]
    EvaluatorSettings = make_dataclass("EvaluatorSettings", [], bases=tuple(reversed(_parts)))
    EvaluatorSettings.__module__ = __name__
