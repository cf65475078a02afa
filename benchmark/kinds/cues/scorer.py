"""The scorer of cues. All methods share the check of which flaws the model has learnt."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmark.cost import Cost
from benchmark.errors import InapplicableError, require
from benchmark.evaluator.explained import Explained
from benchmark.evaluator.metric import Scores
from benchmark.evaluator.scorer import Scorer
from benchmark.progress import stage, warn
from benchmark.storage.files import read_json, write_json


class CueScorer(Scorer):
    """Checks the flaws on the real model, before any method."""

    version = 1

    def check_task(self, task: Any) -> None:
        """Raise unless flaws are planted, and the one model that all methods share is tuned on them."""
        require(task.sample.has_flaws, "Cues are scored against planted flaws. Set dataset.shortcut=flaws.")
        require(
            task.settings.tuning != "none",
            "A model that is not tuned cannot learn the planted flaws. Set model.tuning=full or top_layers: only a "
            "copy is tuned.",
        )
        if task.own_training:
            name = task.method.config["name"]
            raise InapplicableError(f"{name} trains a model of its own, which would learn other flaws than this one.")

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        from benchmark.kinds.cues import learning

        def build(folder: Path) -> None:
            with stage("Checking which flaws were learnt"):
                write_json(folder / "flaws.json", learning.check_flaws(subject))

        entry = self.runtime.cache.get("flaws", [self.version, subject.fingerprint], build)
        self.flaws = learning.of_listable(read_json(entry.path / "flaws.json"), subject)
        self.subtopic = learning.check_subtopic(subject)
        self.provenance = {"explained": len(subject.explained)}
        if caution := learning.caution(self.flaws, self.subtopic):
            warn(caution)
        return {"flaw_check": entry.cost}

    def explained(self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str]) -> Explained:
        from benchmark.kinds.cues.explained import ExplainedCues

        return ExplainedCues(
            subject, explainer, explanation, self.settings, extras, flaws=self.flaws, subtopic=self.subtopic
        )

    def contrast(self, scores: Scores, controls: dict[str, Scores]) -> None:
        scores.details["controls"] = {name: control.details for name, control in controls.items()}
        super().contrast(scores, controls)


SCORER = CueScorer
