"""The results of scoring: a measured value (`Metric`), its `Definition`, and all the `Scores` of one method."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from benchmark.cost import Cost
from benchmark.storage.files import read_json, write_json

Direction = Literal["higher", "lower", "neither"]
# Common bounds of metrics.
SIGNED = (-1, 1)
POSITIVE = (0, math.inf)
UNBOUNDED = (-math.inf, math.inf)
MARGIN = 0.02  # the default margin, as a share of a metric's scale
UNLABELLED = "the dataset has no labels"  # the reason why a metric that needs labels has no value


class NotMeasuredError(Exception):
    """A metric function raises this where it has no value. The result keeps the message as the reason."""


@dataclass(frozen=True)
class Metric:
    """A measured value with its 95% interval and sample size.

    Attributes:
        value: The value, or None if it is undefined. `note` then says why.
        low: The lower end of the interval, and `high` the upper. Both are None below ten examples.
        n: The number of examples that it was measured on.
        better: `higher`, `lower` or `neither`.
    """

    value: float | None
    low: float | None
    high: float | None
    n: int
    better: Direction
    note: str | None = None
    resamples: Any = field(default=None, repr=False, compare=False)
    """An array with the metric's value in each bootstrap resample, or None if it is no statistic of the examples."""

    def to_json(self) -> dict[str, Any]:
        """Return the stored form, which leaves out the resamples."""
        record = {"value": self.value, "low": self.low, "high": self.high, "n": self.n, "better": self.better}
        return record | ({"note": self.note} if self.note else {})


@dataclass(frozen=True)
class Definition:
    """What a metric means, and how tables treat it. The `@metric` decorator describes each field."""

    label: str
    better: Direction
    meaning: str
    ours: bool = False
    headline: bool = False
    ranked: bool = True
    of_subject: bool = False
    bounds: tuple[float, float] = (0, 1)
    _: KW_ONLY
    needs: frozenset[str] = frozenset()
    against_controls: bool = False
    function: Callable[..., Any] | None = field(default=None, compare=False, repr=False)
    source: str | None = None
    """The digest of a user's metric function. None for a built-in metric."""
    margin: float | None = None
    across_models: bool = True
    of_model: bool = False
    of_two_rates: bool = False
    unit: str = "texts"

    @property
    def is_contested(self) -> bool:
        """Whether methods are ranked and tested on it."""
        return self.ranked and not self.of_subject and self.better != "neither"

    @property
    def sign(self) -> int:
        """1 if higher is better, and else -1."""
        return 1 if self.better == "higher" else -1

    @property
    def may_be_rate(self) -> bool:
        """Whether values of only 0 and 1 make it a rate. Not so for an unbounded built-in, which is a difference."""
        return self.bounds == (0, 1) or (self.bounds == UNBOUNDED and self.source is not None)

    def margin_at(self, best: float) -> float:
        """Return how far behind the `best` mean a method may be, and still count as equally good."""
        if self.margin is not None:
            return self.margin
        low, high = self.bounds
        scale = min(high - low, max(-low, high))
        return MARGIN * (scale if math.isfinite(scale) else abs(best))

    def to_json(self) -> dict[str, Any]:
        """Return what a report needs to show this metric without its code."""
        names = ("label", "better", "meaning", "ours", "headline", "ranked", "of_subject", "source")
        optional = ("margin", "across_models", "of_model", "of_two_rates", "unit")
        stated = [name for name in optional if getattr(self, name) != getattr(Definition, name)]
        bounds = [bound if math.isfinite(bound) else None for bound in self.bounds]
        return {name: getattr(self, name) for name in (*names, *stated)} | {"bounds": bounds}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        """Return the definition that `to_json` has stored."""
        low, high = (
            limit if bound is None else bound for bound, limit in zip(record["bounds"], UNBOUNDED, strict=True)
        )
        known = {name: value for name, value in record.items() if name in cls.__dataclass_fields__}
        known["bounds"] = low, high
        return cls(**known)


@dataclass
class Scores:
    """Everything that was measured for one method or control.

    Attributes:
        metrics: Each `Metric`, by name.
        per_example: For each metric that is a mean, an array with its value on each test row.
    """

    metrics: dict[str, Metric] = field(default_factory=dict)
    per_example: dict[str, Any] = field(default_factory=dict)
    explanation: dict[str, Any] = field(default_factory=dict)
    """The explanation itself, as further columns of the examples."""
    details: dict[str, Any] = field(default_factory=dict)
    """Plain data for the report."""
    protocol: dict[str, Any] = field(default_factory=dict)
    """What two results must share to be compared."""
    cost: dict[str, Cost] = field(default_factory=dict)
    """The cost of further stages, such as a timing run."""
    explained: int | None = None
    """How many texts were explained one by one, if that is how the method works."""

    @property
    def resamples(self) -> dict[str, Any]:
        """The bootstrap resamples of each metric that has some."""
        return {name: metric.resamples for name, metric in self.metrics.items() if metric.resamples is not None}

    def save_figures(self, folder: Path) -> None:
        """Save the metrics, their per-example values and the details, which is all that is kept of a control."""
        import numpy as np

        write_json(folder / "metrics.json", {name: metric.to_json() for name, metric in self.metrics.items()})
        write_json(folder / "details.json", self.details)
        np.savez(folder / "resamples.npz", **self.resamples)
        np.savez(folder / "per_example.npz", **self.per_example)

    @classmethod
    def load_figures(cls, folder: Path) -> Self:
        """Load what `save_figures` has saved."""
        import numpy as np

        with np.load(folder / "resamples.npz") as resamples, np.load(folder / "per_example.npz") as per_example:
            records = read_json(folder / "metrics.json")
            metrics = {name: Metric(**record, resamples=resamples.get(name)) for name, record in records.items()}
            return cls(metrics, dict(per_example), details=read_json(folder / "details.json"))
