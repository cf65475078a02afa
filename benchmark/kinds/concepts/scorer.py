"""The evaluator's part for concepts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from benchmark.cost import Cost
from benchmark.errors import require_positive
from benchmark.evaluator.scorer import Scorer, require_kind
from benchmark.evaluator.settings import EvaluatorSettings
from benchmark.runtime.device import Runtime
from benchmark.storage.hub import Checkpoint

if TYPE_CHECKING:
    from benchmark.kinds.concepts.explained import ExplainedConcepts


class ConceptScorer(Scorer):
    kind = "concepts"
    extras = ("shapley",)

    def __init__(self, runtime: Runtime, settings: EvaluatorSettings) -> None:
        super().__init__(runtime, settings)
        require_positive(
            "evaluator", shapley_permutations=settings.shapley_permutations, shapley_examples=settings.shapley_examples
        )

    @cached_property
    def encoder(self) -> Checkpoint:
        return self.settings.encoder(self.runtime)

    @property
    def provenance(self) -> dict[str, Any]:
        return {"sentence_encoder_revision": self.encoder.fingerprint}

    def recipe(self, extras: Sequence[str]) -> dict[str, Any]:
        recipe = super().recipe(extras) | {"encoder": self.encoder.fingerprint}
        shapley = [self.settings.shapley_permutations, self.settings.shapley_examples]
        return recipe | ({"shapley": shapley} if "shapley" in extras else {})

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        from benchmark.kinds.concepts.embeddings import sentence_embeddings

        self._embeddings, cost = sentence_embeddings(subject.examples["text"].tolist(), self.encoder, self.runtime)
        return {"embeddings": cost}

    def explained(
        self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str] | None
    ) -> ExplainedConcepts:
        from benchmark.kinds.concepts.explained import ExplainedConcepts
        from benchmark.kinds.concepts.explanation import Concepts

        require_kind(explainer, explanation, Concepts)
        return ExplainedConcepts(subject, explainer, explanation, self.settings, extras, self._embeddings)


SCORER = ConceptScorer
