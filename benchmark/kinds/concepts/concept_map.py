"""Coordinates for the concept map: a 2-D PCA of the standardised unit vectors of the test texts.

A concept stands at the mean of its strongest texts. The authors' code projects its direction as if it were a text,
but standardising a direction magnifies the coordinates in which texts hardly vary, and throws it far from them all.
"""

from typing import Any

import numpy as np
import torch.nn.functional as F
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from benchmark.models.activations import Activations

POINTS = 2000


def concept_map(data: Activations, strongest: list[list[int]]) -> dict[str, Any]:
    """Return the places of the first texts, of each class and of each group of rows (None if it has no text)."""
    unit, predicted = F.normalize(data.hidden, dim=1).cpu().double().numpy(), data.predicted.cpu().numpy()
    with np.errstate(invalid="ignore"):  # identical vectors have no variance to share out
        points = PCA(2, svd_solver="randomized", random_state=0).fit_transform(scale(unit))

    def centre(members: np.ndarray) -> list[float] | None:
        return members.mean(axis=0).round(2).tolist() if len(members) else None

    return {
        "texts": points[:POINTS].round(2).tolist(),
        "classes": [centre(points[predicted == label]) for label in range(data.classes)],
        "concepts": [centre(points[rows]) for rows in strongest],
    }
