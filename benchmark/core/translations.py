"""The two kinds of explanation in translation."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float


@dataclass(frozen=True)
class Translations:
    """A student's output for each test source, in the teacher's token ids."""

    leak_free: list[list[int]] | None
    """Made with no sight of the references."""
    oracle: list[list[int]] | None = None
    """Made with maps of the very sentences that they are scored against."""


@dataclass(frozen=True)
class PredictedMaps:
    maps: list[Float[np.ndarray, "target source"]]
    """Each row sums to 1."""
