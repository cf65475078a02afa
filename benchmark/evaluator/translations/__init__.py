"""The evaluator's part for the two kinds of explanation in translation."""

from collections.abc import Sequence
from typing import Any

from benchmark.core.cost import Cost
from benchmark.core.errors import require
from benchmark.core.runtime import Runtime
from benchmark.core.scores import Scores
from benchmark.evaluator import EvaluatorSettings, require_kind
from benchmark.tasks.translation.alignments import find_alignments, read_alignments

VERSION = 1  # raise it when a metric's value changes


class MapScorer:
    """What both kinds share: the teacher's maps, and their check against human alignments."""

    kind: str

    def __init__(self, runtime: Runtime, settings: EvaluatorSettings) -> None:
        self.runtime, self.resamples = runtime, settings.resamples
        self.alignment_files = find_alignments(runtime.data_dir) if settings.alignments else []
        self.provenance: dict[str, Any] = {}

    def recipe(self, extras: Sequence[str]) -> dict[str, Any]:
        require(not extras, "The translation methods have no extras. Set method.extras=[].")
        alignments = [self.runtime.cache.digest_of(file) for file in self.alignment_files]
        return {"kind": self.kind, "version": VERSION, "resamples": self.resamples, "alignments": alignments}

    def check_task(self, task: Any) -> None:
        self.aligned = read_alignments(self.alignment_files) if self.alignment_files else []

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        from benchmark.evaluator.translations.alignment import AlignmentCheck

        subject.prepare()
        self.alignment = AlignmentCheck(subject, self.aligned, self.resamples)
        self.alignment.error_rate(subject.task.guidance)
        return dict(subject.costs())

    def contrast(self, scores: Scores, controls: dict[str, Scores]) -> None:
        return


class TranslationScorer(MapScorer):
    kind = "translations"

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        subject.teacher_texts  # noqa: B018  (translated now, at no method's cost)
        return super().prepare(subject, extras)

    def score(self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str] | None) -> Scores:
        from benchmark.core.translations import Translations
        from benchmark.evaluator.translations.students import score_student

        require_kind(explainer, explanation, Translations)
        scores = score_student(subject, explainer.guidance, explanation, self.resamples, in_full=extras is not None)
        scores.metrics["aer"] = self.alignment.error_rate(explainer.guidance)
        scores.protocol = dict(explainer.conditions)
        return scores

    def contrast(self, scores: Scores, controls: dict[str, Scores]) -> None:
        from benchmark.evaluator.translations.students import add_gains

        add_gains(scores, controls)


class PredictedMapScorer(MapScorer):
    kind = "predicted_maps"

    def score(self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str] | None) -> Scores:
        from benchmark.core.translations import PredictedMaps
        from benchmark.evaluator.translations.predictions import score_predictions

        require_kind(explainer, explanation, PredictedMaps)
        scores = score_predictions(subject, explainer.guidance, explanation, self.resamples)
        scores.metrics["aer"] = self.alignment.error_rate(explainer.guidance)
        return scores
