"""What the captions of a paper's tables and figures say, as plain text. Each defines all that it shows, and no more."""

import re
from collections.abc import Iterable, Iterator, Sequence

from benchmark.evaluator.inference import FEWEST_UNITS
from benchmark.evaluator.kind import kind_named
from benchmark.report.formatting import GENERATED, MARKS, interval, number
from benchmark.report.names import NAMES_FILE, Entry, read_names, row_name
from benchmark.report.paper.wording import examples, join_items, sentence, subject
from benchmark.results.compare import Comparison, Row
from benchmark.results.description import kind_of
from benchmark.results.verdicts import FEWEST_SEEDS, is_contested

MEANINGS = {  # of the marks, by outcome
    "better": "better",
    "worse": "worse",
    "as good": "as good",
    "undecided": "undecided",
    "beats every method": "a control that beats every method",
    "matches the best": "a control that is as good",
    "is beaten": "worse",
}
OURS_NOTE = "*:\N{NO-BREAK SPACE}added by the benchmark."
CONTROLS_NOTE = "Controls are simple or random baselines."
ARROW_NOTES = {"higher": "↑\N{NO-BREAK SPACE}higher", "lower": "↓\N{NO-BREAK SPACE}lower"}


def opening(comparison: Comparison) -> list[str]:
    """Return the sentences with which a caption starts: its subject, its examples, and any note on its data."""
    result = comparison.example
    first = ": ".join(filter(None, [subject(comparison), examples(result)]))
    return [sentence(first), GENERATED] if result.is_generated else [sentence(first)]


def describe_model(comparison: Comparison) -> Iterator[str]:
    """Yield a sentence with the first published figure of the model itself, such as its accuracy, if it has one."""
    for name, summary in comparison.of_subject.items():
        definition = comparison.definitions[name]
        if not definition.ours:
            figure = f"{number(summary.value)} {interval(summary)}".strip()
            if name == "accuracy":
                yield f"The model's accuracy is {figure}."
            else:
                yield ": ".join(filter(None, [f"{definition.label} {figure}", meaning(comparison, name)])) + "."
            return


def meaning(comparison: Comparison, name: str) -> str:
    """Return a metric's definition as a phrase: that of its kind's `names.yaml`, or else its own."""
    definition = comparison.definitions[name]
    listed = read_names(kind_named(kind_of(comparison.example)).folder / NAMES_FILE).get("metrics", {})
    text = ("" if definition.source else listed.get(name, Entry()).meaning) or definition.meaning.strip().rstrip(".")
    is_name = not re.match(r"[A-Z][a-z]*[ ,]", text) or definition.source
    return text if is_name else text[0].lower() + text[1:]


def define_metrics(comparison: Comparison, names: Sequence[str], are_ordered: bool = False) -> Iterator[str]:
    """Yield a sentence on each of the metrics `names`, and then on the arrows and stars in their headings.

    `are_ordered` says that the methods stand in the order of the ranking metric.
    """
    shown = {name: comparison.definitions[name] for name in names}
    for name, definition in shown.items():
        phrase = meaning(comparison, name)
        if are_ordered and name == comparison.ranked_by and len(comparison.methods) > 1:
            yield ": ".join(filter(None, [f"Methods are ranked by {definition.label}", phrase])) + "."
        elif phrase:
            yield f"{definition.label}: {phrase}."
    directions = {definition.better for definition in shown.values() if definition.ranked}
    if arrows := [note for direction, note in ARROW_NOTES.items() if direction in directions]:
        yield f"{' and '.join(arrows)} is better."
    if any(definition.ours for definition in shown.values()):
        yield OURS_NOTE


def define_mentioned(text: str, comparisons: Iterable[Comparison]) -> list[str]:
    """Return a sentence on each metric of these comparisons whose label stands in an overview's `text`."""
    by_label = {found.label: (own, name) for own in comparisons for name, found in own.definitions.items()}
    labels = "|".join(map(re.escape, sorted(by_label, key=len, reverse=True)))
    mentioned = dict.fromkeys(re.findall(rf"(?<!\w)(?:{labels})(?!\w)", text))
    return [f"{label}: {phrase}." for label in mentioned if label and (phrase := meaning(*by_label[label]))]


