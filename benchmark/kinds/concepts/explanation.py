"""What a concept method returns. It is not frozen, as Lightning rebuilds whatever `predict_step` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

from jaxtyping import Float
from torch import Tensor

Codes = Float[Tensor, "batch concept"]


@dataclass
class Concepts:
    """Each text's concept activations, and the way back from them to a vector."""

    codes: Codes
    strengths: Codes
    """Rank the examples for each concept: the codes, unless their signs are arbitrary or most of them tie."""
    directions: Float[Tensor, "concept hidden"]
    """Unit vectors."""
    decode: Callable[[Codes], Float[Tensor, "batch hidden"]] | None
    """None for a control that only ranks examples."""
    rebuild: Callable[[Float[Tensor, "batch hidden"]], Float[Tensor, "batch hidden"]] | None = field(
        default=None, kw_only=True
    )
    """For concepts picked from a ready autoencoder: rebuilds vectors from all its features."""
    features: list[int] | None = field(default=None, kw_only=True)
    """Each concept's number in that autoencoder."""
