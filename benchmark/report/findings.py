"""What to conclude from a comparison: as sentences, each made by one rule, and as data for findings.json."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from benchmark.evaluator.inference import FEWEST_UNITS
from benchmark.report.formatting import column_decimals, interval, number, seconds
from benchmark.results.compare import Comparison, Row
from benchmark.results.description import describe_setting, kind_of
from benchmark.results.verdicts import Difference, Summary, is_contested

MOST_NAMES = 4  # in a list, before the rest are only counted
AS_GOOD = ("best", "as good")
NOT_WORSE = ("best", "as good", "undecided")


def sentences(comparison: Comparison) -> list[str]:
    """Return the sentences that open a table: who leads, what is as good and cheaper, what is open, and caveats."""
    name = comparison.main_metric
    rules = (_lead_sentence, _cheapest_sentence, _undecided_sentence, _losses_sentence)
    main = [sentence for rule in rules for sentence in rule(comparison, name)] if name else []
    return [
        *main,
        *_control_sentences(comparison),
        *_few_seeds_sentence(comparison),
        *_not_compared_sentences(comparison),
    ]


def methods_by_warning(comparison: Comparison) -> dict[str, list[str]]:
    """Return each warning that a table's cells stored, with the labels of the rows that have it."""
    labels = defaultdict(list)
    for row in comparison.leaderboard:
        for warning in dict.fromkeys(warning for result in row.results.values() for warning in result.warnings):
            labels[warning].append(row.label)
    return labels


def warning_lines(comparison: Comparison) -> list[str]:
    """Return a line for each distinct warning, which names the methods that have it."""
    everyone = len([row for row in comparison.rows if row.results])
    return [
        f"Warning for {'every method' if len(labels) == everyone > 1 else listed(labels)}: {warning}"
        for warning, labels in methods_by_warning(comparison).items()
    ]


def findings_json(comparison: Comparison) -> dict[str, Any]:
    """Return a table's part of findings.json. docs/format.md describes its keys, which do not change."""
    name = comparison.main_metric
    leader = comparison.leader(name) if name else None
    as_good = _cheapest_of(comparison, name, AS_GOOD) if name else None
    not_worse = _cheapest_of(comparison, name, NOT_WORSE) if name else None
    return {
        "title": comparison.title,
        "kind": kind_of(comparison.example),
        "setting": describe_setting(comparison.example),
        "metric": name,
        "leader": leader and leader.label,
        "cheapest_as_good": as_good and as_good.label,
        "cheapest_not_worse": not_worse and not_worse.label,
        "sentences": sentences(comparison),
        "warnings": [
            {"warning": warning, "methods": labels} for warning, labels in methods_by_warning(comparison).items()
        ],
        "seconds": {row.label: row.seconds for row in comparison.methods},
        "metrics": {
            name: _metric_json(comparison, name)
            for name, found in comparison.definitions.items()
            if is_contested(found)
        },
    }


def summary_json(summary: Summary) -> dict[str, Any]:
    """Return a summary's fields as a flat dict, with its difference as three keys."""
    gap = summary.difference
    ends = {"difference": "value", "difference_low": "low", "difference_high": "high"}
    return vars(summary) | {key: gap and getattr(gap, end) for key, end in ends.items()}


def more_needed(summary: Summary, unit: str) -> str:
    """Write what would probably decide a verdict, as in "about 120 more texts". `unit` is that last word."""
    parts = [f"{summary.more_units:,} more {unit}"] if summary.more_units else []
    if summary.more_seeds:
        parts.append(f"{summary.more_seeds:,} more {'seeds' if summary.more_seeds > 1 else 'seed'}")
    return f"about {' and '.join(parts)}" if parts else "no practical amount of data"


def listed(names: Iterable[str], most: int = MOST_NAMES) -> str:
    """Join names as `a, b and c`. Past the first `most`, two or more are only counted, as in `and 3 more`."""
    names = list(names)
    if len(names) > most + 1:
        names[most:] = [f"{len(names) - most} more"]
    comma = "; " if any(", " in name for name in names) else ", "
    return " and ".join(filter(None, [comma.join(names[:-1]), *names[-1:]]))


