"""The scorer of token sets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from benchmark.cost import Cost
from benchmark.errors import require_choice, require_positive
from benchmark.evaluator.explained import Explained
from benchmark.evaluator.metric import Scores
from benchmark.evaluator.scorer import Scorer
from benchmark.kinds.token_sets import TokenSetSettings
from benchmark.kinds.token_sets.metrics import CONTRASTED, paired_with

REMOVALS = ("pad", "mask", "delete")


class TokenSetScorer(Scorer):
    """Prepares nothing, and records how the search differs from each of its controls."""

    settings: TokenSetSettings
    extras = ("diagnostics", "stability")

    def check_settings(self) -> None:
        require_positive("evaluator", stability_inputs=self.settings.stability_inputs)

    def recipe(self, extras: Sequence[str]) -> dict[str, Any]:
        recipe = super().recipe(extras) | {"replacement": self.settings.replacement}
        of_extras = {"diagnostics": True, "stability": self.settings.stability_inputs}
        return recipe | {extra: of_extras[extra] for extra in extras}

    def check_task(self, task: Any) -> None:
        """Raise if the model cannot take `evaluator.replacement`."""
        from benchmark.models.tokens import replacement_id

        if hasattr(task, "tokenizer"):
            replacement_id(task.tokenizer, self.settings.replacement)
        else:
            require_choice("evaluator.replacement for a recommender", self.settings.replacement, REMOVALS)

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        self.provenance = {"explained": len(subject.explained)}
        return {}

    def explained(self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str]) -> Explained:
        from benchmark.kinds.token_sets.explained import ExplainedSets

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
