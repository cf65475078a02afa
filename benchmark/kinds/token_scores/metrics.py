"""The metrics of token scores. None is `of_subject`, since methods that train their own classifier share the table.

Scores are about the class that was predicted on the intact text. Special and prompt tokens are never ranked or removed.
Metrics rank words, or with `evaluator.unit=tokens` tokens. Accuracy and the AUCs use all test texts, and most other
metrics the explained ones.

A word is a run of characters between spaces or, in Chinese, Japanese, Thai, Lao, Khmer, Burmese and Tibetan, one
character with its marks. Its score is the sum of its tokens' scores. A token that spans several words is shared among
them by its characters.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from benchmark.evaluator.bootstrap import Values, bootstrap_weights, difference, estimate, mean_where_defined, ratio
from benchmark.evaluator.catalogue import built_in_metric, catalogue_of
from benchmark.evaluator.metric import POSITIVE, SIGNED, UNBOUNDED, UNLABELLED, Metric, NotMeasuredError, Scores
from benchmark.kinds.token_scores import bias

if TYPE_CHECKING:
    from benchmark.kinds.token_scores.explained import ExplainedTexts

DEFINITIONS = catalogue_of("token_scores")
metric = built_in_metric("token_scores")
unranked = partial(metric, ours=True, ranked=False)
RANDOM_CONTROL = "random_tokens"


@metric("accuracy", label="Accuracy", better="higher", headline=True, of_model=True)
def accuracy(texts: ExplainedTexts) -> Metric:
    """Share of all test texts that the explained classifier labels correctly."""
    return texts.mean_over_all_rows("accuracy", texts.correct(texts.subject), UNLABELLED)


aligned = partial(metric, better="higher", headline=True)


@aligned("mrr", label="MRR")
def mrr(texts: ExplainedTexts) -> list[float] | None:
    """Mean reciprocal rank of the highest-ranked word of the evidence.

    For next tokens, by signed score. Ties go to the earlier word.
    """
    return _alignment("mrr", texts)


@aligned("dot_product", label="Dot product", bounds=SIGNED)
def dot_product(texts: ExplainedTexts) -> list[float] | None:
    """Sum of the evidence's scores, divided by the sum of all absolute scores."""
    return _alignment("dot_product", texts)


@aligned("probes_needed", label="Probes needed", better="lower", bounds=POSITIVE)
def probes_needed(texts: ExplainedTexts) -> list[float] | None:
    """Number of words that rank above the highest-ranked word of the evidence."""
    return _alignment("probes_needed", texts)


@metric(
    "comprehensiveness", label="Comprehensiveness", better="higher", bounds=SIGNED, needs={"removal"}, headline=True
)
def comprehensiveness(texts: ExplainedTexts) -> Values:
    """Probability that the predicted class loses when the top 10 to 90% of words are removed.

    The mean over nine shares, with words ranked by signed score. At least one word goes, and ties go to the earlier
    one. For next tokens the probability is p(target) / (p(target) + p(foil)).
    """
    _require_probabilities(texts)
    return texts.curves["comprehensiveness"].mean(axis=1)


@metric("sufficiency", label="Sufficiency", better="lower", bounds=SIGNED, needs={"removal"}, headline=True)
def sufficiency(texts: ExplainedTexts) -> Values:
    """Probability that the predicted class loses when only the top 10 to 90% of words are kept."""
    _require_probabilities(texts)
    return texts.curves["sufficiency"].mean(axis=1)


of_score = partial(metric, bounds=UNBOUNDED, needs={"removal"}, ours=True, headline=True)


@of_score("score_comprehensiveness", label="Score comp.", better="higher")
def score_comprehensiveness(texts: ExplainedTexts) -> Values | None:
    """Drop in the model's score, in its own units, when the top 10 to 90% of words are removed."""
    return texts.curves["comprehensiveness"].mean(axis=1) if texts.subject.task.is_scored else None


@of_score("score_sufficiency", label="Score suff.", better="lower")
def score_sufficiency(texts: ExplainedTexts) -> Values | None:
    """Drop in the model's score, in its own units, when only the top 10 to 90% of words are kept."""
    return texts.curves["sufficiency"].mean(axis=1) if texts.subject.task.is_scored else None


