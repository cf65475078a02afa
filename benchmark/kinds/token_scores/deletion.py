"""Faithfulness by deletion: how the target's probability drops as the top-ranked words are removed, or kept.

Comprehensiveness and sufficiency (DeYoung et al., 2020) take the top 10, 20, ..., 90%. Their normalised forms (Edin et
al., 2025) take every step, and are scaled between the worst and the best order of removal.

A *unit* is what is ranked and removed as a whole: a word or a token. *Content* tokens are the text's own, unlike
special and prompt tokens. `replacement` is the id that a removed token becomes, or None to delete it.
"""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from benchmark.models.activations import Indices
from benchmark.models.read_out import probabilities_or_score
from benchmark.models.removal import Inputs, Removals

PERCENTS = np.arange(10, 100, 10)
Curves = Float[np.ndarray, "example percent"]

BOUNDS_VERSION = 1
MIN_BOUNDS_GAP = 0.01  # between closer bounds, no order is much better than another
Removed = frozenset[int]
Drops = Callable[[Sequence[Removed]], Sequence[float]]
Units = Sequence[Int[np.ndarray, "token"]]  # for each text, the number of each token's unit


def ranking(scores: Float[np.ndarray, "token"], content: Bool[np.ndarray, "token"]) -> Int[np.ndarray, "content"]:
    """Return the content positions from the highest signed score down. Ties go to the earlier one."""
    positions = np.flatnonzero(content)
    return positions[np.argsort(-scores[positions], kind="stable")]


def unit_sums(
    values: Float[np.ndarray, "token"], content: Bool[np.ndarray, "token"], units: Int[np.ndarray, "token"]
) -> Float[np.ndarray, "unit"]:
    """Return the sum over each unit's content tokens, rounded so that a word's shares add up to its score again."""
    sums = np.bincount(np.unique(units[content], return_inverse=True)[1], values[content])
    return sums.astype(np.float32).astype(np.float64)


def unit_ranks(
    scores: Float[np.ndarray, "token"], content: Bool[np.ndarray, "token"], units: Int[np.ndarray, "token"]
) -> tuple[Float[np.ndarray, "token"], int]:
    """Return the rank of each token's unit by summed score, or infinity outside the content, and the unit count."""
    present, unit_of = np.unique(units[content], return_inverse=True)
    order = ranking(unit_sums(scores, content, units), np.ones(len(present), dtype=bool))
    place = np.full(len(content), np.inf)
    place[content] = np.argsort(order)[unit_of]
    return place, len(present)


def deletion_curves(
    inputs: Inputs,
    targets: Indices,
    scores: Sequence[np.ndarray],
    replacement: int | None,
    *,
    special: bool = False,
    units: Units | None = None,
) -> tuple[Curves, Curves]:
    """Return the drop in the target's probability when the top units are removed, and when all others are.

    With `special`, the others include the special tokens. Without `units`, each token is one. A text with no content
    tokens gets NaN.
    """

    def removals(row: int) -> Removals:
        content = inputs.texts.content[row].numpy()
        place, count = unit_ranks(scores[row], content, np.arange(len(content)) if units is None else units[row])
        top = place < np.maximum(1, PERCENTS * count // 100)[:, None]
        return np.concatenate([np.zeros_like(top[:1]), top, ~top & (content | special)])

    drops = np.full((len(inputs), 2 * len(PERCENTS)), np.nan)
    for row, logits in enumerate(inputs.perturbed(map(removals, range(len(inputs))), replacement)):
        if inputs.texts.content[row].any():
            probability = probabilities_or_score(logits)[:, targets[row]].numpy()
            drops[row] = probability[0] - probability[1:]
    return drops[:, : len(PERCENTS)], drops[:, len(PERCENTS) :]


def area(curves: Curves) -> Float[np.ndarray, "example"]:
    """Return the area under each curve, by the trapezoidal rule."""
    return np.trapezoid(curves, PERCENTS / 100, axis=1)


def extreme_mean_drops(drops: Drops, units: int, beam: int) -> tuple[float, float]:
    """Return the lowest and the highest mean drop that a beam search over the orders of removal finds.

    That is the mean of the drops in probability as an order's first 1, 2, ..., n units are removed. `drops` runs the
    model for each set of removed units. Of the orders that have removed the same set, only the best goes on, so an
    unlimited `beam` is exact.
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
            new = [removed for removed in longer if removed not in known]
            if new:
                known.update(zip(new, drops(new), strict=True))
            totals = {removed: total + known[removed] for removed, total in longer.items()}
        return next(iter(totals.values())) / units

    return search(-1), search(1)


def area_bounds(
    inputs: Inputs, targets: Indices, units: Units, replacement: int | None, *, beam: int, longest: int
) -> Float[np.ndarray, "text 2"]:
    """Return each text's `extreme_mean_drops`, or NaN if it has no units or more than `longest`."""

    def of_text(row: int) -> tuple[float, float]:
        text = inputs.select([row]).titled(None)  # with no progress bar
        content = inputs.texts.content[row].numpy()
        present = np.unique(units[row][content])

        def outputs(sets: Sequence[Removed]) -> np.ndarray:
            removals = np.array([np.isin(units[row], present[sorted(removed)]) & content for removed in sets])
            (logits,) = text.perturbed([removals], replacement)
            return probabilities_or_score(logits)[:, targets[row]].numpy()

        if not 0 < len(present) <= longest:
            return np.nan, np.nan
        (intact,) = outputs([frozenset()])
        return extreme_mean_drops(lambda sets: (intact - outputs(sets)).tolist(), len(present), beam)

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
    """Return the areas of the descending and the ascending ranking, scaled so that the `extremes` are 0 and 1.

    A text whose extremes nearly meet gets NaN.
    """

    def removals(row: int) -> Removals:
        content = inputs.texts.content[row].numpy()
        place, count = unit_ranks(scores[row], content, units[row])
        steps = np.arange(1, count + 1)[:, None]
        return np.concatenate(
            [np.zeros((1, len(place)), dtype=bool), place < steps, (place >= count - steps) & content]
        )

    low, high = extremes.T
    rows = np.flatnonzero(high - low >= MIN_BOUNDS_GAP)
    areas = np.full_like(extremes, np.nan)
    for row, logits in zip(rows, inputs.select(rows).perturbed(map(removals, rows.tolist()), replacement), strict=True):
        intact, *others = probabilities_or_score(logits)[:, targets[row]].tolist()
        areas[row] = (intact - np.reshape(others, (2, -1)).mean(axis=1) - low[row]) / (high[row] - low[row])
    return areas
