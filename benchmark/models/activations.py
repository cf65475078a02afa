"""The activations that concept methods learn from, and the tensor types that all model code shares."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

Hidden = Float[Tensor, "batch hidden"]
Logits = Float[Tensor, "batch class"]
Indices = Int[Tensor, "batch"]
Tail = Callable[[Hidden, Indices], Logits]
"""Runs the model above a layer, on vectors that replace those of the given rows."""
MOSTLY_MEAN = 0.8  # as a `mean_share`. Tuned MiniLMs have 0.15 to 0.7, and language models over 0.97


@dataclass(frozen=True)
class Activations:
    """One vector for each text of a split, read at one layer, and the way from such a vector to the logits.

    It has no gold labels, since methods learn from the classifier's own predictions.

    Attributes:
        hidden: Each text's vector.
        predicted: Each text's predicted class.
        classes: The number of classes.
        tail: The part of the model above the layer.
    """

    hidden: Float[Tensor, "example hidden"]
    predicted: Int[Tensor, "example"]
    classes: int
    tail: Tail

    def __len__(self) -> int:
        return len(self.hidden)

    @property
    def rows(self) -> Indices:
        """The indices of all texts, on the vectors' device."""
        return torch.arange(len(self), device=self.hidden.device)

    @property
    def mean_share(self) -> float:
        """The norm of the mean vector, over the vectors' mean norm."""
        return float(self.hidden.mean(dim=0).norm() / self.hidden.norm(dim=1).mean().clamp(min=1e-12))

    def logits(self, vectors: Hidden, rows: Indices) -> Logits:
        """Return the tail's logits for `vectors`, each rescaled to the norm of the vector that it replaces.

        Args:
            vectors: Changed vectors, such as reconstructions from concepts.
            rows: For each vector, the index of the text whose own vector it replaces.
        """
        scale = self.hidden[rows].norm(dim=1, keepdim=True) / (vectors.norm(dim=1, keepdim=True) + 1e-9)
        return self.tail(vectors * scale, rows)
