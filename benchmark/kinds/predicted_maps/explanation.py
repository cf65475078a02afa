"""What a predictor of maps returns."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float


@dataclass(frozen=True)
class PredictedMaps:
    """A predicted map for each test pair."""

    maps: list[Float[np.ndarray, "target source"]]
    """Each row sums to 1."""
