"""LoRA adapters: find one and its base model, which needs no torch, and put its layers into a loaded model."""

import copy
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmark.errors import UnavailableError, require
from benchmark.storage.cache import Cache
from benchmark.storage.files import read_json
from benchmark.storage.hub import (
    HUB_ID,
    Checkpoint,
    HubError,
    fetch,
    folder_fingerprint,
    is_unchanged,
    shapes_in,
    source_of,
)
from benchmark.storage.snapshots import ADAPTER_FILES, downloaded_folder

CONFIG = "adapter_config.json"
WRAPPED = "base_model.model."  # peft puts this before the name of every weight
SAVED = ".modules_to_save.default"  # in the name of a weight that peft keeps whole
OUTPUT_LAYERS = (
    "classifier.out_proj.weight",
    "classifier.weight",
    "score.weight",
    "classification_head.out_proj.weight",
)
WEIGHT_OF_MODULE = re.compile(r"\.((lora_|base_layer|token_adapter).*|[^.]*)$")  # what follows the module's name
EMBEDDINGS = re.compile(r"(word_embeddings|embed_tokens|wte|embed_in|tok_embeddings|shared)(\.base_layer)?\.weight$")
WeightShapes = dict[str, tuple[int, ...]]


class Attached(NamedTuple):
    """A model with an adapter in it, and how the two fit."""

    wrapped: Any
    """peft's wrapper around the model."""
    replaced: set[str]
    """The model's weights that the adapter has replaced whole."""
    dropped: list[str]
    """The adapter's weights for modules that the model lacks."""
    trained_on: str | None
    """The class of the model that it was trained on, if it names one."""


@dataclass(frozen=True)
class Lora:
    """Where an adapter lies, and what tells it from all others."""

    path: str
    """A folder or a hub id."""
    commit: str | None
    """Its commit on the hub, or None for a folder."""
    fingerprint: str
    """That commit, or a digest of the folder."""
    has_tokenizer: bool

    def require_unchanged(self) -> None:
        """Raise unless the adapter still matches its fingerprint."""
        require(
            is_unchanged(self.path, self.commit, self.fingerprint),
            f"The adapter in {self.path} has changed or moved. Pass lora_path= a copy of the original.",
        )

    def attach_to(self, model: Any) -> Attached:
        """Put the adapter's layers into a Hugging Face model, unmerged."""
        from peft import PeftConfig, PeftModel, load_peft_weights

        source = source_of(self.path, self.commit)
        try:
            config: Any = PeftConfig.from_pretrained(source, revision=self.commit)
            if config.task_type != "SEQ_CLS":  # peft would look for that task's head, which is not the one we load
                config.task_type = None
            weights = load_peft_weights(source, "cpu", revision=self.commit)
            shapes = {name: weight.shape for name, weight in weights.items()}
            base_vocabulary = model.config.get_text_config().vocab_size
            vocabulary = _vocabulary(shapes, config.trainable_token_indices, base_vocabulary)
            if vocabulary > base_vocabulary:
                model.resize_token_embeddings(vocabulary, mean_resizing=False)
            was_on_trunk = not any(name.startswith(f"{WRAPPED}{model.base_model_prefix}.") for name in weights)
            with warnings.catch_warnings():
                warnings.filterwarnings("error", message=".*missing adapter keys")  # or the base would run unchanged
                target = model.base_model if was_on_trunk else model
                wrapped = PeftModel.from_pretrained(target, source, config=config, revision=self.commit)
        except (OSError, ValueError, RuntimeError, KeyError, UserWarning) as error:
            raise UnavailableError(f"The adapter {self.path} does not fit its base model: {error!s:.300}") from error
        saved = [name.removeprefix(WRAPPED) for name, _ in wrapped.named_parameters() if SAVED in name]
        modules = {name.replace(SAVED, "") for name, _ in target.named_modules(remove_duplicate=False)}
        own = (name.removeprefix(WRAPPED) for name in weights)
        dropped = [name for name in own if WEIGHT_OF_MODULE.sub("", name) not in modules]
        trained_on = (config.auto_mapping or {}).get("base_model_class")
        return Attached(wrapped, {name.replace(SAVED, "") for name in saved}, dropped, trained_on)


def merge_adapters(module: Any) -> Any:
    """Return a layer that peft has wrapped as a plain one, with its adapters merged. Any other comes back as it is."""
    if hasattr(module, "unload_and_optionally_merge_module"):
        return module.unload_and_optionally_merge_module(True, False, None)
    if hasattr(module, "get_base_layer"):
        module.merge()
        return module.get_base_layer()
    return module


def untie_output_layer(model: Any) -> None:
    """Give a language model an output matrix of its own, if an adapter changes that or the embeddings that it shares.

    Merging would otherwise change both.
    """
    output = model.get_output_embeddings()
    if output is None:
        return
    layers = [output, model.get_input_embeddings()]
    bases = [getattr(layer, "token_adapter", layer) for layer in layers]
    bases = [base.get_base_layer() if hasattr(base, "get_base_layer") else base for base in bases]
    if bases != layers and bases[0].weight is bases[1].weight:
        bases[0].weight = copy.deepcopy(bases[0].weight)
        model.config.tie_word_embeddings = False


