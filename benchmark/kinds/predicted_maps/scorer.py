"""The scorer of predicted maps."""

from collections.abc import Sequence
from typing import Any

from benchmark.evaluator.explained import Explained
from benchmark.kinds.translations.scorer import MapScorer


class PredictedMapScorer(MapScorer):
    """Prepares what translations do, but for the teacher's own translations."""

    def explained(self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str]) -> Explained:
        from benchmark.kinds.predicted_maps.explained import ExplainedMaps

        return ExplainedMaps(subject, explainer, explanation, self.settings, extras, alignment=self.alignment)


SCORER = PredictedMapScorer
