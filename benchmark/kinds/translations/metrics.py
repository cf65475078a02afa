"""The metrics of a student's translations.

BLEU and chrF are sacreBLEU's, on detokenised text against the raw references. BLEU's tokenizer follows the script of
the references, and the result has the signatures. Intervals resample the test sentences and leave out the noise of
training, so rank on three seeds or more. The oracle's metrics are not ranked, so that they never order a table.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from benchmark.evaluator.catalogue import built_in, catalogue_of
from benchmark.evaluator.metric import POSITIVE, Metric, NotMeasuredError
from benchmark.evaluator.paired import difference, p_against_zero
from benchmark.evaluator.scores import Scores
from benchmark.tasks.translation.settings import PLAIN

if TYPE_CHECKING:
    from benchmark.kinds.translations.explained import ExplainedTranslations

DEFINITIONS = catalogue_of("translations")
metric = built_in("translations", "sentences")
score = partial(metric, better="higher", bounds=(0, 100), margin=0.5)
gain = partial(metric, better="higher", bounds=(-100, 100), against_controls=True, margin=0.5)
GAINS = ("bleu_gain", "chrf_gain", "bleu_gain_oracle")


@score("teacher_bleu", label="Teacher's BLEU", of_subject=True)
def teacher_bleu(student: ExplainedTranslations) -> Metric:
    """Of the teacher's greedy translations."""
    return student.estimate("teacher_bleu", student.of_teacher["bleu"])


@score("teacher_chrf", label="Teacher's chrF", of_subject=True)
def teacher_chrf(student: ExplainedTranslations) -> Metric:
    """Of the teacher's greedy translations."""
    return student.estimate("teacher_chrf", student.of_teacher["chrf"])


@score("bleu", label="BLEU", headline=True)
def bleu(student: ExplainedTranslations) -> Metric:
    """Corpus BLEU of the student, under the protocol named above."""
    return student.estimate("bleu", student.reported["bleu"])


@score("chrf", label="chrF", headline=True)
def chrf(student: ExplainedTranslations) -> Metric:
    """Corpus chrF of the student, under that protocol."""
    return student.estimate("chrf", student.reported["chrf"])


@gain("bleu_gain", label="BLEU gain", headline=True)
def bleu_gain(scores: Scores, controls: dict[str, Scores]) -> Metric:
    """BLEU above that of the same student with no maps."""
    return difference("bleu_gain", scores.metrics["bleu"], _plain(scores, controls)["bleu"])


@gain("chrf_gain", label="chrF gain")
def chrf_gain(scores: Scores, controls: dict[str, Scores]) -> Metric:
    """chrF above that of the same student with no maps."""
    return difference("chrf_gain", scores.metrics["chrf"], _plain(scores, controls)["chrf"])


@gain("bleu_over_control", label="BLEU over control", ours=True)
def bleu_over_control(scores: Scores, controls: dict[str, Scores]) -> Metric:
    """BLEU above that of the best control."""
    if not controls:
        raise NotMeasuredError("it sets a method against its controls")
    return difference("bleu_over_control", scores.metrics["bleu"], controls[best_of(controls)].metrics["bleu"])


@score("bleu_oracle", label="BLEU (oracle)", ranked=False)
def bleu_oracle(student: ExplainedTranslations) -> Metric:
    """With test maps of the references themselves, as published. It has seen the answer."""
    return student.estimate("bleu_oracle", student.of_oracle["bleu"])


@score("chrf_oracle", label="chrF (oracle)", ranked=False)
def chrf_oracle(student: ExplainedTranslations) -> Metric:
    """The same for chrF."""
    return student.estimate("chrf_oracle", student.of_oracle["chrf"])


@gain("bleu_gain_oracle", label="BLEU gain (oracle)", ranked=False, headline=True)
def bleu_gain_oracle(scores: Scores, controls: dict[str, Scores]) -> Metric:
    """The oracle's BLEU above that of the student with no maps."""
    return difference("bleu_gain_oracle", scores.metrics["bleu_oracle"], _plain(scores, controls)["bleu_oracle"])


@metric("leak_gap", label="Leak gap", better="neither", bounds=(-100, 100), ours=True, headline=True, ranked=False)
def leak_gap(student: ExplainedTranslations) -> Metric:
    """The oracle's BLEU above the leak-free BLEU of the same student: what sight of the reference is worth."""
    if len(student.draws) < 2:
        raise NotMeasuredError("it needs both the oracle's and leak-free maps")
    return student.estimate("leak_gap", student.of_oracle["bleu"] - student.draws["leak_free"]["bleu"])


@metric("length_ratio", label="Length ratio", better="neither", bounds=POSITIVE, ranked=False)
def length_ratio(student: ExplainedTranslations) -> Metric:
    """The hypotheses' length over the references', in BLEU's tokens."""
    return student.estimate("length_ratio", student.reported["length_ratio"])


@metric("aer", label="AER", better="lower", ours=True)
def aer(maps: Any) -> Metric | None:
    """Alignment error rate of the maps against human word alignments of English and French.

    Each target word is linked to the source word whose pieces hold most of its rows.
    """
    return maps.alignment and maps.alignment.error_rate(maps.explainer.guidance)


def best_of(controls: dict[str, Scores]) -> str:
    return max(controls, key=lambda name: controls[name].metrics["bleu"].value or 0)


def p_values(metrics: dict[str, Metric], controls: dict[str, dict[str, Metric]]) -> dict[str, float]:
    """Return the p-values of BLEU against the student with no maps, and against the best control."""
    gains = {PLAIN: metrics["bleu_gain"]}
    if controls:
        gains[max(controls, key=lambda name: controls[name]["bleu"].value or 0)] = metrics["bleu_over_control"]
    return {name: p_value for name, gain in gains.items() if (p_value := p_against_zero(gain)) is not None}


def _plain(scores: Scores, controls: dict[str, Scores]) -> dict[str, Metric]:
    for student in reversed([scores, *controls.values()]):
        if student.details["maps"] == PLAIN:
            return student.metrics
    raise NotMeasuredError(f"it needs the control {PLAIN} in method.controls")
