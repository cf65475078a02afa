"""The one evaluator. It picks metrics by the kind of explanation, never by the method's name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from benchmark.core.cost import Cost
from benchmark.core.errors import require
from benchmark.core.hub import Checkpoint
from benchmark.core.protocols import Method, Scorer
from benchmark.core.runtime import Runtime
from benchmark.core.scores import Scores

VERSION = 1  # of the concept metrics; raise it when a metric's value changes
EXTRAS = ("shapley",)
UNLABELLED = "the dataset has no labels"
SCORERS = {
    "concepts": "benchmark.evaluator.concept_scorer.ConceptScorer",
    "token_scores": "benchmark.evaluator.token_scores.TokenScoreScorer",
    "token_sets": "benchmark.evaluator.token_sets.TokenSetScorer",
    "translations": "benchmark.evaluator.translations.TranslationScorer",
    "predicted_maps": "benchmark.evaluator.translations.PredictedMapScorer",
    "forecasts": "benchmark.evaluator.forecasts.ForecastScorer",
}


@dataclass
class EvaluatorSettings:
    resamples: int = 1000
    sentence_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """Judges meaning for ConceptSim, SentenceSim and Detail: a hub id or a folder."""
    shapley_permutations: int = 64
    """Each is also used in reverse. Up to 10 concepts, Shapley values are exact instead."""
    shapley_examples: int = 2000
    replacement: str = "mask"
    """What stands in for a removed token in comprehensiveness and sufficiency: mask, pad, unk, delete or a token."""
    sufficiency_masks_special: bool = False
    """Mask special tokens too, as the B-cos authors' code does."""
    seqpg_length: int = 50
    """Tokens of each segment, counting two special ones."""
    seqpg_confidence: float = 0.75
    seqpg_instances: int | None = None
    """None takes as many as the test rows give."""
    cue_words: list[str] = field(default_factory=list)
    timing_texts: int = 8
    stability_inputs: int = 10
    """The first of the explained inputs, on which a causal graph is learnt again under ten changes."""
    alignments: bool = True
    """Check translation maps against human word alignments, if `data_dir` has them."""

    def encoder(self, runtime: Runtime) -> Checkpoint:
        return Checkpoint.find(self.sentence_encoder, None, runtime.cache, "evaluator.sentence_encoder")


class Evaluator:
    """Constructing it and asking for its recipe import no torch."""

    def __init__(self, runtime: Runtime, kind: str = "concepts", **settings: Any) -> None:
        self.runtime, self.settings = runtime, EvaluatorSettings(**settings)
        require(self.settings.resamples >= 20, "evaluator.resamples must be at least 20 to give a 95% interval.")
        self.kind = kind if kind in SCORERS else "concepts"  # a concept method may give its kind any name
        self.scorer: Scorer = resolve_name(SCORERS[self.kind])(runtime, self.settings)

    @property
    def encoder(self) -> Checkpoint:
        return self.settings.encoder(self.runtime)

    @property
    def protocol(self) -> dict[str, Any]:
        return self.recipe()

    def recipe(self, extras: Sequence[str] = ()) -> dict[str, Any]:
        return self.scorer.recipe(extras)

    def prepare(self, subject: Any, extras: Sequence[str] = ()) -> Cost:
        """Compute what all methods on this subject share, so that no method's cost includes it."""
        return Cost.total(self.scorer.prepare(subject, extras))

    def evaluate(self, subject: Any, explainer: Method, explanation: Any, extras: Sequence[str] | None = ()) -> Scores:
        """Score an explanation of the prepared subject. With `extras=None`, leave out all but the metrics."""
        scores = self.scorer.score(subject, explainer, explanation, extras)
        scores.protocol |= self.protocol
        return scores


def require_kind(explainer: Method, explanation: Any, kind: type) -> None:
    require(
        isinstance(explanation, kind),
        f"{type(explainer).__name__}.explain returned {type(explanation).__name__}, not {kind.__name__}.",
    )
