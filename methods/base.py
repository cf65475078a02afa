"""`Method`, the base class of every explanation method: its settings, the steps that a cell calls, and its storage."""

import inspect
from abc import ABC, abstractmethod
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import pytorch_lightning as pl
import torch

from benchmark.errors import require
from benchmark.methods.settings import MethodSettings, build_settings
from benchmark.methods.storing import (
    CONFIG,
    learned_names,
    load_learned,
    method_config,
    require_storable,
    save_learned,
    stored_class,
)
from benchmark.runtime.trainer import History
from benchmark.storage.files import read_stored, write_json


class Method(pl.LightningModule, ABC):
    """An explainer of any kind. A subclass needs `inputs` and `explain`, and `fit` if it learns.

    Its constructor takes plain settings and `seed`, and checks them. A cell then calls `check_task`, `fit`, `save`,
    `load`, and `explain(*inputs(subject))` on the loaded copy. A method never scores itself.

    Args:
        seed: Seeds all that the method draws at random.
        settings: Its settings as keywords, which become `self.settings`. A constructor of yours keeps your own keys,
            and passes on only those of its base class.
    """

    settings: MethodSettings
    """A subclass annotates this with its own dataclass, as in `settings: LimeSettings`, and the constructor builds it.
    """
    is_precomputed = False
    """Whether it only reads explanations that were computed elsewhere, so that its running time says nothing."""
    trains_own_model = False
    """Whether `fit` trains a model that is then explained in place of the shared one. See `own_subject`."""
    init_arguments: dict[str, Any]
    """The arguments of its constructor by name, with the defaults of those that were not given."""
    _learned: list[str] | None = None  # in a loaded method, the attributes that were stored

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        """Record the constructor's arguments, so that `load` can make the same call again. `hparams` shows them."""
        method = super().__new__(cls)
        method.init_arguments = _named_arguments(cls, arguments, keywords)
        method.hparams.update(method.init_arguments)
        return method

    def __init__(self, seed: int = 0, **settings: Any) -> None:
        super().__init__()
        require(
            isinstance(seed, Integral), f"{type(self).__name__} got {seed!r} as its seed. Give settings by keyword."
        )
        self.settings = build_settings(type(self), settings)
        self.seed = seed
        self.history: History = []
        self.effort: dict[str, float] = {}
        """The steps and samples that fitting took."""

    def __init_subclass__(cls, **options: Any) -> None:
        """Keep `uses_seed` from being inherited: a subclass may draw at random where its base does not."""
        super().__init_subclass__(**options)
        if "uses_seed" not in vars(cls):
            cls.uses_seed = True  # type: ignore[method-assign, assignment]

    @property
    def uses_seed(self) -> bool:
        """Whether another seed could give another explanation. If so, a report asks for three seeds.

        A class that draws nothing at random sets `uses_seed = False`.
        """
        return True

    def check_task(self, task: Any) -> None:
        """Refuse settings that only the model or the data can show to be wrong. It runs before any long work.

        Args:
            task: What supplies the model and its data. No weights have been loaded yet.
        """

    def fit(self, subject: Any) -> None:
        """Learn from the model under study and its training data. By default there is nothing to learn.

        Args:
            subject: The model under study, with its data.
        """

    def own_subject(self, shared: Any, fingerprint: str) -> Any:
        """Return the subject on which the method and its controls are scored. Override it with `trains_own_model`.

        Args:
            shared: The subject that other methods explain, and that `fit` was given.
            fingerprint: A digest of the fitted method.
        """
        return shared

    @abstractmethod
    def inputs(self, subject: Any) -> tuple[Any, Any]:
        """Return the test inputs and what to explain about each, as `explain` takes them.

        Args:
            subject: The model under study, with its data.
        """

    @abstractmethod
    def explain(self, inputs: Any, targets: Any) -> Any:
        """Return the explanation that the metrics of its kind read.

        Args:
            inputs: The first value that `self.inputs` returns.
            targets: The second, such as the class to explain for each input.
        """

    def warm_up(self, inputs: Any, targets: Any) -> None:
        """Do any first-time work, such as loading GPU kernels, before `explain` is timed. By default there is none.

        Args:
            inputs: As for `explain`.
            targets: As for `explain`.
        """

    def predict_step(self, batch: Any) -> Any:
        """Explain a batch for Lightning's `Trainer.predict`.

        Args:
            batch: The inputs and the targets.
        """
        return self.explain(*batch)

    def save(self, folder: Path) -> None:
        """Write the settings, and the tensors, arrays and plain values that `fit` has set.

        To store anything else, override this and `restore`. `super().save` then writes the settings alone.

        Args:
            folder: Where the files go.
        """
        write_json(folder / CONFIG, method_config(self))
        if type(self).fit is not Method.fit and type(self).save is Method.save:
            names = learned_names(self) if self._learned is None else self._learned
            require_storable(self, names)
            save_learned(self, names, folder)

    def restore(self, folder: Path, device: torch.device) -> None:
        """Read what `save` wrote beside the settings.

        Args:
            folder: The folder that `save` was given.
            device: Where tensors go.
        """
        self._learned = load_learned(self, folder, device)

    def check_stored_copy(self, folder: Path, subject: Any) -> None:
        """Raise a `UserError` if `save` has lost something that `fit` learned. By default nothing is checked.

        Args:
            folder: The folder that `save` has just written.
            subject: The subject that `fit` was given.
        """

    @classmethod
    def load(cls, folder: str | Path, device: torch.device | str = "cpu") -> Self:
        """Open a saved method of this class or of any subclass.

        Args:
            folder: The folder that `save` wrote, such as `result.method_path`.
            device: Where tensors go.
        """
        config = read_stored(Path(folder) / CONFIG)
        stored = stored_class(cls, config, folder)
        if stored is not cls:
            return stored.load(Path(folder), torch.device(device))  # it may have a `load` of its own
        method = cls(**config["settings"])
        method.restore(Path(folder), torch.device(device))
        return method


def _named_arguments(cls: type, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    """Return a call of `cls` as keywords. A constructor that takes `*args` is read as the next one that names them."""
    constructors = (vars(base)["__init__"] for base in cls.__mro__ if "__init__" in vars(base))
    for constructor in constructors:
        _, *parameters = inspect.signature(constructor).parameters.values()
        if all(parameter.kind is not parameter.VAR_POSITIONAL for parameter in parameters):
            break
    defaults = {
        parameter.name: parameter.default for parameter in parameters if parameter.default is not parameter.empty
    }
    positional = {parameter.name: value for parameter, value in zip(parameters, arguments, strict=False)}
    return defaults | positional | keywords
