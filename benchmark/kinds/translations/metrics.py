"""The metrics of a student's translations.

BLEU and chrF are sacreBLEU's, on detokenised text against the raw references. BLEU's tokenizer follows the script of
the references, and the result has the signatures. Intervals resample the test sentences and leave out the noise of
training, so rank on three seeds or more. The oracle's metrics are not ranked, so that they never order a table.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from benchmark.evaluator.bootstrap import difference, p_against_zero
from benchmark.evaluator.catalogue import built_in_metric, catalogue_of
from benchmark.evaluator.metric import POSITIVE, Metric, NotMeasuredError, Scores
from benchmark.tasks.translation.settings import PLAIN

if TYPE_CHECKING:
    from benchmark.kinds.translations.explained import ExplainedTranslations

DEFINITIONS = catalogue_of("translations")
metric = built_in_metric("translations", "sentences")
score = partial(metric, better="higher", bounds=(0, 100), margin=0.5)
gain = partial(metric, better="higher", bounds=(-100, 100), against_controls=True, margin=0.5)
GAINS = ("bleu_gain", "chrf_gain", "bleu_gain_oracle")  # which the controls get too


@score("teacher_bleu", label="Teacher's BLEU", of_subject=True)
def teacher_bleu(student: ExplainedTranslations) -> Metric:
    """Corpus BLEU of the teacher's greedy translations."""
    return student.estimate("teacher_bleu", student.of_teacher["bleu"])


@score("teacher_chrf", label="Teacher's chrF", of_subject=True)
def teacher_chrf(student: ExplainedTranslations) -> Metric:
    """Corpus chrF of the teacher's greedy translations."""
    return student.estimate("teacher_chrf", student.of_teacher["chrf"])


@score("bleu", label="BLEU", headline=True)
def bleu(student: ExplainedTranslations) -> Metric:
    """Corpus BLEU of the student's translations, under the cell's protocol."""
    return student.estimate("bleu", student.reported["bleu"])


@score("chrf", label="chrF", headline=True)
def chrf(student: ExplainedTranslations) -> Metric:
    """Corpus chrF of the student's translations, under the cell's protocol."""
    return student.estimate("chrf", student.reported["chrf"])


@gain("bleu_gain", label="BLEU gain", headline=True)
def bleu_gain(scores: Scores, controls: dict[str, Scores]) -> Metric:
    """BLEU minus that of the same student trained with no maps."""
    return difference("bleu_gain", scores.metrics["bleu"], _without_maps(scores, controls)["bleu"])


@gain("chrf_gain", label="chrF gain")
def chrf_gain(scores: Scores, controls: dict[str, Scores]) -> Metric:
    """chrF minus that of the same student trained with no maps."""
    return difference("chrf_gain", scores.metrics["chrf"], _without_maps(scores, controls)["chrf"])


@gain("bleu_over_control", label="BLEU over control", ours=True)
def bleu_over_control(scores: Scores, controls: dict[str, Scores]) -> Metric:
    """BLEU minus that of the best control."""
    if not controls:
        raise NotMeasuredError("it sets a method against its controls")
    best = max((control.metrics["bleu"] for control in controls.values()), key=lambda bleu: bleu.value or 0)
    return difference("bleu_over_control", scores.metrics["bleu"], best)


@score("bleu_oracle", label="BLEU (oracle)", ranked=False)
def bleu_oracle(student: ExplainedTranslations) -> Metric:
    """BLEU when the test maps come from the references themselves, as published. The student has seen the answer."""
    return student.estimate("bleu_oracle", student.of_oracle["bleu"])


@score("chrf_oracle", label="chrF (oracle)", ranked=False)
def chrf_oracle(student: ExplainedTranslations) -> Metric:
    """chrF when the test maps come from the references themselves. The student has seen the answer."""
    return student.estimate("chrf_oracle", student.of_oracle["chrf"])


@gain("bleu_gain_oracle", label="BLEU gain (oracle)", ranked=False, headline=True)
def bleu_gain_oracle(scores: Scores, controls: dict[str, Scores]) -> Metric:
    """The oracle's BLEU minus that of the student trained with no maps."""
    return difference("bleu_gain_oracle", scores.metrics["bleu_oracle"], _without_maps(scores, controls)["bleu_oracle"])


@metric("leak_gap", label="Leak gap", better="neither", bounds=(-100, 100), ours=True, headline=True, ranked=False)
def leak_gap(student: ExplainedTranslations) -> Metric:
    """The oracle's BLEU minus the same student's leak-free BLEU: what seeing the reference is worth."""
    if len(student.draws) < 2:
        raise NotMeasuredError("it needs both the oracle's and leak-free maps")
    return student.estimate("leak_gap", student.of_oracle["bleu"] - student.draws["leak_free"]["bleu"])


@metric("length_ratio", label="Length ratio", better="neither", bounds=POSITIVE, ranked=False)
def length_ratio(student: ExplainedTranslations) -> Metric:
    """Length of the student's translations divided by that of the references, in BLEU's tokens."""
    return student.estimate("length_ratio", student.reported["length_ratio"])


@metric("aer", label="AER", better="lower", ours=True)
def aer(maps: Any) -> Metric:
    """Alignment error rate of the maps against human word alignments of English and French.

    Each target word is linked to the source word that gets most of its attribution.
    """
    return maps.alignment.error_rate(maps.explainer.guidance)


def p_values(metrics: dict[str, Metric], controls: dict[str, dict[str, Metric]]) -> dict[str, float]:
    """Return the p-values of BLEU against the student with no maps, and against the best control."""
    gains = {PLAIN: metrics["bleu_gain"]}
    if controls:
        gains[max(controls, key=lambda name: controls[name]["bleu"].value or 0)] = metrics["bleu_over_control"]
    tested = {name: p_against_zero(gain) for name, gain in gains.items()}
    return {name: p_value for name, p_value in tested.items() if p_value is not None}


def _without_maps(scores: Scores, controls: dict[str, Scores]) -> dict[str, Metric]:
    """Return the metrics of the student that was trained with no maps: a control, or else the method itself."""
    for student in reversed([scores, *controls.values()]):
        if student.details["maps"] == PLAIN:
            return student.metrics
    raise NotMeasuredError(f"it needs the control {PLAIN} in method.controls")
