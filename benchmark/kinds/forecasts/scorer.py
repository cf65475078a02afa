"""The scorer of forecasts."""

from collections.abc import Sequence
from typing import Any

from benchmark.evaluator.explained import Explained
from benchmark.evaluator.metric import Scores
from benchmark.evaluator.scorer import Scorer
from benchmark.kinds.forecasts.metrics import auroc_contrasts


class ForecastScorer(Scorer):
    """Prepares nothing, and records how each AUROC differs from those of the controls."""

    def explained(self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str]) -> Explained:
        from benchmark.kinds.forecasts.explained import ExplainedForecasts

        return ExplainedForecasts(subject, explainer, explanation, self.settings, extras)

    def contrast(self, scores: Scores, controls: dict[str, Scores]) -> None:
        scores.details["contrasts"] = {
            name: auroc_contrasts(scores.metrics, control.metrics) for name, control in controls.items()
        }
        scores.details["control_folds"] = {name: control.details["folds"] for name, control in controls.items()}
        super().contrast(scores, controls)


SCORER = ForecastScorer
