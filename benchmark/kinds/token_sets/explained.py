"""`ExplainedSets`, which a metric of token sets is given. It verifies each set, and compares it with top tokens."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from benchmark.errors import require
from benchmark.evaluator.bootstrap import Weights, bootstrap_weights
from benchmark.evaluator.explained import Explained
from benchmark.kinds.token_sets import TokenSetSettings
from benchmark.kinds.token_sets.explanation import TokenSet, TokenSets
from benchmark.kinds.token_sets.graphs import diagnose, stability
from benchmark.models.words import overlapping, words_of
from benchmark.progress import progress, warn
from benchmark.tasks.classification.cases import Case, Outcome, Positions, cases_of
from benchmark.tasks.recommendation.subject import RecommendationCase

Row = dict[str, Any]
NOT_REPRODUCIBLE = "A time limit ended some searches, so another run may give other results."


class Search(NamedTuple):
    """One input, with the verified outcome of its search."""

    case: Any
    found: TokenSet
    after: Outcome | None
    """The model's output with the set removed, or None if no set flips the prediction."""


class ExplainedSets(Explained):
    """What a metric of token sets is given. Every explained input counts, with or without a set.

    Attributes:
        searches: A `Search` for each explained input. It has the input as `case`, the `TokenSet` as `found`, and as
            `after` the model's output without that set, or None if no set flips the prediction.
        recommends: Whether the model is a recommender.
    """

    explanation: TokenSets
    settings: TokenSetSettings

    explanation_type = TokenSets
    no_value = "no input has one"

    def __post_init__(self) -> None:
        super().__post_init__()
        cases, claims = cases_of(self.subject), self.explanation.sets
        require(len(claims) == len(cases), f"{type(self.explainer).__name__}.explain must give one set per input.")
        self.rows = self.subject.explained
        self.recommends = isinstance(cases[0], RecommendationCase)
        self.searches: list[Search] = []
        self.against_top_k: list[Row] = []
        self.diagnostics: list[Row] = []
        with progress("Scoring the sets", len(cases)) as advance:
            for case, claimed, row in zip(cases, claims, self.rows, strict=True):
                self._add_search(case, claimed, row)
                advance(1)

    def _add_search(self, case: Case, claimed: TokenSet, row: int) -> None:
        """Verify the set of one test row, and make all measurements of it that run the model."""
        found, after = verified(case, claimed, self.explanation.removal)
        compared, diagnosed = {}, {}
        if found.positions:
            rationale = rationale_of(self.subject.examples, row)
            compared = against_top_k(case, found.positions, self.explainer, self.settings.replacement, rationale)
        if found.graphs and "diagnostics" in self.extras:
            diagnosed = diagnose(case, found.graphs, self.explainer)
        self.searches.append(Search(case, found, after))
        self.against_top_k.append(compared)
        self.diagnostics.append(diagnosed)

    @cached_property
    def stability(self) -> list[Row]:
        """The overlaps under each change for the first inputs, or nothing without graphs or that extra."""
        cases, sets, _ = zip(*self.searches, strict=True)
        is_asked = sets[0].graphs and "stability" in self.extras
        return stability(cases, sets[: self.settings.stability_inputs], self.explainer) if is_asked else []

    @cached_property
    def stability_weights(self) -> Weights:
        """The bootstrap's weights over the inputs of `stability`."""
        return bootstrap_weights(len(self.stability), self.settings.resamples)

    def summarise(self) -> None:
        """Record the search's limits, and count how its runs ended."""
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

    def describe(self) -> None:
        """Record each explained input's set, with its tokens and its graphs."""
        columns = dict(zip(self.rows.tolist(), (_columns(*search) for search in self.searches), strict=True))
        by_row = [columns.get(row, {}) for row in range(len(self.subject.examples))]
        self.scores.explanation = {name: [row.get(name) for row in by_row] for name in columns[self.rows[0]]}


def verified(case: Case, found: TokenSet, removal: str) -> tuple[TokenSet, Outcome | None]:
    """Run each claimed set again, and return the outcome with only those that flip, and the model's new output.

    Nothing is taken from the search's own passes. If the main set does not flip the prediction, the search has failed.
    """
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


def _columns(case: Case, found: TokenSet, after: Outcome | None) -> Row:
    """Return one input's columns of `examples.parquet`, which hold the explanation itself."""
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


class Rationale(NamedTuple):
    """A text, and the character spans that its gold rationale marks."""

    text: str
    spans: Sequence[Sequence[int]]


def rationale_of(examples: pd.DataFrame, row: int) -> Rationale | None:
    """Return the gold rationale of one row of the examples, or None if it has none."""
    spans = examples["evidence"].iloc[row] if "evidence" in examples else ()
    return Rationale(examples["text"].iloc[row], spans) if len(spans) else None


def against_top_k(
    case: Case, positions: Positions, explainer: Any, replacement: str, rationale: Rationale | None
) -> dict[str, float]:
    """Score a set and as many of the explainer's top-ranked tokens, and return both with their differences.

    A set is chosen because it flips the prediction, so comprehensiveness favours it by construction.
    """
    top_k = tuple(sorted(explainer.rank(case)[0][: len(positions)]))
    of_set, of_top_k = (_score_set(case, chosen, replacement, rationale) for chosen in (positions, top_k))
    differences = {f"{name}_over_top_k": of_set[name] - of_top_k[name] for name in of_set}
    return of_set | {f"top_k_{name}": value for name, value in of_top_k.items()} | differences


def _score_set(case: Case, chosen: Positions, replacement: str, rationale: Rationale | None) -> dict[str, float]:
    """Return the comprehensiveness and sufficiency of the `chosen` tokens, and their F1 against a rationale."""
    rest = tuple(position for position in case.removable if position not in chosen)
    without, alone = case.outcomes([chosen, rest], replacement)
    before = case.intact.probability
    values = {"comprehensiveness": before - without.probability, "sufficiency": before - alone.probability}
    if rationale:
        texts = case.inputs.texts
        words = words_of(rationale.text, texts.spans[0], texts.content[0].numpy())
        is_gold = overlapping(words.spans, rationale.spans)
        picked = words.of(chosen)
        if is_gold.any():  # shortening a text may cut them all off
            values["rationale_f1"] = 2 * is_gold[picked].sum() / (len(picked) + is_gold.sum())
    return values
