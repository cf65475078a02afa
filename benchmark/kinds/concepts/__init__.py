"""Concepts: a few activations for each text, from which the classifier's hidden vector can be rebuilt."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from benchmark.evaluator.kind import Kind, SharedSettings

LOW_CEILING = 0.75  # of Recovery
# Removing a concept from a one-hot code removes all that is known of the text.
ABLATIONS = tuple(
    f"{effect}_{mean}" for effect in ("delta_f", "tvd", "delta_acc") for mean in ("cond", "global", "segment")
)


@dataclass
class ConceptSettings(SharedSettings):
    """The `evaluator.*` keys of concepts."""

    sentence_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The model whose embeddings stand for meaning in ConceptSim, SentenceSim and Detail: a hub id or a folder."""
    shapley_permutations: int = 64
    """Random orders for the concepts' Shapley scores, each also used in reverse. Up to 10 concepts, they are exact."""
    shapley_examples: int = 2000
    """Test texts for those scores."""


def recovery_ceiling(result: Any) -> Iterator[str]:
    """Yield a warning if there are far more known groups than concepts, since a concept can match only one group."""
    concepts = result.config.get("method", {}).get("concepts")
    if not concepts or "recovery" not in result.metrics or result.metrics["recovery"].value is None:
        return
    groups = len(set(result.example_columns("subtopic", where="subtopic").get("subtopic", ())))
    if concepts < LOW_CEILING * groups:
        yield (
            f"With {concepts:,} concepts for {groups:,} known groups, Recovery cannot pass {concepts / groups:.2f}. "
            f"Set method.concepts={groups}."
        )


Kind(
    __name__,
    place=1,
    ranked_by={
        "recovery": "how well the concepts match the known groups",
        "neighbours": "how well the concepts group texts of similar meaning",
        "detail": "how much the concepts say beyond the class",  # for results from before `neighbours`
    },
    minimums={"racc": 0.9},
    trivial_controls=("random_concepts", "class_level", "class_split", "class_random"),
    references={"class_level": ("racc", *ABLATIONS), "class_split": ("racc", *ABLATIONS), "kmeans": ABLATIONS},
    fits=True,
    cautions=recovery_ceiling,
    settings=ConceptSettings,
    by_text=False,
    shown_settings=("concepts",),
    memory_settings="dataset.train_size or method.batch_size",
).register()
