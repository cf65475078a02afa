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
TELLING_SETTINGS = ("b", "weight", "reduction", "steps", "orders", "samples", "baseline")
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
    """Describe the examples that a result is about, and how they were scored. A task may do so itself."""
    facts = result.provenance
    if "setting" in facts:
        return str(facts["setting"])
    split = result.config["dataset"]["evaluate_on"]
    shortened = f" ({count:,} shortened)" if (count := facts["rows_shortened"]["test"]) else ""
    dropped = f", {count:,} empty or unlabelled rows dropped" if (count := sum(facts["rows_dropped"].values())) else ""
    parts = [f"{facts['rows']['test']:,} {split} texts{shortened}{dropped}"]
    if shortcut := result.config["dataset"].get("shortcut"):
        parts.append(f"a planted shortcut ({shortcut})")
    if "layer" in facts:
        parts.append(f"layer {facts['layer']}, {result.config['model']['tail']} tail")
    if "explained" in facts:
        parts.append(f"{facts['explained']:,} explained")
    if "replacement_token" in facts:
        parts.append(f"removed tokens become {facts['replacement_token']}")
    return ", ".join(parts)


def method_settings(result: Result) -> str:
    """Spell the settings that decide what a token method's scores are worth, such as its number of samples."""
    own = result.config["method"] if result.kind == "token_scores" else {}
    return ", ".join(f"{key}={own[key]}" for key in TELLING_SETTINGS if key in own)


def costs(result: Result) -> str:
    return ", ".join(f"{stage} {cost.seconds:.1f} s{' (cached)' * cost.cached}" for stage, cost in result.cost.items())
