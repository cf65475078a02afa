"""One split as concept methods see it: a vector per text, and the way from a vector back to a prediction."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

Hidden = Float[Tensor, "batch hidden"]
Logits = Float[Tensor, "batch class"]
Indices = Int[Tensor, "batch"]
Tail = Callable[[Hidden, Indices], Logits]
"""Runs the rest of the model on vectors that stand in for those of the given rows."""


@dataclass(frozen=True)
class Activations:
    """Gold labels are absent on purpose: methods learn from the classifier's own predictions."""

    hidden: Float[Tensor, "example hidden"]
    predicted: Int[Tensor, "example"]
    classes: int
    tail: Tail

    def __len__(self) -> int:
        return len(self.hidden)

    @property
    def rows(self) -> Indices:
        return torch.arange(len(self), device=self.hidden.device)

    def logits(self, vectors: Hidden, rows: Indices) -> Logits:
        """Return the tail's logits for `vectors`, each rescaled to the norm of the vector that it replaces."""
        scale = self.hidden[rows].norm(dim=1, keepdim=True) / (vectors.norm(dim=1, keepdim=True) + 1e-9)
        return self.tail(vectors * scale, rows)
