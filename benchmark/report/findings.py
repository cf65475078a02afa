"""What to conclude from a comparison: the verdict in a few sentences, warnings, notes, and findings.json."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from benchmark.evaluator.inference import FEWEST_UNITS
from benchmark.report.formatting import column_decimals, number, seconds
from benchmark.results.classes import failed_classes
from benchmark.results.compare import Comparison, Row
from benchmark.results.description import describe_setting, kind_of
from benchmark.results.legacy import without_control_warnings
from benchmark.results.record import DamagedResultError
from benchmark.results.runs import command_for_seeds
from benchmark.results.verdicts import FEWEST_SEEDS, Summary, is_contested

MOST_SENTENCES = 4
MOST_NAMES = 4  # in a list, before the rest are only counted
NAMES_IN_VERDICT = 2  # the same in the opening sentences
RELATIONS = {"better": "better", "worse": "worse", "as good": "as good", "undecided": "too close to call"}


def sentences(comparison: Comparison) -> list[str]:
    """Return up to four sentences that open a table: what to use, how sure, its cost, and what would change it."""
    return _verdict(comparison)[0]


def notes(comparison: Comparison) -> list[str]:
    """Return all else that is worth knowing of a table, for those who look further."""
    return [*_verdict(comparison)[1], *_control_notes(comparison), *_untested_notes(comparison)]


def seeds_sentence(comparison: Comparison, name: str) -> str | None:
    """Say which rows have too few seeds for a verdict on the metric `name`, and give the command that adds them."""
    short = [row for row in comparison.rivals(name) if row.has_few_seeds(name)]
    if not short:
        return None
    # A control runs beside a method.
    rows = [row for row in short if not row.is_control] or [row for row in comparison.methods if row.results][:1]
    ran = [seed for row in rows for seed in row.results]
    no_value = {seed for row in rows for seed in row.results if seed not in row.seeds(name)}  # a repeat would not help
    candidates = dict.fromkeys([*ran, *range(FEWEST_SEEDS + len(no_value))])
    seeds = sorted([seed for seed in candidates if seed not in no_value][:FEWEST_SEEDS])
    is_whole_table = len(rows) == len(comparison.methods)
    command = command_for_seeds([next(iter(row.results.values())) for row in rows], seeds, report=not is_whole_table)
    subject = _names(row for row in short if not row.is_control) or _names(short)
    if command:
        return f"For a verdict on {subject}, run three seeds: {command}"
    calls = listed(f'"seed={seed}"' for seed in seeds)
    return f"For a verdict on {subject}, run three seeds: give the overrides {calls} in turn."


def methods_by_warning(comparison: Comparison) -> dict[str, list[str]]:
    """Return each warning that a table's cells stored, with the labels of the rows that have it."""
    labels = defaultdict(list)
    for row in comparison.leaderboard:
        stored = [warning for result in row.results.values() for warning in result.warnings]
        for warning in dict.fromkeys(without_control_warnings(stored)):
            labels[warning].append(row.label)
    if cautions := comparison.kind.cautions:
        with suppress(DamagedResultError):
            for caution in cautions(comparison.example):
                labels[caution] = [row.label for row in comparison.rows if row.results]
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
    name, leader = comparison.ranked_by, comparison.winner
    as_good = _cheapest(comparison, "as good")
    not_worse = _cheapest(comparison, "as good", "undecided")
    return {
        "title": comparison.title,
        "kind": kind_of(comparison.example),
        "setting": describe_setting(comparison.example),
        "metric": name,
        "leader": leader and leader.label,
        "cheapest_as_good": as_good and as_good.label,
        "cheapest_not_worse": not_worse and not_worse.label,
        "sentences": sentences(comparison),
        "notes": notes(comparison),
        "focus": comparison.focus,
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


def _verdict(comparison: Comparison) -> tuple[list[str], list[str]]:
    """Return the opening sentences, and those for which there is no room among them."""
    name = comparison.ranked_by
    if name is None:
        return ["No method leads, since the ranking metric was not measured. Choose another with objective=METRIC."], []
    winner, focus = comparison.winner, comparison.focus
    opening: list[str | None]
    opening = [_recommendation(comparison, winner, name) if winner else _why_no_winner(comparison, name)]
    if focus:
        opening.append(_focus_sentence(comparison, focus, name))
    elif winner:
        opening.append(_certainty_sentence(comparison, winner, name))
    cost = _cost_sentence(comparison, winner) if winner else None
    urgent = [
        _class_sentence(comparison, winner, name) if winner and focus else None,
        _unmeasured_sentence(comparison, name),
        _baseline_sentence(comparison, name),
        seeds_sentence(comparison, name),
        _shortfall_sentence(comparison, name),
        *_own_model_sentences(comparison, name),
    ]
    if winner:
        further = [_undecided_sentence(comparison, winner, name), _losses_sentence(comparison, winner)]
    else:
        further = [_next_step_sentence(comparison, name)]
    by_weight = [sentence for sentence in (*opening, *urgent, cost, *further) if sentence]
    in_order = [sentence for sentence in (*opening, cost, *urgent, *further) if sentence]
    return [sentence for sentence in in_order if sentence in by_weight[:MOST_SENTENCES]], by_weight[MOST_SENTENCES:]


def _recommendation(comparison: Comparison, winner: Row, name: str) -> str:
    """Say which method to use, and why."""
    metric, score = _explained(comparison, name), _score(comparison, winner, name)
    others = [row for row in comparison.rivals(name) if not row.is_control and row is not winner]
    if len(comparison.methods) == 1:
        return f"{winner.label}, the only method here, scores {score} on {metric}."
    worse = {row.label for row in _with_verdict(comparison, comparison.against_best, "worse")}
    if tied := [row for row in others if _score(comparison, row, name) == score and row.label not in worse]:
        return f"Use {winner.label}: it ties with {_names(tied)} for the best {metric}, at {score}."
    if any(comparison.merit(row, name) > comparison.merit(winner, name) for row in comparison.methods):
        is_apart = any(row.trained_models != winner.trained_models for row in comparison.methods)
        among = "on your model" if is_apart else "that can lead"
        return f"Use {winner.label}: of the methods {among}, it has the best {metric}, at {score}."
    return f"Use {winner.label}: it has the best {metric}, at {score}."


def _why_no_winner(comparison: Comparison, name: str) -> str:
    """Say why no method is recommended."""
    leader, metric = comparison.leader(name), _explained(comparison, name)
    if not comparison.methods:
        return "No method leads, since only controls ran."
    if leader is None:
        reason = "cannot compare their different models" if comparison.has_several_models else "has no value for them"
        return f"No method leads: {metric} {reason}."
    score, control = _score(comparison, leader, name), comparison.unbeaten_control
    if missed := comparison.shortfall(leader):
        return f"No method leads: none reaches {_minimum(comparison, missed)}."
    if control and comparison.merit(control, name) >= comparison.merit(leader, name):
        against = f"the trivial control {control.label} ({_score(comparison, control, name)})"
        return f"No method leads: none beats {against} on {metric}."
    if comparison.is_at_floor:
        return f"No method leads: even the best {metric}, {score}, is next to the worst possible."
    summary, unit = leader.summaries[name], comparison.definitions[name].unit
    so_far = f"{leader.label} scores {score} on {metric}"
    if len(comparison.methods) > 1:
        so_far = f"{leader.label} has the best {metric}, at {score}"
    if summary.units < FEWEST_UNITS:
        return f"No verdict yet: {so_far}, but a test needs {FEWEST_UNITS} {unit}, and there are {summary.units}."
    if leader.has_few_seeds(name):
        return f"No verdict yet: {so_far}, but it is fitted, and another seed could change that."
    if control is None:
        return f"No verdict: {so_far}, but that metric has no interval."
    against = f"the trivial control {control.label} ({_score(comparison, control, name)})"
    return f"No method leads: {so_far}, but is not shown to beat {against}."


def _next_step_sentence(comparison: Comparison, name: str) -> str | None:
    """Say what to do when the best method was tested against a trivial control, and did not beat it."""
    leader, control = comparison.leader(name), comparison.unbeaten_control
    if not (leader and control) or leader.has_few_seeds(name) or leader.summaries[name].units < FEWEST_UNITS:
        return None
    lead = comparison.merit(leader, name) - comparison.merit(control, name)
    if lead > 0:
        return f"Try more {comparison.definitions[name].unit}, or another method."
    return "Try another method before you rely on these explanations." if lead < 0 else None  # both may be perfect


def _certainty_sentence(comparison: Comparison, winner: Row, name: str) -> str | None:
    """Say which methods the winner clearly beats, and on which classes it fails or else which methods are close."""
    judged = comparison.against_best
    worse, equal, undecided = (_with_verdict(comparison, judged, key) for key in ("worse", "as good", "undecided"))
    tested = len(worse) + len(equal) + len(undecided)
    trivial = [row for row in comparison.rivals(name) if row.name in comparison.kind.trivial_controls]
    if len(worse) > NAMES_IN_VERDICT + 1:
        beaten = f"all {tested}" if len(worse) == tested else f"{len(worse)} of the {tested}"
        lead = f"It clearly beats {beaten} methods tested against it"
    elif worse:
        lead = f"It clearly beats {_names(worse)}"
    elif trivial:
        lead = f"It clearly beats the trivial {'control' if len(trivial) == 1 else 'controls'}"
    else:
        lead = "It is not shown to beat any other method" if tested else ""
    if failure := _class_failure(comparison, winner, name):
        return f"{lead}, but {failure}."
    margin = comparison.definitions[name].margin_at(winner.summaries[name].value)
    close = [
        *([f"{_are(equal)} as good (within {margin:.2g})"] if equal else []),
        *([f"{_are(undecided)} too close to call"] if undecided else []),
    ]
    return f"{lead}; {', and '.join(close)}." if close else f"{lead}." if lead else None


def _class_failure(comparison: Comparison, winner: Row, name: str) -> str | None:
    """Return a clause on the classes where the winner is no better than the random control, if there are any."""
    classes = [f"'{label}'" for label in failed_classes(comparison, winner, name)]
    if not classes:
        return None
    noun = "class" if len(classes) == 1 else "classes"
    return f"on the {noun} {listed(classes, NAMES_IN_VERDICT)} it is no better than random"


def _class_sentence(comparison: Comparison, winner: Row, name: str) -> str | None:
    failure = _class_failure(comparison, winner, name)
    return failure and f"{winner.label} leads overall, but {failure}."


def _focus_sentence(comparison: Comparison, focus: str, name: str) -> str | None:
    """Say how the method in focus stands against each of the others."""
    (own,) = (row for row in comparison.methods if row.label == focus)
    if (missed := comparison.shortfall(own)) and all(row is not own for row in comparison.rivals(name)):
        return f"Nothing is tested against {focus}, since it does not reach {_minimum(comparison, missed)}."
    summaries = {row.label: row.summaries[name] for row in comparison.methods if name in row.summaries}
    wording = {
        "worse": "beats",
        "as good": "is as good as",
        "undecided": "is too close to call against",
        "better": "loses to",
    }
    found = {words: _with_verdict(comparison, summaries, verdict) for verdict, words in wording.items()}
    parts = [f"{words} {_names(rows)}" for words, rows in found.items() if rows]
    return f"{focus} {'; it '.join(parts)}." if parts else None


def _cost_sentence(comparison: Comparison, winner: Row) -> str | None:
    """Say how long the winner takes, and name a method that may be as good in at most half of that time."""
    if winner.seconds is None:
        return None
    subject = winner.label if comparison.focus else "It"
    cost = f"{subject} takes {seconds(winner.seconds)} s to {'fit and run' if winner.fits_once else 'run'}"
    for verdict, relation in (("as good", "is"), ("undecided", "may be")):
        row = _cheapest(comparison, verdict)
        if row and row.seconds is not None and row.seconds < winner.seconds / 2:
            return f"{cost}; {row.label}, which {relation} as good, takes {seconds(row.seconds)} s."
    return f"{cost}."


def _unmeasured_sentence(comparison: Comparison, name: str) -> str | None:
    """Say which methods take no part in the ranking, since they lack its metric while others have it."""
    rows = [row for row in comparison.methods if name not in row.summaries]
    if not rows or len(rows) == len(comparison.methods):
        return None
    return f"{_are(rows)} not ranked, for lack of a value of {comparison.definitions[name].label}; see the cell's page."


def _baseline_sentence(comparison: Comparison, name: str) -> str | None:
    """Say if a serious control beats every method on the ranking metric, or keeps up with the best."""
    leader, judged = comparison.leader(name), comparison.against_best
    rows = [
        row
        for row in comparison.rivals(name)
        if row.is_control and row.name not in comparison.kind.trivial_controls and not comparison.shortfall(row)
    ]
    if leader is None or not rows:
        return None
    best = max(rows, key=lambda row: (judged[row.label].standing == "beats every method", comparison.merit(row, name)))
    standing = judged[best.label].standing
    baseline = f"The simple baseline {best.label}"
    scores = f"{_score(comparison, best, name)} against {leader.label}'s {_score(comparison, leader, name)}"
    if standing == "beats every method":
        return f"{baseline} beats every method, with {scores}, so consider it first."
    if standing == "matches the best":
        return f"{baseline} is as good, with {scores}."
    if standing and comparison.merit(best, name) > comparison.merit(leader, name):
        return f"{baseline} may be better still, with {scores}."
    return None


def _shortfall_sentence(comparison: Comparison, name: str) -> str | None:
    """Say which methods score above the leader, but cannot lead since they miss a minimum."""
    leader = comparison.leader(name)
    ahead = [
        row for row in comparison.methods if leader and comparison.merit(row, name) > comparison.merit(leader, name)
    ]
    missed = {row.label: key for row in ahead if (key := comparison.shortfall(row))}
    if not missed:
        return None
    verb = "scores" if len(missed) == 1 else "score"
    minimum = _minimum(comparison, next(iter(missed.values())))
    return f"{listed(missed, NAMES_IN_VERDICT)} {verb} higher, but a leader needs {minimum}."


def _own_model_sentences(comparison: Comparison, name: str) -> Iterator[str]:
    """Say how methods that train their own model fare, on the first main metric that compares across models."""
    own = [row for row in comparison.methods if row.trained_models]
    if comparison.definitions[name].across_models or not comparison.has_several_models:
        return
    explain = f"{_names(own)} {'explains a model of its' if len(own) == 1 else 'explain models of their'} own"
    for other in comparison.contested:
        definition = comparison.definitions[other]
        rows = [row for row in own if other in row.summaries]
        if not rows or not definition.across_models or definition.of_model:
            continue
        ordinary = [row for row in comparison.rivals(other) if not row.is_control and not row.trained_models]
        if not ordinary:
            yield f"To rank them on a metric that compares across models, report with objective={other}."
            return
        best = max(ordinary, key=lambda row: comparison.merit(row, other))
        judged = comparison.judge(other, best.label, looks=len(rows))
        relation = {label: RELATIONS.get(summary.verdict or "", "untested") for label, summary in judged.items()}
        rows.sort(key=lambda row: -comparison.merit(row, other))
        found = [f"{row.label} ({_score(comparison, row, other)}) is {relation[row.label]}" for row in rows]
        against = f"{best.label} ({_score(comparison, best, other)}), the best on your model"
        if wanted := seeds_sentence(comparison, other):
            yield f"{explain}, so {definition.label} decides; {wanted[0].lower()}{wanted[1:]}"
        else:
            yield f"{explain}, so {definition.label} decides: against {against}, {listed(found, NAMES_IN_VERDICT)}."
        return
    yield f"{explain}, and no metric here compares across models: add one with method.extras=[normalized]."


def _undecided_sentence(comparison: Comparison, winner: Row, name: str) -> str | None:
    """Say what would decide between the winner and its closest undecided rival."""
    judged = comparison.against_best
    for row in _with_verdict(comparison, judged, "undecided")[:1]:
        needed = more_needed(judged[row.label], comparison.definitions[name].unit)
        return f"{needed[0].upper()}{needed[1:]} would probably decide between {winner.label} and {row.label}."
    return None


def _losses_sentence(comparison: Comparison, winner: Row) -> str | None:
    """Say which methods beat the winner on other main metrics, which its lead must not hide."""
    lost = defaultdict(list)
    for name in comparison.contested:
        best, summary = comparison.leader(name), winner.summaries.get(name)
        if comparison.focus:
            summary = comparison.judge(name).get(winner.label)
        if best and summary and summary.verdict == "worse":
            lost[best.label].append(comparison.definitions[name].label)
    parts = [f"{best} is better on {listed(labels, NAMES_IN_VERDICT)}" for best, labels in lost.items()]
    return f"Another metric would change the choice: {', and '.join(parts[:NAMES_IN_VERDICT])}." if parts else None


def _control_notes(comparison: Comparison) -> Iterator[str]:
    """Say on which other main metrics a control beats every method, or is only a reference."""
    for row in comparison.rows:
        cells = {comparison.definitions[name].label: row.summaries.get(name) for name in comparison.contested}
        if won := [label for label, cell in cells.items() if cell and cell.standing == "beats every method"]:
            yield f"The control {row.label} beats every method on {listed(won, len(won))}."
        if given := [label for label, cell in cells.items() if cell and cell.is_reference]:
            yield f"{row.label} is only a reference on {listed(given, len(given))}, where it wins by construction."


def _untested_notes(comparison: Comparison) -> Iterator[str]:
    """Say where there is no verdict: for too few examples, a missed minimum, or another model."""
    too_few, apart, missed = defaultdict(list), defaultdict(list), defaultdict(list)
    for name in comparison.contested:
        definition = comparison.definitions[name]
        rows = [row for row in comparison.methods if name in row.summaries]
        fewest = min((row.summaries[name].units for row in rows), default=FEWEST_UNITS)
        if fewest < FEWEST_UNITS:
            too_few[f"{fewest} {definition.unit}"].append(definition.label)
        if comparison.has_several_models and not definition.across_models:
            apart[listed(row.label for row in comparison.methods if row.trained_models)].append(definition.label)
    for row in comparison.methods:
        if key := comparison.shortfall(row):
            missed[key].append(row.label)
    for count, labels in too_few.items():
        yield f"With {count}, fewer than {FEWEST_UNITS}, there is no interval and no verdict on {listed(labels)}."
    for methods, labels in apart.items():
        yield f"There is no verdict for {methods} on {listed(labels)}: scores on different models are not comparable."
    for key, labels in missed.items():
        yield f"{listed(labels)} cannot lead without {_minimum(comparison, key)}."


def _with_verdict(comparison: Comparison, summaries: Mapping[str, Summary], *verdicts: str) -> list[Row]:
    """Return the methods whose summaries have one of these verdicts, from the best down."""
    return [
        row for row in comparison.leaderboard if row.label in summaries and summaries[row.label].verdict in verdicts
    ]


def _cheapest(comparison: Comparison, *verdicts: str) -> Row | None:
    """Return the quickest among the winner and the methods with one of these verdicts against it, if any was timed."""
    if comparison.winner is None:
        return None
    rows = [comparison.winner, *_with_verdict(comparison, comparison.against_best, *verdicts)]
    return min((row for row in rows if row.seconds is not None), key=lambda row: row.seconds or 0, default=None)


def _explained(comparison: Comparison, name: str) -> str:
    """Return a metric's label, with a few words that explain it."""
    definition = comparison.definitions[name]
    meaning = definition.meaning.partition(". ")[0].rstrip(".")
    words = comparison.kind.ranked_by.get(name) or (
        meaning if meaning[:2].isupper() else meaning[:1].lower() + meaning[1:]
    )
    return f"{definition.label} ({words})" if words else definition.label


def _minimum(comparison: Comparison, name: str) -> str:
    return f"{comparison.kind.minimums[name]:g} on {_explained(comparison, name)}"


def _score(comparison: Comparison, row: Row, name: str) -> str:
    return number(row.summaries[name].value, column_decimals(comparison.rows, name))


def _names(rows: Iterable[Row]) -> str:
    return listed((row.label for row in rows), NAMES_IN_VERDICT)


def _are(rows: list[Row]) -> str:
    return f"{_names(rows)} {'is' if len(rows) == 1 else 'are'}"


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
