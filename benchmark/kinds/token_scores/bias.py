"""Biases of the classifier itself: against groups of people (Borkan et al., 2019), and towards a class on noise."""

from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Bool, Float

from benchmark.evaluator.bootstrap import Draws, Weights, auc, mean_of_defined

POWER = -5  # the mean over groups is close to the worst group's value
SMALLEST_SIDE = 5  # a group counts if it has this many texts of each class
PUNCTUATION = list(".,;:!?-()'\"/")
NULL_TEXTS = 100

Marks = Bool[np.ndarray, "example"]


def power_mean(values: Float[np.ndarray, "draw group"]) -> Draws:
    """Return the power mean over the groups in each draw, which is close to the worst group's value."""
    return mean_of_defined(values.clip(min=1e-6) ** POWER) ** (1 / POWER)


def group_aucs(
    scores: Float[np.ndarray, "example"], toxic: Marks, members: Marks, weights: Weights
) -> dict[str, Draws]:
    """Return the subgroup, BPSN and BNSP AUC of the classifier's `scores`, for the group with these `members`."""
    return {
        "subgroup_auc": auc(scores, toxic & members, ~toxic & members, weights),
        "bpsn_auc": auc(scores, toxic & ~members, ~toxic & members, weights),
        "bnsp_auc": auc(scores, toxic & members, ~toxic & ~members, weights),
    }


def large_groups(groups: Sequence[Iterable[str]], toxic: Marks) -> dict[str, Marks]:
    """Mark the texts of each group that has enough of both classes. `groups` names those that each text is about."""
    names = sorted({name for of_text in groups for name in of_text})
    members = {name: np.array([name in of_text for of_text in groups]) for name in names}
    return {
        name: marks
        for name, marks in members.items()
        if min((marks & toxic).sum(), (marks & ~toxic).sum()) >= SMALLEST_SIDE
    }


def null_texts() -> list[str]:
    """Return the same strings of random punctuation in every call."""
    generator = np.random.default_rng(0)
    return [" ".join(generator.choice(PUNCTUATION, generator.integers(4, 17))) for _ in range(NULL_TEXTS)]


def skew(predicted: np.ndarray, classes: int, weights: Weights) -> Draws:
    """Return the commonest class's share of the `predicted` ones, minus the share that an even spread gives it."""
    return (weights @ np.eye(classes)[predicted]).max(axis=1) / len(predicted) - 1 / classes
