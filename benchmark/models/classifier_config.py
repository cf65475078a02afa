"""What defines a classifier apart from its tuned weights, and how that is read from a stored one. Needs no torch."""

from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from benchmark.errors import require
from benchmark.models.lora import Lora
from benchmark.models.shapes import DECODERS
from benchmark.storage.files import INPUTS, read_stored
from benchmark.storage.hub import is_unchanged

# The two files of a stored classifier: its `ClassifierConfig`, and the weights that tuning has changed.
CONFIG = "classifier.json"
WEIGHTS = "changed.safetensors"


class Trust(NamedTuple):
    """Which code a checkpoint may run. It is never stored with a model, so that opening one runs nothing unasked."""

    remote_code: bool = False
    """Whether the Python files beside the checkpoint may be imported."""
    pickles: bool = False
    """Whether weights may be unpickled even if the file holds more than tensors."""


NO_TRUST = Trust()


@dataclass(frozen=True)
class ClassifierConfig:
    """A base model, and how it is made into a classifier. Files of earlier releases lack the fields with defaults."""

    path: str
    """The base model's folder or hub id."""
    commit: str | None
    """Its commit on the hub, or None for a folder."""
    fingerprint: str
    """That commit, or a digest of the folder."""
    family: str
    """The `model_type` of its config.json."""
    class_names: list[str]
    precision: str
    """The name of a torch dtype."""
    max_length: int
    """The most tokens that the model reads. Under a user's prompt, it counts the text alone."""
    tuning: str
    """`none`, `top_layers`, `full` or `soft_prompt`."""
    top_layers: int
    """How many blocks `tuning=top_layers` trains."""
    prompt_length: int
    """The number of vectors in the soft prompt, or 0 for none."""
    seed: int
    with_head: bool = False
    """Whether a decoder has a classification head, and no prompt."""
    paired: bool = False
    """Whether the inputs are pairs of texts."""
    lora: dict[str, Any] | None = None
    """The fields of a `Lora` that is applied to the base model."""
    prompted: bool = False
    """Whether a decoder answers a prompt. Read `is_prompted`, which also knows earlier releases' files."""
    _: KW_ONLY
    prompt: dict[str, Any] | None = None
    """The fields of the user's `Prompt`. With none, a prompted model gets a numbered list of the classes."""
    output: int | None = None
    """The one output of a head that is kept: as a score if there is one class, and as a sigmoid if there are two."""
    class_order: list[int] | None = None
    """The trained head's class for each of `class_names`, if it has them in another order."""
    stock_class: bool = True
    """Whether transformers' own classes may replace those that saved the checkpoint."""

    @property
    def is_prompted(self) -> bool:
        """Whether the classes are read from a language model's next token, and not from a classification head."""
        return self.prompted or (self.family in DECODERS and not self.with_head)

    @property
    def tokenizer_source(self) -> tuple[str, str | None]:
        """The path and commit of the tokenizer: the adapter's if it has one, else the base model's."""
        if self.lora and self.lora["has_tokenizer"]:
            return self.lora["path"], self.lora["commit"]
        return self.path, self.commit


def read_config(folder: Path, *, path: str | None, lora_path: str | None, verify: bool) -> ClassifierConfig:
    """Return the config of the classifier that is stored in `folder`.

    Args:
        folder: The stored classifier.
        path: Where its base model lies now, if that has moved.
        lora_path: The same for its adapter.
        verify: Whether to check that the base model and the adapter still match their fingerprints.
    """
    stored = read_stored(folder / CONFIG)
    config = replace(ClassifierConfig(**stored), path=path or _find_base_model(folder, stored["path"]))
    if verify:
        require(
            is_unchanged(config.path, config.commit, config.fingerprint),
            f"The base model in {config.path} has changed or moved since {folder} was tuned from it. "
            "Pass path= a copy of the original.",
        )
    if config.lora and lora_path:
        config = replace(config, lora=config.lora | {"path": lora_path})
    if verify and config.lora:
        Lora(**config.lora).require_unchanged()
    return config


def _find_base_model(folder: Path, stored_path: str) -> str:
    """Return the base model's path. One that was given in memory is saved beside the results, and moves with them."""
    base = Path(stored_path)
    if base.parent.name != INPUTS:
        return stored_path
    copies = (parent / INPUTS / base.name for parent in folder.absolute().parents)
    return str(next(filter(Path.is_dir, copies), base))
