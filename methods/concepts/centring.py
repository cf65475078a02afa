"""Centring, which prepares a model's vectors for a trained method. It is ours, and no part of the published methods.

A language model's vectors are nearly all mean. Uncentred, the same few concepts then win for every text, and the others
die. And a prompted model decides along directions that hold about 1% of what is left, so a fit learns its training
texts' classes by heart. We stretch those directions, as tuning the model would.
"""

import math
from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor, nn

from benchmark.models.activations import MOSTLY_MEAN, Activations, Hidden
from benchmark.progress import say

NORM = 5.0  # of a centred vector, on average. L_rec grows with it, so this gives λ1 one meaning on every model
DECISIVE_SHARE = 0.5  # of the variance, to which the directions that decide the class are stretched
ROWS_FOR_GRADIENTS = 64


class Centring(nn.Module):
    """x = S (h − μ) · NORM / r. μ is the mean training vector, S the stretch, and r the mean length of S (h − μ).

    While it is off, every method of this class returns exactly what the published methods use.

    Args:
        width: The length of a vector, d.
        classes: The number of classes.
        wanted: Whether `fit` turns it on. With None it does if the vectors are mostly mean.
    """

    mean: Tensor
    radius: Tensor
    norm: Tensor
    axes: Tensor
    """The orthonormal directions that S lengthens by the factor `stretch`."""
    stretch: Tensor
    is_on: Tensor

    def __init__(self, width: int, classes: int, *, wanted: bool | None) -> None:
        super().__init__()
        self.wanted = wanted
        self.root_width = math.sqrt(width)
        off = {"mean": torch.zeros(width), "radius": self.root_width, "norm": self.root_width, "is_on": False}
        off |= {"axes": torch.zeros(min(classes - 1, width), width), "stretch": 1.0}
        for name, value in off.items():
            self.register_buffer(name, torch.as_tensor(value), persistent=wanted is not False)

    def fit(self, data: Activations) -> Activations:
        """Learn from the training vectors, and return them as the method sees them."""
        if self.wanted is None and data.mean_share > MOSTLY_MEAN:
            say(f"Centring the vectors, since their mean is {data.mean_share:.0%} of their norm.")
        elif not self.wanted:
            return data
        self.is_on.fill_(value=True)
        self.norm.fill_(NORM)
        self.mean.copy_(data.hidden.mean(dim=0))
        self.axes.copy_(decisive_directions(data)[: len(self.axes)])
        centred = data.hidden - self.mean
        along, total = (centred @ self.axes.T).norm().square(), centred.norm().square()
        odds = DECISIVE_SHARE / (1 - DECISIVE_SHARE)
        self.stretch.copy_((odds * (total - along) / along).sqrt().nan_to_num(1, posinf=1).clamp(min=1))
        self.radius.copy_(self._stretched(centred, self.stretch).norm(dim=1).mean().clamp(min=1e-12))
        return replace(data, hidden=self(data.hidden), tail=data.logits)  # whose logits still take the model's vectors

    def forward(self, hidden: Hidden) -> Hidden:
        return self._stretched(hidden - self.mean, self.stretch) * (self.norm / self.radius)

    def directions(self, decoded: Hidden) -> Hidden:
        """Return where a decoder's outputs point among the model's vectors."""
        return self._stretched(decoded, 1 / self.stretch)

    def undo(self, decoded: Hidden) -> Hidden:
        """Return the model's vectors for a decoder's outputs, in which a typical vector has the norm √d."""
        return self.mean + self.directions(decoded) * (self.radius / self.root_width)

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

    def _stretched(self, vectors: Hidden, factor: Tensor) -> Hidden:
        return torch.addmm(vectors, vectors @ self.axes.T * (factor - 1), self.axes)


@torch.enable_grad()
def decisive_directions(data: Activations) -> Float[Tensor, "direction hidden"]:
    """Return orthonormal directions that span the mean gradients of the logits' differences, the strongest first."""
    rows = data.rows[:: max(1, len(data) // ROWS_FOR_GRADIENTS)]

    def mean_logits(shift: Float[Tensor, "hidden"]) -> Float[Tensor, "class"]:
        return data.logits(data.hidden[rows] + shift, rows).mean(dim=0)

    gradients = torch.autograd.functional.jacobian(mean_logits, torch.zeros_like(data.hidden[0]))
    return torch.linalg.svd(gradients - gradients.mean(dim=0), full_matrices=False).Vh
