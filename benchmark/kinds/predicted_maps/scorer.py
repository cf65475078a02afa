"""The evaluator's part for predicted maps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from benchmark.evaluator.scorer import require_kind
from benchmark.kinds.translations.scorer import MapScorer

if TYPE_CHECKING:
    from benchmark.kinds.predicted_maps.explained import ExplainedMaps


class PredictedMapScorer(MapScorer):
    kind = "predicted_maps"

    def explained(self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str] | None) -> ExplainedMaps:
        from benchmark.kinds.predicted_maps.explained import ExplainedMaps
        from benchmark.kinds.predicted_maps.explanation import PredictedMaps

        require_kind(explainer, explanation, PredictedMaps)
        maps = ExplainedMaps(subject, explainer, explanation, self.settings, extras)
        maps.alignment = self.alignment
        return maps


SCORER = PredictedMapScorer
