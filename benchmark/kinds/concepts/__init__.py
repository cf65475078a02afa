"""Concepts: a few activations for each text, from which the classifier's hidden vector can be rebuilt."""

from dataclasses import dataclass

from benchmark.evaluator.kind import Kind, SharedSettings


@dataclass
class ConceptSettings(SharedSettings):
    """The `evaluator.*` keys of concepts."""

    sentence_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The model whose embeddings stand for meaning in ConceptSim, SentenceSim and Detail: a hub id or a folder."""
    shapley_permutations: int = 64
    """Random orders for the concepts' Shapley scores, each also used in reverse. Up to 10 concepts, they are exact."""
    shapley_examples: int = 2000
    """Test texts for those scores."""


Kind(
    __name__,
    place=1,
    settings=ConceptSettings,
    by_text=False,
    shown_settings=("concepts",),
    memory_settings="dataset.train_size or method.batch_size",
).register()
