"""What the runner and the evaluator ask of tasks, subjects and methods."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

if TYPE_CHECKING:
    import pandas as pd
    import torch

    from benchmark.cost import Cost
    from benchmark.models.activations import Activations


class Subject(Protocol):
    """The model under study, with its data."""

    fingerprint: str
    """Changes with anything that a method or the evaluator can see of the subject."""
    cost: Cost
    provenance: dict[str, Any]
    protocol: dict[str, Any]
    """What two results must share to be compared."""
    examples: pd.DataFrame
    """The test rows."""
    history: list[dict[str, float]]

    def store(self, directory: Path) -> Path:
        """Copy what was trained into a folder under `directory`, unless it is there, and return that folder."""


class Classified(Subject, Protocol):
    """A classifier, read at one layer. Its examples have `text`, `label` and `prediction`, by class name."""

    class_names: list[str]
    train: Activations
    test: Activations


class Task(Protocol):
    """Supplies the subject. Its constructor and `recipe` are quick and import no torch."""

    def recipe(self) -> dict[str, Any]:
        """Return everything that decides the subject: settings, versions and digests, but no paths."""

    def plan(self) -> list[Stage]: ...

    def check(self) -> None:
        """Raise if the weights that `subject` needs cannot be had."""

    def subject(self) -> Subject: ...


@runtime_checkable
class Downloads(Protocol):
    """A task whose model or data may come from the hub."""

    def require_weights(self) -> None:
        """Raise if the hub will not serve the model. It fetches nothing large."""

    def download(self) -> None: ...


@runtime_checkable
class Spreads(Protocol):
    """A task whose model can lie on several cards."""

    def spread(self, memories: list[int]) -> list[int] | None:
        """Return the card of each block, for as few of the cards with these free bytes as suffice, or else None."""


@runtime_checkable
class ServesInputs(Protocol):
    """A task that can supply its model whole, as every kind of explanation but concepts needs it."""

    def serving(self, method: dict[str, Any]) -> Task:
        """Return the task for a method with this config."""


class Method(Protocol):
    """What a cell calls on a method. `benchmark.extend.Method` implements all of it but `inputs` and `explain`."""

    history: list[dict[str, float]]
    effort: dict[str, float]
    """The steps and samples that fitting took."""

    def fit(self, subject: Any) -> None: ...

    def inputs(self, subject: Any) -> tuple[Any, Any]:
        """Return the test inputs and the classes to explain, as `explain` takes them."""

    def explain(self, inputs: Any, targets: Any) -> Any: ...

    def save(self, folder: Path) -> None: ...

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> Self: ...


@runtime_checkable
class ChecksTask(Protocol):
    """A method, or a scorer, with settings that only the model or the data can show to be wrong."""

    def check_task(self, task: Any) -> None: ...


@runtime_checkable
class ChecksStoredCopy(Protocol):
    """A fitted method that can tell whether `save` has kept all that it has learned."""

    def check_stored_copy(self, folder: Path, subject: Any) -> None: ...


@runtime_checkable
class TrainsSubject(Protocol):
    """A method that explains a model of its own training. Its controls are scored on that model too."""

    def own_subject(self, shared: Any, fingerprint: str) -> Subject:
        """`fingerprint` is that of the fitted method."""


@dataclass(frozen=True)
class Stage:
    """A step towards the subject, with the bytes of device memory and of cache that it is expected to need."""

    name: str
    cached: bool
    memory: int
    disk: int
    advice: str
