"""What a forecast is: something known of each model in a population, from which to predict its behaviour."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float


@dataclass
class Forecasts:
    """The features from which each model's behaviour is forecast."""

    features: Float[np.ndarray, "model feature"]
    learner: Any = None
    """A scikit-learn classifier, of which the evaluator fits a copy to each set of training models. With None, nothing
    is fitted: the one feature is the forecast, and more means a more hierarchical rule."""
    head_scores: list[Float[np.ndarray, "head"]] | None = None
    """Each model's heads, layer by layer, if its feature is the best of their scores."""
    threshold: float | None = None
    """The score from which a model counts as having such a head."""
