"""The scorer of source scores. All methods share the held-out masks and the planted rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmark.cost import Cost
from benchmark.errors import require
from benchmark.evaluator.explained import Explained
from benchmark.evaluator.metric import Scores
from benchmark.evaluator.scorer import Scorer
from benchmark.kinds.source_scores import FEWEST_MASKS, SourceScoreSettings
from benchmark.progress import progress, warn

STAGE_VERSIONS = {"held_out": 1, "planted": 2}  # raise one when that stage runs other passes


class SourceScorer(Scorer):
    """Runs the passes that every method's metrics need, before any method."""

    settings: SourceScoreSettings
    version = 2
    extras = extras_of_controls = ("planted",)

    def check_settings(self) -> None:
        masks = self.settings.held_out_masks
        require(masks >= FEWEST_MASKS, f"evaluator.held_out_masks must be at least {FEWEST_MASKS}.")

    def recipe(self, extras: Sequence[str]) -> dict[str, Any]:
        return super().recipe(extras) | {"masks": self.settings.held_out_masks} | dict.fromkeys(extras, True)

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        from benchmark.kinds.source_scores.explained import held_out
        from benchmark.kinds.source_scores.planting import plant

        responses, masks = subject.responses, self.settings.held_out_masks
        cost = {}
        self.held_out, cost["held_out_masks"] = self._by_row(
            subject, "held_out", "Running the held-out masks", lambda row: held_out(responses[row], masks)
        )
        self.planted = None
        if "planted" in extras:
            planted, cost["planting"] = self._by_row(subject, "planted", "Planting", lambda row: plant(subject, row))
            self.planted = list(filter(None, planted))
            if not self.planted:
                warn("No row could be planted: the model never took an invented name from the answer's source alone.")
        return cost

    def explained(self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str]) -> Explained:
        from benchmark.kinds.source_scores.explained import ExplainedSources

        return ExplainedSources(
            subject, explainer, explanation, self.settings, extras, held_out=self.held_out, planted=self.planted
        )

    def score(self, subject: Any, *arguments: Any, **options: Any) -> Scores:
        """Give each mean, a user's too, its number of documents as its sample size: those are what is resampled."""
        import numpy as np

        from benchmark.evaluator.bootstrap import with_interval

        scores = super().score(subject, *arguments, **options)
        for name in scores.per_example.keys() & self.definitions.keys():
            documents = subject.examples["document"][np.isfinite(scores.per_example[name])].nunique()
            scores.metrics[name] = with_interval(replace(scores.metrics[name], n=documents), self.definitions[name])
        return scores

    def _by_row(self, subject: Any, stage: str, title: str, compute: Callable[[int], Any]) -> tuple[list[Any], Cost]:
        """Return what `compute` gives for each row, and what that cost when the model first ran for it.

        The model remembers its passes itself. The cache's entry keeps their cost, and has other workers wait.
        """
        rows = range(len(subject.responses))

        def build(_: Path) -> None:
            with progress(title, len(rows)) as advance:
                for row in rows:
                    compute(row)
                    advance(1)

        key = [subject.fingerprint, STAGE_VERSIONS[stage], self.settings.held_out_masks]
        entry = self.runtime.cache.get(stage, key, build)
        return list(map(compute, rows)), entry.cost


SCORER = SourceScorer
