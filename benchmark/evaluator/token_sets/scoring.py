"""The metrics of token sets. Every explained input counts, with or without a set."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from benchmark.core.errors import require
from benchmark.core.metrics.token_sets import CONTRASTED, CONTRASTS, DIAGNOSTICS, EQUAL_SIZE, SEARCH, STABILITY
from benchmark.core.paired import paired_difference
from benchmark.core.progress import progress, warn
from benchmark.core.scores import Scores
from benchmark.core.statistics import bootstrap_weights, mean_where_defined, undefined
from benchmark.core.token_sets import TokenSet, TokenSets
from benchmark.evaluator import UNLABELLED, EvaluatorSettings
from benchmark.evaluator.token_sets.assumptions import diagnose
from benchmark.evaluator.token_sets.equal_size import against_top_k, gold_words
from benchmark.evaluator.token_sets.stability import stability
from benchmark.tasks.classification.cases import Case, Outcome, cases_of
from benchmark.tasks.recommendation.cases import RecommendationCase

Row = dict[str, Any]
TOP = 10
NOT_REPRODUCIBLE = "A time limit ended some searches, so another run may give other results."
WHY_UNDEFINED = {
    "accuracy": UNLABELLED,
    "replacement_rank": "no set was found, or the model is no recommender",
    "recovered_share": "unverified: a classifier predicts no tokens, and reads only the target's output",
}


def score_sets(
    subject: Any, explainer: Any, explanation: TokenSets, settings: EvaluatorSettings, extras: Sequence[str] | None
) -> Scores:
    cases, examples, removal = cases_of(subject), subject.examples, explanation.removal
    require(len(explanation.sets) == len(cases), f"{type(explainer).__name__}.explain must give one set per input.")
    sets, figures, columns = [], [], []
    with progress("Scoring the sets", len(cases)) as advance:
        for case, claimed, row in zip(cases, explanation.sets, subject.explained, strict=True):
            found, after = verified(case, claimed, removal)
            own = search_figures(case, found, after)
            if found.positions:
                own |= against_top_k(case, found.positions, explainer, settings.replacement, gold_words(examples, row))
            if found.graphs and "diagnostics" in (extras or ()):
                own |= diagnose(case, found.graphs, explainer)
            sets.append(found)
            figures.append(own)
            columns.append(describe(case, found, after) if extras is not None else {})
            advance(1)

    scores = Scores(protocol={"removal": removal, "max_queries": explanation.max_queries}, explained=len(cases))
    _add_means(scores, _of_subject(examples), settings.resamples)
    _add_means(scores, figures, settings.resamples, always=[*CONTRASTED, "replacement_rank"])
    if sets[0].graphs and "stability" in (extras or ()):
        _add_means(scores, stability(cases, sets[: settings.stability_inputs], explainer), settings.resamples)

    def by_test_row(rows: Sequence[Row], name: str, missing: Any) -> list[Any]:
        known = dict(zip(subject.explained.tolist(), rows, strict=True))
        return [known.get(row, {}).get(name, missing) for row in range(len(examples))]

    scores.per_example = {name: np.array(by_test_row(figures, name, np.nan), dtype=float) for name in _names(figures)}
    scores.explanation = {name: by_test_row(columns, name, None) for name in columns[0]}
    scores.details = scores.protocol | {
        "statuses": dict(Counter(own.status for own in sets)),
        "budgets": dict(Counter(budget for own in sets for budget in sorted(own.budgets))),
        "reproducible": not any("max_seconds" in own.budgets for own in sets),
    }
    if not scores.details["reproducible"]:
        scores.details["notices"] = [NOT_REPRODUCIBLE]
        warn(NOT_REPRODUCIBLE)
    return scores


def verified(case: Case, found: TokenSet, removal: str) -> tuple[TokenSet, Outcome | None]:
    """Run each claimed set again, taking nothing from the search. One that does not flip the prediction is dropped."""
    if found.positions is None:
        return found, None
    claimed = [own for own in (found.positions, *found.alternatives) if own and set(own) <= set(case.removable)]
    outcomes = zip(claimed, case.run(claimed, removal) if claimed else [], strict=True)
    flipping = {positions: after for positions, after in outcomes if after.prediction != case.prediction}
    if found.positions not in flipping:
        return replace(found, positions=None, alternatives=[], status="not_confirmed"), None
    return replace(found, alternatives=list(flipping)[1:]), flipping[found.positions]


def search_figures(case: Case, found: TokenSet, after: Outcome | None) -> Row:
    figures: Row = {
        "found_rate": after is not None,
        "set_size": len(found.positions) if found.positions else np.nan,
        "queries": found.queries,
        "forward_passes": found.queries + found.other_passes,
    }
    if after is not None:
        figures["relative_size"] = figures["set_size"] / len(case.removable)
        figures["probability_drop"] = case.intact.probability - after.probability
        if isinstance(case, RecommendationCase):
            figures["replacement_rank"] = case.place_of(after.prediction)
            figures["replacement_top_5"] = figures["replacement_rank"] <= 5
    return figures


def describe(case: Case, found: TokenSet, after: Outcome | None) -> Row:
    """Return the columns that hold the explanation itself."""
    return {
        "tokens": case.tokens,
        "token_labels": case.labels,
        "token_spans": [span for own in case.inputs.texts.spans for span in own.tolist()],
        "removable": list(case.removable),
        "target": case.target,
        "positions": found.positions and list(found.positions),
        "alternatives": [list(own) for own in found.alternatives],
        "status": found.status,
        "budgets": sorted(found.budgets),
        "new_prediction": after and case.class_names[after.prediction],
        "gap_before": case.intact.gap,
        "gap_after": after and after.gap,
        "seconds": found.seconds,
        "graph_positions": [list(graph.positions) for graph in found.graphs],
        "graph_marks": [["".join(map(str, row)) for row in graph.marks.tolist()] for graph in found.graphs],
        "ci_tests": [graph.tests for graph in found.graphs],
    }


def contrast(scores: Scores, controls: dict[str, Scores], resamples: int) -> None:
    """Add the paired differences from each control: over all inputs, and for the size over those that both solved."""
    explained = np.isfinite(scores.per_example["queries"])
    weights = bootstrap_weights(int(explained.sum()), resamples)
    scores.details["contrasts"] = {control: {} for control in controls}
    scores.details["control_limits"] = {control: own.details for control, own in controls.items()}
    for control, other in controls.items():
        for name in CONTRASTED:
            first, second = (own.per_example[name][explained] for own in (scores, other))
            metric, p_value = paired_difference(key := f"{name}_over_{control}", first, second, weights)
            scores.details["contrasts"][control][name] = {"difference": metric.to_json(), "p_value": p_value}
            if key in CONTRASTS:
                scores.metrics[key] = metric
    for other in controls.values():  # tables expect the same metrics of all
        other.metrics = {name: other.metrics.get(name) or undefined(name, "not measured") for name in scores.metrics}


def _of_subject(examples: Any) -> list[Row]:
    if "popularity_rank" in examples:
        ranks = zip(examples["rank"], examples["popularity_rank"], strict=True)
        return [{"recall_at_10": own <= TOP, "popularity_recall_at_10": popular <= TOP} for own, popular in ranks]
    correct = np.where(examples["label"].isna(), np.nan, examples["label"] == examples["prediction"])
    return [{"accuracy": own} for own in correct]


def _names(rows: Sequence[Row], always: Iterable[str] = ()) -> list[str]:
    present = set(always).union(*rows)
    return [name for name in SEARCH | EQUAL_SIZE | DIAGNOSTICS | STABILITY if name in present]


def _add_means(scores: Scores, rows: Sequence[Row], resamples: int, always: Iterable[str] = ()) -> None:
    names = _names(rows, always)
    # The subject's one or two figures cover all test rows, for which the weights would take much memory.
    weights = bootstrap_weights(len(rows), resamples) if len(names) > 2 else resamples
    for name in names:
        values = np.array([row.get(name, np.nan) for row in rows], dtype=float)
        scores.metrics[name] = mean_where_defined(name, values, weights, WHY_UNDEFINED.get(name, "no input has one"))
