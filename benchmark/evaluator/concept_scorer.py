"""The evaluator's part for concepts."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from benchmark.core.cost import Cost
from benchmark.core.errors import require_choice, require_positive
from benchmark.core.hub import Checkpoint
from benchmark.core.protocols import Method
from benchmark.core.runtime import Runtime
from benchmark.core.scores import Scores
from benchmark.evaluator import EXTRAS, VERSION, EvaluatorSettings, require_kind


class ConceptScorer:
    def __init__(self, runtime: Runtime, settings: EvaluatorSettings) -> None:
        self.runtime, self.settings = runtime, settings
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
        for extra in extras:
            require_choice("method.extras entry", extra, EXTRAS)
        recipe = {"version": VERSION, "resamples": self.settings.resamples, "encoder": self.encoder.fingerprint}
        shapley = [self.settings.shapley_permutations, self.settings.shapley_examples]
        return recipe | ({"shapley": shapley} if "shapley" in extras else {})

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        from benchmark.evaluator.embeddings import sentence_embeddings

        self._meanings, cost = sentence_embeddings(subject.examples["text"].tolist(), self.encoder, self.runtime)
        return {"embeddings": cost}

    def score(self, subject: Any, explainer: Method, explanation: Any, extras: Sequence[str] | None) -> Scores:
        from benchmark.core.explanations import Concepts
        from benchmark.evaluator.concepts import score_concepts

        require_kind(explainer, explanation, Concepts)
        return score_concepts(subject, explainer, explanation, self._meanings, self.settings, extras)

    def contrast(self, scores: Scores, controls: dict[str, Scores]) -> None:
        """The controls stand beside the method, and no metric is made of both."""
