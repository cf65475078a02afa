"""What a method or a metric can need of a subject, and the one match between the two."""

from collections.abc import Iterable, Mapping

from benchmark.errors import InapplicableError, require_choice

NEEDS = ("removal", "embeddings", "gradients", "relevance", "attention", "activations", "rationales")
"""Logits of edited ids; the states that enter the first block; gradients by those; gradients that keep the sum rule
of relevance propagation; attention weights; a vector at a layer with the tail above it; gold words in the data."""


def require_offered(needs: Iterable[str], lacking: Mapping[str, str], who: str = "This method") -> None:
    """Raise unless all `needs` are offered. `lacking` gives the reason for each that is not."""
    for need in needs:
        require_choice("method.needs entry", need, NEEDS)
        if need in lacking:
            raise InapplicableError(
                f"{who} needs {need}, and {lacking[need]}. Methods that only remove tokens, such as occlusion, work "
                "on every classifier."
            )
