"""The metrics of token sets.

An input with no set stays in every denominator. Each set is run again, and one that does not flip the
prediction is a failure. Means over solved inputs are not ranked, since solving only the easy ones would win. A set is
chosen for flipping, which favours it over the top k tokens on comprehensiveness.

The extra `diagnostics` adds the metrics of a graph's assumptions. The extra `stability` adds Jaccard overlaps with the
default graph under ten changes.
"""

from __future__ import annotations

from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from benchmark.evaluator.bootstrap import bootstrap_weights, mean_where_defined, paired_difference
from benchmark.evaluator.catalogue import built_in_metric, catalogue_of
from benchmark.evaluator.metric import POSITIVE, SIGNED, UNBOUNDED, UNLABELLED, Metric, NotMeasuredError, Scores

if TYPE_CHECKING:
    from benchmark.kinds.token_sets.explained import ExplainedSets

DEFINITIONS = catalogue_of("token_sets")
metric = partial(built_in_metric("token_sets", "inputs"), across_models=False)
count = partial(metric, better="lower", bounds=POSITIVE)
unranked = partial(metric, ours=True, ranked=False)
TOP = 10
CONTRASTED = ("found_rate", "set_size", "queries")  # the metrics that are compared with the controls
# The changes of the extra `stability`, and what is compared under each.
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
ByInput = list[float | None]


@metric("accuracy", label="Accuracy", better="higher", of_subject=True)
def accuracy(sets: ExplainedSets) -> Metric | None:
    """Share of all test texts that the classifier labels correctly."""
    if sets.recommends:
        return None
    labels, predictions = sets.subject.examples["label"], sets.subject.examples["prediction"]
    return sets.mean_over_all_rows("accuracy", np.where(labels.isna(), np.nan, labels == predictions), UNLABELLED)


@metric("recall_at_10", label="Recall@10", better="higher", of_subject=True)
def recall_at_10(sets: ExplainedSets) -> Metric | None:
    """Share of held-out movies that the model ranks in the top 10 of all unseen ones."""
    return _recall("recall_at_10", sets, "rank")


@metric("popularity_recall_at_10", label="Recall@10 of popularity", better="higher", of_subject=True)
def popularity_recall_at_10(sets: ExplainedSets) -> Metric | None:
    """Recall@10 of recommending the most rated movies to everyone."""
    return _recall("popularity_recall_at_10", sets, "popularity_rank")


@metric("found_rate", label="Found", better="higher", headline=True)
def found_rate(sets: ExplainedSets) -> ByInput:
    """Share of inputs for which the search finds a set whose removal flips the prediction."""
    return [search.after is not None for search in sets.searches]


@count("set_size", label="Set size", headline=True, ranked=False)
def set_size(sets: ExplainedSets) -> ByInput:
    """Number of tokens in a set, where one was found."""
    return [len(found.positions) if found.positions else None for _, found, _ in sets.searches]


@count("replacement_rank", label="Replacement rank", headline=True, ranked=False)
def replacement_rank(sets: ExplainedSets) -> ByInput:
    """Rank that the new top movie had before the set was removed; 2 is best."""
    if not sets.recommends or not any(found_rate(sets)):
        raise NotMeasuredError("no set was found, or the model is no recommender")
    return [after and case.place_of(after.prediction) for case, _, after in sets.searches]


@count("queries", label="Queries", ours=True, headline=True)
def queries(sets: ExplainedSets) -> ByInput:
    """Number of sets that are tried for an input, whether or not it is solved."""
    return [found.queries for _, found, _ in sets.searches]


@count("forward_passes", label="Passes", ours=True, headline=True)
def forward_passes(sets: ExplainedSets) -> ByInput:
    """Queries for an input, plus the passes that get the attention or the ranking."""
    return [found.queries + found.other_passes for _, found, _ in sets.searches]


@unranked("replacement_top_5", label="Replacement in top 5", better="higher")
def replacement_top_5(sets: ExplainedSets) -> ByInput | None:
    """Share of new top movies that were in the top 5 before the set was removed."""
    if not sets.recommends:
        return None
    return _unless_empty([after and case.place_of(after.prediction) <= 5 for case, _, after in sets.searches])


@unranked("relative_size", label="Relative size", better="lower")
def relative_size(sets: ExplainedSets) -> ByInput | None:
    """Set size as a share of the removable tokens."""
    return _unless_empty(
        [after and len(found.positions or ()) / len(case.removable) for case, found, after in sets.searches]
    )


