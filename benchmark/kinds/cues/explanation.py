"""`Cues`, into which every method's explanation is turned, and `SeenRows`, which is all that may go into them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csc_array

from benchmark.models.terms import Terms
from benchmark.tasks.classification.subject import ClassifierSubject

CUES = 10  # of each class
SLICES = 5
SLICE_SIZE = 10


@dataclass
class Cues:
    """What a method points to.

    Args:
        words: For each class, words in lower case, the strongest first. The first ten count.
        slices: Groups of errors that seem to share a cause, as indices of the texts. The first ten of five count.
    """

    words: list[list[str]]
    slices: list[list[int]]


class SeenRows:
    """The explained test texts with their labels and predictions, and nothing about what was planted in them.

    Attributes:
        words: The words that at least three texts hold. Only those are listed, whatever the method.
        holds: A sparse matrix of texts by those words, with 1 where the text holds the word.
        errors: The indices of the texts whose prediction is not their label.
    """

    def __init__(
        self, texts: list[str], labels: Int[np.ndarray, "text"], predicted: Int[np.ndarray, "text"], classes: int
    ) -> None:
        self.texts, self.labels, self.predicted, self.classes = texts, labels, predicted, classes
        terms = Terms(texts)
        kept = [at for at, name in enumerate(terms.names) if " " not in name and any(map(str.isalnum, name))]
        self.words = [terms.names[at] for at in kept]
        self.holds = terms.holds[:, kept].astype(float)
        self.counts = terms.counts[kept]
        self.errors = np.flatnonzero(labels != predicted)

    @classmethod
    def of(cls, subject: ClassifierSubject) -> Self:
        """Return the rows of a subject."""
        rows = subject.explained
        texts = subject.examples["text"].iloc[rows].tolist()
        return cls(texts, subject.labels[rows], subject.predicted.numpy()[rows], len(subject.class_names))

    def by_class(self, classes: Int[np.ndarray, "text"]) -> Float[np.ndarray, "text class"]:
        """Return the labels or the predictions as one-hot rows."""
        return np.eye(self.classes)[classes]

    def top_words(self, scores: Float[np.ndarray, "word class"]) -> list[list[str]]:
        """Return each class's best words of those that score above 0. Ties fall at random."""
        shuffled = np.random.default_rng(0).permutation(len(self.words))
        orders = (shuffled[np.argsort(-own[shuffled], kind="stable")[:CUES]] for own in scores.T)
        return [[self.words[at] for at in order if scores[at, label] > 1e-9] for label, order in enumerate(orders)]

    def error_slices(self, weights: csc_array, strengths: np.ndarray | None = None) -> list[list[int]]:
        """Return a slice for each of the five features, such as words or concepts, that go most with errors.

        `weights` says how much each text has of each feature. A slice holds the errors that have most of its feature.
        Given `strengths`, of the same shape, those order the errors instead.
        """
        is_wrong = (self.labels != self.predicted)[:, None].astype(float)
        slices = []
        for feature in np.argsort(-association(weights, is_wrong)[:, 0], kind="stable")[:SLICES]:
            own = weights[:, [feature]].toarray()[:, 0] if strengths is None else strengths[:, feature]
            errors = self.errors[own[self.errors] > 0] if strengths is None else self.errors
            slices.append(errors[np.argsort(-own[errors], kind="stable")[:SLICE_SIZE]].tolist())
        return slices


def association(weights: csc_array, groups: Float[np.ndarray, "text group"]) -> Float[np.ndarray, "feature group"]:
    """Return by how many standard errors each group of texts has more of each feature than by chance.

    It is `Terms.association`, for groups that may overlap and for `weights` other than 0 and 1.
    """
    shares = groups.mean(axis=0)
    variances = weights.power(2).sum(axis=0)[:, None] * shares * (1 - shares)
    return weights.T @ (groups - shares) / np.sqrt(variances).clip(min=1e-9)
