"""A stored method is its class and its constructor's settings, with what it has learned beside them."""

import inspect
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

CONFIG, WEIGHTS, LEARNED = "config.json", "weights.safetensors", "learned.pt"
HOW_TO_STORE = (
    "Keep what it learns in tensors, arrays, numbers, strings and plain containers of those, or override save and "
    "restore."
)
Stored = TypeVar("Stored")
# What torch's restricted reader needs for NumPy's arrays and numbers. It runs no code of a file's choosing.
NUMPY: list[Any] = [np.ndarray, np.dtype, np.zeros(0).__reduce__()[0], np.float64().__reduce__()[0]]
NUMPY += [type(np.dtype(code)) for code in f"?U{np.typecodes['AllInteger']}{np.typecodes['AllFloat']}"]


def description(method: pl.LightningModule) -> dict[str, Any]:
    kind, settings = type(method), dict(method.hparams)
    accepted = inspect.signature(kind.__init__).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
        # Lightning also records what a constructor passes up to its base class.
        settings = {name: value for name, value in settings.items() if name in accepted}
    return {"format": 1, "class": f"{kind.__module__}.{kind.__name__}", "settings": settings}


def stored_class(kind: type[Stored], config: dict[str, Any], folder: str | Path) -> type[Stored]:
    """Return the subclass of `kind` that a description names."""
    module, _, name = config.get("class", "").rpartition(".")
    require(module, f"{folder} holds no {kind.__name__}.")
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"Cannot import {config['class']}, which {folder} holds ({describe(error)}). Install its package, or put "
            "its folder on PYTHONPATH."
        ) from error
    require(isinstance(found, type) and issubclass(found, kind), f"{folder} holds no {kind.__name__}.")
    return found


def rebuild(kind: type[Stored], config: dict[str, Any], folder: str | Path) -> Stored:
    return stored_class(kind, config, folder)(**config["settings"])


def save_weights(module: torch.nn.Module, folder: Path) -> None:
    save_file({name: value.cpu().contiguous() for name, value in module.state_dict().items()}, folder / WEIGHTS)


def load_weights(module: torch.nn.Module, folder: Path, device: torch.device) -> None:
    module.load_state_dict(load_file(folder / WEIGHTS))
    module.requires_grad_(False).eval().to(device)


def learned_names(method: pl.LightningModule) -> list[str]:
    """Return the attributes in which a fitted method differs from a new one. Its layers' weights are not among them."""
    new = _unfitted(method)
    for name in method._modules.keys() - new._modules.keys():
        raise _cannot_store(method, name, "a layer that its constructor does not make")
    return [*changed_attributes(method), *method._buffers, *method._parameters]


def changed_attributes(method: pl.LightningModule) -> list[str]:
    """Return the plain attributes in which a fitted method differs from a new one: no weight, buffer or layer."""
    new = vars(_unfitted(method))
    apart = {"seed", "history", "effort", *vars(pl.LightningModule()), "_hparams", "_hparams_initial", "_hparams_name"}
    return [
        name
        for name, value in vars(method).items()
        if name not in apart and (name not in new or _pickled(value) != _pickled(new[name]))
    ]


def is_storable(value: Any) -> bool:
    """Return whether a value can be read back without running code of the file's choosing."""
    try:
        torch.save(value, trial := io.BytesIO())
        _read(io.BytesIO(trial.getvalue()), torch.device("cpu"))
    except (pickle.PickleError, AttributeError, TypeError):
        return False
    return True


def save_learned(method: pl.LightningModule, names: Iterable[str], folder: Path, *, with_layers: bool = True) -> None:
    attributes = {name: getattr(method, name) for name in names}
    for name, value in attributes.items():
        if not is_storable(value):
            raise _cannot_store(method, name, f"a {type(value).__name__}")
    layers = {name: layer.state_dict() for name, layer in method.named_children() if with_layers}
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


def _unfitted(method: pl.LightningModule) -> pl.LightningModule:
    with torch.random.fork_rng(devices=[]):
        return type(method)(**description(method)["settings"])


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
