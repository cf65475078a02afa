"""How numbers, intervals, headings and the marks of verdicts are written, in every form of output."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

from benchmark.evaluator.kind import kind_named
from benchmark.evaluator.metric import Definition
from benchmark.results.description import describe_setting
from benchmark.results.record import Result

if TYPE_CHECKING:
    from benchmark.results.compare import Row

ARROWS = {"higher": " ↑", "lower": " ↓", "neither": ""}
UNDEFINED = "–"
AS_GOOD = "="
UNDECIDED = "?"
WORSE = "▾"
BETTER = "▴"
RIVAL_CONTROL = "†"
WINNING_CONTROL = "‡"
MARKS = {
    "better": BETTER,
    "as good": AS_GOOD,
    "undecided": UNDECIDED,
    "worse": WORSE,
    "beats every method": WINNING_CONTROL,
    "matches the best": RIVAL_CONTROL,
    "is beaten": WORSE,
}
SECONDS = "Seconds: the time to fit and explain."
GENERATED = "Generated data: these scores test the method, and say nothing about real text."


class WithInterval(Protocol):
    """Any value with an interval: a `Metric`, a `Summary` or a `Difference`."""

    @property
    def value(self) -> float | None: ...
    @property
    def low(self) -> float | None: ...
    @property
    def high(self) -> float | None: ...


def decimals(values: Iterable[float | None]) -> int:
    """Return how many decimals a column of these values gets: none for counts, and fewer for larger numbers."""
    known = [value for value in values if value is not None]
    if known and all(isinstance(value, int) for value in known):
        return 0
    sizes = [abs(value) for value in known] or [0]
    if max(sizes) < 2:
        return 3
    return 2 if min(sizes) < 2 and max(sizes) < 10 else 1


def column_decimals(rows: Iterable[Row], name: str) -> int:
    """Return the decimals for the rows' means of the metric `name`."""
    return decimals(row.summaries[name].value for row in rows if name in row.summaries)


def number(value: float | None, places: int | None = None) -> str:
    """Write a number with `places` decimals, or by default as many as suit its size. None becomes a dash."""
    if value is None:
        return UNDEFINED
    places = decimals([value]) if places is None else places
    return f"{value:z.{places}f}"


def interval(figure: WithInterval, places: int | None = None) -> str:
    """Write a figure's interval as `[low, high]`, with decimals as in `number`. Empty if it has none."""
    if figure.low is None:
        return ""
    places = decimals([figure.value]) if places is None else places
    return f"[{number(figure.low, places)}, {number(figure.high, places)}]"


def p_value(value: float | None) -> str:
    """Write a p-value with two significant digits."""
    return UNDEFINED if value is None else f"{value:.2g}"


def seconds(value: float | None) -> str:
    """Write a time in seconds, with no unit: whole from 10 up, and else with two significant digits."""
    if value is None:
        return UNDEFINED
    if value >= 10:
        return f"{value:,.0f}"
    return f"{value:.2g}" if value >= 0.01 else "<0.01"


def heading(definition: Definition) -> str:
    """Return a metric's label, with a star if it is not published and an arrow if methods are ranked on it."""
    label = f"{definition.label}*" if definition.ours else definition.label
    return label + ARROWS[definition.better] if definition.ranked else label


def setting(result: Result) -> str:
    """Return a phrase on the examples that were scored. At `scale=paper`, it adds how many were trained on."""
    phrase = describe_setting(result)
    training_rows = result.provenance.get("rows", {}).get("train")
    if phrase and training_rows and result.scale == "paper" and "setting" not in result.provenance:
        return f"{phrase}, {training_rows:,} to train on"
    return phrase


def method_settings(result: Result) -> str:
    """Write the settings that decide what a method's scores are worth, as in `samples=9, baseline=pad`."""
    method = result.config.get("method", {})
    return ", ".join(f"{key}={method[key]}" for key in kind_named(result.kind).shown_settings if key in method)
