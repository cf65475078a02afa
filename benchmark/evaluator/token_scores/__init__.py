"""The evaluator's part for token scores."""

from collections.abc import Sequence
from typing import Any

from benchmark.core.cost import Cost
from benchmark.core.errors import require, require_choice, require_positive
from benchmark.core.protocols import Method
from benchmark.core.runtime import Runtime
from benchmark.core.scores import Scores
from benchmark.evaluator import EvaluatorSettings, require_kind

VERSION = 1  # raise it when a metric's value changes
EXTRAS = ("seqpg", "timing")
SHARED_SETTINGS = ["resamples", "replacement", "sufficiency_masks_special", "cue_words"]
SHARED_SETTINGS += ["seqpg_length", "seqpg_confidence", "seqpg_instances"]


class TokenScoreScorer:
    def __init__(self, runtime: Runtime, settings: EvaluatorSettings) -> None:
        self.settings = settings
        self.provenance: dict[str, Any] = {}
        require_positive("evaluator", seqpg_instances=settings.seqpg_instances, timing_texts=settings.timing_texts)
        require(settings.seqpg_length > 2, "evaluator.seqpg_length counts two special tokens, so it must be above 2.")
        require(0 <= settings.seqpg_confidence < 1, "evaluator.seqpg_confidence must be from 0 to below 1.")

    def recipe(self, extras: Sequence[str]) -> dict[str, Any]:
        for extra in extras:
            require_choice("method.extras entry", extra, EXTRAS)
        recipe = {"kind": "token_scores", "version": VERSION}
        recipe |= {key: getattr(self.settings, key) for key in SHARED_SETTINGS}
        asked = {"seqpg": True, "timing": self.settings.timing_texts}
        return recipe | {extra: asked[extra] for extra in extras}

    def check_task(self, task: Any) -> None:
        from benchmark.models.tokens import replacement_id

        replacement_id(task.tokenizer, self.settings.replacement)

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        from benchmark.evaluator.token_scores import pointing, shortcuts
        from benchmark.models.tokens import replacement_id

        replacement, cost = replacement_id(subject.tokenizer, self.settings.replacement), {}
        name = "(deleted)" if replacement is None else subject.tokenizer.convert_ids_to_tokens(replacement)
        self.provenance = {"replacement_token": name, "explained": len(subject.explained)}
        self._instances, self._unplanted_accuracy = None, None
        if "seqpg" in extras:
            self._instances, cost["seqpg_instances"] = pointing.instances(subject, self.settings)
        if "planted" in subject.examples:
            self._unplanted_accuracy, cost["shortcut_check"] = shortcuts.unplanted_accuracy(subject)
        return cost

    def score(self, subject: Any, explainer: Method, explanation: Any, extras: Sequence[str] | None) -> Scores:
        from benchmark.core.explanations import TokenScores
        from benchmark.evaluator.token_scores.sheet import ScoreSheet
        from benchmark.evaluator.token_scores.timing import time_explainer

        require_kind(explainer, explanation, TokenScores)
        sheet = ScoreSheet(subject, explainer, explanation, self.settings)
        sheet.add_classifier_metrics()
        sheet.add_deletion()
        sheet.add_shape_of_scores()
        sheet.add_completeness()
        sheet.add_rationales()
        sheet.add_shortcuts(self._unplanted_accuracy)
        if extras is not None:
            sheet.add_explanation()
            if self._instances is not None:
                sheet.add_pointing_game(self._instances)
            if "timing" in extras:
                sheet.scores.cost["timing"] = time_explainer(explainer, subject, self.settings.timing_texts)
        return sheet.finish(is_control=extras is None)

    def contrast(self, scores: Scores, controls: dict[str, Scores]) -> None:
        from benchmark.evaluator.token_scores.sheet import add_gains

        add_gains(scores, controls)
