"""A stored method is its class and its constructor's settings, with any weights beside them."""

from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import pytorch_lightning as pl

from benchmark.core.errors import require

CONFIG, WEIGHTS = "config.json", "weights.safetensors"
Stored = TypeVar("Stored")


def description(method: pl.LightningModule) -> dict[str, Any]:
    return {
        "format": 1,
        "class": f"{type(method).__module__}.{type(method).__name__}",
        "settings": dict(method.hparams),
    }


def rebuild(kind: type[Stored], config: dict[str, Any], folder: str | Path) -> Stored:
    module, _, name = config["class"].rpartition(".")
    stored_class = getattr(import_module(module), name)
    require(isinstance(stored_class, type) and issubclass(stored_class, kind), f"{folder} holds no {kind.__name__}.")
    return stored_class(**config["settings"])
