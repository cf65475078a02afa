"""`PredictedMaps`, which a predictor of maps returns."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float


@dataclass(frozen=True)
class PredictedMaps:
    """A predicted attribution map for each test pair.

    Args:
        maps: Arrays of target tokens by source tokens, each row of which sums to 1.
    """

    maps: list[Float[np.ndarray, "target source"]]
