"""Centring, which prepares a model's vectors for an autoencoder. It is ours, and no part of the published methods.

A language model's vectors are nearly all mean: over 99% of their norm. Uncentred, the same few features then win the
top k for every text, and the others die.
"""

from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor, nn

from benchmark.models.activations import Activations, Hidden

NORM = 5.0  # of a centred vector, on average. L_rec grows with it, so this gives λ1 one meaning on every model


class Uncentred(nn.Module):
    """Leaves the vectors as they are, as published."""

    def fit(self, data: Activations) -> Activations:
        """Learn the transform from the training vectors, and return them as the autoencoder sees them."""
        return data

    def forward(self, hidden: Hidden) -> Hidden:
        return hidden

    def directions(self, decoded: Hidden) -> Hidden:
        """Return what the autoencoder's outputs add to a vector of the model."""
        return decoded

    def undo(self, decoded: Hidden) -> Hidden:
        """Return the model's vectors for the autoencoder's outputs, which have about the norm √d."""
        return decoded

    def change_scale(self, hidden: Hidden) -> Float[Tensor, "batch 1"]:
        """Return the factor that turns a change in what `undo` returns into a change in each of these vectors."""
        return hidden.norm(dim=1, keepdim=True) / hidden.shape[1] ** 0.5


class Centred(Uncentred):
    """x = (h − μ) · NORM / r, where μ is the mean training vector, and r the mean distance from it."""

    mean: Tensor
    radius: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("radius", torch.ones(()))

    def fit(self, data: Activations) -> Activations:
        self.mean.copy_(data.hidden.mean(dim=0))
        self.radius.copy_((data.hidden - self.mean).norm(dim=1).mean().clamp(min=1e-12))
        return replace(data, hidden=self(data.hidden), tail=data.logits)  # whose logits still take the model's vectors

    def forward(self, hidden: Hidden) -> Hidden:
        return (hidden - self.mean).mul_(NORM / self.radius)

    def directions(self, decoded: Hidden) -> Hidden:
        return decoded * (self.radius / decoded.shape[1] ** 0.5)

    def undo(self, decoded: Hidden) -> Hidden:
        return self.mean + self.directions(decoded)

    def change_scale(self, hidden: Hidden) -> Float[Tensor, "batch 1"]:
        return self(hidden).norm(dim=1, keepdim=True) / NORM
