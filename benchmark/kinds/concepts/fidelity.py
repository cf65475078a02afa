"""What the concepts do to the prediction: RAcc, and the effects of ablating them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from benchmark.errors import require
from benchmark.kinds.concepts.explanation import Codes
from benchmark.models.activations import Activations, Hidden, Indices
from benchmark.runtime.onednn import frozen_weights

Probabilities = Float[Tensor, "batch class"]
VECTORS_PER_CALL = 2048
ACTIVE = 1e-8
EFFECTS = ("delta_f", "tvd", "delta_acc")


def probabilities(data: Activations, rows: Indices, vectors_for: Callable[[slice], Hidden]) -> Probabilities:
    """Return the tail's probabilities for a vector per entry of `rows`. Vectors are made a chunk at a time."""
    result = data.hidden.new_empty(len(rows), data.classes)
    with frozen_weights(result.device):
        for start in range(0, len(rows), VECTORS_PER_CALL):
            chunk = slice(start, start + VECTORS_PER_CALL)
            result[chunk] = data.logits(vectors_for(chunk), rows[chunk]).softmax(dim=1)
    require(result.isfinite().all(), "The tail's output is not finite: the method decodes to NaN or infinity.")
    return result


def total_variation(first: Probabilities, second: Probabilities) -> Float[Tensor, "batch"]:
    return (first - second).abs().sum(dim=1) / 2


@dataclass
class Bottleneck:
    """The classifier with its vector replaced by the decoded concepts."""

    data: Activations
    codes: Codes
    decode: Callable[[Codes], Hidden]

    @cached_property
    def intact(self) -> Probabilities:
        return probabilities(self.data, self.data.rows, lambda chunk: self.decode(self.codes[chunk]))

    @cached_property
    def active(self) -> Bool[Tensor, "example concept"]:
        return self.codes.abs() > ACTIVE

    def keeping(self, rows: Indices, kept: Bool[Tensor, "batch concept"]) -> Probabilities:
        """Zero the other concepts, with no new TopK and no renormalising."""
        return probabilities(self.data, rows, lambda chunk: self.decode(self.codes[rows[chunk]] * kept[chunk]))

    def reproduced(self) -> Bool[np.ndarray, "example"]:
        return (self.intact.argmax(dim=1) == self.data.predicted).cpu().numpy()

    def ablate(
        self, sets: Bool[Tensor, "set concept"], labels: Int[Tensor, "example"]
    ) -> dict[str, Float[np.ndarray, "example set"]]:
        """Return each effect of removing each set of concepts, against the intact bottleneck.

        Only pairs in which the set has an active concept are run: all others have no effect.
        """
        effects = self.intact.new_zeros(len(EFFECTS), len(self.codes), len(sets))
        for pairs in (self.active.float() @ sets.float().T).nonzero().split(VECTORS_PER_CALL):
            rows, removed = pairs.T
            before, after = self.intact[rows], self.keeping(rows, ~sets[removed])
            was, now = before.argmax(dim=1), after.argmax(dim=1)
            gained = (now == labels[rows]).float() - (was == labels[rows]).float()
            effects[:, rows, removed] = torch.stack([now != was, total_variation(before, after), gained])
        return dict(zip(EFFECTS, effects.double().cpu().numpy(), strict=True))


def segments(by_class: list[list[int]], concepts: int, percent: int) -> Bool[Tensor, "class concept"]:
    """Return, for each class, the first `percent` of its concepts, rounded down."""
    sets = torch.zeros(len(by_class), concepts, dtype=torch.bool)
    for label, members in enumerate(by_class):
        sets[label, members[: len(members) * percent // 100]] = True
    return sets