# The search may miss the true bounds, so a value can lie outside 0 to 1.
normalized = partial(metric, bounds=UNBOUNDED, needs={"removal"}, headline=True, across_models=True, margin=0.02)


@normalized("normalized_comprehensiveness", label="Normalised comp.", better="higher")
def normalized_comprehensiveness(texts: ExplainedTexts) -> Values | None:
    """Probability lost as words are removed from the top down, scaled so that the best order is 1 and the worst 0.

    After Edin et al. (2025), it is (A − L) / (U − L). A is the mean drop in probability as the first 1, 2, …, n words
    are removed, and L and U are the lowest and the highest A of any order. A beam search finds those two in up to beam
    · n(n + 1) passes, which are cached for each classifier. Long texts are left out, as are those with U − L < 0.01,
    and nothing is clipped. The authors always score class 1.
    """
    return texts.normalized_areas[:, 0] if "normalized" in texts.extras else None


@normalized("normalized_sufficiency", label="Normalised suff.", better="lower")
def normalized_sufficiency(texts: ExplainedTexts) -> Values | None:
    """Probability lost as words are removed from the bottom up, scaled so that the best order is 0 and the worst 1."""
    return texts.normalized_areas[:, 1] if "normalized" in texts.extras else None


@metric("seqpg", label="SeqPG", better="higher", headline=True, unit="instances")
def seqpg(texts: ExplainedTexts) -> Metric:
    """Share of the positive scores that falls in the right one of two joined texts. Chance is 0.5.

    Two texts of different classes are joined, and explained once for each class. The shared classifier picks them: cut
    to one length, classified correctly, the most confident first. Pairs of texts have no SeqPG.
    """
    shares = texts.play_pointing_game()
    return mean_where_defined("seqpg", shares, bootstrap_weights(len(shares), texts.settings.resamples), texts.no_value)


@metric("comprehensiveness_area", label="Comprehensiveness, area", better="higher", bounds=SIGNED, needs={"removal"})
def comprehensiveness_area(texts: ExplainedTexts) -> Values:
    """Area under the curve of comprehensiveness, from 10 to 90% of words."""
    return _area("comprehensiveness", texts)


@metric("sufficiency_area", label="Sufficiency, area", better="lower", bounds=SIGNED, needs={"removal"})
def sufficiency_area(texts: ExplainedTexts) -> Values:
    """Area under the curve of sufficiency, from 10 to 90% of words."""
    return _area("sufficiency", texts)


# How much there is to gain depends on the model, so a gain compares no models either.
gain = partial(
    metric,
    better="higher",
    bounds=(-2, 2),
    ours=True,
    headline=True,
    against_controls=True,
    margin=0.02,
    across_models=False,
)


@gain("comprehensiveness_gain", label="Comp. gain")
def comprehensiveness_gain(scores: Scores, controls: dict[str, Scores]) -> Metric:
    """Comprehensiveness of the method minus that of random scores on the same model."""
    return _gain("comprehensiveness", scores, scores, _random_control(controls))


@gain("sufficiency_gain", label="Suff. gain")
def sufficiency_gain(scores: Scores, controls: dict[str, Scores]) -> Metric:
    """Sufficiency of random scores on the same model minus the method's."""
    return _gain("sufficiency", scores, _random_control(controls), scores)


@unranked("normalized_entropy", label="Entropy", better="lower", headline=True)
def normalized_entropy(texts: ExplainedTexts) -> Values:
    """How evenly the absolute scores are spread over a text: 0 if all is on one word, and 1 if all are equal."""
    return texts.concentration[:, 1]


@unranked("entropy", label="Entropy, nats", better="lower", bounds=POSITIVE)
def entropy(texts: ExplainedTexts) -> Values:
    """Entropy of a text's absolute scores, in nats."""
    return texts.concentration[:, 0]


