"""The settings of a concept cell that only the classifier and its data can decide, and what it fetches."""

from collections.abc import Collection
from typing import Any

from benchmark.errors import require
from benchmark.models.sae_files import SaeFiles
from benchmark.progress import warn
from benchmark.runtime.device import Runtime
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.classification.task import ClassificationTask

Settings = dict[str, Any]
PACKAGE = "benchmark.methods.concepts."
PRETRAINED = f"{PACKAGE}pretrained_sae.PretrainedSAE"
NEED_DIRECTIONS = {f"{PACKAGE}{name}" for name in ("linear.PCA", "linear.RandomConcepts", "ica.ICA")}
NEED_ONE_PER_CLASS = {f"{PACKAGE}{name}" for name in ("groups.ClassSplit", "groups.ClassRandom")}
CONCEPTS_PER_CLASS = 2


def settle(
    config: Settings, controls: dict[str, Settings], open_keys: Collection[str], task: Any
) -> tuple[Settings, dict[str, Settings]]:
    """Return the config with its number of concepts and its layer, and the controls that can match that number."""
    if not isinstance(task, ClassificationTask) or not task.has_classes:
        return config, controls
    classes, width = len(task.corpus.class_names), task.known_shape.width
    if "concepts" in open_keys and classes > (usual := config["method"]["concepts"]):
        count = {"concepts": grown_count(usual, classes, width, task.corpus.expected_rows("train"))}
        config = config | {"method": config["method"] | count}
        controls = {name: control | count if "concepts" in control else control for name, control in controls.items()}
    if config["method"]["_target_"] == PRETRAINED:
        config = _at_its_hook(config, task)
    reasons = {name: _why_not(control, classes, width) for name, control in controls.items()}
    for name, reason in reasons.items():
        if reason:
            warn(f"The control {name} is left out: it cannot have {controls[name]['concepts']:,} concepts {reason}.")
    return config, {name: control for name, control in controls.items() if not reasons[name]}


def grown_count(usual: int, classes: int, width: int, rows: int) -> int:
    """Two concepts for each class, as far as linear methods can have so many, and with two training rows for each."""
    return max(usual, min(CONCEPTS_PER_CLASS * classes, width - 1, rows // 2))


def _why_not(control: Settings, classes: int, width: int) -> str | None:
    if control["_target_"] in NEED_DIRECTIONS and control["concepts"] >= width > 0:
        return f"in a model of width {width:,}"
    if control["_target_"] in NEED_ONE_PER_CLASS and control["concepts"] < classes:
        return f"for {classes:,} classes"
    return None


def _at_its_hook(config: Settings, task: ClassificationTask) -> Settings:
    """Read the layer that a pretrained SAE's hook names, and pin an SAE on the hub to its commit."""
    method, model = config["method"], config["model"]
    require(method["path"], "Name your SAE: method.path=<folder or hub id>.")
    files = SaeFiles.find(method["path"], method["revision"])
    layer = files.layer_in(task.known_shape)
    require(
        model["layer"] in (None, layer),
        f"The SAE's hook '{files.hook}' is layer {layer}, and model.layer is {model['layer']}. Set model.layer=null.",
    )
    return config | {"method": method | {"revision": files.commit}, "model": model | {"layer": layer}}


def download(config: Settings, runtime: Runtime) -> None:
    setting = "evaluator.sentence_encoder"
    Checkpoint.find(config["evaluator"]["sentence_encoder"], None, runtime.cache, setting).download(setting)
    if (method := config["method"])["_target_"] == PRETRAINED:
        SaeFiles.find(method["path"], method["revision"]).weights  # noqa: B018
