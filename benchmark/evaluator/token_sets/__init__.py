"""The evaluator's part for token sets."""

from collections.abc import Sequence
from typing import Any

from benchmark.core.cost import Cost
from benchmark.core.errors import require_choice, require_positive
from benchmark.core.protocols import Method
from benchmark.core.runtime import Runtime
from benchmark.core.scores import Scores
from benchmark.evaluator import EvaluatorSettings, require_kind

VERSION = 1  # raise it when a metric's value changes
REMOVALS = ("pad", "mask", "delete")
EXTRAS = ("diagnostics", "stability")


class TokenSetScorer:
    def __init__(self, runtime: Runtime, settings: EvaluatorSettings) -> None:
        self.settings = settings
        self.provenance: dict[str, Any] = {}
        require_positive("evaluator", stability_inputs=settings.stability_inputs)

    def recipe(self, extras: Sequence[str]) -> dict[str, Any]:
        for extra in extras:
            require_choice("method.extras entry", extra, EXTRAS)
        settings = self.settings
        sizes = {"diagnostics": True, "stability": settings.stability_inputs}
        recipe = {"kind": "token_sets", "version": VERSION}
        recipe |= {"resamples": settings.resamples, "replacement": settings.replacement}
        return recipe | {extra: sizes[extra] for extra in extras}

    def check_task(self, task: Any) -> None:
        from benchmark.models.tokens import replacement_id

        if hasattr(task, "tokenizer"):
            replacement_id(task.tokenizer, self.settings.replacement)
        else:
            require_choice("evaluator.replacement for a recommender", self.settings.replacement, REMOVALS)

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        self.provenance = {"explained": len(subject.explained)}
        return {}

    def score(self, subject: Any, explainer: Method, explanation: Any, extras: Sequence[str] | None) -> Scores:
        from benchmark.core.token_sets import TokenSets
        from benchmark.evaluator.token_sets.scoring import score_sets

        require_kind(explainer, explanation, TokenSets)
        return score_sets(subject, explainer, explanation, self.settings, extras)

    def contrast(self, scores: Scores, controls: dict[str, Scores]) -> None:
        from benchmark.evaluator.token_sets.scoring import contrast

        contrast(scores, controls, self.settings.resamples)
