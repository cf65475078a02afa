"""What the captions of a paper's tables and figures say, as plain text."""

from collections.abc import Iterable, Iterator, Sequence

from benchmark.evaluator.inference import FEWEST_UNITS
from benchmark.report.formatting import GENERATED, MARKS
from benchmark.report.names import dataset_entry, model_entry
from benchmark.results.compare import Comparison, Row
from benchmark.results.description import kind_of, kind_title
from benchmark.results.labels import table_title
from benchmark.results.verdicts import FEWEST_SEEDS, is_contested

MEANINGS = {  # of the marks, by outcome
    "worse": "worse",
    "as good": "as good",
    "undecided": "undecided",
    "beats every method": "a control that beats every method",
    "matches the best": "a control that is not shown to be worse",
    "is beaten": "worse",
}
OURS_NOTE = "*:\N{NO-BREAK SPACE}a metric that the benchmark adds."


def subject(comparison: Comparison) -> str:
    """Return a sentence on what a table is of, with whatever its title adds to tell it from similar ones."""
    result = comparison.example
    details = comparison.title.removeprefix(table_title(result))
    return f"{kind_title(kind_of(result))} for {model_entry(result).name} on {dataset_entry(result).name}{details}."


def opening(comparison: Comparison, about: str) -> str:
    """Return how a table's first caption starts: its subject, the paragraph `about` it, and any note on its data."""
    text = f"{subject(comparison)} {about}"
    return f"{text} {GENERATED}" if comparison.example.is_generated else text


def describe_means(rows: Iterable[Row], intervals: str | None) -> str:
    """Return a sentence on how many seeds the rows' means are over. `intervals` names theirs, if they have any."""
    counts = [len(row.by_seed) for row in rows]
    span = f"{min(counts)} to {max(counts)}" if min(counts) < max(counts) else max(counts)
    means = "Scores of one seed" if span == 1 else f"Means over {span} seeds"
    return f"{means}, with {intervals}." if intervals else f"{means}."


def legend(comparison: Comparison, rows: Sequence[Row], names: Sequence[str]) -> Iterator[str]:
    """Yield sentences that explain the marks which these rows have in the metrics `names`, and no others."""
    definitions = comparison.definitions
    cells = [(name, row.summaries[name]) for name in names for row in rows if name in row.summaries]
    outcomes = {summary.outcome for _, summary in cells}
    has_intervals = any(summary.low is not None for _, summary in cells)
    if cells:
        yield describe_means(rows, "95% intervals in small type" if has_intervals else None)
    if "best" in outcomes and len(comparison.methods) > 1:
        yield "Bold: the best method's mean."
    meanings = {MARKS[outcome]: meaning for outcome, meaning in MEANINGS.items() if outcome in outcomes}
    if "as good" in outcomes:
        near = dict.fromkeys(name for name, summary in cells if summary.outcome == "as good")
        meanings[MARKS["as good"]] += f" (within {describe_margins(comparison, near)})"
    if meanings:
        marks = "; ".join(f"{mark}\N{NO-BREAK SPACE}{meaning}" for mark, meaning in meanings.items())
        yield f"Against the best method, by paired tests with Bonferroni's correction: {marks}."
    if any(summary.few_seeds for _, summary in cells):
        yield f"Some verdicts rest on fewer than {FEWEST_SEEDS} seeds of a seeded method."
    untested = [summary for name, summary in cells if is_contested(definitions[name]) and not summary.outcome]
    if any(summary.units < FEWEST_UNITS for summary in untested):
        yield f"A mean of fewer than {FEWEST_UNITS} examples has no interval and no test."
    within = [name for name in names if is_contested(definitions[name]) and not definitions[name].across_models]
    if within and comparison.has_several_models:
        yield f"Rows on another model are not compared in {join_items(definitions[name].label for name in within)}."
    if any(definitions[name].ours for name in names):
        yield OURS_NOTE


def describe_margins(comparison: Comparison, names: Iterable[str]) -> str:
    """Write how far behind the best mean a method may be in each of the metrics `names`, and still be as good."""
    by_margin: dict[str, list[str]] = {}
    for name in names:
        definition = comparison.definitions[name]
        if leader := comparison.leader(name):
            margin = float(f"{definition.margin_at(leader.summaries[name].value):.3g}")
            by_margin.setdefault(f"{margin:g}", []).append(definition.label)
    if len(by_margin) == 1:
        return next(iter(by_margin))
    return ", or ".join(f"{margin} in {join_items(labels)}" for margin, labels in by_margin.items())


def join_items(items: Iterable[str]) -> str:
    """Join items with commas and `and`, or with semicolons if one of them is a list itself."""
    items = list(items)
    *others, last = items
    if others and any(", " in item or " and " in item for item in items):
        return f"{'; '.join(others)}; and {last}"
    return f"{', '.join(others)} and {last}" if others else last
