"""What the captions of a paper's tables and figures say, as plain text."""

from collections.abc import Iterable, Iterator, Sequence

from benchmark.evaluator.inference import FEWEST_UNITS
from benchmark.report.contents import about
from benchmark.report.formatting import GENERATED, MARKS
from benchmark.report.names import dataset_entry, model_entry
from benchmark.results.compare import Comparison, Row, is_contested
from benchmark.results.describing import family, family_title
from benchmark.results.naming import table_title
from benchmark.results.verdicts import FEWEST_SEEDS

MEANINGS = {
    "worse": "worse",
    "as good": "as good",
    "undecided": "undecided",
    "beats every method": "a control that beats every method",
    "matches the best": "a control that is not shown to be worse",
    "is beaten": "worse",
}
OURS = "*:\N{NO-BREAK SPACE}a metric that the benchmark adds."


def subject(comparison: Comparison) -> str:
    """Say what a table is of, with whatever tells it from its namesakes."""
    result = comparison.example
    details = comparison.title.removeprefix(table_title(result))
    return f"{family_title(family(result))} for {model_entry(result).name} on {dataset_entry(result).name}{details}."


def opening(comparison: Comparison) -> str:
    return " ".join([subject(comparison), about(comparison), *[GENERATED] * comparison.example.is_generated])


def means(rows: Iterable[Row], intervals: str = "") -> str:
    counts = [len(row.by_seed) for row in rows]
    span = f"{min(counts)} to {max(counts)}" if min(counts) < max(counts) else max(counts)
    return ("Scores of one seed" if span == 1 else f"Means over {span} seeds") + f", with {intervals}" * bool(intervals)


def legend(comparison: Comparison, rows: Sequence[Row], names: Sequence[str]) -> Iterator[str]:
    """Explain the marks that these rows have in these columns, and no others."""
    definitions = comparison.definitions
    cells = [(name, row.summaries[name]) for name in names for row in rows if name in row.summaries]
    outcomes = {summary.outcome for _, summary in cells}
    has_intervals = any(summary.low is not None for _, summary in cells)
    if cells:
        yield means(rows, "95% intervals in small type" * has_intervals) + "."
    if "best" in outcomes and len(comparison.methods) > 1:
        yield "Bold: the best method's mean."
    meanings = {MARKS[outcome]: meaning for outcome, meaning in MEANINGS.items() if outcome in outcomes}
    if "as good" in outcomes:
        near = dict.fromkeys(name for name, summary in cells if summary.outcome == "as good")
        meanings[MARKS["as good"]] += f" (within {margins(comparison, near)})"
    if meanings:
        marks = "; ".join(f"{mark}\N{NO-BREAK SPACE}{meaning}" for mark, meaning in meanings.items())
        yield f"Against the best method, by paired tests with Bonferroni's correction: {marks}."
    if any(summary.few_seeds for _, summary in cells):
        yield f"Some verdicts rest on fewer than {FEWEST_SEEDS} seeds of a seeded method."
    untested = [summary for name, summary in cells if is_contested(definitions[name]) and not summary.outcome]
    if any(summary.units < FEWEST_UNITS for summary in untested):
        yield f"A mean of fewer than {FEWEST_UNITS} examples has no interval and no test."
    within = [name for name in names if is_contested(definitions[name]) and not definitions[name].across_models]
    if within and len({row.trained_models for row in comparison.methods}) > 1:
        yield f"Rows on another model are not compared in {listed(definitions[name].label for name in within)}."
    if any(definitions[name].ours for name in names):
        yield OURS


def margins(comparison: Comparison, names: Iterable[str]) -> str:
    """Spell how far behind the best mean a method may be in each of these metrics, and still be as good."""
    by_margin: dict[str, list[str]] = {}
    for name in names:
        definition = comparison.definitions[name]
        best = [row.summaries[name] for row in comparison.methods if name in row.summaries]
        for summary in [summary for summary in best if summary.is_best][:1]:
            by_margin.setdefault(f"{float(f'{definition.margin_at(summary.value):.3g}'):g}", []).append(
                definition.label
            )
    if len(by_margin) == 1:
        return next(iter(by_margin))
    return ", or ".join(f"{margin} in {listed(labels)}" for margin, labels in by_margin.items())


def listed(items: Iterable[str]) -> str:
    """Join with commas and `and`, or with semicolons if an item is a list itself."""
    *others, last = every = list(items)
    if others and any(", " in item or " and " in item for item in every):
        return f"{'; '.join(others)}; and {last}"
    return f"{', '.join(others)} and {last}" if others else last
