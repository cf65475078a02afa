"""A measured figure, and what a metric means."""

from dataclasses import dataclass, field
from typing import Any, Literal

Direction = Literal["higher", "lower", "neither"]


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


SIGNED = (-1, 1)
