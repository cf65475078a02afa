"""A measured figure, and what a metric means."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Self

Direction = Literal["higher", "lower", "neither"]
SIGNED, POSITIVE, UNBOUNDED = (-1, 1), (0, math.inf), (-math.inf, math.inf)
MARGIN = 0.02  # of a metric's scale, unless it states a margin


class NotMeasuredError(Exception):
    """A metric function raises this where it has no value. The result keeps the message as the reason."""


@dataclass(frozen=True)
class Metric:
    """A value with its 95% interval and sample size. An undefined value is None, and `note` says why."""

    value: float | None
    low: float | None
    high: float | None
    n: int
    better: Direction
    note: str | None = None
    resamples: Any = field(default=None, repr=False, compare=False)

    def to_json(self) -> dict[str, Any]:
        record = {"value": self.value, "low": self.low, "high": self.high, "n": self.n, "better": self.better}
        return record | ({"note": self.note} if self.note else {})


@dataclass(frozen=True)
class Definition:
    label: str
    better: Direction
    meaning: str
    ours: bool = False
    headline: bool = False
    ranked: bool = True  # False where more or less is no merit in itself
    of_subject: bool = False  # the same for every method
    bounds: tuple[float, float] = (0, 1)
    _: KW_ONLY
    needs: frozenset[str] = frozenset()
    against_controls: bool = False
    function: Callable[..., Any] | None = field(default=None, compare=False, repr=False)
    source: str | None = None
    """For a metric from outside, the digest of its code."""
    margin: float | None = None
    across_models: bool = True
    of_model: bool = False
    of_two_rates: bool = False
    unit: str = "texts"

    @property
    def may_be_rate(self) -> bool:
        """Whether values of only 0 and 1 make it a rate. A built-in metric with no bounds is a difference."""
        return self.bounds == (0, 1) or (self.bounds == UNBOUNDED and self.source is not None)

    def margin_at(self, best: float) -> float:
        """Return how far behind the best mean a method may be, and still be as good."""
        if self.margin is not None:
            return self.margin
        low, high = self.bounds
        scale = min(high - low, max(-low, high))
        return MARGIN * (scale if math.isfinite(scale) else abs(best))

    def to_json(self) -> dict[str, Any]:
        """Return what a report needs of a metric whose code it may not have."""
        names = ("label", "better", "meaning", "ours", "headline", "ranked", "of_subject", "source")
        optional = ("margin", "across_models", "of_model", "of_two_rates", "unit")
        stated = [name for name in optional if getattr(self, name) != getattr(Definition, name)]
        bounds = [bound if math.isfinite(bound) else None for bound in self.bounds]
        return {name: getattr(self, name) for name in (*names, *stated)} | {"bounds": bounds}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        low, high = (
            limit if bound is None else bound for bound, limit in zip(record["bounds"], UNBOUNDED, strict=True)
        )
        known = {name: value for name, value in record.items() if name in cls.__dataclass_fields__}
        known["bounds"] = low, high
        return cls(**known)
