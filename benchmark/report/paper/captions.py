"""What the captions of a paper's tables and figures say, as plain text. Each defines all that it shows, and no more."""

import re
from collections.abc import Iterable, Iterator, Sequence

from benchmark.evaluator.kind import kind_named
from benchmark.report.formatting import GENERATED, MARKS, interval, number
from benchmark.report.names import NAMES_FILE, Entry, read_names
from benchmark.report.paper.wording import examples, join_items, sentence, subject
from benchmark.results.compare import Comparison, Row
from benchmark.results.description import kind_of

MEANINGS = {  # of the marks, by outcome
    "worse": "worse",
    "as good": "as good",
    "undecided": "undecided",
    "beats every method": "a control that beats every method",
    "matches the best": "a control that is not shown to be worse",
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
    is_name = not re.match(r"[A-Z][a-z]*[ ,]", text) or text.split()[0] in definition.label or definition.source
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
            if re.search(rf"\b{term}", " ".join([caption, *shown]), re.IGNORECASE) and entry.name not in caption:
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