def _with_outcome(comparison: Comparison, name: str, *outcomes: str) -> list[Row]:
    """Return the rows with one of these outcomes, from the best mean to the worst."""
    rows = (row for row in comparison.rows if name in row.summaries and row.summaries[name].outcome in outcomes)
    return sorted(rows, key=lambda row: -comparison.merit(row, name))


def _cheapest_of(comparison: Comparison, name: str, outcomes: tuple[str, ...]) -> Row | None:
    """Return the quickest method among the leader and those with one of these outcomes, if any was timed."""

    def qualifies(summary: Summary) -> bool:
        is_leader = summary.is_best and not summary.difference  # one that only ties with it needs a verdict
        return is_leader or summary.verdict in outcomes

    rows = [row for row in comparison.methods if name in row.summaries and qualifies(row.summaries[name])]
    return min((row for row in rows if row.seconds is not None), key=lambda row: row.seconds or 0, default=None)


def _with_verdict(comparison: Comparison, name: str, *verdicts: str) -> list[Row]:
    """Return the methods with one of these verdicts, from the best mean down. One may tie with the leader."""
    rows = _with_outcome(comparison, name, "best", *verdicts)
    return [row for row in rows if row.summaries[name].verdict in verdicts]


def _lead_sentence(comparison: Comparison, name: str) -> Iterator[str]:
    """Say who leads on the metric `name`, by how much, and who is worse."""
    leaders = _with_outcome(comparison, name, "best")
    if not leaders:
        return
    label = comparison.definitions[name].label
    places = column_decimals(comparison.rows, name)
    value = number(leaders[0].summaries[name].value, places)
    others = [row for row in comparison.methods if name in row.summaries and row.summaries[name].difference]
    if not others:
        yield f"{leaders[0].label} scores {value} on {label}, and there is no other method to compare it with."
        return
    if len(leaders) > 1:
        sentence = f"{listed(row.label for row in leaders)} share the lead on {label}, with {value}."
    else:
        second = max(others, key=lambda row: comparison.merit(row, name))
        gap = second.summaries[name].difference
        assert gap is not None
        lead = _negated(gap) if gap.value < 0 else gap
        by = f"{number(lead.value, places)} {interval(lead, places)}".strip()
        sentence = f"{leaders[0].label} leads on {label} with {value}, ahead of {second.label} by {by}."
    if worse := _with_verdict(comparison, name, "worse"):
        sentence += f" Worse: {listed(row.label for row in worse)}."
    yield sentence


def _negated(gap: Difference) -> Difference:
    return Difference(-gap.value, *(None if end is None else -end for end in (gap.high, gap.low)))


def _cheapest_sentence(comparison: Comparison, name: str) -> Iterator[str]:
    """Say which method is as good as the leader and cheaper, and which is the cheapest that is not worse."""
    leader = comparison.leader(name)
    if leader is None or not _with_verdict(comparison, name, "worse", "as good", "undecided"):
        return

    def cost(row: Row) -> str:
        against = f" against {seconds(leader.seconds)} s" if leader.seconds is not None else ""
        return f"{row.label}, at {seconds(row.seconds)} s{against}"

    margin = f"{comparison.definitions[name].margin_at(leader.summaries[name].value):.2g}"
    as_good = _cheapest_of(comparison, name, AS_GOOD)
    not_worse = _cheapest_of(comparison, name, NOT_WORSE)
    if as_good is not None and as_good is not leader:
        cheaper = "and cheaper" if leader.seconds is not None else "and the cheapest that was timed"
        sentence = f"As good (within {margin}) {cheaper}: {cost(as_good)}."
    elif equals := _with_verdict(comparison, name, "as good"):
        sentence = f"As good (within {margin}), but not known to be cheaper: {listed(row.label for row in equals)}."
    else:
        sentence = f"No other method is shown to be as good (within {margin})."
    if not_worse is not None and not_worse is not leader and not_worse is not as_good:
        sentence += f" The cheapest that is not shown to be worse is {cost(not_worse)}."
    elif not_worse is leader and all(row.seconds is not None for row in _with_verdict(comparison, name, "undecided")):
        sentence += f" At {seconds(leader.seconds)} s, {leader.label} is the cheapest that is not worse."
    yield sentence


