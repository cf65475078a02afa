"""The metrics of token scores. None is `of_subject`: methods that train their own classifier share the table.

Scores are about the class that was predicted on the intact text. Special and prompt tokens are never ranked or removed.
Metrics rank words, or with `evaluator.unit=tokens` tokens.
Accuracy and the AUCs use all test texts, and most other metrics the explained ones.

A word is a run of characters between spaces or, in Chinese, Japanese, Thai, Lao, Khmer, Burmese and Tibetan, one
character with its marks. Its score is the sum of its tokens' scores. A token that spans several words is shared among
them by its characters.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from benchmark.evaluator.bootstrap import bootstrap_weights, estimate, mean_where_defined, ratio
from benchmark.evaluator.catalogue import built_in, catalogue_of
from benchmark.evaluator.evaluator import UNLABELLED
from benchmark.evaluator.explained import Values
from benchmark.evaluator.metric import POSITIVE, SIGNED, UNBOUNDED, Metric, NotMeasuredError
from benchmark.evaluator.paired import difference
from benchmark.evaluator.scores import Scores
from benchmark.kinds.token_scores import bias

if TYPE_CHECKING:
    from benchmark.kinds.token_scores.explained import ExplainedTexts

DEFINITIONS = catalogue_of("token_scores")
metric = built_in("token_scores")
fact = partial(metric, ours=True, ranked=False)
RANDOM_CONTROL = "random_tokens"


@metric("accuracy", label="Accuracy", better="higher", headline=True, of_model=True)
def accuracy(texts: ExplainedTexts) -> Metric:
    """The explained classifier, on all test texts."""
    return texts.mean_over_all_rows("accuracy", texts.correct(texts.subject), UNLABELLED)


aligned = partial(metric, better="higher", headline=True)


@aligned("mrr", label="MRR")
def mrr(texts: ExplainedTexts) -> list[float] | None:
    """One over the rank of the best word of the evidence.

    For next tokens, by signed score. Ties go to the earlier word.
    """
    return _alignment("mrr", texts)


@aligned("dot_product", label="Dot product", bounds=SIGNED)
def dot_product(texts: ExplainedTexts) -> list[float] | None:
    """The evidence's scores, over the sizes of all scores."""
    return _alignment("dot_product", texts)


@aligned("probes_needed", label="Probes needed", better="lower", bounds=POSITIVE)
def probes_needed(texts: ExplainedTexts) -> list[float] | None:
    """Words that rank above the best one of the evidence."""
    return _alignment("probes_needed", texts)


@metric(
    "comprehensiveness", label="Comprehensiveness", better="higher", bounds=SIGNED, needs={"removal"}, headline=True
)
def comprehensiveness(texts: ExplainedTexts) -> Values:
    """Probability lost by removing the top 10 to 90% of words.

    The mean over nine shares, with words ranked by signed score. At least one word goes, and ties go to the earlier
    one. For next tokens the probability is p(target) / (p(target) + p(foil)).
    """
    return _of_classes(texts).curves["comprehensiveness"].mean(axis=1)


@metric("sufficiency", label="Sufficiency", better="lower", bounds=SIGNED, needs={"removal"}, headline=True)
def sufficiency(texts: ExplainedTexts) -> Values:
    """Probability lost by keeping only those."""
    return _of_classes(texts).curves["sufficiency"].mean(axis=1)


of_score = partial(metric, bounds=UNBOUNDED, needs={"removal"}, ours=True, headline=True)


@of_score("score_comprehensiveness", label="Score comp.", better="higher")
def score_comprehensiveness(texts: ExplainedTexts) -> Values | None:
    """The fall of the model's score, in its own units, on removing the top 10 to 90% of words."""
    return texts.curves["comprehensiveness"].mean(axis=1) if texts.subject.task.is_scored else None


@of_score("score_sufficiency", label="Score suff.", better="lower")
def score_sufficiency(texts: ExplainedTexts) -> Values | None:
    """Its fall on keeping only those."""
    return texts.curves["sufficiency"].mean(axis=1) if texts.subject.task.is_scored else None


# The search may miss the true bounds, so a value can lie outside 0 to 1.
normalized = partial(metric, bounds=UNBOUNDED, needs={"removal"}, headline=True, across_models=True, margin=0.02)


@normalized("normalized_comprehensiveness", label="Normalised comp.", better="higher")
def normalized_comprehensiveness(texts: ExplainedTexts) -> Values | None:
    """Probability lost as words go from the top down: 1 is the best order for this model, and 0 the worst.

    After Edin et al. (2025), it is (A − L) / (U − L). A is the mean fall of the probability as the first 1, 2, …, n
    words are removed, and L and U are the lowest and the highest A of any order. A beam search finds those two in up to
    beam · n(n + 1) passes, which are cached for each classifier. Long texts are left out, as are those with U − L <
    0.01, and nothing is clipped. The authors always score class 1.
    """
    return texts.normalized_areas[:, 0] if texts.normalizes else None


