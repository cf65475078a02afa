"""The metrics of token sets.

An input with no set stays in every denominator. The evaluator runs each set again, and one that does not flip the
prediction is a failure. Means over solved inputs are not ranked, since solving only the easy ones would win. A set is
chosen for flipping, which favours it over the top k tokens on comprehensiveness.

The extra `diagnostics` adds the figures on a graph's assumptions. The extra `stability` adds Jaccard overlaps with the
default graph under ten changes.
"""

from __future__ import annotations

from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmark.evaluator.bootstrap import bootstrap_weights, mean_where_defined
from benchmark.evaluator.catalogue import built_in, catalogue_of
from benchmark.evaluator.evaluator import UNLABELLED
from benchmark.evaluator.metric import POSITIVE, SIGNED, UNBOUNDED, Metric, NotMeasuredError
from benchmark.evaluator.paired import paired_difference
from benchmark.evaluator.scores import Scores

if TYPE_CHECKING:
    from benchmark.kinds.token_sets.explained import ExplainedSets

DEFINITIONS = catalogue_of("token_sets")
metric = partial(built_in("token_sets", "inputs"), across_models=False)
count = partial(metric, better="lower", bounds=POSITIVE)
fact = partial(metric, ours=True, ranked=False)
TOP = 10
CONTRASTED = ("found_rate", "set_size", "queries")
CHANGES = {
    "alpha_low": "alpha 0.001",
    "alpha_high": "alpha 0.05",
    "n_eff": "the head's width as n_eff",
    "head": "another head",
    "layer": "the layer below",
    "schedule": "the other schedule",
    "numbering": "a random numbering",
    "noise_low": "noise of 1% on the attention",
    "noise_high": "noise of 5% on the attention",
    "edit": "one token swapped",
}
OVERLAPS = {"skeleton": "edges", "neighbours": "the target's neighbours", "set": "the sets found"}
Figures = list[float | None]


@metric("accuracy", label="Accuracy", better="higher", of_subject=True)
def accuracy(sets: ExplainedSets) -> Metric | None:
    """The classifier against the gold labels."""
    if sets.recommends:
        return None
    labels, predictions = sets.subject.examples["label"], sets.subject.examples["prediction"]
    return sets.mean_over_all_rows("accuracy", np.where(labels.isna(), np.nan, labels == predictions), UNLABELLED)


@metric("recall_at_10", label="Recall@10", better="higher", of_subject=True)
def recall_at_10(sets: ExplainedSets) -> Metric | None:
    """Held-out movies in the top 10 of all unseen."""
    return _recall("recall_at_10", sets, "rank")


@metric("popularity_recall_at_10", label="Recall@10 of popularity", better="higher", of_subject=True)
def popularity_recall_at_10(sets: ExplainedSets) -> Metric | None:
    """The same for the most rated movies."""
    return _recall("popularity_recall_at_10", sets, "popularity_rank")


@metric("found_rate", label="Found", better="higher", headline=True)
def found_rate(sets: ExplainedSets) -> Figures:
    """Inputs with a set whose removal flips the prediction."""
    return [search.after is not None for search in sets.searches]


@count("set_size", label="Set size", headline=True, ranked=False)
def set_size(sets: ExplainedSets) -> Figures:
    """Tokens in a set, where one was found."""
    return [len(found.positions) if found.positions else None for _, found, _ in sets.searches]


@count("replacement_rank", label="Replacement rank", headline=True, ranked=False)
def replacement_rank(sets: ExplainedSets) -> Figures:
    """The new top movie's place before; 2 is best."""
    if not sets.recommends or not any(found_rate(sets)):
        raise NotMeasuredError("no set was found, or the model is no recommender")
    return [after and case.place_of(after.prediction) for case, _, after in sets.searches]


@count("queries", label="Queries", ours=True, headline=True)
def queries(sets: ExplainedSets) -> Figures:
    """Sets tried for an input, solved or not."""
    return [found.queries for _, found, _ in sets.searches]


@count("forward_passes", label="Passes", ours=True, headline=True)
def forward_passes(sets: ExplainedSets) -> Figures:
    """Queries, and the passes for the attention or the ranking."""
    return [found.queries + found.other_passes for _, found, _ in sets.searches]


@fact("replacement_top_5", label="Replacement in top 5", better="higher")
def replacement_top_5(sets: ExplainedSets) -> Figures | None:
    """New top movies that were in the top 5 before."""
    if not sets.recommends:
        return None
    return _if_any([after and case.place_of(after.prediction) <= 5 for case, _, after in sets.searches])


@fact("relative_size", label="Relative size", better="lower")
def relative_size(sets: ExplainedSets) -> Figures | None:
    """Set size as a share of the removable tokens."""
    return _if_any([after and len(found.positions or ()) / len(case.removable) for case, found, after in sets.searches])


@fact("probability_drop", label="Probability drop", better="higher", bounds=SIGNED)
def probability_drop(sets: ExplainedSets) -> Figures | None:
    """What the original prediction loses with the set."""
    return _if_any([after and case.intact.probability - after.probability for case, _, after in sets.searches])


SEARCH = dict(DEFINITIONS)


