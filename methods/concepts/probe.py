"""The L1 probe that picks an autoencoder's concepts among its features.

It is a multinomial logistic regression on standardised sparse codes, fitted by accelerated proximal gradient (FISTA).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from benchmark.methods.concepts.sparse import SparseCodes
from benchmark.models.activations import Indices, Logits
from benchmark.tasks.datasets.corpus import stratified_order

FOLDS = 3
POWER_ITERATIONS = 30


class Probe(NamedTuple):
    """A fitted probe, with each feature's `mean` and standard `deviation`."""

    weight: Float[Tensor, "feature class"]
    """For the standardised features."""
    bias: Float[Tensor, "class"]
    mean: Float[Tensor, "feature 1"]
    deviation: Float[Tensor, "feature 1"]

    def logits(self, codes: SparseCodes) -> Logits:
        # Standardising the weights instead of the codes keeps the codes sparse.
        weight = self.weight / self.deviation
        return codes.times(weight) + self.bias - self.mean.T @ weight


def fit_probe(codes: SparseCodes, labels: Indices, features: int, steps: int, inverse_strength: float) -> Probe:
    """Fit a probe by `steps` of FISTA, on codes that come from a dictionary of so many `features`.

    It minimises scikit-learn's objective, ‖W‖₁ + inverse_strength · Σ cross-entropy, with classes weighted equally.
    """
    targets = F.one_hot(labels).to(codes.values.dtype)
    shares = torch.full_like(targets[:, :1], 1 / len(labels))
    by_feature = codes.transposed(features)
    mean = by_feature.times(shares)
    variance = codes._replace(values=codes.values.square()).transposed(features).times(shares) - mean.square()
    deviation = variance.sqrt().where(variance > 1e-6 * mean.square(), 1)  # a constant feature stays at 0
    counts = labels.bincount()
    row_weights = 1 / (counts[labels, None] * counts.count_nonzero()).to(targets.dtype)

    # The bias is the last row of one matrix of parameters.
    def probe(parameters: Tensor) -> Probe:
        return Probe(parameters[:-1], parameters[-1], mean, deviation)

    def pull_back(residuals: Logits) -> Tensor:
        """Turn a gradient by the logits into one by the parameters."""
        residuals = residuals * row_weights
        total = residuals.sum(dim=0, keepdim=True)
        return torch.cat([(by_feature.times(residuals) - mean * total) / deviation, total])

    # The step size follows from the largest eigenvalue of the weighted XᵀX, which power iteration finds.
    vector = targets.new_ones(features + 1, 1)
    for _ in range(POWER_ITERATIONS):
        vector = pull_back(probe(F.normalize(vector, dim=0)).logits(codes))
    step = 1.8 / float(vector.norm())  # softmax's curvature is at most 1/2; a margin covers the estimate

    current = ahead = targets.new_zeros(features + 1, targets.shape[1])
    momentum = 1.0
    for _ in range(steps):
        moved = ahead - step * pull_back(probe(ahead).logits(codes).softmax(dim=1) - targets)
        moved[:-1] = F.softshrink(moved[:-1], step / (inverse_strength * len(labels)))
        previous, momentum = momentum, (1 + math.sqrt(1 + 4 * momentum**2)) / 2
        current, ahead = moved, moved + (previous - 1) / momentum * (moved - current)
    return probe(current)


def best_inverse_strength(
    codes: SparseCodes, labels: Indices, features: int, steps: int, candidates: Sequence[float], seed: int
) -> float:
    """Return the candidate with the best stratified cross-validated accuracy. `seed` draws the folds.

    The other arguments are those of `fit_probe`.
    """
    if len(candidates) == 1:
        return candidates[0]
    order = torch.from_numpy(stratified_order(labels.cpu().numpy(), seed)).to(labels.device)
    folds = order.tensor_split(FOLDS)

    def correct(inverse_strength: float, held_out: Indices) -> int:
        rest = order[~torch.isin(order, held_out)]
        probe = fit_probe(codes.rows(rest), labels[rest], features, steps, inverse_strength)
        logits = probe.logits(codes.rows(held_out))
        return int((logits.argmax(dim=1) == labels[held_out]).sum())

    return max(candidates, key=lambda candidate: sum(correct(candidate, fold) for fold in folds))


def rank_features(
    codes: SparseCodes, labels: Indices, features: int, steps: int, inverse_strengths: Sequence[float], seed: int
) -> Indices:
    """Return all features, by falling weight in the best probe. The arguments are those of `best_inverse_strength`.

    The features that the probe does not use come last, the most active first.
    """
    inverse_strength = best_inverse_strength(codes, labels, features, steps, inverse_strengths, seed)
    probe = fit_probe(codes, labels, features, steps, inverse_strength)
    activity = codes.features[codes.values > 0].bincount(minlength=features)
    return torch.from_numpy(np.lexsort((-activity.cpu().numpy(), -probe.weight.norm(dim=1).cpu().numpy())))
