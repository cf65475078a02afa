"""The base class of all datasets of texts, the settings that they share, and stratified sampling."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from benchmark.errors import require, require_choice, require_positive

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

SPLITS = ("train", "test")
NO_LABEL = -1
NONE = "none"  # as a setting that names a column: use no such column
CHARACTERS_PER_TOKEN = 3  # for estimates of memory
HOLD_OUT_ADVICE = "Set dataset.evaluate_on=validation to score on rows held out from the training rows."


@dataclass
class SampleSettings:
    """The `dataset.*` settings that every dataset of texts has."""

    train_size: int | None = None
    """A seeded, stratified sample of distinct texts, which tunes the classifier and fits the method. None takes all."""
    test_size: int | None = None
    """The same of the test texts. A smaller sample is a prefix of a larger one."""
    seed: int = 0
    """Seeds the samples."""
    evaluate_on: str = "test"
    """To choose settings: `validation` holds out training rows, and `validation_file` takes the validation split."""
    explain_size: int | None = field(default=None, kw_only=True)
    """How many test texts the methods that work text by text explain. None takes all."""
    shortcut: str | None = field(default=None, kw_only=True)
    """`single` or `pair` plants words that decide the label. `flaws` plants many at once, and scores Discovery."""
    shortcut_words: list[str] | None = field(default=None, kw_only=True)
    """One for each class, then the context word; or 22 for `flaws`. None picks nouns that the texts lack."""
    explain_label: str | None = field(default=None, kw_only=True)
    """The one label of a multi-label model to explain."""

    def row_settings(self) -> dict[str, Any]:
        """Return the settings that decide which rows are read."""
        others = ("explain_", "shortcut", "rationale", "subtopic", "group")
        return {key: value for key, value in asdict(self).items() if not key.startswith(others)}

    @property
    def has_flaws(self) -> bool:
        """Whether flaws are planted."""
        return self.shortcut == "flaws"

    def size_of(self, split: str) -> int | None:
        """Return `train_size` or `test_size`."""
        return self.train_size if split == "train" else self.test_size

    def check(self) -> None:
        """Raise if a setting is out of range."""
        require_positive("dataset", train_size=self.train_size, test_size=self.test_size)
        require_positive("dataset", explain_size=self.explain_size)
        if self.shortcut is not None:
            require_choice("dataset.shortcut", self.shortcut, ("single", "pair", "flaws"))
        require(self.seed >= 0, f"dataset.seed must be 0 or more, not {self.seed}.")
        require_choice("dataset.evaluate_on", self.evaluate_on, ("test", "validation", "validation_file"))


class ModelClasses(NamedTuple):
    """What a model says about its classes before any data is read. A model that is to be tuned says nothing."""

    names: list[str] | None = None
    """The classes of a trained classifier that is used as it is."""
    outputs: list[str] | None = None
    """The names of all outputs of its head. They differ from `names` where one output of several is explained."""
    label_words: Sequence[str] = ()
    """The words with which a prompted model answers."""
    tuned_from: Sequence[str] = ()
    """The classes of a trained head that is tuned further, to learn a shortcut."""


class Corpus(ABC):
    """A dataset of texts: a train and a test split, as tables of `example_id`, `text` and `label` (a class's id).

    The test split may have further columns with known answers, such as `evidence` and `subtopic`.
    """

    class_names: list[str]
    longest: int
    """The tokens of the longest text, for estimates of memory."""
    origin: str
    """Where the rows come from, as a result records it."""
    is_next_token = False
    """Whether each row asks for the next token, and not for a class."""
    has_contexts = False
    """Whether each row is a question about a context, to which the model writes a response."""
    takes_model_classes = False
    """Whether the labels are read in terms of the model's classes, which the task then passes to `for_model`."""
    model_classes = ModelClasses()

    @abstractmethod
    def recipe(self, split: str) -> dict[str, Any]:
        """Return all that decides a split's rows, for cache keys and the cell's id."""

    @abstractmethod
    def expected_rows(self, split: str) -> int:
        """Return about how many rows a split has, for estimates."""

    @abstractmethod
    def load(self, split: str) -> pd.DataFrame:
        """Return a split. Training texts are distinct, and none is a test text. Test rows may hold copies.

        Its `attrs` count what was left out: unusable rows as `dropped`, and perhaps `copies` of its texts, and texts
        that it `shared` with the other split.
        """

    @property
    def sample(self) -> SampleSettings:
        """The settings that all datasets share: this one's `settings`, or else the defaults."""
        settings = getattr(self, "settings", None)
        return settings if isinstance(settings, SampleSettings) else SampleSettings()

    @property
    def is_paired(self) -> bool:
        """Whether each text is a pair of texts, joined by `PAIR`."""
        return False

    @property
    def is_shuffled(self) -> bool:
        """Whether the first rows of the test split are a fair sample of it."""
        return True

    def for_model(self, classes: ModelClasses) -> Self:
        """Return this dataset as it is read for a model with these classes. Call it before any row is read."""
        corpus = copy.copy(self)
        corpus.model_classes = classes
        return corpus

    def most_rows(self, split: str) -> int | None:
        """Return an upper bound on a split's rows, if one is known before they are loaded."""
        return self.sample.size_of(split)

    def require_labels(self, purpose: str) -> None:
        """Raise unless there are training rows with labels. The message starts with `purpose`."""
        return

    def download(self) -> None:
        """Fetch the rows, if they come from the hub and `recipe` has not read them."""
        return

    def answers_recipe(self) -> dict[str, Any]:
        """Return what decides the known answers that the user chose. They change scores, but no model and no fit."""
        return {}


def stratified_order(labels: np.ndarray, seed: int) -> np.ndarray:
    """Return a random order of the rows, every prefix of which keeps the shares of the classes."""
    import numpy as np

    generator = np.random.default_rng(seed)
    place = np.empty(len(labels))
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        place[generator.permutation(rows)] = (np.arange(len(rows)) + generator.random(len(rows))) / len(rows)
    return np.argsort(place)
