"""The base classes of tasks and subjects: all that the runner and the evaluator ask of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from benchmark.cost import Cost
    from benchmark.models.activations import Activations
    from benchmark.runtime.memory import Stage


@dataclass(frozen=True)
class MethodNeeds:
    """What a task is told about the method that will explain its subject."""

    config: dict[str, Any] = field(default_factory=dict)
    """The method's settings, with the keys that describe it, such as `name` and `needs`."""
    by_text: bool = False
    """Whether the method gets the whole model and the texts. If not, it gets a classifier's activations."""


class Task(ABC):
    """Supplies the subject of a cell, and says beforehand what decides it and what it will take.

    A cell builds its task once, as `Task(dataset, runtime, method=MethodNeeds(...), **model_settings)`. The
    constructor, `recipe` and `plan` are quick, and import no torch.
    """

    @abstractmethod
    def recipe(self) -> dict[str, Any]:
        """Return everything that decides the subject: settings, versions and digests, but no paths."""

    @abstractmethod
    def plan(self) -> list[Stage]:
        """Return the stages of the work in their order, with the memory and disk that each is expected to need."""

    @abstractmethod
    def check(self) -> None:
        """Raise, before any long work, if the data or the weights that `subject` needs are unfit or cannot be had."""

    @abstractmethod
    def subject(self) -> Subject:
        """Return the model under study, training it first unless it is ready or cached."""

    def require_weights(self) -> None:
        """Raise if the model comes from the hub, and the hub will not serve it. It fetches nothing large."""
        return

    def download(self) -> None:
        """Fetch whatever of the model and the data comes from the hub."""
        return

    def spread(self, memories: list[int]) -> list[int] | None:
        """Return the GPU of each block, on as few GPUs as suffice, or None if the model cannot be spread.

        `memories` has the free bytes of each GPU.
        """
        return None


class Subject(ABC):
    """The model under study, with its data."""

    fingerprint: str
    """Changes with anything that a method or the evaluator can see of the subject."""
    cost: Cost
    """What it took to train the model and to predict with it."""
    provenance: dict[str, Any]
    """What a result records about the model and the data."""
    protocol: dict[str, Any]
    """What two results must share to be compared."""
    examples: pd.DataFrame
    """The test rows, with one row for each distinct input."""
    history: list[dict[str, float]]
    """The losses that were logged while the model was trained."""

    @abstractmethod
    def store(self, directory: Path) -> Path:
        """Copy what was trained into a folder under `directory`, unless it is there, and return that folder."""

    @cached_property
    def fit_fingerprint(self) -> str:
        """Changes with anything that a method's fit can depend on. It is part of the fit's cache key."""
        return self.fingerprint

    def why_not(self, need: str) -> str | None:
        """Return why the subject does not offer what a metric needs, such as `gradients`, or None if it does."""
        return None

    def cautions(self) -> Iterable[str]:
        """Return a sentence for each weakness that the model's predictions show."""
        return ()

    def with_copies(self, scored: pd.DataFrame) -> pd.DataFrame:
        """Return `scored`, which is `examples` with further columns, with a row for each copy of an input too."""
        return scored


class Classified(Subject):
    """A classifier, read at one layer. Its examples have `text`, `label` and `prediction`, by class name."""

    class_names: list[str]
    tables: dict[str, pd.DataFrame]
    """The `train` and `test` rows, in the order of their activations."""

    @property
    @abstractmethod
    def train(self) -> Activations:
        """The activations of the training texts."""

    @property
    @abstractmethod
    def test(self) -> Activations:
        """The activations of the distinct test texts."""
