"""Explained inputs with their sets. Every input counts, with or without a set."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from benchmark.errors import require
from benchmark.evaluator.bootstrap import Weights, bootstrap_weights
from benchmark.evaluator.explained import Explained
from benchmark.evaluator.metric import Definition
from benchmark.evaluator.scores import Scores
from benchmark.evaluator.settings import EvaluatorSettings
from benchmark.kinds.token_sets.assumptions import diagnose
from benchmark.kinds.token_sets.equal_size import against_top_k, gold_words
from benchmark.kinds.token_sets.explanation import TokenSet, TokenSets
from benchmark.kinds.token_sets.stability import stability
from benchmark.progress import progress, warn
from benchmark.tasks.classification.cases import Case, Outcome, cases_of
from benchmark.tasks.recommendation.cases import RecommendationCase

Row = dict[str, Any]
NOT_REPRODUCIBLE = "A time limit ended some searches, so another run may give other results."


class Search(NamedTuple):
    case: Any
    found: TokenSet
    after: Outcome | None
    """The model's output with the set removed, or None if no set flips the prediction."""


class ExplainedSets(Explained):
    """What a metric of token sets is given. `searches` has a `Search` for each explained input.

    A search has the input as `case`, the `TokenSet` as `found`, and as `after` the model's output without that set, or
    None if no set flips the prediction.
    """

    no_value = "no input has one"

    def __init__(
        self,
        subject: Any,
        explainer: Any,
        explanation: TokenSets,
        settings: EvaluatorSettings,
        extras: Sequence[str] | None = (),
    ) -> None:
        super().__init__(subject, explainer, explanation, settings, extras)
        cases, self.rows = cases_of(subject), subject.explained
        require(len(explanation.sets) == len(cases), f"{type(explainer).__name__}.explain must give one set per input.")
        self.recommends = isinstance(cases[0], RecommendationCase)
        self.searches: list[Search] = []
        self.against_top_k: list[Row] = []
        self.diagnostics: list[Row] = []
        with progress("Scoring the sets", len(cases)) as advance:
            for case, claimed, row in zip(cases, explanation.sets, self.rows, strict=True):
                found, after = verified(case, claimed, explanation.removal)
                gold, diagnoses = gold_words(subject.examples, row), found.graphs and "diagnostics" in self.extras
                self.searches.append(Search(case, found, after))
                self.against_top_k.append(
                    against_top_k(case, found.positions, explainer, settings.replacement, gold)
                    if found.positions
                    else {}
                )
                self.diagnostics.append(diagnose(case, found.graphs, explainer) if diagnoses else {})
                advance(1)

    @cached_property
    def stability(self) -> list[Row]:
        cases, sets, _ = zip(*self.searches, strict=True)
        is_asked = sets[0].graphs and "stability" in self.extras
        return stability(cases, sets[: self.settings.stability_inputs], self.explainer) if is_asked else []

    @cached_property
    def stability_weights(self) -> Weights:
        return bootstrap_weights(len(self.stability), self.settings.resamples)

    def score(self, definitions: Mapping[str, Definition]) -> Scores:
        sets = [search.found for search in self.searches]
        self.scores.explained = len(sets)
        self.scores.protocol = {"removal": self.explanation.removal, "max_queries": self.explanation.max_queries}
        self.scores.details |= self.scores.protocol | {
            "statuses": dict(Counter(found.status for found in sets)),
            "budgets": dict(Counter(budget for found in sets for budget in sorted(found.budgets))),
            "reproducible": not any("max_seconds" in found.budgets for found in sets),
        }
        if not self.scores.details["reproducible"]:
            warn(NOT_REPRODUCIBLE)
        return super().score(definitions)

    def describe(self) -> None:
        columns = dict(zip(self.rows.tolist(), (describe(*search) for search in self.searches), strict=True))
        by_row = [columns.get(row, {}) for row in range(len(self.subject.examples))]
        self.scores.explanation = {name: [row.get(name) for row in by_row] for name in columns[self.rows[0]]}


def verified(case: Case, found: TokenSet, removal: str) -> tuple[TokenSet, Outcome | None]:
    """Run each claimed set again, taking nothing from the search. One that does not flip the prediction is dropped."""
    if found.positions is None:
        return found, None
    claimed = [
        chosen for chosen in (found.positions, *found.alternatives) if chosen and set(chosen) <= set(case.removable)
    ]
    outcomes = zip(claimed, case.run(claimed, removal) if claimed else [], strict=True)
    flipping = {positions: after for positions, after in outcomes if after.prediction != case.prediction}
    if found.positions not in flipping:
        return replace(found, positions=None, alternatives=[], status="not_confirmed"), None
    return replace(found, alternatives=list(flipping)[1:]), flipping[found.positions]


def describe(case: Case, found: TokenSet, after: Outcome | None) -> Row:
    """Return the columns that hold the explanation itself."""
    return {
        "tokens": case.tokens,
        "token_labels": case.labels,
        "token_spans": [span for spans in case.inputs.texts.spans for span in spans.tolist()],
        "removable": list(case.removable),
        "target": case.target,
        "positions": found.positions and list(found.positions),
        "alternatives": [list(positions) for positions in found.alternatives],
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
