"""The metrics of source scores.

ℓ is a statement's log-probability given the kept sources, the question and the earlier statements. A removed source is
deleted from the text, which is tokenised again. A response's value is the mean over its statements, and intervals and
tests resample documents.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from benchmark.evaluator.bootstrap import Values
from benchmark.evaluator.catalogue import built_in_metric
from benchmark.evaluator.metric import POSITIVE, SIGNED, UNBOUNDED, Metric, NotMeasuredError
from benchmark.kinds.source_scores import FEWEST_MASKS

if TYPE_CHECKING:
    from benchmark.kinds.source_scores.explained import ExplainedSources

metric = partial(built_in_metric("source_scores", "documents"), better="higher")
drop = partial(metric, bounds=UNBOUNDED, needs={"removal"})
of_model = partial(metric, better="neither", ours=True, of_subject=True)


@metric("lds", label="LDS", bounds=SIGNED, needs={"removal"}, headline=True)
def lds(explained: ExplainedSources) -> Metric:
    """Rank correlation of the kept sources' summed scores with the statement's log-odds, over held-out masks.

    The linear datamodeling score. Each mask keeps a source with probability 0.5. Those that the method has run itself
    do not count, unless fewer than 8 distinct ones would remain. Constant scores get 0, and a statement that no mask
    changes is left out.
    """
    values = explained.scores.per_example["lds"] = explained.datamodeling_scores()
    mean = explained.mean("lds", values)
    if short := len(values) - len(explained.unseen):
        why = f"since the method has left fewer than {FEWEST_MASKS} of them unseen"
        return replace(mean, note=f"{short:,} of {len(values):,} responses are scored on all held-out masks, {why}")
    return mean


@drop("top1_drop", label="Top-1 drop", headline=True)
def top1_drop(explained: ExplainedSources) -> list[float]:
    """Log-probability that a statement loses without its top source, on which leave-one-out is best by definition."""
    return [drops[1].mean() for drops in explained.drops]


@drop("top3_drop", label="Top-3 drop", headline=True)
def top3_drop(explained: ExplainedSources) -> list[float]:
    """Log-probability that a statement loses without its three top sources."""
    return [drops[3].mean() for drops in explained.drops]


@drop("top5_drop", label="Top-5 drop")
def top5_drop(explained: ExplainedSources) -> list[float]:
    """Log-probability that a statement loses without its five top sources."""
    return [drops[5].mean() for drops in explained.drops]


@drop("top3_drop_per_token", label="Top-3 drop per token", ours=True)
def top3_drop_per_token(explained: ExplainedSources) -> list[float]:
    """Top-3 drop divided by the statement's tokens, so that long statements do not outweigh short ones."""
    return [(drops[3] / own.lengths).mean() for drops, own in zip(explained.drops, explained.responses, strict=True)]


@metric("evidence_ap", label="Evidence AP", needs={"rationales"}, ours=True, headline=True)
def evidence_ap(explained: ExplainedSources) -> list[float | None]:
    """Average precision of the scores against the gold sources, for responses that are not wrong.

    It measures plausibility. Where gold answers are known, the statement that gives one is scored.
    """
    from sklearn.metrics import average_precision_score

    return explained.against_evidence(average_precision_score)


@metric("evidence_precision", label="Evidence precision", needs={"rationales"})
def evidence_precision(explained: ExplainedSources) -> list[float | None]:
    """Share of gold sources among the top k, where k is their number. It equals the recall."""
    return explained.against_evidence(
        lambda gold, scores: gold[np.argsort(-scores, kind="stable")[: gold.sum()]].mean()
    )


@metric("over_decoy", label="Over decoy", ours=True, headline=True)
def over_decoy(explained: ExplainedSources) -> Values:
    """Share of planted sources that score above their decoy, which holds the same invented name. Chance is 0.5.

    The name replaces the answer in its source, and an unrelated word in the decoy. A row counts only if the model then
    writes the name in the answer's place; and with the decoy alone does not, and finds it ten times less probable. The
    name's tokens are explained, and a tie counts half.
    """
    return explained.on_planted(lambda own, scores: (1 + np.sign(scores[own.source] - scores[own.decoy])) / 2)


@metric("planted_first", label="Planted first", ours=True)
def planted_first(explained: ExplainedSources) -> Values:
    """Share of planted sources that score highest of all sources. Those that tie share the credit."""
    return explained.on_planted(lambda own, scores: (scores[own.source] == scores.max()) / sum(scores == scores.max()))


@of_model("correct_answers", label="Correct answers")
def correct_answers(explained: ExplainedSources) -> list[bool | None]:
    """Share of responses that contain a gold answer."""
    rows = explained.subject.questions
    if not any(row.answers for row in rows):
        raise NotMeasuredError("the dataset has no answers")
    return [
        place is not None if row.answers else None for row, place in zip(rows, explained.answer_places, strict=True)
    ]


@of_model("context_free", label="Needs no context")
def context_free(explained: ExplainedSources) -> list[float]:
    """Share of statements that are at least half as probable with no context at all, and so may come from memory."""
    return [float(np.mean(own.context_effect <= math.log(2))) for own in explained.held_out]


@of_model("context_effect", label="Context effect", bounds=UNBOUNDED)
def context_effect(explained: ExplainedSources) -> list[float]:
    """Log-probability that a statement loses without all sources."""
    return [own.context_effect.mean() for own in explained.held_out]


@of_model("planted_rows", label="Rows planted")
def planted_rows(explained: ExplainedSources) -> np.ndarray:
    """Share of rows in which a source and its decoy could be planted, and passed both checks on the model."""
    if explained.planted is None:
        raise NotMeasuredError("add planted to method.extras")
    return np.isin(explained.rows, [planted.row for planted in explained.planted])


@metric("passes", label="Passes", better="lower", bounds=POSITIVE, ours=True, ranked=False, headline=True)
def passes(explained: ExplainedSources) -> Metric:
    """Forward and backward passes for each response, if the method ran alone."""
    explanation, count = explained.explanation, len(explained.responses)
    if explained.explainer.is_precomputed or hasattr(explained.explainer, "function"):
        raise NotMeasuredError("the model ran outside the benchmark")
    return Metric((explanation.forward_passes + explanation.backward_passes) / count, None, None, count, "lower")
