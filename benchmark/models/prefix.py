"""A cache for the keys and values of a prompt's start, which a decoder computes once for all texts and variants."""

from dataclasses import dataclass, field

import torch
from jaxtyping import Float
from torch import Tensor, nn

from benchmark.models.tokens import Mask, Tokenized

Heads = Float[Tensor, "batch head token channel"]
SHORTEST_PREFIX = 16  # tokens; fewer are not worth a pass of their own
CACHED_PER_RUNNING_TOKEN = 8  # about this many cached tokens take the memory of one that runs


@dataclass
class PrefixCache:
    """The keys and values of the first `length` tokens, in each block. The first pass that uses it fills it.

    No gradient reaches the prefix. The cache holds for one set of weights, so drop it before they change.
    """

    length: int
    states: Float[Tensor, "token hidden"] | None = None
    """What the first block receives for the prefix. None until the cache is full."""
    keys_and_values: dict[nn.Module, tuple[Heads, Heads]] = field(default_factory=dict)
    """For each attention module."""

    def is_start_of(self, states: Float[Tensor, "batch token hidden"], mask: Mask) -> bool:
        """Return whether every row starts with this one prefix, and goes on after it."""
        if mask.shape[1] <= self.length:
            return False
        starts = states[:, : self.length]
        is_same = starts == (starts[0] if self.states is None else self.states)
        return bool(is_same.all() & mask[:, : self.length + 1].all())

    def prepend(self, attention: nn.Module, keys: Heads, values: Heads) -> tuple[Heads, Heads]:
        """Return a module's keys and values after those of the prefix. In the pass that fills the cache, store them."""
        if self.states is None:
            self.keys_and_values[attention] = keys[:1, :, : self.length].clone(), values[:1, :, : self.length].clone()
            return keys, values
        old_keys, old_values = (old.expand(len(keys), -1, -1, -1) for old in self.keys_and_values[attention])
        return torch.cat([old_keys, keys], dim=2), torch.cat([old_values, values], dim=2)

    def batch_cost(self, length: int) -> int:
        """Return how many tokens a row of `length`, prefix included, counts for in a batch's budget."""
        return max(1, length - self.length + self.length // CACHED_PER_RUNNING_TOKEN)


def shared_prefix_length(texts: Tokenized) -> int:
    """Return how many tokens precede the content, and are the same, in all texts."""
    length = min((int(content.int().argmax()) for content in texts.content), default=0)
    if not length:
        return 0
    starts = torch.stack([ids[:length] for ids in texts.ids])
    return int((starts == starts[0]).all(dim=0).cumprod(dim=0).sum())
