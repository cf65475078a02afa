"""A stored method is its class and its constructor's settings, with any weights beside them."""

import inspect
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import pytorch_lightning as pl

from benchmark.core.errors import require

CONFIG, WEIGHTS = "config.json", "weights.safetensors"
Stored = TypeVar("Stored")


def description(method: pl.LightningModule) -> dict[str, Any]:
    kind, settings = type(method), dict(method.hparams)
    accepted = inspect.signature(kind.__init__).parameters
    if not any(own.kind is own.VAR_KEYWORD for own in accepted.values()):
        # Lightning also records what a constructor passes up to its base class.
        settings = {name: value for name, value in settings.items() if name in accepted}
    return {"format": 1, "class": f"{kind.__module__}.{kind.__name__}", "settings": settings}


def rebuild(kind: type[Stored], config: dict[str, Any], folder: str | Path) -> Stored:
    module, _, name = config["class"].rpartition(".")
    stored_class = getattr(import_module(module), name)
    require(isinstance(stored_class, type) and issubclass(stored_class, kind), f"{folder} holds no {kind.__name__}.")
    return stored_class(**config["settings"])