@normalized("normalized_sufficiency", label="Normalised suff.", better="lower")
def normalized_sufficiency(texts: ExplainedTexts) -> Values | None:
    """The same from the bottom up, where 0 is the best order."""
    return texts.normalized_areas[:, 1] if texts.normalizes else None


@metric("seqpg", label="SeqPG", better="higher", headline=True, unit="instances")
def seqpg(texts: ExplainedTexts) -> Metric:
    """Positive score in the right one of two joined texts. Chance is 0.5.

    Two texts of different classes are joined, and explained once for each class. The shared classifier picks them: cut
    to one length, classified rightly, the most confident first. Pairs of texts have no SeqPG.
    """
    shares = texts.play_pointing_game()
    return mean_where_defined("seqpg", shares, bootstrap_weights(len(shares), texts.settings.resamples), texts.no_value)


@metric("comprehensiveness_area", label="Comprehensiveness, area", better="higher", bounds=SIGNED, needs={"removal"})
def comprehensiveness_area(texts: ExplainedTexts) -> Values:
    """The area under its curve."""
    return _of_classes(texts).area("comprehensiveness")


@metric("sufficiency_area", label="Sufficiency, area", better="lower", bounds=SIGNED, needs={"removal"})
def sufficiency_area(texts: ExplainedTexts) -> Values:
    """The area under its curve."""
    return _of_classes(texts).area("sufficiency")


gain = partial(metric, better="higher", bounds=(-2, 2), ours=True, headline=True, against_controls=True, margin=0.02)


@gain("comprehensiveness_gain", label="Comp. gain")
def comprehensiveness_gain(scores: Scores, controls: dict[str, Scores]) -> Metric:
    """Comprehensiveness less the same model's random control."""
    return _gain("comprehensiveness", scores, scores, _random(controls))


@gain("sufficiency_gain", label="Suff. gain")
def sufficiency_gain(scores: Scores, controls: dict[str, Scores]) -> Metric:
    """The same model's random control's sufficiency less the method's."""
    return _gain("sufficiency", scores, _random(controls), scores)


@fact("normalized_entropy", label="Entropy", better="lower", headline=True)
def normalized_entropy(texts: ExplainedTexts) -> list[float | None]:
    """How evenly the scores' sizes spread, 0 to 1."""
    return [text.get("normalized_entropy") for text in texts.concentration]


@fact("entropy", label="Entropy, nats", better="lower", bounds=POSITIVE)
def entropy(texts: ExplainedTexts) -> list[float | None]:
    """The same, not divided by its largest value."""
    return [text.get("entropy") for text in texts.concentration]


@fact("completeness_error", label="Completeness error", better="lower", bounds=POSITIVE)
def completeness_error(texts: ExplainedTexts) -> Values:
    """How far the scores miss their sum, as a share of their size.

    B-cos and DecompX promise the logit. Integrated gradients and both Shapley methods promise its change from the
    baseline.
    """
    return ratio(np.abs(texts.completeness_gaps()), np.array([np.abs(scores).sum() for scores in texts.token_scores]))


plausibility = partial(metric, better="higher", needs={"rationales"}, ours=True)


@plausibility("rationale_ap", label="Rationale AP", headline=True)
def rationale_ap(texts: ExplainedTexts) -> list[float | None]:
    """Average precision against the gold words.

    It counts the texts that have gold words and are not classified wrongly.
    """
    return [text.get("rationale_ap") for text in texts.rationale_agreement]


@plausibility("rationale_token_f1", label="Rationale F1")
def rationale_token_f1(texts: ExplainedTexts) -> list[float | None]:
    """Gold words among as many top words."""
    return [text.get("rationale_token_f1") for text in texts.rationale_agreement]


@plausibility("rationale_span_f1", label="Rationale span F1")
def rationale_span_f1(texts: ExplainedTexts) -> list[float | None]:
    """Runs of top words that match a gold run.

    Two runs match at an intersection over union of 0.5.
    """
    return [text.get("rationale_span_f1") for text in texts.rationale_agreement]


@metric("shortcut_precision", label="Shortcut precision", better="higher", ours=True, headline=True)
def shortcut_precision(texts: ExplainedTexts) -> list[float | None]:
    """Planted words among the top ones."""
    return [text.get("shortcut_precision") for text in texts.shortcut_recovery]


@metric("shortcut_rank", label="Shortcut rank", better="lower", bounds=POSITIVE, ours=True)
def shortcut_rank(texts: ExplainedTexts) -> list[float | None]:
    """The depth that covers all planted words."""
    return [text.get("shortcut_rank") for text in texts.shortcut_recovery]


@fact("cue_share", label="Cue share", better="lower")
def cue_share(texts: ExplainedTexts) -> list[float | None]:
    """Positive score on evaluator.cue_words, in texts that have one."""
    if not texts.settings.cue_words:
        raise NotMeasuredError("evaluator.cue_words is empty")
    return texts.cue_shares()