def with_terms(sentences: Iterable[str], kinds: Iterable[str], shown: Iterable[str] = ()) -> str:
    """Join a caption's sentences, and add the definition of each of these kinds' terms that they or `shown` use."""
    caption = " ".join(filter(None, sentences))
    for kind in dict.fromkeys(kinds):
        for term, entry in read_names(kind_named(kind).folder / NAMES_FILE).get("terms", {}).items():
            flags = re.IGNORECASE if term.islower() else re.NOFLAG
            if re.search(rf"\b{term}", " ".join([caption, *shown]), flags) and entry.name not in caption:
                caption += f" {entry.name}"
    return caption


def describe_means(rows: Iterable[Row], intervals: str | None) -> str:
    """Return a sentence on how many seeds the rows' means are over. `intervals` names theirs, if they have any."""
    counts = [len(row.by_seed) for row in rows]
    span = f"{min(counts)} to {max(counts)}" if min(counts) < max(counts) else max(counts)
    means = "Scores of one seed" if span == 1 else f"Means over {span} seeds"
    return f"{means}, with {intervals}." if intervals else f"{means}."


def legend(comparison: Comparison, rows: Sequence[Row], names: Sequence[str]) -> Iterator[str]:
    """Yield sentences that explain the marks which these rows have in the metrics `names`, and no others."""
    cells = [(name, row.summaries[name]) for name in names for row in rows if name in row.summaries]
    outcomes = {(name, summary.verdict or summary.standing) for name, summary in cells if not summary.is_best}
    has_intervals = any(summary.low is not None for _, summary in cells)
    if cells:
        yield describe_means(rows, "95% intervals in small type" if has_intervals else None)
    if any(summary.is_best for _, summary in cells) and len(comparison.methods) > 1:
        yield "Bold: the best method's mean."
    meanings = {}
    for outcome, words in MEANINGS.items():
        if marked := [name for name in names if (name, outcome) in outcomes]:
            margins = f" (within {describe_margins(comparison, marked)})" if words.endswith("as good") else ""
            meanings[MARKS[outcome]] = words + margins
    if meanings:
        marks = "; ".join(f"{mark}\N{NO-BREAK SPACE}{words}" for mark, words in meanings.items())
        yield f"Against {tested_against(comparison)}, by paired tests with Bonferroni's correction: {marks}."
    yield from describe_untested(comparison, rows, names)


def tested_against(comparison: Comparison) -> str:
    """Name what every row is tested against."""
    focus = next((row for row in comparison.rows if row.label == comparison.focus), None)
    return row_name(focus) if focus else "the best method"


def describe_untested(comparison: Comparison, rows: Sequence[Row], names: Sequence[str]) -> Iterator[str]:
    """Yield a sentence on each reason why some of these rows have no verdict on some of the metrics `names`."""
    definitions = comparison.definitions
    cells = [
        (name, row, row.summaries[name])
        for name in names
        for row in rows
        if name in row.summaries and is_contested(definitions[name])
    ]
    if any(summary.few_seeds for *_, summary in cells):
        yield f"A test of a fitted method needs {FEWEST_SEEDS} seeds, and is left out with fewer."
    if any(summary.units < FEWEST_UNITS for *_, summary in cells):
        yield f"A mean of fewer than {FEWEST_UNITS} examples has no interval and no test."
    if apart := dict.fromkeys(definitions[name].label for name, row, _ in cells if is_apart(comparison, row, name)):
        yield f"A row that explains a model of its own is not compared on {join_items(apart)}."
    if won := dict.fromkeys(definitions[name].label for name, _, summary in cells if summary.is_reference):
        yield f"A control that wins by construction (on {join_items(won)}) is not tested there."
    ranked = [row for name, row, _ in cells if name == comparison.ranked_by and not row.is_control]
    for name in dict.fromkeys(filter(None, map(comparison.shortfall, ranked))):
        gloss = "" if name in names else f" ({meaning(comparison, name)})"
        yield f"A method cannot lead with {definitions[name].label}{gloss} below {comparison.kind.minimums[name]:g}."


def is_apart(comparison: Comparison, row: Row, name: str) -> bool:
    """Return whether a row explains a model of its own, on which the metric `name` cannot compare it with the rest."""
    return bool(row.trained_models) and comparison.has_several_models and not comparison.definitions[name].across_models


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