@unranked("probability_drop", label="Probability drop", better="higher", bounds=SIGNED)
def probability_drop(sets: ExplainedSets) -> ByInput | None:
    """Probability that the original prediction loses when the set is removed."""
    return _unless_empty([after and case.intact.probability - after.probability for case, _, after in sets.searches])


SEARCH = dict(DEFINITIONS)  # the metrics above, which describe the search itself


def against_top_k(sets: ExplainedSets, name: str) -> ByInput | None:
    """Return each input's value of one of the metrics that `define_at_equal_size` defines."""
    return _unless_empty([values.get(name) for values in sets.against_top_k])


def define_at_equal_size(
    name: str, *, label: str, short: str, better: str, meaning: str, bounds: tuple[float, float], headline: bool = False
) -> None:
    """Define a metric of the set, the same for as many top-ranked tokens, and their difference, labelled by `short`."""
    unranked(name, label=label, better=better, meaning=meaning, bounds=bounds)(partial(against_top_k, name=name))
    unranked(
        f"top_k_{name}",
        label=f"{short} of top k",
        better="neither",
        meaning=f"{label} of as many top-ranked tokens as the set has.",
        bounds=bounds,
    )(partial(against_top_k, name=f"top_k_{name}"))
    unranked(
        f"{name}_over_top_k",
        label=f"{short} less top k's",
        better=better,
        meaning=f"{label} of the set minus that of as many top-ranked tokens, paired by input.",
        bounds=UNBOUNDED,
        headline=headline,
    )(partial(against_top_k, name=f"{name}_over_top_k"))


define_at_equal_size(
    "comprehensiveness",
    label="Comprehensiveness",
    short="Comp.",
    better="higher",
    meaning="Probability that the prediction loses when the set is masked.",
    bounds=SIGNED,
    headline=True,
)
define_at_equal_size(
    "sufficiency",
    label="Sufficiency",
    short="Suff.",
    better="lower",
    meaning="Probability that the prediction loses when only the set is kept.",
    bounds=SIGNED,
)
define_at_equal_size(
    "rationale_f1",
    label="Rationale F1",
    short="F1",
    better="higher",
    meaning="F1 of the set's words against the gold rationale.",
    bounds=(0, 1),
)
EQUAL_SIZE = {name: definition for name, definition in DEFINITIONS.items() if name not in SEARCH}


def over_control(scores: Scores, controls: dict[str, Scores], name: str, control: str) -> Metric | None:
    """Return the method's metric `name` minus that of one `control`, or None if that control did not run."""
    return paired_with(scores, controls[control], name, f"{name}_over_{control}")[0] if control in controls else None


def paired_with(scores: Scores, control: Scores, name: str, key: str) -> tuple[Metric, float | None]:
    """Return the metric `name` minus the control's, as the metric `key`, and its p-value.

    It is a mean over all explained inputs, or for the set size over those that both solved.
    """
    explained = np.isfinite(scores.per_example["queries"])
    weights = bootstrap_weights(int(explained.sum()), len(scores.metrics["queries"].resamples))
    return paired_difference(key, scores.per_example[name][explained], control.per_example[name][explained], weights)


for control_name, name in product(("exhaustive_search", "shuffled_graph"), CONTRASTED):
    unranked(
        f"{name}_over_{control_name}",
        label=f"{SEARCH[name].label} less {control_name}'s",
        better=SEARCH[name].better,
        meaning=f"{SEARCH[name].label}: the method's minus that of {control_name}, paired by input.",
        bounds=UNBOUNDED,
        against_controls=True,
        of_two_rates=name == "found_rate",
    )(partial(over_control, name=name, control=control_name))


_BEFORE_DIAGNOSTICS = set(DEFINITIONS)


@unranked("value_correlation", label="Value correlation", better="lower")
def value_correlation(sets: ExplainedSets) -> ByInput | None:
    """Mean absolute correlation of two tokens' value vectors. ABCD assumes 0."""
    return _diagnostic("value_correlation", sets)


@unranked("value_graph_overlap", label="Overlap with A·S·Aᵀ", better="higher")
def value_graph_overlap(sets: ExplainedSets) -> ByInput | None:
    """Jaccard overlap of the edges with those of a graph that allows for correlated values."""
    return _diagnostic("value_graph_overlap", sets)


