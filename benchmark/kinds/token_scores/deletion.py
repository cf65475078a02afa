"""Comprehensiveness and sufficiency (DeYoung et al., 2020), over the top 10, 20, ..., 90% of tokens or words."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from benchmark.models.activations import Indices
from benchmark.models.read_out import probabilities_or_score
from benchmark.models.removal import Inputs, Removals

PERCENTS = np.arange(10, 100, 10)
Curves = Float[np.ndarray, "example percent"]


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


def places(
    scores: Float[np.ndarray, "token"], content: Bool[np.ndarray, "token"], units: Int[np.ndarray, "token"]
) -> tuple[Float[np.ndarray, "token"], int]:
    """Return the place of each token's unit in the ranking by summed scores, and the number of units."""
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
    units: Sequence[Int[np.ndarray, "token"]] | None = None,
) -> tuple[Curves, Curves]:
    """Return the fall of the target's probability when the top tokens go, and when all others go.

    With `special`, the others include the special tokens. Tokens with one number in `units`, such as those of a word,
    are ranked and removed together. A text with no content tokens gets NaN.
    """

    def removals(row: int) -> Removals:
        content = inputs.texts.content[row].numpy()
        place, count = places(scores[row], content, np.arange(len(content)) if units is None else units[row])
        top = place < np.maximum(1, PERCENTS * count // 100)[:, None]
        return np.concatenate([np.zeros_like(top[:1]), top, ~top & (content | special)])

    falls = np.full((len(inputs), 2 * len(PERCENTS)), np.nan)
    for row, logits in enumerate(inputs.perturbed(map(removals, range(len(inputs))), replacement)):
        if inputs.texts.content[row].any():
            probability = probabilities_or_score(logits)[:, targets[row]].numpy()
            falls[row] = probability[0] - probability[1:]
    return falls[:, : len(PERCENTS)], falls[:, len(PERCENTS) :]


def area(curves: Curves) -> Float[np.ndarray, "example"]:
    return np.trapezoid(curves, PERCENTS / 100, axis=1)
