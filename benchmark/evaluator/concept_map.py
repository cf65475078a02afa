"""Coordinates for the concept map: a 2-D PCA of the standardised unit vectors of the test texts."""

from typing import Any

import numpy as np
import torch.nn.functional as F
from jaxtyping import Float
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from benchmark.core.activations import Activations

POINTS = 2000


def concept_map(data: Activations, directions: Float[Tensor, "concept hidden"]) -> dict[str, Any]:
    """Return the places of the first texts, of each class's mean (None if never predicted) and of each direction."""
    unit, predicted = F.normalize(data.hidden, dim=1).cpu().numpy(), data.predicted.cpu().numpy()
    projection = make_pipeline(StandardScaler(), PCA(2, svd_solver="randomized", random_state=0))
    points = projection.fit(unit).transform(unit)

    def plain(places: np.ndarray) -> Any:
        return places.astype(float).round(2).tolist()

    classes = [predicted == label for label in range(data.classes)]
    return {
        "texts": plain(points[:POINTS]),
        "classes": [plain(points[members].mean(axis=0)) if members.any() else None for members in classes],
        "concepts": plain(projection.transform(directions.cpu().numpy())),
    }
