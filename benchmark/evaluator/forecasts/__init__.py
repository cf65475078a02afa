"""The evaluator's part for forecasts."""

from collections.abc import Sequence
from typing import Any

from benchmark.core.cost import Cost
from benchmark.core.errors import require
from benchmark.core.protocols import Method
from benchmark.core.runtime import Runtime
from benchmark.core.scores import Scores
from benchmark.evaluator import EvaluatorSettings, require_kind

VERSION = 1  # raise it when a metric's value changes


class ForecastScorer:
    def __init__(self, runtime: Runtime, settings: EvaluatorSettings) -> None:
        self.settings = settings
        self.provenance: dict[str, Any] = {}

    def recipe(self, extras: Sequence[str]) -> dict[str, Any]:
        require(not extras, "Forecasts have no extras. Set method.extras=[].")
        return {"kind": "forecasts", "version": VERSION, "resamples": self.settings.resamples}

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        return {}

    def score(self, subject: Any, explainer: Method, explanation: Any, extras: Sequence[str] | None) -> Scores:
        from benchmark.core.forecasts import Forecasts
        from benchmark.evaluator.forecasts.exhibits import exhibits
        from benchmark.evaluator.forecasts.scoring import score_forecasts

        require_kind(explainer, explanation, Forecasts)
        scores = score_forecasts(subject.examples, explanation, self.settings.resamples)
        if extras is not None:
            scores.details["exhibits"] = exhibits(subject, explanation)
        return scores

    def contrast(self, scores: Scores, controls: dict[str, Scores]) -> None:
        from benchmark.evaluator.forecasts.scoring import contrasts

        scores.details["contrasts"] = {name: contrasts(scores, own) for name, own in controls.items()}
        scores.details["control_folds"] = {name: own.details["folds"] for name, own in controls.items()}
