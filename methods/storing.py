"""Saving and loading methods. A folder holds the class and its constructor's arguments, and what `fit` learned."""

import io
import pickle
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pytorch_lightning as pl
import torch
from safetensors.torch import load_file, save_file

from benchmark.errors import UserError, describe, require

CONFIG = "config.json"
WEIGHTS = "weights.safetensors"
LEARNED = "learned.pt"
HOW_TO_STORE = (
    "Keep what it learns in tensors, arrays, numbers, strings and plain containers of those, or override save and "
    "restore."
)
Stored = TypeVar("Stored")
# What torch's restricted reader needs for NumPy's arrays and numbers. It runs no code of a file's choosing.
NUMPY: list[Any] = [np.ndarray, np.dtype, np.zeros(0).__reduce__()[0], np.float64().__reduce__()[0]]
NUMPY += [type(np.dtype(code)) for code in f"?U{np.typecodes['AllInteger']}{np.typecodes['AllFloat']}"]


def method_config(method: Any) -> dict[str, Any]:
    """Return the content of `config.json`: the method's class, and the arguments that its constructor was given."""
    cls = type(method)
    return {"format": 1, "class": f"{cls.__module__}.{cls.__name__}", "settings": method.init_arguments}


def stored_class(base: type[Stored], config: dict[str, Any], folder: str | Path) -> type[Stored]:
    """Import and return the class that a `method_config` names. It must be a subclass of `base`.

    `folder` is where the config came from, for errors to name.
    """
    module, _, name = config.get("class", "").rpartition(".")
    require(module, f"{folder} holds no {base.__name__}.")
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"Cannot import {config['class']}, which {folder} holds ({describe(error)}). Install its package, or put "
            "its folder on PYTHONPATH."
        ) from error
    require(isinstance(found, type) and issubclass(found, base), f"{folder} holds no {base.__name__}.")
    return found


def save_weights(module: torch.nn.Module, folder: Path) -> None:
    """Write a module's parameters and persistent buffers as safetensors."""
    save_file({name: value.cpu().contiguous() for name, value in module.state_dict().items()}, folder / WEIGHTS)


def load_weights(module: torch.nn.Module, folder: Path, device: torch.device) -> None:
    """Read what `save_weights` wrote into `module`, freeze it, and move it to `device`."""
    module.load_state_dict(load_file(folder / WEIGHTS))
    module.requires_grad_(False).eval().to(device)


def learned_names(method: pl.LightningModule) -> list[str]:
    """Return the attributes that `fit` may have set: the changed plain ones, and the buffers and parameters.

    Layers are stored apart, and only if the constructor makes them. One that `fit` has added is refused.
    """
    new = unfitted_copy(method)
    added_layers = [name for name in method._modules if name not in new._modules]
    if added_layers:
        raise _cannot_store(method, added_layers[0], "a layer that its constructor does not make")
    return [*changed_attributes(method, new), *method._buffers, *method._parameters]


def unfitted_copy(method: Any) -> pl.LightningModule:
    """Return a new method with the same settings, and leave torch's random generator as it was."""
    with torch.random.fork_rng(devices=[]):
        return type(method)(**method.init_arguments)


def changed_attributes(method: pl.LightningModule, new: pl.LightningModule) -> list[str]:
    """Return the attributes in which a fitted method differs from a `new` one, except weights, buffers and layers."""
    ignored = {"seed", "history", "effort", *vars(pl.LightningModule()), "_hparams", "_hparams_initial"}
    return [
        name
        for name, value in vars(method).items()
        if name not in ignored and (name not in vars(new) or _pickled(value) != _pickled(vars(new)[name]))
    ]


def is_storable(value: Any) -> bool:
    """Return whether a value can be read back without running code of the file's choosing."""
    trial = io.BytesIO()
    try:
        torch.save(value, trial)
        _read(io.BytesIO(trial.getvalue()), torch.device("cpu"))
    except (pickle.PickleError, AttributeError, TypeError):
        return False
    return True


def require_storable(method: pl.LightningModule, names: Iterable[str]) -> None:
    """Raise a `UserError` that names the first of these attributes that cannot be stored."""
    for name in names:
        value = getattr(method, name)
        if not is_storable(value):
            raise _cannot_store(method, name, f"a {type(value).__name__}")


def save_learned(method: pl.LightningModule, names: Iterable[str], folder: Path, *, with_layers: bool = True) -> None:
    """Write the named attributes, which must be storable, and if `with_layers` the weights of the method's layers."""
    attributes = {name: getattr(method, name) for name in names}
    layers = {name: layer.state_dict() for name, layer in method.named_children()} if with_layers else {}
    if attributes or layers:
        torch.save({"attributes": attributes, "layers": layers}, folder / LEARNED)


def load_learned(method: pl.LightningModule, folder: Path, device: torch.device) -> list[str]:
    """Give a new method what `save_learned` wrote, and return the attributes' names."""
    if not (folder / LEARNED).exists():
        return []
    learned = _read(folder / LEARNED, device)
    for name, value in learned["attributes"].items():
        setattr(method, name, value)
    for name, weights in learned["layers"].items():
        method.get_submodule(name).load_state_dict(weights)
    method.eval().to(device)
    return list(learned["attributes"])


def _read(file: Path | io.BytesIO, device: torch.device) -> Any:
    with torch.serialization.safe_globals(NUMPY):
        return torch.load(file, device, weights_only=True)


def _pickled(value: Any) -> bytes | None:
    try:
        return pickle.dumps(value)
    except (pickle.PickleError, AttributeError, TypeError):
        return None


def _cannot_store(method: pl.LightningModule, name: str, what: str) -> UserError:
    return UserError(f"{type(method).__name__}.fit leaves self.{name}, {what}, which cannot be stored. {HOW_TO_STORE}")
