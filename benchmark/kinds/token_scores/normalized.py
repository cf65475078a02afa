"""Comprehensiveness and sufficiency between the worst and the best order of removal (Edin et al., 2025).

An order's *area* is the mean fall of the probability as its first 1, 2, ..., n tokens are removed.
"""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float, Int

from benchmark.kinds.token_scores.deletion import places
from benchmark.models.activations import Indices
from benchmark.models.read_out import probabilities_or_score
from benchmark.models.removal import Inputs, Removals

VERSION = 1
NARROWEST = 0.01  # between closer bounds, no order is much better than another
Removed = frozenset[int]
Falls = Callable[[Sequence[Removed]], Sequence[float]]
Units = Sequence[Int[np.ndarray, "token"]]


def extreme_areas(falls: Falls, units: int, beam: int) -> tuple[float, float]:
    """Return the lowest and the highest area that a beam search finds. `falls` runs the model on sets of units.

    Of the orders that have removed the same set, only the best goes on. An unlimited beam is therefore exact.
    """
    known: dict[Removed, float] = {}

    def search(sign: int) -> float:
        totals: dict[Removed, float] = {frozenset(): 0.0}
        for _ in range(units):
            best_first = sorted(totals, key=lambda removed: -sign * totals[removed])[:beam]
            longer: dict[Removed, float] = {}
            for removed in best_first:
                for unit in sorted(set(range(units)) - removed):
                    longer.setdefault(removed | {unit}, totals[removed])
            if new := [removed for removed in longer if removed not in known]:
                known.update(zip(new, falls(new), strict=True))
            totals = {removed: total + known[removed] for removed, total in longer.items()}
        return next(iter(totals.values())) / units

    return search(-1), search(1)


def bounds(
    inputs: Inputs, targets: Indices, units: Units, replacement: int | None, *, beam: int, longest: int
) -> Float[np.ndarray, "text 2"]:
    """Return each text's extreme areas, or NaN if it has no units or more than `longest`."""

    def of_text(row: int) -> tuple[float, float]:
        text, content = inputs.select([row]).titled(None), inputs.texts.content[row].numpy()
        present = np.unique(units[row][content])

        def outputs(sets: Sequence[Removed]) -> np.ndarray:
            removals = np.array([np.isin(units[row], present[sorted(removed)]) & content for removed in sets])
            (logits,) = text.perturbed([removals], replacement)
            return probabilities_or_score(logits)[:, targets[row]].numpy()

        if not 0 < len(present) <= longest:
            return np.nan, np.nan
        (intact,) = outputs([frozenset()])
        return extreme_areas(lambda sets: (intact - outputs(sets)).tolist(), len(present), beam)

    found = []
    with inputs.progress() as advance:
        for row in range(len(inputs)):
            found.append(of_text(row))
            advance(1)
    return np.array(found)


def normalized_areas(
    inputs: Inputs,
    targets: Indices,
    scores: Sequence[np.ndarray],
    units: Units,
    replacement: int | None,
    extremes: Float[np.ndarray, "text 2"],
) -> Float[np.ndarray, "text 2"]:
    """Return the areas of the descending and the ascending ranking, with 0 at the lowest bound and 1 at the highest."""

    def removals(row: int) -> Removals:
        content = inputs.texts.content[row].numpy()
        place, count = places(scores[row], content, units[row])
        steps = np.arange(1, count + 1)[:, None]
        return np.concatenate(
            [np.zeros((1, len(place)), dtype=bool), place < steps, (place >= count - steps) & content]
        )

    low, high = extremes.T
    rows, areas = np.flatnonzero(high - low >= NARROWEST), np.full_like(extremes, np.nan)
    for row, logits in zip(rows, inputs.select(rows).perturbed(map(removals, rows.tolist()), replacement), strict=True):
        intact, *others = probabilities_or_score(logits)[:, targets[row]].tolist()
        areas[row] = (intact - np.reshape(others, (2, -1)).mean(axis=1) - low[row]) / (high[row] - low[row])
    return areas
