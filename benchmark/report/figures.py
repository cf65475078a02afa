"""How figures are written, in every kind of output."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from benchmark.core.metrics import Definition
from benchmark.results import Result

if TYPE_CHECKING:
    from benchmark.results.compare import Row

ARROWS = {"higher": " ↑", "lower": " ↓", "neither": ""}
UNDEFINED = "–"
LEADS, RIVAL_CONTROL = "»", "†"
LEGEND = (
    "Means over seeds with 95% intervals. {leads}: the best method, and those not shown to be worse (paired tests, "
    f"Holm-corrected, at 5%). {RIVAL_CONTROL}: a control that is not shown to be worse than the best method. "
    "*: our metric, not a published one."
)
GENERATED = "Generated data: these scores test the method, and say nothing about real text."


class Figure(Protocol):
    @property
    def value(self) -> float | None: ...
    @property
    def low(self) -> float | None: ...
    @property
    def high(self) -> float | None: ...


def number(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    if isinstance(value, int):
        return str(value)
    return f"{value:.1f}" if abs(value) >= 2 else f"{value:z.3f}"


def interval(figure: Figure) -> str:
    return "" if figure.low is None else f"[{number(figure.low)}, {number(figure.high)}]"


def heading(definition: Definition) -> str:
    return definition.label + "*" * definition.ours + ARROWS[definition.better] * definition.ranked


def mark(row: Row, name: str) -> str:
    if name not in row.summaries or not row.summaries[name].rivals_best:
        return ""
    return RIVAL_CONTROL if row.is_control else LEADS


def setting(result: Result) -> str:
    """Describe the examples and the layer that a result is about."""
    facts, model = result.provenance, result.config["model"]
    split = result.config["dataset"]["evaluate_on"]
    shortened = f" ({count:,} shortened)" if (count := facts["rows_shortened"]["test"]) else ""
    dropped = f", {count:,} empty or unlabelled rows dropped" if (count := sum(facts["rows_dropped"].values())) else ""
    return f"{facts['rows']['test']:,} {split} texts{shortened}{dropped}, layer {facts['layer']}, {model['tail']} tail"


def costs(result: Result) -> str:
    return ", ".join(f"{stage} {cost.seconds:.1f} s{' (cached)' * cost.cached}" for stage, cost in result.cost.items())
