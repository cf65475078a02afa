"""Biases of the classifier itself: against groups of people (Borkan et al., 2019), and towards a class on noise."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from benchmark.evaluator.bootstrap import Draws, Weights, auc, mean_of_defined

POWER = -5  # the mean over groups is close to the worst group's value
SMALLEST_SIDE = 5  # a group counts if it has this many texts of each class
PUNCTUATION = list(".,;:!?-()'\"/")
NULL_TEXTS = 100
# Model-written: the usual names of the class that stands for the absence of what a classifier looks for.
ABSENT = re.compile(
    r"(no|not|non)[\W_].*|(no|not|non)(toxic|hate|offensive|abusive|spam).*|"
    r"none|neither|normal|clean|benign|harmless|safe",
    re.IGNORECASE,
)
ABSENT_OF_TWO = ("0", "label_0", "no", "false", "ok", "okay", "ham", "neutral", "neg", "negative")
MOST_POOLED = 5  # classes. Among more, a name such as "not_working" is just another topic

Marks = Bool[np.ndarray, "example"]


def power_mean(values: Float[np.ndarray, "draw group"]) -> Draws:
    """Return the power mean over the groups in each draw, which is close to the worst group's value."""
    return mean_of_defined(values.clip(min=1e-6) ** POWER) ** (1 / POWER)


def positive_classes(names: Sequence[str], labels: Int[np.ndarray, "example"]) -> list[list[int]]:
    """Return the classes that count as positive together, for each contrast with the rest. Their order has no say.

    Of a few classes, all stand against one with a name such as "normal" or "not toxic". Failing that, the rarer of two
    classes is positive, and each of more classes is in its turn.
    """
    classes = range(len(names))
    absent = [index for index in classes if ABSENT.fullmatch(names[index])]
    if len(names) == 2 and len(absent) != 1:
        lowered = [name.lower() for name in names]
        absent = [lowered.index(name) for name in ABSENT_OF_TWO if name in lowered][:1]
        absent = absent or [min(classes, key=lambda index: (-(labels == index).sum(), names[index]))]
    if len(absent) == 1 < len(names) <= MOST_POOLED:
        return [[index for index in classes if index not in absent]]
    return [[index] for index in classes]


def margins(logits: Float[np.ndarray, "example class"], positive: Sequence[int]) -> Float[np.ndarray, "example"]:
    """Return the log-odds of the `positive` classes, which rank as their probability does, and do not saturate."""
    others = np.delete(logits, positive, axis=1)
    return np.logaddexp.reduce(logits[:, positive], axis=1) - np.logaddexp.reduce(others, axis=1)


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
