"""One head's attention on a set of strings, and the published tests of whether it follows their depth."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from benchmark.tasks.parentheses.strings import Lengths, Steps, depths_of, lengths_of

TYPICAL = 0.8  # a head is of a type if it passes that type's test on this share of the strings


@dataclass(frozen=True)
class Head:
    """One head's attention on a set of strings, which is what a head scorer is given.

    Position 0 is BOS, symbol i is at position i, and EOS follows the last.
    """

    attention: Float[np.ndarray, "string query key"]
    steps: Steps
    """+1 for `(`, -1 for `)`, and 0 beyond a string's end."""
    layer: int = 1
    """Counted from 1."""
    index: int = 0
    """The head's number within its layer, from 0."""

    @property
    def lengths(self) -> Lengths:
        """Each string's number of symbols."""
        return lengths_of(self.steps)

    @property
    def depths(self) -> Steps:
        """The depth after each symbol: the `(` so far minus the `)`."""
        return depths_of(self.steps)

    @property
    def from_eos(self) -> Float[np.ndarray, "string key"]:
        """The attention that EOS pays to each position."""
        return self.attention[np.arange(len(self.steps)), self.lengths + 1]

    @property
    def on_symbols(self) -> Float[np.ndarray, "string symbol"]:
        """EOS's attention in the columns of `steps` and `depths`, with 0 beyond a string's end."""
        return self.from_eos[:, 1:-1] * (self.steps != 0)


class DepthShares(NamedTuple):
    """The share of the mixed-depth strings on which a head passes each test, and NaN if there are none."""

    hierarchical: float
    """EOS attends more to every symbol at a negative depth than to any other, or the reverse."""
    detector: float
    """It favours the negative depths."""
    sign_matching: float
    """It favours the depths that have the sign of the final one. Depth 0 counts as positive."""


def is_mixed(steps: Steps) -> Bool[np.ndarray, "string"]:
    """Return whether each string has both negative depths and others."""
    depths = depths_of(steps)
    return (depths.min(axis=1) < 0) & (depths.max(axis=1) >= 0)


def depth_shares(head: Head) -> DepthShares:
    """Test on each mixed-depth string whether the head's attention from EOS follows the depth."""
    mixed = is_mixed(head.steps)
    if not mixed.any():
        return DepthShares(math.nan, math.nan, math.nan)
    weights = head.on_symbols[mixed]
    real = head.steps[mixed] != 0
    negative = head.depths[mixed] < 0

    def favours(side: Bool[np.ndarray, "string symbol"]) -> Bool[np.ndarray, "string"]:
        """Return whether every symbol on this side gets more attention than any other."""
        least = weights.min(axis=1, where=real & side, initial=np.inf)
        return least > weights.max(axis=1, where=real & ~side, initial=-np.inf)

    below, above = favours(negative), favours(~negative)
    return DepthShares(
        hierarchical=float((below | above).mean()),
        detector=float(below.mean()),
        sign_matching=float(np.where(negative[:, -1], below, above).mean()),
    )