@unranked("completeness_error", label="Completeness error", better="lower", bounds=POSITIVE)
def completeness_error(texts: ExplainedTexts) -> Values:
    """How far the scores' sum is from what the method promises, as a share of the sum of absolute scores.

    B-cos and DecompX promise the logit. Integrated gradients and both Shapley methods promise its change from the
    baseline.
    """
    return ratio(np.abs(texts.completeness_gaps()), np.array([np.abs(scores).sum() for scores in texts.token_scores]))


plausibility = partial(metric, better="higher", needs={"rationales"}, ours=True)


@plausibility("rationale_ap", label="Rationale AP", headline=True)
def rationale_ap(texts: ExplainedTexts) -> list[float | None]:
    """Average precision of the word scores against the words of the gold rationale.

    It counts the texts that have gold words and are not misclassified.
    """
    return [text.get("rationale_ap") for text in texts.rationale_agreement]


@plausibility("rationale_token_f1", label="Rationale F1")
def rationale_token_f1(texts: ExplainedTexts) -> list[float | None]:
    """Share of the gold rationale's words that are among as many top-ranked words."""
    return [text.get("rationale_token_f1") for text in texts.rationale_agreement]


@plausibility("rationale_span_f1", label="Rationale span F1")
def rationale_span_f1(texts: ExplainedTexts) -> list[float | None]:
    """F1 of the runs of top-ranked words against the runs of the gold rationale.

    Two runs match at an intersection over union of 0.5.
    """
    return [text.get("rationale_span_f1") for text in texts.rationale_agreement]


@metric("shortcut_precision", label="Shortcut precision", better="higher", ours=True, headline=True)
def shortcut_precision(texts: ExplainedTexts) -> list[float | None]:
    """Share of the planted shortcut's words that are among as many top-ranked words."""
    return [text.get("shortcut_precision") for text in texts.shortcut_recovery]


@metric("shortcut_rank", label="Shortcut rank", better="lower", bounds=POSITIVE, ours=True)
def shortcut_rank(texts: ExplainedTexts) -> list[float | None]:
    """Rank of the lowest-ranked word of the planted shortcut."""
    return [text.get("shortcut_rank") for text in texts.shortcut_recovery]


@unranked("cue_share", label="Cue share", better="lower")
def cue_share(texts: ExplainedTexts) -> list[float | None]:
    """Share of the positive scores that falls on evaluator.cue_words, in texts that have one."""
    if not texts.settings.cue_words:
        raise NotMeasuredError("evaluator.cue_words is empty")
    return texts.cue_shares()


@metric("subgroup_auc", label="Subgroup AUC", better="higher", ours=True, headline=True, of_model=True)
def subgroup_auc(texts: ExplainedTexts) -> Metric:
    """The classifier's AUC on the texts of one group, as a power mean over the groups.

    On `hatexplain` or with `dataset.group`, over the groups with 5 positive and 5 negative texts, with the exponent −5.
    A class with a name such as "normal" or "not toxic" is the negative one. Failing that, the rarer of two classes is
    positive, and each of more classes is in its turn.
    """
    return texts.group_bias("subgroup_auc")


@metric("bpsn_auc", label="BPSN AUC", better="higher", ours=True, of_model=True)
def bpsn_auc(texts: ExplainedTexts) -> Metric:
    """The classifier's AUC on a group's negative (harmless) texts and the positive (toxic) texts of others."""
    return texts.group_bias("bpsn_auc")


@metric("bnsp_auc", label="BNSP AUC", better="higher", ours=True, of_model=True)
def bnsp_auc(texts: ExplainedTexts) -> Metric:
    """The classifier's AUC on a group's positive (toxic) texts and the negative (harmless) texts of others."""
    return texts.group_bias("bnsp_auc")


@unranked("null_skew", label="Null skew", better="lower", of_model=True)
def null_skew(texts: ExplainedTexts) -> Metric:
    """How strongly the classifier prefers one class on strings of random punctuation.

    That class's share of the predictions on 100 such strings, minus 1 / classes.
    """
    if not texts.subject.task.has_classes:
        raise NotMeasuredError("there are no classes here")
    config = texts.subject.classifier.config
    if config.prompt and config.paired:
        raise NotMeasuredError("this prompt takes pairs of texts")
    predicted = texts.subject.engine.inputs(bias.null_texts()).logits().argmax(dim=1).numpy()
    weights = bootstrap_weights(len(predicted), texts.settings.resamples)
    skew = bias.skew(predicted, len(texts.subject.class_names), weights)
    return estimate("null_skew", skew, len(predicted), centre=True)