@metric("subgroup_auc", label="Subgroup AUC", better="higher", ours=True, headline=True, of_model=True)
def subgroup_auc(texts: ExplainedTexts) -> Metric:
    """AUC within a target group; the power mean over groups.

    On `hatexplain`, over the groups with 5 posts of each class, with the exponent −5.
    """
    return texts.group_bias("subgroup_auc")


@metric("bpsn_auc", label="BPSN AUC", better="higher", ours=True, of_model=True)
def bpsn_auc(texts: ExplainedTexts) -> Metric:
    """A group's harmless posts against others' toxic ones."""
    return texts.group_bias("bpsn_auc")


@metric("bnsp_auc", label="BNSP AUC", better="higher", ours=True, of_model=True)
def bnsp_auc(texts: ExplainedTexts) -> Metric:
    """A group's toxic posts against others' harmless ones."""
    return texts.group_bias("bnsp_auc")


@fact("null_skew", label="Null skew", better="lower", of_model=True)
def null_skew(texts: ExplainedTexts) -> Metric:
    """The commonest class's excess share on random punctuation.

    Its share of the predictions on 100 such strings, less 1 / classes.
    """
    if not texts.subject.task.has_classes:
        raise NotMeasuredError("there are no classes here")
    if (blueprint := texts.subject.classifier.blueprint).prompt and blueprint.paired:
        raise NotMeasuredError("this prompt takes pairs of texts")
    predicted = texts.subject.engine.inputs(bias.null_texts()).logits().argmax(dim=1).numpy()
    weights = bootstrap_weights(len(predicted), texts.settings.resamples)
    skew = bias.skew(predicted, len(texts.subject.class_names), weights)
    return estimate("null_skew", skew, len(predicted), centre=True)


@fact("confidence", label="Confidence", better="neither", of_model=True)
def confidence(texts: ExplainedTexts) -> Values:
    """The explained class's probability on the intact text."""
    return _of_classes(texts).probabilities


@fact("model_score", label="Model's score", better="neither", bounds=UNBOUNDED, of_model=True)
def model_score(texts: ExplainedTexts) -> Values | None:
    """The head's one output on the intact text."""
    return texts.probabilities if texts.subject.task.is_scored else None


@fact("conventional_accuracy", label="Conventional accuracy", better="higher", headline=True)
def conventional_accuracy(texts: ExplainedTexts) -> Metric:
    """The unchanged model under the method's recipe."""
    return texts.mean_over_all_rows("conventional_accuracy", _conventional(texts), UNLABELLED)


@fact("accuracy_gap", label="Accuracy gap", better="higher", bounds=SIGNED, of_two_rates=True)
def accuracy_gap(texts: ExplainedTexts) -> Metric:
    """Accuracy less conventional accuracy."""
    return texts.mean_over_all_rows("accuracy_gap", texts.correct(texts.subject) - _conventional(texts), UNLABELLED)


@fact("forward_passes", label="Forward passes", better="lower", bounds=POSITIVE, headline=True)
def forward_passes(texts: ExplainedTexts) -> Metric:
    """Sequences run for one explanation.

    Equal sequences count once. The figure is exact, and has no interval.
    """
    return _passes("forward_passes", texts)


@fact("backward_passes", label="Backward passes", better="lower", bounds=POSITIVE)
def backward_passes(texts: ExplainedTexts) -> Metric:
    """Those that also ran backwards."""
    return _passes("backward_passes", texts)


def _of_classes(texts: ExplainedTexts) -> ExplainedTexts:
    if texts.subject.task.is_scored:
        raise NotMeasuredError("the model gives a score, and no probability")
    return texts


def _alignment(name: str, texts: ExplainedTexts) -> list[float] | None:
    if not texts.subject.task.corpus.is_next_token:
        return None
    if "evidence" not in texts.examples:
        raise NotMeasuredError("left out, as the data has no evidence; name its column with dataset.rationale")
    return [text[name] for text in texts.alignment]


def _random(controls: dict[str, Scores]) -> Scores:
    if RANDOM_CONTROL not in controls:
        raise NotMeasuredError(f"it needs {RANDOM_CONTROL} among method.controls")
    return controls[RANDOM_CONTROL]


def _gain(name: str, scores: Scores, first: Scores, second: Scores) -> Metric:
    figure = difference(f"{name}_gain", first.metrics[name], second.metrics[name])
    if figure.value is not None:
        scores.per_example[f"{name}_gain"] = first.per_example[name] - second.per_example[name]
    return figure


def _conventional(texts: ExplainedTexts) -> np.ndarray:
    if not texts.subject.twin:
        raise NotMeasuredError("the explained classifier is the conventional one")
    return texts.correct(texts.subject.twin)


def _passes(name: str, texts: ExplainedTexts) -> Metric:
    if texts.explanation.from_outside:
        raise NotMeasuredError("the scores were computed outside the benchmark, which cannot count their passes")
    return texts.estimate(name, np.array([getattr(texts.explanation, name) / len(texts.rows)]))
