"""What a method or a metric can need from a model and its data. Needs no torch."""

from collections.abc import Iterable, Mapping

from benchmark.errors import InapplicableError, require_choice

NEEDS = (
    "removal",  # logits of edited token ids
    "embeddings",  # the states that enter the first block
    "gradients",  # gradients with respect to those states
    "relevance",  # gradients under the rules of relevance propagation, which keep its sum rule
    "attention",  # attention weights
    "activations",  # a text's vector at one layer, and the way from there to the logits
    "rationales",  # gold words in the data
)


def require_offered(needs: Iterable[str], lacking: Mapping[str, str], who: str = "This method") -> None:
    """Raise `InapplicableError` if one of `needs` is among `lacking`, which maps each unmet need to the reason.

    The message names `who` as the one with the need.
    """
    for need in needs:
        require_choice("method.needs entry", need, NEEDS)
        if need in lacking:
            raise InapplicableError(
                f"{who} needs {need}, and {lacking[need]}. Methods that only remove tokens, such as occlusion, work "
                "on every classifier."
            )