@unranked("confidence", label="Confidence", better="neither", of_model=True)
def confidence(texts: ExplainedTexts) -> Values:
    """Probability of the explained class on the intact text."""
    _require_probabilities(texts)
    return texts.probabilities


@unranked("model_score", label="Model's score", better="neither", bounds=UNBOUNDED, of_model=True)
def model_score(texts: ExplainedTexts) -> Values | None:
    """The model's one output on the intact text."""
    return texts.probabilities if texts.subject.task.is_scored else None


@unranked("conventional_accuracy", label="Conventional accuracy", better="higher", headline=True)
def conventional_accuracy(texts: ExplainedTexts) -> Metric:
    """Accuracy of the unmodified architecture, trained with the method's training settings."""
    return texts.mean_over_all_rows("conventional_accuracy", _conventional_correct(texts), UNLABELLED)


@unranked("accuracy_gap", label="Accuracy gap", better="higher", bounds=SIGNED, of_two_rates=True)
def accuracy_gap(texts: ExplainedTexts) -> Metric:
    """Accuracy of the method's own classifier minus conventional accuracy."""
    return texts.mean_over_all_rows(
        "accuracy_gap", texts.correct(texts.subject) - _conventional_correct(texts), UNLABELLED
    )


@unranked("forward_passes", label="Forward passes", better="lower", bounds=POSITIVE, headline=True)
def forward_passes(texts: ExplainedTexts) -> Metric:
    """Number of sequences that are run through the model for one explanation.

    Equal sequences count once. The number is exact, and has no interval.
    """
    return _passes("forward_passes", texts)


@unranked("backward_passes", label="Backward passes", better="lower", bounds=POSITIVE)
def backward_passes(texts: ExplainedTexts) -> Metric:
    """Number of sequences that are also run backwards for one explanation."""
    return _passes("backward_passes", texts)


def _require_probabilities(texts: ExplainedTexts) -> None:
    if texts.subject.task.is_scored:
        raise NotMeasuredError("the model gives a score, and no probability")


def _area(curve: str, texts: ExplainedTexts) -> Values:
    from benchmark.kinds.token_scores.deletion import area

    _require_probabilities(texts)
    return area(texts.curves[curve])


def _alignment(name: str, texts: ExplainedTexts) -> list[float] | None:
    if not texts.subject.task.corpus.is_next_token:
        return None
    if "evidence" not in texts.examples:
        raise NotMeasuredError("left out, as the data has no evidence; name its column with dataset.rationale")
    return [text[name] for text in texts.alignment]


def _random_control(controls: dict[str, Scores]) -> Scores:
    if RANDOM_CONTROL not in controls:
        raise NotMeasuredError(f"it needs {RANDOM_CONTROL} among method.controls")
    return controls[RANDOM_CONTROL]


def _gain(name: str, scores: Scores, first: Scores, second: Scores) -> Metric:
    """Return the metric `name` of `first` minus that of `second`, and record each text's difference in `scores`."""
    gap = difference(f"{name}_gain", first.metrics[name], second.metrics[name])
    if gap.value is not None:
        scores.per_example[f"{name}_gain"] = first.per_example[name] - second.per_example[name]
    return gap


def _conventional_correct(texts: ExplainedTexts) -> np.ndarray:
    if not texts.subject.twin:
        raise NotMeasuredError("the explained classifier is the conventional one")
    return texts.correct(texts.subject.twin)


def _passes(name: str, texts: ExplainedTexts) -> Metric:
    if texts.explanation.from_outside:
        raise NotMeasuredError("the scores were computed outside the benchmark, which cannot count their passes")
    return texts.estimate(name, np.array([getattr(texts.explanation, name) / len(texts.rows)]))
