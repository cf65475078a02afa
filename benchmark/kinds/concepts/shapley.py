"""Each concept's Shapley value for completeness: its share of the RAcc that the concepts add to having none."""

import math
from collections.abc import Callable

import numpy as np
import torch
from jaxtyping import Bool, Float

from benchmark.kinds.concepts.fidelity import Bottleneck
from benchmark.progress import progress

Coalitions = Bool[np.ndarray, "coalition concept"]
EXACT_UP_TO = 10
EXAMPLES_PER_CALL = 50


def shapley_shares(
    worth: Callable[[Coalitions], Float[np.ndarray, "coalition"]], players: int, permutations: int
) -> Float[np.ndarray, "concept"] | None:
    """Return Shapley values that sum to 1, or None if all players together are worth no more than none."""
    if players <= EXACT_UP_TO:
        numbers, bits = np.arange(2**players)[:, None], 1 << np.arange(players)
        coalitions = (numbers & bits) > 0
        values = worth(coalitions)
        chance = np.array([1 / (players * math.comb(players - 1, size)) for size in range(players)] + [0])
        gains = chance[coalitions.sum(axis=1)] @ (values[numbers | bits] - values[:, None])
    else:
        arrival = np.random.default_rng(0).random((permutations, players)).argsort(axis=1)
        arrival = np.vstack([arrival, players - 1 - arrival])
        coalitions = arrival[:, None, :] < np.arange(players + 1)[:, None]
        values = worth(coalitions.reshape(-1, players)).reshape(len(arrival), players + 1)
        gains = np.take_along_axis(np.diff(values, axis=1), arrival, axis=1).mean(axis=0)
    return gains / gains.sum() if abs(gains.sum()) > 1e-9 else None


def coalition_racc(bottleneck: Bottleneck, coalitions: Coalitions, examples: int) -> Float[np.ndarray, "coalition"]:
    """Return RAcc on the first `examples` texts with only each coalition's concepts kept.

    Coalitions that agree on a text's active concepts give it the same code, which is run once.
    """
    active, device = bottleneck.active[:examples].cpu().numpy(), bottleneck.codes.device
    correct = np.zeros(len(coalitions))
    with progress("Shapley scores", len(active)) as advance:
        for start in range(0, len(active), EXAMPLES_PER_CALL):
            distinct = [_distinct_rows(coalitions & present) for present in active[start : start + EXAMPLES_PER_CALL]]
            counts = [len(kept) for kept, _ in distinct]
            rows = torch.from_numpy(np.repeat(start + np.arange(len(counts)), counts)).to(device)
            kept = torch.from_numpy(np.vstack([kept for kept, _ in distinct])).to(device)
            hits = (bottleneck.keeping(rows, kept).argmax(dim=1) == bottleneck.data.predicted[rows]).cpu()
            for own_hits, (_, inverse) in zip(hits.split(counts), distinct, strict=True):
                correct += own_hits.numpy()[inverse]
            advance(len(counts))
    return correct / len(active)


def _distinct_rows(masks: Coalitions) -> tuple[Coalitions, np.ndarray]:
    packed = np.ascontiguousarray(np.packbits(masks, axis=1))
    _, first, inverse = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    return masks[first], inverse
