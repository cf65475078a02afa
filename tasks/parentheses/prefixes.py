"""A batch as the tree of its prefixes. Under a causal mask, strings that start alike share their first states."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

from benchmark.tasks.parentheses.strings import EOS, OPEN, PAD, VOCABULARY, Steps, is_nested, lengths_of, tokens_of


class Prefixes(NamedTuple):
    """A node is a distinct prefix, and a slot is a distinct pair of position and token. Padding has neither."""

    slots: Int[Tensor, "slot"]
    """Each as position × VOCABULARY + token."""
    node_slots: Int[Tensor, "node"]
    paths: Int[Tensor, "string position"]
    """Each string's nodes, up to the batch's longest. Beyond its end, that of its EOS repeats."""
    places: Int[Tensor, "node"]
    """A place of each node in the flattened `paths`."""
    real: Bool[Tensor, "string position"]
    labels: Int[Tensor, "string"]

    @classmethod
    def of(cls, steps: Steps, device: torch.device) -> "Prefixes":
        tokens = tokens_of(steps)[:, : lengths_of(steps).max() + 2]
        real = tokens != PAD
        positions = real.cumsum(axis=1) - 1
        # A prefix as one number: a bit for each `(` so far, below a leading 1 that gives its length; negative at EOS.
        codes = ((tokens == OPEN) << positions).cumsum(axis=1) + (2 << positions)
        codes[(tokens == EOS) | ~real] *= -1
        _, places, paths = np.unique(codes.ravel(), return_index=True, return_inverse=True)
        slots, node_slots = np.unique((positions * VOCABULARY + tokens).ravel()[places], return_inverse=True)
        arrays = slots, node_slots, paths.reshape(tokens.shape), places, real, is_nested(steps).astype(np.int64)
        return cls(*(torch.from_numpy(array).to(device) for array in arrays))
