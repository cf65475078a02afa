"""`Forecasts`, which a forecaster returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float


@dataclass
class Forecasts:
    """What is known of each model in a population, from which its behaviour is forecast.

    Args:
        features: An array of models by features.
        learner: A scikit-learn classifier, of which a copy is fitted to each set of training models. With None, nothing
            is fitted: the one feature is the forecast, and more means a more hierarchical rule.
        head_scores: The scores of each model's heads, layer by layer, if its feature is the best of them.
        threshold: The score from which a model counts as having such a head.
    """

    features: Float[np.ndarray, "model feature"]
    learner: Any = None
    head_scores: list[Float[np.ndarray, "head"]] | None = None
    threshold: float | None = None