def at_equal_size(name: str, label: str, short: str, better: str, meaning: str, bounds: Any, headline: bool) -> None:
    """Define a figure of the set, the same of as many top-ranked tokens, and their difference."""
    for key, options in {
        name: {"label": label, "better": better, "meaning": meaning, "bounds": bounds},
        f"top_k_{name}": {
            "label": f"{short} of top k",
            "better": "neither",
            "meaning": "The same for as many top-ranked tokens.",
            "bounds": bounds,
        },
        f"{name}_over_top_k": {
            "label": f"{short} less top k's",
            "better": better,
            "meaning": "Paired by input.",
            "bounds": UNBOUNDED,
            "headline": headline,
        },
    }.items():
        fact(key, **options)(partial(against_top_k, name=key))


def against_top_k(sets: ExplainedSets, name: str) -> Figures | None:
    return _if_any([figures.get(name) for figures in sets.against_top_k])


at_equal_size(
    "comprehensiveness", "Comprehensiveness", "Comp.", "higher", "Probability lost by masking the set.", SIGNED, True
)
at_equal_size(
    "sufficiency", "Sufficiency", "Suff.", "lower", "Probability lost by keeping only the set.", SIGNED, False
)
at_equal_size("rationale_f1", "Rationale F1", "F1", "higher", "The set's words against the gold words.", (0, 1), False)
EQUAL_SIZE = {name: definition for name, definition in DEFINITIONS.items() if name not in SEARCH}


def over_control(scores: Scores, controls: dict[str, Scores], name: str, control: str) -> Metric | None:
    return paired_with(scores, controls[control], name, f"{name}_over_{control}")[0] if control in controls else None


def paired_with(scores: Scores, control: Scores, name: str, key: str) -> tuple[Metric, float | None]:
    """Return the mean difference and its p-value: over all inputs, and for the size over those that both solved."""
    explained = np.isfinite(scores.per_example["queries"])
    weights = bootstrap_weights(int(explained.sum()), len(scores.metrics["queries"].resamples))
    return paired_difference(key, scores.per_example[name][explained], control.per_example[name][explained], weights)


for control_name, name in product(("exhaustive_search", "shuffled_graph"), CONTRASTED):
    fact(
        f"{name}_over_{control_name}",
        label=f"{SEARCH[name].label} less {control_name}'s",
        better=SEARCH[name].better,
        meaning="Paired.",
        bounds=UNBOUNDED,
        against_controls=True,
        of_two_rates=name == "found_rate",
    )(partial(over_control, name=name, control=control_name))


def diagnostic(sets: ExplainedSets, name: str) -> Figures | None:
    values = _if_any([figures.get(name) for figures in sets.diagnostics])
    if values and name == "recovered_share" and not sets.recommends:
        raise NotMeasuredError("unverified: a classifier predicts no tokens, and reads only the target's output")
    return values


# Of the assumptions behind a graph; `assumptions.diagnose` takes them together. A label, direction, bounds and meaning.
_DIAGNOSTICS = {
    "value_correlation": ("Value correlation", "lower", (0, 1), "Mean |correlation| of two rows of V; 0 is assumed."),
    "value_graph_overlap": ("Overlap with A·S·Aᵀ", "higher", (0, 1), "Edges shared with the graph that allows for it."),
    "value_kurtosis": ("Excess kurtosis", "neither", UNBOUNDED, "Of the rows of V; a Gaussian has 0."),
    "recovered_share": ("Inputs recovered", "higher", (0, 1), "Last-layer outputs that predict their own input."),
    "ambiguous_triples": ("Ambiguous triples", "lower", (0, 1), "Colliders that another separating set would undo."),
    "cyclic_edges": ("Edges on cycles", "lower", POSITIVE, "Directed edges on a directed cycle."),
    "almost_cycles": ("Almost cycles", "lower", POSITIVE, "↔ edges beside a directed path."),
    "close_tests": ("Close tests", "lower", (0, 1), "Tests whose p-value is within a factor of 2 of alpha."),
    "log_condition": ("log₁₀ condition", "lower", UNBOUNDED, "Of the correlation matrix."),
    "bidirected_share": ("↔ edges", "neither", (0, 1), "Edges that are put down to hidden causes."),
    "reachable_share": ("Reachable", "neither", (0, 1), "Tokens that the graph lets influence the target."),
    "sink_share": ("First position", "neither", (0, 1), "The attention that goes to the first position."),
}
for name, (label, better, bounds, meaning) in _DIAGNOSTICS.items():
    fact(name, label=label, better=better, bounds=bounds, meaning=meaning)(partial(diagnostic, name=name))
DIAGNOSTICS = {name: DEFINITIONS[name] for name in _DIAGNOSTICS}


def stability(sets: ExplainedSets, name: str) -> Metric | None:
    if (values := _if_any([overlaps.get(name) for overlaps in sets.stability])) is None:
        return None
    return mean_where_defined(name, np.array(values, dtype=float), sets.stability_weights, sets.no_value)


for (change, how), (overlap, what) in product(CHANGES.items(), OVERLAPS.items()):
    name = f"{overlap}_overlap_{change}"
    fact(name, label=f"{overlap.title()} overlap, {change}", better="higher", meaning=f"Of {what}, with {how}.")(
        partial(stability, name=name)
    )


def _if_any(values: Figures) -> Figures | None:
    """A figure that no input has is left out of the result."""
    return values if any(value is not None for value in values) else None


def _recall(name: str, sets: ExplainedSets, rank: str) -> Metric | None:
    if not sets.recommends:
        return None
    return sets.mean_over_all_rows(name, (sets.subject.examples[rank] <= TOP).to_numpy(dtype=float), sets.no_value)
