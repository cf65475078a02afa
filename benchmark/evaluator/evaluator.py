"""The one evaluator. It picks metrics by the kind of explanation, never by the method's name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from benchmark.cost import Cost
from benchmark.errors import require
from benchmark.evaluator.kind import kind_named
from benchmark.evaluator.metric import Definition
from benchmark.evaluator.scorer import Scorer, require_kind
from benchmark.evaluator.scores import Scores
from benchmark.evaluator.settings import EvaluatorSettings
from benchmark.runtime.device import Runtime
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.base import Method
from benchmark.user_code.functions import function_digest
from benchmark.user_code.plugins import import_extension

__all__ = ["UNLABELLED", "Evaluator", "EvaluatorSettings", "Scorer", "require_kind"]
UNLABELLED = "the dataset has no labels"


class Evaluator:
    """Constructing it and asking for its recipe import no torch."""

    def __init__(self, runtime: Runtime, kind: str = "concepts", **settings: Any) -> None:
        self.runtime, self.settings = runtime, EvaluatorSettings(**settings)
        require(self.settings.resamples >= 20, "evaluator.resamples must be at least 20 to give a 95% interval.")
        for module in self.settings.imports:
            import_extension(module, "evaluator.imports")
        self.kind = (known := kind_named(kind)).name
        self.scorer: Scorer = (known.part("scorer", "SCORER") or Scorer)(runtime, self.settings)
        self.scorer.kind = self.kind

    @property
    def encoder(self) -> Checkpoint:
        return self.settings.encoder(self.runtime)

    @property
    def added_metrics(self) -> dict[str, Definition]:
        """The metrics from outside, with the digests that their code has now."""
        return {
            name: replace(definition, source=function_digest(definition.function))
            for name, definition in self.scorer.definitions.items()
            if definition.source and definition.function
        }

    @property
    def has_user_code(self) -> bool:
        return bool(self.settings.imports or self.added_metrics)

    @property
    def protocol(self) -> dict[str, Any]:
        """What results must share to stand in one table. A further metric only adds a column."""
        return self.scorer.recipe(())

    def recipe(self, extras: Sequence[str] = ()) -> dict[str, Any]:
        added = {name: definition.to_json() for name, definition in self.added_metrics.items()}
        return self.scorer.recipe(extras) | ({"metrics": added} if added else {})

    def prepare(self, subject: Any, extras: Sequence[str] = ()) -> Cost:
        """Compute what all methods on this subject share, so that no method's cost includes it."""
        return Cost.total(self.scorer.prepare(subject, extras))

    def evaluate(self, subject: Any, explainer: Method, explanation: Any, extras: Sequence[str] | None = ()) -> Scores:
        """Score an explanation of the prepared subject. With `extras=None`, leave out all but the metrics."""
        scores = self.scorer.score(subject, explainer, explanation, extras)
        scores.protocol |= self.protocol
        return scores
