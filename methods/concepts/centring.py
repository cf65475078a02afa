"""Centring, which prepares a model's vectors for a trained method. It is ours, and no part of the published methods.

A language model's vectors are nearly all mean. Uncentred, the same few concepts then win for every text, and the others
die.
"""

import math
from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor, nn

from benchmark.models.activations import MOSTLY_MEAN, Activations, Hidden
from benchmark.progress import say

NORM = 5.0  # of a centred vector, on average. L_rec grows with it, so this gives λ1 one meaning on every model


class Centring(nn.Module):
    """x = (h − μ) · NORM / r, where μ is the mean training vector, and r the mean distance from it.

    While it is off, every method of this class returns exactly what the published methods use.

    Args:
        width: The length of a vector, d.
        wanted: Whether `fit` turns it on. With None it does if the vectors are mostly mean.
    """

    mean: Tensor
    radius: Tensor
    norm: Tensor
    is_on: Tensor

    def __init__(self, width: int, *, wanted: bool | None) -> None:
        super().__init__()
        self.wanted = wanted
        self.root_width = math.sqrt(width)
        off = {"mean": [0.0] * width, "radius": self.root_width, "norm": self.root_width, "is_on": False}
        for name, value in off.items():
            self.register_buffer(name, torch.tensor(value), persistent=wanted is not False)

    def fit(self, data: Activations) -> Activations:
        """Learn from the training vectors, and return them as the method sees them."""
        if self.wanted is None and data.mean_share > MOSTLY_MEAN:
            say(f"Centring the vectors, since their mean is {data.mean_share:.0%} of their norm.")
        elif not self.wanted:
            return data
        self.is_on.fill_(value=True)
        self.norm.fill_(NORM)
        self.mean.copy_(data.hidden.mean(dim=0))
        self.radius.copy_((data.hidden - self.mean).norm(dim=1).mean().clamp(min=1e-12))
        return replace(data, hidden=self(data.hidden), tail=data.logits)  # whose logits still take the model's vectors

    def forward(self, hidden: Hidden) -> Hidden:
        return (hidden - self.mean) * (self.norm / self.radius)

    def undo(self, decoded: Hidden) -> Hidden:
        """Return the model's vectors for a decoder's outputs, in which a typical vector has the norm √d."""
        return self.mean + decoded * (self.radius / self.root_width)

    def undo_any_scale(self, decoded: Hidden) -> Hidden:
        """As `undo`, for a decoder that gives only directions."""
        factor = self.root_width / decoded.norm(dim=1, keepdim=True).clamp(min=1e-9)
        return self.undo(decoded * factor.where(self.is_on, 1))

    def to_unit(self, restored: Hidden) -> Hidden:
        """Return the centred unit vectors behind what `undo_any_scale` has returned."""
        return self(restored) / self.norm.where(self.is_on, 1)

    def change_scale(self, hidden: Hidden) -> Float[Tensor, "batch 1"]:
        """Return the factor that turns a change in what `undo` returns into a change in each of these vectors."""
        return self(hidden).norm(dim=1, keepdim=True) / self.norm
