"""The scorer of translations, and its base, which predicted maps share."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmark.cost import Cost
from benchmark.evaluator.explained import Explained, measure_against_controls
from benchmark.evaluator.metric import Scores
from benchmark.evaluator.scorer import Scorer
from benchmark.kinds.translations import TranslationSettings
from benchmark.kinds.translations.metrics import DEFINITIONS, GAINS, p_values
from benchmark.tasks.translation.alignments import find_alignments, read_alignments


class MapScorer(Scorer):
    """Computes the teacher's maps, and prepares their check against human word alignments."""

    settings: TranslationSettings

    @cached_property
    def alignment_files(self) -> list[Path]:
        """The files of human word alignments, or none if they are absent or not wanted."""
        return find_alignments(self.runtime.data_dir) if self.settings.alignments else []

    def recipe(self, extras: Sequence[str]) -> dict[str, Any]:
        alignments = [self.runtime.cache.digest_of(file) for file in self.alignment_files]
        return super().recipe(extras) | {"alignments": alignments}

    def check_task(self, task: Any) -> None:
        """Read the alignments now, so that a damaged file is refused before any training."""
        self.aligned = read_alignments(self.alignment_files) if self.alignment_files else []

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        from benchmark.kinds.translations.maps import AlignmentCheck

        subject.prepare()
        self.alignment = AlignmentCheck(subject, self.aligned, self.settings.resamples)
        self.alignment.error_rate(subject.map_settings)  # which caches the maps of the aligned sentences
        return dict(subject.costs())


class TranslationScorer(MapScorer):
    """Also has the teacher translate, and gives the controls their gains over the student with no maps."""

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        subject.teacher_texts  # noqa: B018  (translated now, at no method's cost)
        return super().prepare(subject, extras)

    def explained(self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str]) -> Explained:
        from benchmark.kinds.translations.explained import ExplainedTranslations

        return ExplainedTranslations(subject, explainer, explanation, self.settings, extras, alignment=self.alignment)

    def contrast(self, scores: Scores, controls: dict[str, Scores]) -> None:
        super().contrast(scores, controls)
        gains = {name: DEFINITIONS[name] for name in GAINS}
        students = {"": scores} | controls  # the method itself may be the student with no maps
        for control in controls.values():
            measure_against_controls(gains, control, students)
        of_controls = {name: control.metrics for name, control in controls.items()}
        scores.details["p_values"] = p_values(scores.metrics, of_controls)


SCORER = TranslationScorer
