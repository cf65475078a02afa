"""The one evaluator. It picks metrics by the kind of explanation, never by the method's name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from benchmark.core.cost import Cost
from benchmark.core.errors import UserError, require, require_choice, require_positive
from benchmark.core.hub import Checkpoint
from benchmark.core.protocols import Method
from benchmark.core.runtime import Runtime
from benchmark.core.scores import Scores

VERSION = 1  # raise it when a metric's value changes
EXTRAS = ("shapley",)


@dataclass
class EvaluatorSettings:
    resamples: int = 1000
    sentence_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """Judges meaning for ConceptSim, SentenceSim and Detail: a hub id or a folder."""
    shapley_permutations: int = 64
    """Each is also used in reverse. Up to 10 concepts, Shapley values are exact instead."""
    shapley_examples: int = 2000


class Evaluator:
    """Constructing it and asking for its recipe import no torch."""

    def __init__(self, runtime: Runtime, **settings: Any) -> None:
        self.runtime, self.settings = runtime, EvaluatorSettings(**settings)
        require(self.settings.resamples >= 20, "evaluator.resamples must be at least 20 to give a 95% interval.")
        require_positive(
            "evaluator",
            shapley_permutations=self.settings.shapley_permutations,
            shapley_examples=self.settings.shapley_examples,
        )

    @cached_property
    def encoder(self) -> Checkpoint:
        return Checkpoint.find(self.settings.sentence_encoder, None, self.runtime.cache, "evaluator.sentence_encoder")

    @property
    def protocol(self) -> dict[str, Any]:
        return {"version": VERSION, "resamples": self.settings.resamples, "encoder": self.encoder.fingerprint}

    def recipe(self, extras: Sequence[str] = ()) -> dict[str, Any]:
        for extra in extras:
            require_choice("method.extras entry", extra, EXTRAS)
        shapley = [self.settings.shapley_permutations, self.settings.shapley_examples]
        return self.protocol | ({"shapley": shapley} if "shapley" in extras else {})

    def prepare(self, subject: Any) -> Cost:
        """Compute what all methods on this subject share, so that no method's cost includes it."""
        from benchmark.evaluator.embeddings import sentence_embeddings

        self._meanings, cost = sentence_embeddings(subject.examples["text"].tolist(), self.encoder, self.runtime)
        return cost

    def evaluate(self, subject: Any, explainer: Method, explanation: Any, extras: Sequence[str] | None = ()) -> Scores:
        """Score an explanation of the prepared subject. With `extras=None`, leave out all but the metrics."""
        from benchmark.core.explanations import Concepts
        from benchmark.evaluator.concepts import score_concepts

        if not isinstance(explanation, Concepts):
            raise UserError(f"{type(explainer).__name__}.explain returned {type(explanation).__name__}, not Concepts.")
        scores = score_concepts(subject, explainer, explanation, self._meanings, self.settings, extras)
        scores.protocol |= self.protocol
        return scores
