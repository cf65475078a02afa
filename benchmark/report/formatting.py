"""How figures are written, in every kind of output."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

from benchmark.evaluator.kind import kind_named
from benchmark.evaluator.metric import Definition
from benchmark.results import Result, describing

if TYPE_CHECKING:
    from benchmark.results.compare import Row, Summary

ARROWS = {"higher": " ↑", "lower": " ↓", "neither": ""}
UNDEFINED = "–"
LEADS, RIVAL_CONTROL, WINNING_CONTROL = "»", "†", "‡"
AS_GOOD, UNDECIDED, WORSE = "=", "?", "▾"
MARKS = {
    "best": LEADS,
    "as good": AS_GOOD,
    "undecided": UNDECIDED,
    "worse": WORSE,
    "beats every method": WINNING_CONTROL,
    "matches the best": RIVAL_CONTROL,
    "is beaten": WORSE,
}
LEGEND = (
    "Means over seeds with 95% intervals. {leads}: the best mean. By the paired difference from it, corrected for all "
    f"pairs of methods: {WORSE} worse, {AS_GOOD} as good (within the metric's margin), {UNDECIDED} undecided. A "
    f"control: {WINNING_CONTROL} beats every method, {RIVAL_CONTROL} matches the best (is not shown to be worse), "
    f"{WORSE} is beaten. *: our metric, not a published one."
)
SECONDS = "Seconds: the wall time of fitting and explaining."
GENERATED = "Generated data: these scores test the method, and say nothing about real text."


class Figure(Protocol):
    @property
    def value(self) -> float | None: ...
    @property
    def low(self) -> float | None: ...
    @property
    def high(self) -> float | None: ...


def decimals(values: Iterable[float | None]) -> int:
    """Return one number of decimals for a whole column."""
    known = [value for value in values if value is not None]
    if known and all(isinstance(value, int) for value in known):
        return 0
    sizes = [abs(value) for value in known] or [0]
    return 3 if max(sizes) < 2 else 2 if min(sizes) < 2 and max(sizes) < 10 else 1


def column_decimals(rows: Iterable[Row], name: str) -> int:
    return decimals(row.summaries[name].value for row in rows if name in row.summaries)


def number(value: float | None, places: int | None = None) -> str:
    return UNDEFINED if value is None else f"{value:z.{decimals([value]) if places is None else places}f}"


def interval(figure: Figure, places: int | None = None) -> str:
    if figure.low is None:
        return ""
    places = decimals([figure.value]) if places is None else places
    return f"[{number(figure.low, places)}, {number(figure.high, places)}]"


def difference(summary: Summary, places: int | None = None) -> str:
    """Spell the paired difference from the best method with its corrected interval, if there is one."""
    if (gap := summary.difference) is None:
        return ""
    places = decimals([summary.value]) if places is None else places
    return f"{gap.value:+z.{places}f} {interval(gap, places)}".strip()


def p_value(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:.2g}"


def seconds(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}" if value >= 0.01 else "<0.01"


def heading(definition: Definition) -> str:
    return definition.label + "*" * definition.ours + ARROWS[definition.better] * definition.ranked


def mark(row: Row, name: str) -> str:
    """Return the sign of a row's verdict, and nothing where it has none. `LEADS` is shown as bold where possible."""
    return MARKS.get(row.summaries[name].outcome or "", "") if name in row.summaries else ""


def setting(result: Result) -> str:
    """Describe the examples that were scored. At `scale=paper`, say also how many there were to train on."""
    words, rows = describing.setting(result), result.provenance.get("rows", {}).get("train")
    is_unsaid = result.scale == "paper" and rows and "setting" not in result.provenance
    return f"{words}, {rows:,} to train on" if words and is_unsaid else words


def method_settings(result: Result) -> str:
    """Spell the settings that decide what a method's scores are worth, such as its number of samples."""
    method = result.config.get("method", {})
    return ", ".join(f"{key}={method[key]}" for key in kind_named(result.kind).telling_settings if key in method)


def costs(result: Result) -> str:
    return ", ".join(f"{stage} {cost.seconds:.1f} s{' (cached)' * cost.cached}" for stage, cost in result.cost.items())
