"""`Concepts`, which a concept method returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

from jaxtyping import Float
from torch import Tensor

Codes = Float[Tensor, "batch concept"]
Vectors = Float[Tensor, "batch hidden"]


@dataclass  # not frozen, since Lightning rebuilds whatever `predict_step` returns
class Concepts:
    """Each text's concept activations, and the way back from them to a hidden vector.

    Args:
        codes: The activations, as a tensor of texts by concepts.
        strengths: What ranks the texts for each concept: the codes, unless their signs are arbitrary or most of them
            tie.
        directions: Each concept's unit vector in the hidden space.
        decode: Maps codes to hidden vectors. None for a control that only ranks texts.
        rebuild: For concepts picked from a pretrained autoencoder, reconstructs hidden vectors from all its features.
        features: For those, each concept's number in that autoencoder.
    """

    codes: Codes
    strengths: Codes
    directions: Float[Tensor, "concept hidden"]
    decode: Callable[[Codes], Vectors] | None
    rebuild: Callable[[Vectors], Vectors] | None = field(default=None, kw_only=True)
    features: list[int] | None = field(default=None, kw_only=True)
