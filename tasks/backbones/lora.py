"""A checkpoint that may be a LoRA adapter: find it and its base without torch, and merge the two in memory."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark.core.cache import Cache
from benchmark.core.errors import UnavailableError, require
from benchmark.core.files import read_json
from benchmark.core.hub import Checkpoint, HubError, fetch, folder_fingerprint, is_unchanged

CONFIG, WEIGHTS = "adapter_config.json", ("adapter_model.safetensors", "adapter_model.bin")
WRAPPED = "base_model.model."
SAVED = ".modules_to_save.default"  # in the name of a weight that peft keeps whole
OUTPUT_LAYERS = ("classifier.out_proj.weight", "classifier.weight", "score.weight")


@dataclass(frozen=True)
class Lora:
    path: str
    commit: str | None
    fingerprint: str
    has_tokenizer: bool

    def require_unchanged(self) -> None:
        require(
            is_unchanged(self.path, self.commit, self.fingerprint),
            f"The adapter in {self.path} has changed or moved. Pass lora_path= a copy of the original.",
        )

    def merge_into(self, model: Any) -> tuple[Any, set[str]]:
        """Return the merged model, and the names of the weights that the adapter has replaced whole."""
        from peft import PeftConfig, PeftModel, load_peft_weights

        try:
            config = PeftConfig.from_pretrained(self.path, revision=self.commit)
            if config.task_type != "SEQ_CLS":  # peft would look for that task's head, which is not the one we load
                config.task_type = None
            names = load_peft_weights(self.path, "cpu", revision=self.commit)
            was_on_trunk = not any(name.startswith(f"{WRAPPED}{model.base_model_prefix}.") for name in names)
            with warnings.catch_warnings():
                warnings.filterwarnings("error", message=".*missing adapter keys")  # or the base would run unchanged
                target = model.base_model if was_on_trunk else model
                wrapped = PeftModel.from_pretrained(target, self.path, config=config, revision=self.commit)
        except (OSError, ValueError, RuntimeError, KeyError, UserWarning) as error:
            raise UnavailableError(f"The adapter {self.path} does not fit its base model: {error!s:.300}") from error
        saved = [name.removeprefix(WRAPPED) for name, _ in wrapped.named_parameters() if SAVED in name]
        wrapped.merge_and_unload()  # in place
        return model, {name.replace(SAVED, "") for name in saved}


def find_model(path: str, revision: str | None, base: str | None, cache: Cache) -> tuple[Checkpoint, Lora | None]:
    """Pin `model.path`. For an adapter, return its base, with the config of the merged model."""
    folder = Path(path).expanduser()
    if not (folder / CONFIG).is_file():
        try:
            return Checkpoint.find(path, revision, cache, "model.path"), None
        except UnavailableError as error:
            if folder.exists() or "has no config.json" not in str(error):
                raise
            folder = _fetch_adapter(path, revision, error)
    commit = None if Path(path).expanduser().is_dir() else folder.name
    weights = next((folder / name for name in WEIGHTS if (folder / name).is_file()), None)
    if weights is None:
        raise UnavailableError(f"model.path: {path} has an {CONFIG}, but no {WEIGHTS[0]}.")
    try:
        settings = dict(read_json(folder / CONFIG))
        own = dict(read_json(folder / "config.json")) if (folder / "config.json").is_file() else {}
        classes = _classes(weights)
    except Exception as error:  # each library that reads weights has errors of its own
        raise UnavailableError(f"model.path: the adapter in {path} cannot be read ({error}).") from None
    kind = settings.get("peft_type")
    require(kind == "LORA", f"{path} is a {kind} adapter. Only LoRA is merged: save the whole model instead.")
    named = base or settings.get("base_model_name_or_path") or ""
    require(named, f"The adapter {path} does not name its base model. Set model.base.")
    checkpoint = Checkpoint.find(named, None if base else settings.get("revision"), cache, "model.base")
    config = dict(checkpoint.config)
    if classes:
        names = next((c["id2label"] for c in (own, config) if len(c.get("id2label", ())) == classes), None)
        names = names or {str(index): f"LABEL_{index}" for index in range(classes)}
        config |= {"architectures": ["MergedForSequenceClassification"], "id2label": names}
    fingerprint = commit or folder_fingerprint(folder, cache.digest_of)
    place = path if commit else str(folder.resolve())
    lora = Lora(place, commit, fingerprint, (folder / "tokenizer_config.json").is_file())
    return Checkpoint(checkpoint.path, checkpoint.commit, checkpoint.fingerprint, config), lora


def _fetch_adapter(repo: str, revision: str | None, otherwise: UnavailableError) -> Path:
    try:
        folder = fetch(repo, CONFIG, revision).parent
    except HubError:
        raise otherwise from None
    for name in ("tokenizer_config.json", *WEIGHTS):
        with suppress(HubError):
            if fetch(repo, name, folder.name).name in WEIGHTS:
                break
    return folder


def _classes(weights: Path) -> int:
    """Return the rows of the classification head that was saved with the adapter, or 0 if none was."""
    if weights.suffix == ".safetensors":
        from safetensors import safe_open

        with safe_open(weights, "numpy") as file:
            rows = {name: file.get_slice(name).get_shape()[0] for name in file.keys()}  # noqa: SIM118
    else:
        import torch

        rows = {name: len(own) for name, own in torch.load(weights, "cpu", weights_only=True).items()}
    return next((count for end in OUTPUT_LAYERS for name, count in rows.items() if name.endswith(f".{end}")), 0)
