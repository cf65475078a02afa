"""The evaluator's part for forecasts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from benchmark.evaluator.scorer import Scorer, require_kind
from benchmark.evaluator.scores import Scores

if TYPE_CHECKING:
    from benchmark.kinds.forecasts.explained import ExplainedForecasts


class ForecastScorer(Scorer):
    kind = "forecasts"

    def explained(
        self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str] | None
    ) -> ExplainedForecasts:
        from benchmark.kinds.forecasts.explained import ExplainedForecasts
        from benchmark.kinds.forecasts.explanation import Forecasts

        require_kind(explainer, explanation, Forecasts)
        return ExplainedForecasts(subject, explainer, explanation, self.settings, extras)

    def contrast(self, scores: Scores, controls: dict[str, Scores]) -> None:
        from benchmark.kinds.forecasts.explained import contrasts

        scores.details["contrasts"] = {name: contrasts(scores, control) for name, control in controls.items()}
        scores.details["control_folds"] = {name: control.details["folds"] for name, control in controls.items()}
        super().contrast(scores, controls)


SCORER = ForecastScorer
