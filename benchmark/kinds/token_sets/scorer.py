"""The evaluator's part for token sets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from benchmark.cost import Cost
from benchmark.errors import require_choice, require_positive
from benchmark.evaluator.scorer import Scorer, require_kind
from benchmark.evaluator.scores import Scores
from benchmark.evaluator.settings import EvaluatorSettings
from benchmark.kinds.token_sets.metrics import CONTRASTED, paired_with
from benchmark.runtime.device import Runtime

if TYPE_CHECKING:
    from benchmark.kinds.token_sets.explained import ExplainedSets

REMOVALS = ("pad", "mask", "delete")


class TokenSetScorer(Scorer):
    kind = "token_sets"
    extras = ("diagnostics", "stability")

    def __init__(self, runtime: Runtime, settings: EvaluatorSettings) -> None:
        super().__init__(runtime, settings)
        require_positive("evaluator", stability_inputs=settings.stability_inputs)

    def recipe(self, extras: Sequence[str]) -> dict[str, Any]:
        recipe = super().recipe(extras) | {"replacement": self.settings.replacement}
        sizes = {"diagnostics": True, "stability": self.settings.stability_inputs}
        return recipe | {extra: sizes[extra] for extra in extras}

    def check_task(self, task: Any) -> None:
        from benchmark.models.tokens import replacement_id

        if hasattr(task, "tokenizer"):
            replacement_id(task.tokenizer, self.settings.replacement)
        else:
            require_choice("evaluator.replacement for a recommender", self.settings.replacement, REMOVALS)

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        self.facts = {"explained": len(subject.explained)}
        return {}

    def explained(self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str] | None) -> ExplainedSets:
        from benchmark.kinds.token_sets.explained import ExplainedSets
        from benchmark.kinds.token_sets.explanation import TokenSets

        require_kind(explainer, explanation, TokenSets)
        return ExplainedSets(subject, explainer, explanation, self.settings, extras)

    def contrast(self, scores: Scores, controls: dict[str, Scores]) -> None:
        def contrasted(control: Scores, name: str) -> dict[str, Any]:
            difference, p_value = paired_with(scores, control, name, f"{name}_difference")
            return {"difference": replace(difference, better=scores.metrics[name].better).to_json(), "p_value": p_value}

        scores.details["control_limits"] = {label: control.details for label, control in controls.items()}
        scores.details["contrasts"] = {
            label: {name: contrasted(control, name) for name in CONTRASTED} for label, control in controls.items()
        }
        super().contrast(scores, controls)


SCORER = TokenSetScorer
