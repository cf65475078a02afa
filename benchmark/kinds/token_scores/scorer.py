"""The evaluator's part for token scores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from benchmark.cost import Cost
from benchmark.errors import require, require_choice, require_positive
from benchmark.evaluator.scorer import Scorer, require_kind
from benchmark.evaluator.scores import Scores
from benchmark.evaluator.settings import EvaluatorSettings
from benchmark.runtime.device import Runtime

if TYPE_CHECKING:
    from benchmark.kinds.token_scores.explained import ExplainedTexts

DELETED = "(deleted)"
SHARED_SETTINGS = ["replacement", "unit", "sufficiency_masks_special", "cue_words"]
SHARED_SETTINGS += ["seqpg_length", "seqpg_confidence", "seqpg_instances"]


class TokenScoreScorer(Scorer):
    kind = "token_scores"
    extras = ("seqpg", "timing", "normalized")
    extras_of_controls = ("normalized",)

    def __init__(self, runtime: Runtime, settings: EvaluatorSettings) -> None:
        super().__init__(runtime, settings)
        require_positive("evaluator", seqpg_instances=settings.seqpg_instances, timing_texts=settings.timing_texts)
        require_positive(
            "evaluator", normalized_beam=settings.normalized_beam, normalized_length=settings.normalized_length
        )
        require(settings.seqpg_length > 2, "evaluator.seqpg_length counts two special tokens, so it must be above 2.")
        require(0 <= settings.seqpg_confidence < 1, "evaluator.seqpg_confidence must be from 0 to below 1.")
        require_choice("evaluator.unit", settings.unit, ("tokens", "words"))

    def recipe(self, extras: Sequence[str]) -> dict[str, Any]:
        recipe = super().recipe(extras) | {key: getattr(self.settings, key) for key in SHARED_SETTINGS}
        search = [self.settings.normalized_beam, self.settings.normalized_length]
        sizes = {"seqpg": True, "timing": self.settings.timing_texts, "normalized": search}
        return recipe | {extra: sizes[extra] for extra in extras}

    def check_task(self, task: Any) -> None:
        from benchmark.models.tokens import replacement_id

        replacement_id(task.tokenizer, self.settings.replacement)

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        from benchmark.kinds.token_scores import pointing, shortcuts
        from benchmark.kinds.token_scores.explained import ranked_unit

        replacement, cost = subject.engine.replacement(self.settings.replacement), {}
        name = DELETED if replacement is None else subject.tokenizer.convert_ids_to_tokens(replacement)
        unit = ranked_unit(subject, self.settings)
        self.facts = {"replacement_token": name, "explained": len(subject.explained), "unit": unit}
        self._games, self._unplanted_accuracy, self._normalizes = None, None, "normalized" in extras
        if "seqpg" in extras and subject.task.has_classes:
            self._games, cost["seqpg_instances"] = pointing.instances(subject, self.settings)
        if "planted" in subject.examples:
            self._unplanted_accuracy, cost["shortcut_check"] = shortcuts.unplanted_accuracy(subject)
        return cost

    def explained(self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str] | None) -> ExplainedTexts:
        from benchmark.kinds.token_scores.explained import ExplainedTexts
        from benchmark.kinds.token_scores.explanation import TokenScores

        require_kind(explainer, explanation, TokenScores)
        texts = ExplainedTexts(subject, explainer, explanation, self.settings, extras)
        texts.games, texts.unplanted_accuracy = self._games, self._unplanted_accuracy
        texts.normalizes = self._normalizes
        return texts

    def contrast(self, scores: Scores, controls: dict[str, Scores]) -> None:
        scores.details["control_curves"] = {name: control.details["curves"] for name, control in controls.items()}
        super().contrast(scores, controls)


SCORER = TokenScoreScorer
