"""The base of every method."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pytorch_lightning as pl
import torch

from benchmark.methods.constructors import constructor
from benchmark.methods.settings import MethodSettings
from benchmark.methods.storing import CONFIG, description, learned_names, load_learned, save_learned, stored_class
from benchmark.runtime.trainer import History
from benchmark.storage.files import read_stored, write_json


class Method(pl.LightningModule, ABC):
    """An explainer of any kind. A subclass needs `inputs` and `explain`, and `fit` if it learns.

    Its constructor takes plain settings and `seed`, and checks them. A cell then calls `check_task`, `fit`, `save`,
    `load`, and `explain(*inputs(subject))` on the loaded copy. A method never scores itself.
    """

    is_precomputed = False
    """Whether it only reads explanations that were computed elsewhere, so that its time says nothing."""
    _learned: list[str] | None = None

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)  # the subclasses' arguments too
        self.seed = seed
        self.history: History = []
        self.effort: dict[str, float] = {}
        """The steps and samples that fitting took."""

    def __init_subclass__(
        cls, settings: type[MethodSettings] | None = None, positional: Sequence[str] = (), **options: Any
    ) -> None:
        """`class Lime(PerturbingMethod, settings=LimeSettings)` makes the constructor from that dataclass.

        It checks the settings, and sets each as an attribute. By position it takes those of `positional`, then the
        dataclass's own, then its bases', then `seed`.
        """
        super().__init_subclass__(**options)
        if settings:
            cls.__init__ = constructor(cls, settings, positional, Method.__init__)  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        """End the constructor of a class that names its `settings`.

        A setting that is among its parameters is passed to it, and not set as an attribute. A nested one must be, and
        comes as a dict.
        """

    if TYPE_CHECKING:

        def __getattr__(self, setting: str) -> Any: ...

    def check_task(self, task: Any) -> None:
        """Refuse settings that only the model or the data can show to be wrong. It runs before any long work."""

    def fit(self, subject: Any) -> None:
        """Learn from the model under study and its training data. By default there is nothing to learn."""

    @abstractmethod
    def inputs(self, subject: Any) -> tuple[Any, Any]:
        """Return the test inputs and what to explain about each, as `explain` takes them."""

    @abstractmethod
    def explain(self, inputs: Any, targets: Any) -> Any:
        """Return the explanation that the metrics of its kind read."""

    def predict_step(self, batch: Any) -> Any:
        return self.explain(*batch)

    def save(self, folder: Path) -> None:
        """Write the settings, and the tensors, arrays and plain values that `fit` has set.

        To store anything else, override this and `restore`. `super().save` then writes the settings alone.
        """
        write_json(folder / CONFIG, description(self))
        if type(self).fit is not Method.fit and type(self).save is Method.save:
            save_learned(self, learned_names(self) if self._learned is None else self._learned, folder)

    def restore(self, folder: Path, device: torch.device) -> None:
        """Read what `save` wrote beside the settings."""
        self._learned = load_learned(self, folder, device)

    @classmethod
    def load(cls, folder: str | Path, device: torch.device | str = "cpu") -> Self:
        """Open whichever method of this class was saved in `folder`, as in `Method.load(result.method_path)`."""
        config = read_stored(Path(folder) / CONFIG)
        if (stored := stored_class(cls, config, folder)) is not cls:
            return stored.load(Path(folder), torch.device(device))  # it may have a `load` of its own
        method = cls(**config["settings"])
        method.restore(Path(folder), torch.device(device))
        return method
