"""Give a cell of source scores its task, and pin the sentence encoder of the method or control that has one."""

from collections.abc import Collection
from typing import Any

from benchmark.errors import UnavailableError
from benchmark.progress import warn
from benchmark.runtime.device import Runtime
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.classification.task import ClassificationTask
from benchmark.tasks.generation.task import GenerationTask

Settings = dict[str, Any]
ENCODER = "evaluator.sentence_encoder"


def prepare(config: Settings) -> Settings:
    """Return the config with the model as one that generates text. Every classifier's settings serve for that."""
    model = config["model"]
    if model["_target_"] != _path_of(ClassificationTask):
        return config
    return config | {"model": model | {"_target_": _path_of(GenerationTask)}}


def settle(
    config: Settings, controls: dict[str, Settings], open_keys: Collection[str], task: GenerationTask
) -> tuple[Settings, dict[str, Settings]]:
    """Return the config and the controls with `evaluator.sentence_encoder` wherever an `encoder` is still open."""

    def completed(method: Settings) -> Settings:
        if method.get("encoder", "") is not None:
            return method
        found = Checkpoint.find(config["evaluator"]["sentence_encoder"], None, task.runtime.cache, ENCODER)
        return method | {"encoder": found.path, "revision": found.commit or found.fingerprint}

    kept = {}
    for name, control in controls.items():
        try:
            kept[name] = completed(control)
        except UnavailableError as error:
            warn(f"The control {name} is left out. {error}")
    return config | {"method": completed(config["method"])}, kept


def download(config: Settings, runtime: Runtime) -> None:
    """Fetch the sentence encoder."""
    Checkpoint.find(config["evaluator"]["sentence_encoder"], None, runtime.cache, ENCODER).download(ENCODER)


def _path_of(task: type) -> str:
    return f"{task.__module__}.{task.__name__}"
