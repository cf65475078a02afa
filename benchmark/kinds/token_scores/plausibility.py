"""Judges one text's scores without running the model: against known answers, and by how concentrated they are.

An item is a word or a token. A dict has the text's value of each metric, by the metric's name.
"""

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import entr
from sklearn.metrics import average_precision_score

Values = Float[np.ndarray, "item"]
Marks = Bool[np.ndarray, "item"]


def concentration(scores: Values) -> tuple[float, float]:
    """Return the entropy of the absolute scores, plain and normalised, or NaN for one item or only zeros."""
    if len(scores) < 2 or not scores.any():
        return np.nan, np.nan
    entropy = entr(np.abs(scores) / np.abs(scores).sum()).sum()
    return entropy, entropy / np.log(len(scores))


def rationale_agreement(scores: Values, gold: Marks) -> dict[str, float]:
    """Return the scores' agreement with a `gold` rationale, as in ERASER and HateXplain.

    As many top words are selected as are gold. Two runs of words match if their intersection over union is at least ½.
    """
    selected = np.zeros_like(gold)
    selected[np.argsort(-scores, kind="stable")[: gold.sum()]] = True
    matches = np.array([[2 * len(run & true) >= len(run | true) for true in _runs(gold)] for run in _runs(selected)])
    precision, recall = matches.any(axis=1).mean(), matches.any(axis=0).mean()
    return {
        "rationale_ap": average_precision_score(gold, scores),
        "rationale_token_f1": (selected & gold).sum() / gold.sum(),
        "rationale_span_f1": 2 * precision * recall / (precision + recall) if precision else 0.0,
    }


def shortcut_recovery(scores: Values, planted: Marks) -> dict[str, float]:
    """Return the `planted` items' share of as many top ones, and the rank of the last of them."""
    ranked = planted[np.argsort(-scores, kind="stable")]
    return {"shortcut_precision": ranked[: planted.sum()].mean(), "shortcut_rank": np.flatnonzero(ranked)[-1] + 1.0}


def alignment(scores: Values, is_evidence: Marks) -> dict[str, float]:
    """Return how high the scores put the evidence for a next token (Yin and Neubig, 2022). Ties go to the earlier."""
    probes = float(is_evidence[np.argsort(-scores, kind="stable")].argmax())
    size = np.abs(scores).sum()
    return {"mrr": 1 / (probes + 1), "probes_needed": probes, "dot_product": scores[is_evidence].sum() / (size or 1)}


def cue_share(scores: Values, is_cue: Marks) -> float:
    """Return the share of the positive scores that falls on the cue words."""
    positive = scores.clip(min=0)
    return positive[is_cue].sum() / positive.sum() if positive.any() else 0.0


def _runs(marks: Marks) -> list[set[int]]:
    """Return the positions of each run of consecutive marks."""
    edges = np.flatnonzero(np.diff(marks, prepend=False, append=False))
    return [set(range(start, end)) for start, end in edges.reshape(-1, 2)]
