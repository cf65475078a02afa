"""Whether a checkpoint holds a trained classification head, and what that was trained for. Needs no torch."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmark.errors import UnavailableError, listed, require, require_choice
from benchmark.storage.hub import Checkpoint

# The classes that transformers has for other tasks, and for none.
OTHER_TASKS = re.compile(
    r"(Model|For(MaskedLM|CausalLM|PreTraining|ConditionalGeneration|TokenClassification|QuestionAnswering"
    r"|MultipleChoice|NextSentencePrediction))$"
)
PRETRAINING = ("ForMaskedLM", "ForCausalLM", "ForPreTraining", "LMHeadModel", "ForConditionalGeneration")
# Names of weights that are no part of a classification head, and of files that may hold one.
IN_TRUNK = re.compile(r"\.\d+\.\D.*\.|emb|wte|wpe|bias|pool|seq_relationship|lm_head|predictions")
HEAD_FILE = re.compile(r".*(head|classif|linear|score).*\.(pkl|pickle|joblib|pt|pth|bin|safetensors)|\d+_Dense")


def trained_classes(checkpoint: Checkpoint) -> list[str] | None:
    """Return the classes of the checkpoint's own head, or None if it has none.

    If the config names a class of transformers, that decides. Otherwise the weights' names and shapes do, but those of
    a hub model are read only if its config names some class or labels.
    """
    config = checkpoint.config
    names = config.get("architectures") or []
    if not any(name.endswith("ForSequenceClassification") for name in names):
        is_other_task = any(_has_stock_name(name, config) and OTHER_TASKS.search(name) for name in names)
        if is_other_task and not _has_unlisted_head(checkpoint):
            return None
        if checkpoint.commit and not names and "id2label" not in config:
            return None
        if not any(_is_head(name, shape) for name, shape in checkpoint.weight_shapes().items()):
            return None
    labels = config.get("id2label") or {index: f"LABEL_{index}" for index in range(config.get("num_labels", 2))}
    classes = [str(labels[key]) for key in sorted(labels, key=int)]
    ids = config.get("label2id") or {}
    is_unnamed = classes == [f"LABEL_{index}" for index in range(len(classes))]
    if is_unnamed and sorted(map(str, ids.values())) == sorted(map(str, range(len(classes)))):
        return sorted(ids, key=lambda name: int(ids[name]))  # some training scripts set only these
    return classes


class Output(NamedTuple):
    """The one output that is explained, of a head for regression or for several labels."""

    position: int
    is_score: bool
    """Whether it is a regression's score. If not, it is the logit of a sigmoid."""


def explained_output(checkpoint: Checkpoint, outputs: list[str], label: str | None, name: str) -> Output | None:
    """Return the output to explain, or None for a head that picks one class.

    `outputs` names the head's outputs, and `label` is `dataset.explain_label`. Messages call the model `name`.
    """
    problem = checkpoint.config.get("problem_type")
    if label is None:
        require(
            len(outputs) == 1 or problem in (None, "single_label_classification"),
            f"{name} was trained for {problem}, and the metrics need one output. Choose it with "
            f"dataset.explain_label, among: {listed(outputs)}.",
        )
        return Output(0, is_score=True) if len(outputs) == 1 else None
    require(
        problem != "single_label_classification",
        f"dataset.explain_label is for a head with a sigmoid for each label, and {name} picks one class. Remove it.",
    )
    require_choice("dataset.explain_label", label, outputs)
    return Output(outputs.index(label), is_score=problem == "regression")


def require_no_separate_head(checkpoint: Checkpoint) -> None:
    """Raise if the model keeps its head in another file, as SetFit does. It would otherwise get a new one unasked."""
    if checkpoint.commit:
        files = [name for name in ("model_head.pkl",) if checkpoint.file(name)]
    else:
        files = [file.name for file in sorted(Path(checkpoint.path).iterdir()) if HEAD_FILE.fullmatch(file.name)]
    require(
        not files,
        f"{checkpoint.path} keeps a head in {', '.join(files)}, which transformers does not load. Save the whole "
        "classifier as one Hugging Face model, or set model.tuning=top_layers to tune a new head instead.",
    )


def _has_stock_name(name: str, config: dict[str, object]) -> bool:
    """Return whether a class is named as transformers would name one for this config."""
    family = re.sub(r"[-_]|text$", "", str(config.get("model_type")))
    return bool(re.match(rf"{re.escape(family)}(text)?(for|model|lmhead)", name.lower()))


def _has_unlisted_head(checkpoint: Checkpoint) -> bool:
    """Return whether a folder has a classifier's weights beside its base model's config, as `torch.save` leaves."""
    if not checkpoint.commit and checkpoint.config["architectures"][0].endswith((*PRETRAINING, "Model")):
        with suppress(UnavailableError):  # loading them says why they cannot be read
            return any(name.startswith(("classifier.", "score.")) for name in checkpoint.weight_shapes())
    return False


def _is_head(name: str, shape: tuple[int, ...]) -> bool:
    """Return whether a weight is a matrix outside the trunk that is named like a head or narrows its input."""
    is_matrix = len(shape) == 2 and not IN_TRUNK.search(name)
    return is_matrix and (name.startswith(("classifier", "score")) or shape[0] < shape[1])
