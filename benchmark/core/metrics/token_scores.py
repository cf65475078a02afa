"""The metrics of token scores."""

import math
from functools import partial

from benchmark.core.metrics.base import SIGNED, Definition

POSITIVE = (0, math.inf)
_signed = partial(Definition, bounds=SIGNED)
_ours = partial(Definition, ours=True)
_fact = partial(Definition, ours=True, ranked=False)

# Nothing here is `of_subject`: methods that train their own classifier share a table with the others.
DEFINITIONS = {
    "accuracy": Definition("Accuracy", "higher", "The explained classifier, on all test texts.", headline=True),
    "comprehensiveness": _signed(
        "Comprehensiveness", "higher", "Probability lost by masking the top 10 to 90% of tokens.", headline=True
    ),
    "sufficiency": _signed("Sufficiency", "lower", "Probability lost by keeping only those.", headline=True),
    "seqpg": Definition(
        "SeqPG", "higher", "Positive score in the right one of two joined texts. Chance is 0.5.", headline=True
    ),
    "comprehensiveness_area": _signed("Comprehensiveness, area", "higher", "The area under its curve."),
    "sufficiency_area": _signed("Sufficiency, area", "lower", "The area under its curve."),
    "comprehensiveness_gain": _ours(
        "Comp. gain", "higher", "Comprehensiveness less the same model's random control.", headline=True, bounds=(-2, 2)
    ),
    "sufficiency_gain": _ours(
        "Suff. gain",
        "higher",
        "The same model's random control's sufficiency less the method's.",
        headline=True,
        bounds=(-2, 2),
    ),
    "normalized_entropy": _fact("Entropy", "lower", "How evenly the scores' sizes spread, 0 to 1.", headline=True),
    "entropy": _fact("Entropy, nats", "lower", "The same, not divided by its largest value.", bounds=POSITIVE),
    "completeness_error": _fact(
        "Completeness error", "lower", "How far the scores miss their sum, as a share of their size.", bounds=POSITIVE
    ),
    "rationale_ap": _ours("Rationale AP", "higher", "Average precision against the gold words.", headline=True),
    "rationale_token_f1": _ours("Rationale F1", "higher", "Gold words among as many top words."),
    "rationale_span_f1": _ours("Rationale span F1", "higher", "Runs of top words that match a gold run."),
    "shortcut_precision": _ours("Shortcut precision", "higher", "Planted tokens among the top ones.", headline=True),
    "shortcut_rank": _ours("Shortcut rank", "lower", "The depth that covers all planted tokens.", bounds=POSITIVE),
    "cue_share": _fact("Cue share", "lower", "Positive score on evaluator.cue_words, in texts that have one."),
    "subgroup_auc": _ours(
        "Subgroup AUC", "higher", "AUC within a target group; the power mean over groups.", headline=True
    ),
    "bpsn_auc": _ours("BPSN AUC", "higher", "A group's harmless posts against others' toxic ones."),
    "bnsp_auc": _ours("BNSP AUC", "higher", "A group's toxic posts against others' harmless ones."),
    "null_skew": _fact("Null skew", "lower", "The commonest class's excess share on random punctuation."),
    "confidence": _fact("Confidence", "neither", "The explained class's probability on the intact text."),
    "conventional_accuracy": _fact(
        "Conventional accuracy", "higher", "The unchanged model under the method's recipe.", headline=True
    ),
    "accuracy_gap": _fact("Accuracy gap", "higher", "Accuracy less conventional accuracy.", bounds=SIGNED),
    "forward_passes": _fact(
        "Forward passes", "lower", "Sequences run for one explanation.", headline=True, bounds=POSITIVE
    ),
    "backward_passes": _fact("Backward passes", "lower", "Those that also ran backwards.", bounds=POSITIVE),
}
