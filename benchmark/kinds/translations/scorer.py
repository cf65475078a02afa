"""The evaluator's part for translations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from benchmark.cost import Cost
from benchmark.evaluator.scorer import Scorer, measure_against_controls, require_kind
from benchmark.evaluator.scores import Scores
from benchmark.evaluator.settings import EvaluatorSettings
from benchmark.kinds.translations.metrics import DEFINITIONS, GAINS, p_values
from benchmark.runtime.device import Runtime
from benchmark.tasks.translation.alignments import find_alignments, read_alignments

if TYPE_CHECKING:
    from benchmark.kinds.translations.explained import ExplainedTranslations


class MapScorer(Scorer):
    """What translations and predicted maps share: the teacher's maps, and their check against human alignments."""

    def __init__(self, runtime: Runtime, settings: EvaluatorSettings) -> None:
        super().__init__(runtime, settings)
        self.alignment_files = find_alignments(runtime.data_dir) if settings.alignments else []

    def recipe(self, extras: Sequence[str]) -> dict[str, Any]:
        alignments = [self.runtime.cache.digest_of(file) for file in self.alignment_files]
        return super().recipe(extras) | {"alignments": alignments}

    def check_task(self, task: Any) -> None:
        self.aligned = read_alignments(self.alignment_files) if self.alignment_files else []

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        from benchmark.kinds.translations.alignment import AlignmentCheck

        subject.prepare()
        self.alignment = AlignmentCheck(subject, self.aligned, self.settings.resamples)
        self.alignment.error_rate(subject.task.guidance)
        return dict(subject.costs())


class TranslationScorer(MapScorer):
    kind = "translations"

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        subject.teacher_texts  # noqa: B018  (translated now, at no method's cost)
        return super().prepare(subject, extras)

    def explained(
        self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str] | None
    ) -> ExplainedTranslations:
        from benchmark.kinds.translations.explained import ExplainedTranslations
        from benchmark.kinds.translations.explanation import Translations

        require_kind(explainer, explanation, Translations)
        student = ExplainedTranslations(subject, explainer, explanation, self.settings, extras)
        student.alignment, student.scores.protocol = self.alignment, dict(explainer.conditions)
        return student

    def contrast(self, scores: Scores, controls: dict[str, Scores]) -> None:
        add_gains(scores, controls)


def add_gains(scores: Scores, controls: dict[str, Scores]) -> None:
    """Set every student against the one with no maps, and the method against its best control."""
    measure_against_controls(DEFINITIONS, scores, controls)
    for control in controls.values():
        measure_against_controls({name: DEFINITIONS[name] for name in GAINS}, control, {"": scores} | controls)
    scores.details["p_values"] = p_values(scores.metrics, {name: control.metrics for name, control in controls.items()})


SCORER = TranslationScorer
