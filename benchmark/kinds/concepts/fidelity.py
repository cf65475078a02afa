"""What concepts do to the prediction: RAcc, the effects of ablating them, and their Shapley shares of RAcc.

The *tail* is the part of the classifier above the explained layer, which maps a hidden vector to logits.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from benchmark.errors import require
from benchmark.kinds.concepts.explanation import Codes
from benchmark.models.activations import Activations, Hidden, Indices
from benchmark.progress import progress
from benchmark.runtime.onednn import frozen_weights

Probabilities = Float[Tensor, "batch class"]
VECTORS_PER_CALL = 2048
ACTIVE = 1e-8  # a concept with a smaller activation is off
EFFECTS = ("delta_f", "tvd", "delta_acc")  # of an ablation: flipped, probability moved, accuracy gained

Coalitions = Bool[np.ndarray, "coalition concept"]
EXACT_UP_TO = 10  # concepts; the Shapley values of more are sampled
EXAMPLES_PER_CALL = 50


def probabilities(data: Activations, rows: Indices, vectors_for: Callable[[slice], Hidden]) -> Probabilities:
    """Return the tail's class probabilities for the texts `rows`, with other hidden vectors in place of theirs.

    `vectors_for` gives those for a slice of `rows`, so that they are never all in memory.
    """
    result = data.hidden.new_empty(len(rows), data.classes)
    with frozen_weights(result.device):
        for start in range(0, len(rows), VECTORS_PER_CALL):
            chunk = slice(start, start + VECTORS_PER_CALL)
            result[chunk] = data.logits(vectors_for(chunk), rows[chunk]).softmax(dim=1)
    require(result.isfinite().all(), "The tail's output is not finite: the method decodes to NaN or infinity.")
    return result


def without_concept(
    data: Activations, rows: Indices, codes: Codes, concept: int, method: Any
) -> tuple[Indices, Indices]:
    """Return the classes of the texts `rows`, before and after a concept's part is taken out of their own vectors.

    Unlike an ablation of the bottleneck, this keeps all that the concepts do not rebuild. `codes` are of all texts.
    """
    before, after = [], []
    with frozen_weights(data.hidden.device):
        for chunk in rows.split(VECTORS_PER_CALL):
            hidden, own = data.hidden[chunk], codes[chunk]
            changed = own.clone()
            changed[:, concept] = 0
            before.append(data.tail(hidden, chunk).argmax(dim=1))
            after.append(data.tail(with_codes(method, hidden, own, changed), chunk).argmax(dim=1))
    return torch.cat(before), torch.cat(after)


def with_codes(method: Any, hidden: Hidden, codes: Codes, changed: Codes) -> Hidden:
    """Return the vectors, moved as far as a `ConceptMethod` decodes the change in their `codes`."""
    return hidden + (method.decode(changed) - method.decode(codes)) * method.decoder_scale(hidden, codes)


def total_variation(first: Probabilities, second: Probabilities) -> Float[Tensor, "batch"]:
    """Return the probability that moves between two distributions: half their L1 distance."""
    return (first - second).abs().sum(dim=1) / 2


@dataclass
class Bottleneck:
    """The classifier with each text's hidden vector replaced by its decoded concepts."""

    data: Activations
    codes: Codes
    decode: Callable[[Codes], Hidden]

    @cached_property
    def intact(self) -> Probabilities:
        """The class probabilities with all concepts kept."""
        return probabilities(self.data, self.data.rows, lambda chunk: self.decode(self.codes[chunk]))

    @cached_property
    def active(self) -> Bool[Tensor, "example concept"]:
        return self.codes.abs() > ACTIVE

    def keeping(self, rows: Indices, kept: Bool[Tensor, "batch concept"]) -> Probabilities:
        """Return the probabilities of the texts `rows` with all but the `kept` concepts zeroed, and no new TopK."""
        return probabilities(self.data, rows, lambda chunk: self.decode(self.codes[rows[chunk]] * kept[chunk]))

    def reproduced(self) -> Bool[np.ndarray, "example"]:
        """Return whether each text gets the classifier's own prediction, the mean of which is RAcc."""
        return (self.intact.argmax(dim=1) == self.data.predicted).cpu().numpy()

    def ablate(
        self, sets: Bool[Tensor, "set concept"], labels: Int[Tensor, "example"]
    ) -> dict[str, Float[np.ndarray, "example set"]]:
        """Return each of the `EFFECTS` of removing each set of concepts, given the texts' gold `labels`.

        They are measured against the intact bottleneck. A text is run only for sets that have an active concept in it,
        since the others have no effect.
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
    """Mark, for each class, the first `percent` of the concepts that `by_class` lists for it, rounded down."""
    sets = torch.zeros(len(by_class), concepts, dtype=torch.bool)
    for label, members in enumerate(by_class):
        sets[label, members[: len(members) * percent // 100]] = True
    return sets


def shapley_shares(
    value_of: Callable[[Coalitions], Float[np.ndarray, "coalition"]], players: int, permutations: int
) -> Float[np.ndarray, "concept"] | None:
    """Return the players' Shapley values, scaled to sum to 1, or None if all together are worth no more than none.

    `value_of` gives the value of each coalition. For over ten players, `permutations` random orders and their reverses
    are sampled.
    """
    if players <= EXACT_UP_TO:
        numbers = np.arange(2**players)[:, None]  # each coalition, as a bit mask
        bits = 1 << np.arange(players)
        coalitions = (numbers & bits) > 0
        values = value_of(coalitions)
        chance = np.array([1 / (players * math.comb(players - 1, size)) for size in range(players)] + [0])
        gains = chance[coalitions.sum(axis=1)] @ (values[numbers | bits] - values[:, None])
    else:
        arrival = np.random.default_rng(0).random((permutations, players)).argsort(axis=1)
        arrival = np.vstack([arrival, players - 1 - arrival])
        coalitions = arrival[:, None, :] < np.arange(players + 1)[:, None]
        values = value_of(coalitions.reshape(-1, players)).reshape(len(arrival), players + 1)
        gains = np.take_along_axis(np.diff(values, axis=1), arrival, axis=1).mean(axis=0)
    return gains / gains.sum() if abs(gains.sum()) > 1e-9 else None


def coalition_racc(bottleneck: Bottleneck, coalitions: Coalitions, examples: int) -> Float[np.ndarray, "coalition"]:
    """Return RAcc on the first `examples` texts with only each coalition's concepts kept.

    Coalitions that agree on a text's active concepts give it the same code, which is run once.
    """
    active = bottleneck.active[:examples].cpu().numpy()
    device = bottleneck.codes.device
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
    """Return the distinct rows, and for each original row its index among them."""
    packed = np.ascontiguousarray(np.packbits(masks, axis=1))
    _, first, inverse = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    return masks[first], inverse
