"""The metrics of token sets."""

import math
from functools import partial

from benchmark.core.metrics.base import SIGNED, Definition

_count = partial(Definition, bounds=(0, math.inf))
_effect = partial(Definition, ours=True, ranked=False, bounds=SIGNED)
_fact = partial(Definition, ours=True, ranked=False)
_difference = partial(Definition, ours=True, ranked=False, bounds=(-math.inf, math.inf))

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

# Means over the solved inputs are not ranked: a method that solves only the easy ones would lead.
SEARCH = {
    "accuracy": Definition("Accuracy", "higher", "The classifier against the gold labels.", of_subject=True),
    "recall_at_10": Definition("Recall@10", "higher", "Held-out films in the top 10 of all unseen.", of_subject=True),
    "popularity_recall_at_10": Definition(
        "Recall@10 of popularity", "higher", "The same for the most rated films.", of_subject=True
    ),
    "found_rate": Definition("Found", "higher", "Inputs with a set whose removal flips the prediction.", headline=True),
    "set_size": _count("Set size", "lower", "Tokens in a set, where one was found.", headline=True, ranked=False),
    "replacement_rank": _count(
        "Replacement rank", "lower", "The new top film's place before; 2 is best.", headline=True, ranked=False
    ),
    "queries": _count("Queries", "lower", "Sets tried for an input, solved or not.", ours=True, headline=True),
    "forward_passes": _count(
        "Passes", "lower", "Queries, and the passes for the attention or the ranking.", ours=True, headline=True
    ),
    "replacement_top_5": _fact("Replacement in top 5", "higher", "New top films that were in the top 5 before."),
    "relative_size": _fact("Relative size", "lower", "Set size as a share of the removable tokens."),
    "probability_drop": _effect("Probability drop", "higher", "What the original prediction loses with the set."),
}
EQUAL_SIZE = {
    "comprehensiveness": _effect("Comprehensiveness", "higher", "Probability lost by masking the set."),
    "top_k_comprehensiveness": _effect("Comp. of top k", "neither", "The same for as many top-ranked tokens."),
    "comprehensiveness_over_top_k": _difference("Comp. less top k's", "higher", "Paired by input.", headline=True),
    "sufficiency": _effect("Sufficiency", "lower", "Probability lost by keeping only the set."),
    "top_k_sufficiency": _effect("Suff. of top k", "neither", "The same for as many top-ranked tokens."),
    "sufficiency_over_top_k": _difference("Suff. less top k's", "lower", "Paired by input."),
    "rationale_f1": _fact("Rationale F1", "higher", "The set's words against the gold words."),
    "top_k_rationale_f1": _fact("F1 of top k", "neither", "The same for as many top-ranked tokens."),
    "rationale_f1_over_top_k": _difference("F1 less top k's", "higher", "Paired by input."),
}
CONTRASTS = {
    f"{name}_over_{control}": _difference(f"{SEARCH[name].label} less {control}'s", SEARCH[name].better, "Paired.")
    for control in ("exhaustive_search", "shuffled_graph")
    for name in CONTRASTED
}
DIAGNOSTICS = {
    "value_correlation": _fact("Value correlation", "lower", "Mean |correlation| of two rows of V; 0 is assumed."),
    "value_graph_overlap": _fact("Overlap with A·S·Aᵀ", "higher", "Edges shared with the graph that allows for it."),
    "value_kurtosis": _difference("Excess kurtosis", "neither", "Of the rows of V; a Gaussian has 0."),
    "recovered_share": _fact("Inputs recovered", "higher", "Last-layer outputs that predict their own input."),
    "ambiguous_triples": _fact("Ambiguous triples", "lower", "Colliders that another separating set would undo."),
    "cyclic_edges": _fact("Edges on cycles", "lower", "Directed edges on a directed cycle.", bounds=(0, math.inf)),
    "almost_cycles": _fact("Almost cycles", "lower", "↔ edges beside a directed path.", bounds=(0, math.inf)),
    "close_tests": _fact("Close tests", "lower", "Tests whose p-value is within a factor of 2 of alpha."),
    "log_condition": _difference("log₁₀ condition", "lower", "Of the correlation matrix."),
    "bidirected_share": _fact("↔ edges", "neither", "Edges that are put down to hidden causes."),
    "reachable_share": _fact("Reachable", "neither", "Tokens that the graph lets influence the target."),
    "sink_share": _fact("First position", "neither", "The attention that goes to the first position."),
}
STABILITY = {
    f"{overlap}_overlap_{change}": _fact(f"{overlap.title()} overlap, {change}", "higher", f"Of {what}, with {how}.")
    for change, how in CHANGES.items()
    for overlap, what in OVERLAPS.items()
}
DEFINITIONS = SEARCH | EQUAL_SIZE | CONTRASTS | DIAGNOSTICS | STABILITY