@unranked("value_kurtosis", label="Excess kurtosis", better="neither", bounds=UNBOUNDED)
def value_kurtosis(sets: ExplainedSets) -> ByInput | None:
    """Kurtosis of the value vectors, minus a Gaussian's."""
    return _diagnostic("value_kurtosis", sets)


@unranked("recovered_share", label="Inputs recovered", better="higher")
def recovered_share(sets: ExplainedSets) -> ByInput | None:
    """Share of the last layer's outputs that predict their own input token."""
    shares = _diagnostic("recovered_share", sets)
    if shares and not sets.recommends:
        raise NotMeasuredError("unverified: a classifier predicts no tokens, and reads only the target's output")
    return shares


@unranked("ambiguous_triples", label="Ambiguous triples", better="lower")
def ambiguous_triples(sets: ExplainedSets) -> ByInput | None:
    """Share of unshielded triples that another separating set would orient differently."""
    return _diagnostic("ambiguous_triples", sets)


@unranked("cyclic_edges", label="Edges on cycles", better="lower", bounds=POSITIVE)
def cyclic_edges(sets: ExplainedSets) -> ByInput | None:
    """Number of directed edges that lie on a directed cycle."""
    return _diagnostic("cyclic_edges", sets)


@unranked("almost_cycles", label="Almost cycles", better="lower", bounds=POSITIVE)
def almost_cycles(sets: ExplainedSets) -> ByInput | None:
    """Number of ↔ edges whose ends a directed path also joins."""
    return _diagnostic("almost_cycles", sets)


@unranked("close_tests", label="Close tests", better="lower")
def close_tests(sets: ExplainedSets) -> ByInput | None:
    """Share of tests whose p-value is within a factor of 2 of alpha."""
    return _diagnostic("close_tests", sets)


@unranked("log_condition", label="log₁₀ condition", better="lower", bounds=UNBOUNDED)
def log_condition(sets: ExplainedSets) -> ByInput | None:
    """Log of the correlation matrix's condition number."""
    return _diagnostic("log_condition", sets)


@unranked("bidirected_share", label="↔ edges", better="neither")
def bidirected_share(sets: ExplainedSets) -> ByInput | None:
    """Share of edges that are put down to hidden common causes."""
    return _diagnostic("bidirected_share", sets)


@unranked("reachable_share", label="Reachable", better="neither")
def reachable_share(sets: ExplainedSets) -> ByInput | None:
    """Share of tokens that the graph lets influence the target."""
    return _diagnostic("reachable_share", sets)


@unranked("sink_share", label="First position", better="neither")
def sink_share(sets: ExplainedSets) -> ByInput | None:
    """Share of the attention that goes to the first position."""
    return _diagnostic("sink_share", sets)


# The metrics of the extra `diagnostics`, which check the assumptions behind a causal graph.
DIAGNOSTICS = {name: definition for name, definition in DEFINITIONS.items() if name not in _BEFORE_DIAGNOSTICS}


def stability(sets: ExplainedSets, name: str) -> Metric | None:
    """Return the mean of one overlap, over the inputs on which stability was measured."""
    values = _unless_empty([overlaps.get(name) for overlaps in sets.stability])
    if values is None:
        return None
    return mean_where_defined(name, np.array(values, dtype=float), sets.stability_weights, sets.no_value)


for (change, how), (overlap, what) in product(CHANGES.items(), OVERLAPS.items()):
    name = f"{overlap}_overlap_{change}"
    label = f"{overlap.title()} overlap, {change}"
    meaning = f"Jaccard overlap of {what} between the default search and one with {how}."
    unranked(name, label=label, better="higher", meaning=meaning)(partial(stability, name=name))


def _diagnostic(name: str, sets: ExplainedSets) -> ByInput | None:
    return _unless_empty([of_input.get(name) for of_input in sets.diagnostics])


def _unless_empty(values: ByInput) -> ByInput | None:
    """Return None, which leaves the metric out of the result, if no input has a value."""
    return values if any(value is not None for value in values) else None


def _recall(name: str, sets: ExplainedSets, rank: str) -> Metric | None:
    """Return the share of test rows whose column `rank` is in the top 10."""
    if not sets.recommends:
        return None
    return sets.mean_over_all_rows(name, (sets.subject.examples[rank] <= TOP).to_numpy(dtype=float), sets.no_value)