def _undecided_sentence(comparison: Comparison, name: str) -> Iterator[str]:
    """Say which verdicts are undecided, and how much more data each needs."""
    unit = comparison.definitions[name].unit
    if rows := _with_verdict(comparison, name, "undecided"):
        needs = (f"{row.label} ({more_needed(row.summaries[name], unit)})" for row in rows)
        yield f"Undecided, with what would probably decide it: {listed(needs)}."
    elif _with_verdict(comparison, name, "worse", "as good"):
        yield f"Nothing is undecided on {comparison.definitions[name].label}."


def _losses_sentence(comparison: Comparison, name: str) -> Iterator[str]:
    """Say on which other metrics the leader is worse, which its lead must not hide."""
    leader = comparison.leader(name)
    if leader is None:
        return
    lost = defaultdict(list)
    for other in comparison.contested:
        summary = leader.summaries.get(other)
        best = comparison.leader(other)
        if summary and summary.verdict == "worse" and best:
            lost[best.label].append(comparison.definitions[other].label)
    if lost:
        parts = (f"than {best} on {listed(labels, len(labels))}" for best, labels in lost.items())
        yield f"But {leader.label} is worse {', and '.join(parts)}."


def _control_sentences(comparison: Comparison) -> Iterator[str]:
    """Say which controls beat every method, and which the best method is not shown to beat."""

    def standings(standing: str, names: Iterable[str]) -> dict[str, list[str]]:
        metrics = defaultdict(list)
        for name in names:
            for row in _with_outcome(comparison, name, standing):
                metrics[row.label].append(comparison.definitions[name].label)
        return metrics

    def any_or_listed(labels: list[str]) -> str:
        return "any main metric" if len(labels) == len(comparison.contested) > 1 else listed(labels, len(labels))

    for control, labels in standings("beats every method", comparison.definitions).items():
        yield f"The control {control} beats every method on {listed(labels, len(labels))}."
    if matched := standings("matches the best", comparison.contested):
        parts = (f"{control} on {any_or_listed(labels)}" for control, labels in matched.items())
        yield f"The best method is not shown to beat the control {'; '.join(parts)}."


def _few_seeds_sentence(comparison: Comparison) -> Iterator[str]:
    """Say which methods ran with too few seeds for their verdicts to be trusted."""

    def has_too_few(row: Row, name: str) -> bool:
        return name in row.summaries and row.entry(name, comparison.definitions[name]).has_few_seeds

    doubtful = {name for row in comparison.methods for name, summary in row.summaries.items() if summary.few_seeds}
    labels = [row.label for row in comparison.methods if any(has_too_few(row, name) for name in doubtful)]
    if labels:
        yield (
            f"Verdicts that involve {listed(labels, len(labels))} rest on fewer than three seeds, "
            "and another seed may change them."
        )


def _not_compared_sentences(comparison: Comparison) -> Iterator[str]:
    """Say where there is no verdict: for too few examples, or for a method that explains another model."""
    too_few, apart = defaultdict(list), defaultdict(list)
    for name in comparison.contested:
        definition = comparison.definitions[name]
        column = {row.label: row.summaries[name] for row in comparison.methods if name in row.summaries}
        fewest = min((cell.units for cell in column.values()), default=FEWEST_UNITS)
        if fewest < FEWEST_UNITS:
            too_few[f"{fewest} {definition.unit}"].append(definition.label)
        left_out = tuple(label for label, cell in column.items() if not cell.is_best and not cell.difference)
        if left_out:
            apart[left_out].append(definition.label)
    for count, labels in too_few.items():
        yield f"With {count}, fewer than {FEWEST_UNITS}, there is no interval and no verdict on {listed(labels)}."
    for methods, labels in apart.items():
        explain = "explains a model of its own" if len(methods) == 1 else "explain models of their own"
        yield f"{listed(methods)} {explain}, so {listed(labels)} cannot be compared with the other rows."


def _metric_json(comparison: Comparison, name: str) -> dict[str, Any]:
    definition = comparison.definitions[name]
    leader = comparison.leader(name)
    return {
        "label": definition.label,
        "better": definition.better,
        "unit": definition.unit,
        "best": leader and leader.label,
        "margin": leader and definition.margin_at(leader.summaries[name].value),
        "rows": [
            {"method": row.label, "control": row.is_control} | summary_json(row.summaries[name])
            for row in comparison.leaderboard
            if name in row.summaries
        ],
    }
