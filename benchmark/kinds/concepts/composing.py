"""Complete the settings of a concept cell from its autoencoder, its classifier and its data, and fetch what it needs.

A method says in its config's `traits` which of these rules apply to it.
"""

from collections.abc import Collection
from typing import Any

from benchmark.errors import require
from benchmark.models.sae_files import SaeFiles
from benchmark.progress import warn
from benchmark.runtime.device import Runtime
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.base import Task
from benchmark.tasks.classification.task import ClassificationTask

Settings = dict[str, Any]
LINEAR = "linear"  # its concepts are independent directions, so it needs fewer than the model's width
SPLITS_CLASSES = "splits_classes"  # it needs at least one concept for each class
LOADS_SAE = "loads_sae"  # its `path` names an autoencoder, which was trained at one layer
CONCEPTS_PER_CLASS = 2
PAPERS_LAYER = -1  # which a decoder's recipe sets, and not the user


def prepare(config: Settings) -> Settings:
    """Return the config with `model.layer` set to that of a pretrained autoencoder, and that pinned to its commit."""
    method, model = config["method"], config["model"]
    if not _has_trait(method, LOADS_SAE):
        return config
    files = _sae_files(method)
    require(
        model["layer"] in (None, files.layer) or (config["scale"], model["layer"]) == ("paper", PAPERS_LAYER),
        f"The SAE's hook '{files.hook}' is layer {files.layer}, and model.layer is {model['layer']}. "
        "Set model.layer=null.",
    )
    return config | {"method": method | {"revision": files.commit}, "model": model | {"layer": files.layer}}


def settle(
    config: Settings, controls: dict[str, Settings], open_keys: Collection[str], task: Task
) -> tuple[Settings, dict[str, Settings]]:
    """Return the config with its number of concepts, and those controls that can have as many.

    Args:
        config: All settings of the cell.
        controls: The settings of each control, by its name.
        open_keys: The method's settings that the user has left at a default which may change.
        task: The cell's task.
    """
    if not isinstance(task, ClassificationTask) or not task.has_classes:
        return config, controls
    method = config["method"]
    classes = len(task.corpus.class_names)
    width = task.known_shape.width
    if _has_trait(method, LOADS_SAE):
        _sae_files(method).layer_in(task.known_shape)  # refuses one that was trained on another model
    if "concepts" in open_keys and classes > method["concepts"]:
        count = {"concepts": grown_count(method["concepts"], classes, width, task.corpus.expected_rows("train"))}
        config = config | {"method": method | count}
        controls = {name: control | count if "concepts" in control else control for name, control in controls.items()}
    kept = {}
    for name, control in controls.items():
        if reason := _why_left_out(control, classes, width):
            warn(f"The control {name} is left out: it cannot have {control['concepts']:,} concepts {reason}.")
        else:
            kept[name] = control
    return config, kept


def download(config: Settings, runtime: Runtime) -> None:
    """Fetch the sentence encoder that the metrics use, and any pretrained autoencoder."""
    setting = "evaluator.sentence_encoder"
    Checkpoint.find(config["evaluator"]["sentence_encoder"], None, runtime.cache, setting).download(setting)
    if _has_trait(config["method"], LOADS_SAE):
        _sae_files(config["method"]).weights  # noqa: B018  (asking for the file fetches it)


def grown_count(usual: int, classes: int, width: int, rows: int) -> int:
    """Return the default number of concepts for many classes: two for each, and never fewer than the `usual` number.

    It stays below the model's `width`, as linear methods need, and leaves two of the training `rows` for each concept.
    """
    return max(usual, min(CONCEPTS_PER_CLASS * classes, width - 1, rows // 2))


def _why_left_out(control: Settings, classes: int, width: int) -> str | None:
    if _has_trait(control, LINEAR) and control["concepts"] >= width > 0:
        return f"in a model of width {width:,}"
    if _has_trait(control, SPLITS_CLASSES) and control["concepts"] < classes:
        return f"for {classes:,} classes"
    return None


def _has_trait(method: Settings, trait: str) -> bool:
    return trait in method.get("traits", ())


def _sae_files(method: Settings) -> SaeFiles:
    require(method["path"], "Name your SAE: method.path=<folder or hub id>.")
    return SaeFiles.find(method["path"], method["revision"])
