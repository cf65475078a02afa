"""Controls that list cues from the texts, their labels and the model's errors alone."""

from abc import abstractmethod

import numpy as np
from scipy.sparse import csc_array

from benchmark.kinds.cues.explanation import SLICE_SIZE, SLICES, Cues, SeenRows, association
from benchmark.methods.base import Method
from benchmark.models.terms import FEWEST_TEXTS
from benchmark.tasks.classification.subject import ClassifierSubject


class CueMethod(Method):
    """Lists cues itself, so that no token scores or concepts are turned into them."""

    def inputs(self, subject: ClassifierSubject) -> tuple[SeenRows, None]:
        return SeenRows.of(subject), None

    @abstractmethod
    def explain(self, inputs: SeenRows, targets: None) -> Cues:
        """Return each class's words, and slices of errors."""


class Association(CueMethod):
    """Lists the words that go most with each label, by z. Its slices are those of the words of errors."""

    uses_seed = False

    def explain(self, inputs: SeenRows, targets: None) -> Cues:
        scores = association(inputs.holds, inputs.by_class(inputs.labels))
        return Cues(inputs.top_words(scores), inputs.error_slices(inputs.holds))


class Rarity(CueMethod):
    """Lists the rarest words that three texts of a class hold. Its one slice has the errors with the rarest words."""

    uses_seed = False

    def explain(self, inputs: SeenRows, targets: None) -> Cues:
        rarity = inputs.holds @ (1 / inputs.counts) / inputs.holds.sum(axis=1).clip(min=1)
        words = inputs.top_words(_of_classes(inputs) / inputs.counts[:, None])
        return Cues(words, inputs.error_slices(csc_array(rarity[:, None])))


class RandomCues(CueMethod):
    """Lists random words that three texts of a class hold. Its slices are random errors."""

    def explain(self, inputs: SeenRows, targets: None) -> Cues:
        generator = np.random.default_rng(self.seed)
        scores = _of_classes(inputs) * generator.random((len(inputs.words), inputs.classes))
        slices = [generator.permutation(inputs.errors)[:SLICE_SIZE].tolist() for _ in range(SLICES)]
        return Cues(inputs.top_words(scores), slices)


def _of_classes(rows: SeenRows) -> np.ndarray:
    """Mark for each word the classes of which at least three texts hold it."""
    return rows.holds.T @ rows.by_class(rows.labels) >= FEWEST_TEXTS
