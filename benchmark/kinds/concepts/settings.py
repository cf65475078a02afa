"""The `evaluator.*` keys of concepts."""

from dataclasses import dataclass

from benchmark.runtime.device import Runtime
from benchmark.storage.hub import Checkpoint


@dataclass
class ConceptSettings:
    sentence_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """Judges meaning for ConceptSim, SentenceSim and Detail: a hub id or a folder."""
    shapley_permutations: int = 64
    """Orders for the concepts' Shapley scores, each also used in reverse. Up to 10 concepts, they are exact."""
    shapley_examples: int = 2000
    """Test texts for those scores."""

    def encoder(self, runtime: Runtime) -> Checkpoint:
        return Checkpoint.find(self.sentence_encoder, None, runtime.cache, "evaluator.sentence_encoder")