def find_model(path: str, revision: str | None, base: str | None, cache: Cache) -> tuple[Checkpoint, Lora | None]:
    """Return the checkpoint that `model.path` names, fixed at one commit or fingerprint, and its adapter if any.

    If `path` is an adapter, the checkpoint is its base model, with the config that the two have together.

    Args:
        path: A folder or a hub id.
        revision: A branch, tag or commit on the hub.
        base: The adapter's base model, in place of the one that it names.
        cache: Remembers the digests of files.
    """
    folder = Path(path).expanduser()
    if not folder.exists() and re.fullmatch(HUB_ID, path) and (adapter := _downloaded_adapter(path, revision)):
        folder = adapter
    elif not (folder / CONFIG).is_file():
        try:
            return Checkpoint.find(path, revision, cache, "model.path"), None
        except UnavailableError as error:
            if folder.exists() or "has no config.json" not in str(error):
                raise
            folder = _fetch_adapter(path, revision, error)
    return _read_adapter(path, folder, base, cache)


def _read_adapter(path: str, folder: Path, base: str | None, cache: Cache) -> tuple[Checkpoint, Lora]:
    """Return the base model and the adapter whose files are in `folder`. `path` is how the user named it."""
    commit = None if Path(path).expanduser().is_dir() else folder.name
    weights = next((folder / name for name in ADAPTER_FILES if (folder / name).is_file()), None)
    if weights is None:
        raise UnavailableError(f"model.path: {path} has an {CONFIG}, but no {ADAPTER_FILES[0]}.")
    try:
        settings = dict(read_json(folder / CONFIG))
        saved_config = dict(read_json(folder / "config.json")) if (folder / "config.json").is_file() else {}
        shapes = shapes_in(weights)
    except (OSError, ValueError, TypeError, UnavailableError) as error:
        raise UnavailableError(f"model.path: the adapter in {path} cannot be read ({error}).") from None
    kind = settings.get("peft_type")
    require(kind == "LORA", f"{path} is a {kind} adapter. Only LoRA is merged: save the whole model instead.")
    require(
        not settings.get("alora_invocation_tokens"),
        f"{path} is an activated LoRA, which applies to some tokens only and cannot be merged. Train a plain LoRA.",
    )
    named = base or settings.get("base_model_name_or_path") or ""
    require(named, f"The adapter {path} does not name its base model. Set model.base.")
    checkpoint = Checkpoint.find(named, None if base else settings.get("revision"), cache, "model.base")
    config = _adapted_config(checkpoint.config, settings, saved_config, shapes)
    fingerprint = commit or folder_fingerprint(folder, cache.digest_of)
    place = path if commit else str(folder.resolve())
    lora = Lora(place, commit, fingerprint, (folder / "tokenizer_config.json").is_file())
    return Checkpoint(checkpoint.path, checkpoint.commit, checkpoint.fingerprint, config), lora


def _adapted_config(
    base_config: dict[str, Any], settings: dict[str, Any], saved_config: dict[str, Any], shapes: WeightShapes
) -> dict[str, Any]:
    """Return the base model's config, with the head, blocks and tokens that the adapter adds.

    `settings` is the adapter's own config, and `saved_config` any config.json that was saved beside it.
    """
    config = dict(base_config)
    if classes := _head_size(shapes):
        namings = (source.get("id2label", ()) for source in (saved_config, base_config))
        numbered = {str(index): f"LABEL_{index}" for index in range(classes)}
        config["architectures"] = ["MergedForSequenceClassification"]
        config["id2label"] = next((names for names in namings if len(names) == classes), numbered)
        config["problem_type"] = saved_config.get("problem_type") or config.get("problem_type")
    if ranges := settings.get("layer_replication"):
        config["num_hidden_layers"] = sum(end - start for start, end in ranges)
    config["vocab_size"] = _vocabulary(shapes, settings.get("trainable_token_indices"), config.get("vocab_size") or 0)
    return config


def _downloaded_adapter(repo: str, revision: str | None) -> Path | None:
    """Return the folder of an adapter in the hub's cache. Offline, the hub could not tell that it is no whole model."""
    from huggingface_hub import try_to_load_from_cache

    file = try_to_load_from_cache(repo, CONFIG, revision=revision)
    if not isinstance(file, str):
        return None
    folder = Path(file).parent
    return folder if downloaded_folder(repo, folder.name) and not (folder / "config.json").exists() else None


def _fetch_adapter(repo: str, revision: str | None, otherwise: UnavailableError) -> Path:
    """Download an adapter and return its folder. Raise `otherwise` if the repository holds none."""
    try:
        folder = fetch(repo, CONFIG, revision).parent
    except HubError:
        raise otherwise from None
    for name in ("tokenizer_config.json", *ADAPTER_FILES):
        with suppress(HubError):
            if fetch(repo, name, folder.name).name in ADAPTER_FILES:
                break
    return folder


def _head_size(shapes: WeightShapes) -> int:
    """Return the rows of the classification head that was saved with the adapter, or 0 if none was."""
    return next((shape[0] for end in OUTPUT_LAYERS for name, shape in shapes.items() if name.endswith(f".{end}")), 0)


def _vocabulary(shapes: WeightShapes, trained_tokens: Any, of_base: int) -> int:
    """Return how many tokens the model embeds with the adapter, which may have added some."""
    lists = trained_tokens.values() if isinstance(trained_tokens, dict) else [trained_tokens or []]
    saved = [shape[0] for name, shape in shapes.items() if EMBEDDINGS.search(name)]
    return max([of_base, *saved, *(token + 1 for tokens in lists for token in tokens)])
