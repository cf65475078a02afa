"""What every corpus of texts offers, wherever its rows come from, and how they are sampled."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from benchmark.errors import require, require_choice, require_positive
from benchmark.models import PAIR as PAIR

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

SPLITS = ("train", "test")
NO_LABEL = -1
CHARACTERS_PER_TOKEN = 3  # for estimates of memory
HOLD_OUT = "Set dataset.evaluate_on=validation to score on rows held out from the training rows."


@dataclass
class SampleSettings:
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
    """`single` or `pair` plants words that decide the label."""
    shortcut_words: list[str] | None = field(default=None, kw_only=True)
    """One for each class, then the context word. None picks nouns that the texts lack."""
    explain_label: str | None = field(default=None, kw_only=True)
    """The one label of a multi-label model to explain."""

    def of_rows(self) -> dict[str, Any]:
        """Return the settings that decide which rows are read."""
        others = ("explain_", "shortcut", "rationale", "subtopic")
        return {key: value for key, value in asdict(self).items() if not key.startswith(others)}

    def check(self) -> None:
        require_positive("dataset", train_size=self.train_size, test_size=self.test_size)
        require_positive("dataset", explain_size=self.explain_size)
        if self.shortcut is not None:
            require_choice("dataset.shortcut", self.shortcut, ("single", "pair"))
        require(self.seed >= 0, f"dataset.seed must be 0 or more, not {self.seed}.")
        require_choice("dataset.evaluate_on", self.evaluate_on, ("test", "validation", "validation_file"))


class Corpus(ABC):
    """Two splits as tables of `example_id`, `text` and `label` (an id), and perhaps known answers."""

    class_names: list[str]
    longest: int
    origin: str
    model_classes: Callable[[], list[str] | None] = staticmethod(lambda: None)
    """Returns the classes of a classifier that is used as it is. The task sets this, and the next two."""
    model_outputs: Callable[[], list[str] | None] = staticmethod(lambda: None)
    """Returns the names of all outputs of its head."""
    label_words: Sequence[str] = ()
    is_next_token = False

    @property
    def is_paired(self) -> bool:
        return False

    @property
    def sample(self) -> SampleSettings:
        settings = getattr(self, "settings", None)
        return settings if isinstance(settings, SampleSettings) else SampleSettings()

    @property
    def is_shuffled(self) -> bool:
        """Whether the first rows of the test split are a fair sample of it."""
        return True

    def most_rows(self, split: str) -> int | None:
        """Return a number that a split's rows do not exceed, if one is known before they are loaded."""
        return getattr(self.sample, f"{split}_size")

    def require_labels(self, purpose: str) -> None:
        """Raise unless there are training rows with labels."""
        return

    def download(self) -> None:
        """Fetch the rows, if they come from the hub and `recipe` has not read them."""
        return

    def answers_recipe(self) -> dict[str, Any]:
        """Return what decides the known answers that the user chose. They change scores, but no model and no fit."""
        return {}

    @abstractmethod
    def recipe(self, split: str) -> dict[str, Any]:
        """Return what decides a split's rows, without reading them."""

    @abstractmethod
    def expected_rows(self, split: str) -> int: ...

    @abstractmethod
    def load(self, split: str) -> pd.DataFrame:
        """Return a split. Training texts are distinct, and none is a test text. Test rows may hold copies.

        Its `attrs` count what was left out: unusable rows as `dropped`, and perhaps `copies` of its texts, and texts
        that it `shared` with the other split.
        """


def stratified_order(labels: np.ndarray, seed: int) -> np.ndarray:
    """Return a random order of the rows, every prefix of which keeps the shares of the classes."""
    import numpy as np

    generator = np.random.default_rng(seed)
    place = np.empty(len(labels))
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        place[generator.permutation(rows)] = (np.arange(len(rows)) + generator.random(len(rows))) / len(rows)
    return np.argsort(place)
