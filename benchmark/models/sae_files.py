"""Find a sparse autoencoder that SAELens or sparsify has saved, and read its settings and layer. Needs no torch."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark.errors import UnavailableError, UserError, listed, require
from benchmark.models.shapes import Shape
from benchmark.storage import hub
from benchmark.storage.files import read_json

CONFIG = "cfg.json"
SAELENS_WEIGHTS = "sae_weights.safetensors"
SPARSIFY_WEIGHTS = "sae.safetensors"
SAELENS_ARCHITECTURES = ("standard", "topk", "jumprelu", "gated")
NORMALISATIONS = ("none", "constant_norm_rescale", "layer_norm")
CENTRED_RELEASE = "GPT2-Small-SAEs-Reformatted"  # the repository of gpt2-small-res-jb, whose configs do not say so
BEFORE_BLOCK = re.compile(r"blocks\.(\d+)\.hook_resid_pre")
AFTER_BLOCK = re.compile(r"blocks\.(\d+)\.hook_resid_post|(?:\w+\.)*(?:layers|layer|h)\.(\d+)")


@dataclass(frozen=True)
class SaeConfig:
    """The settings that decide an autoencoder's encoding, whichever library wrote them."""

    architecture: str
    """One of SAELens's, or sparsify's `groupmax`."""
    width: int
    features: int
    k: int | None = None
    """How many features are active at once, for `topk` and `groupmax`."""
    subtracts_decoder_bias: bool = True
    normalisation: str = "none"
    """One of `NORMALISATIONS`."""
    rescales_by_decoder: bool = False
    """Whether each feature is multiplied by the norm of its row of the decoder, before the k largest are kept."""
    centres: bool | None = False
    """Whether it was trained on vectors with a mean of 0, as TransformerLens's `center_writing_weights` gives.

    None if its files do not say: SAELens keeps it for some releases in a table of its own.
    """


@dataclass(frozen=True)
class SaeFiles:
    """A saved autoencoder, whose weights are not read yet."""

    path: str
    """A folder, or `owner/name[/folder]` on the hub."""
    commit: str | None
    config: SaeConfig
    hook: str
    """Its library's name for the place in the model where it reads."""
    weights_name: str

    @classmethod
    def find(cls, path: str, revision: str | None = None) -> "SaeFiles":
        """Read the config at `path`. On the hub, fix the commit of `revision`."""
        file, commit = _config_file(path, revision)
        try:
            saved = read_json(file)
            if {"activation", "num_latents", "expansion_factor"} & saved.keys() and "d_sae" not in saved:
                return cls(path, commit, _of_sparsify(saved, path), file.parent.name, SPARSIFY_WEIGHTS)
            saved |= saved.get("metadata") or {}
            hook = saved.get("hook_name") or saved.get("hook_point") or saved.get("hf_hook_name") or ""
            return cls(path, commit, _of_saelens(saved, path), hook, SAELENS_WEIGHTS)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise UserError(f"{file} is no config of SAELens or sparsify ({type(error).__name__}: {error}).") from None

    @property
    def weights(self) -> Path:
        """The file of weights, which is downloaded if need be."""
        if self.commit:
            return _from_hub(self.path, self.weights_name, self.commit)
        file = Path(self.path).expanduser() / self.weights_name
        require(file.is_file(), f"method.path: {file} is missing.")
        return file

    def layer_in(self, shape: Shape) -> int:
        """Return how many of the model's blocks lie below the hook. Raise if the SAE cannot be this model's."""
        sae = f"The SAE in {self.path}"
        require(
            self.config.width == shape.width,
            f"{sae} takes vectors of width {self.config.width}, and this model's have {shape.width}. "
            "Choose the model that it was trained on.",
        )
        layer = self.layer
        require(layer <= shape.blocks, f"{sae} has the hook '{self.hook}', and this model has {shape.blocks} blocks.")
        return layer

    @property
    def layer(self) -> int:
        """How many blocks lie below the hook."""
        sae = f"The SAE in {self.path}"
        before, after = BEFORE_BLOCK.fullmatch(self.hook), AFTER_BLOCK.fullmatch(self.hook)
        found = before or after
        if not found:
            named_by = "its folder's name" if self.weights_name == SPARSIFY_WEIGHTS else CONFIG
            raise UserError(
                f"{sae} has the hook '{self.hook}', by {named_by}. Concepts are read between blocks, at hooks such as "
                "blocks.3.hook_resid_post or layers.3, and not inside one."
            )
        block = int(found[found.lastindex or 0])
        layer = block + 1 if after else block
        require(layer > 0, f"{sae} reads before the first block, where the read-out token has not seen the text.")
        return layer


def _of_saelens(saved: dict[str, Any], path: str) -> SaeConfig:
    architecture, k = saved.get("architecture", "standard"), saved.get("k")
    activation = saved.get("activation_fn_str") or saved.get("activation_fn") or "relu"  # before version 6
    if activation == "topk":
        architecture, k = "topk", k or saved["activation_fn_kwargs"]["k"]
    require(
        architecture in SAELENS_ARCHITECTURES and activation in ("relu", "topk"),
        f"The SAE in {path} has the architecture '{architecture}' with {activation}. "
        f"Only these are read: {', '.join(SAELENS_ARCHITECTURES)}.",
    )
    normalisation = saved.get("normalize_activations") or "none"
    require(
        normalisation in NORMALISATIONS,
        f"The SAE in {path} has normalize_activations={normalisation}, whose factor is not in its files. "
        "Load it with SAELens, which folds that into the weights, and save it again.",
    )
    model_options = saved.get("model_from_pretrained_kwargs") or {}
    return SaeConfig(
        architecture=architecture,
        width=int(saved["d_in"]),
        features=int(saved["d_sae"]),
        k=int(k) if architecture == "topk" else None,  # type: ignore[arg-type]  # the caller explains a missing k
        subtracts_decoder_bias=saved.get("apply_b_dec_to_input", True),
        normalisation=normalisation,
        rescales_by_decoder=architecture == "topk" and saved.get("rescale_acts_by_decoder_norm", False),
        centres=model_options.get("center_writing_weights", True if CENTRED_RELEASE in path else None),
    )


def _of_sparsify(saved: dict[str, Any], path: str) -> SaeConfig:
    require(
        not saved.get("transcode") and not saved.get("skip_connection"),
        f"The SAE in {path} is a transcoder, or has a skip connection, so its features do not rebuild their input.",
    )
    architecture = saved.get("activation", "topk")
    require(
        architecture in ("topk", "groupmax"),
        f"The SAE in {path} has the architecture '{architecture}'. Of sparsify's, only topk and groupmax are read.",
    )
    features = saved.get("num_latents") or saved["d_in"] * saved["expansion_factor"]
    return SaeConfig(architecture, int(saved["d_in"]), int(features), int(saved["k"]))


def _config_file(path: str, revision: str | None) -> tuple[Path, str | None]:
    """Return the autoencoder's config file, and its commit if it comes from the hub."""
    folder = Path(path).expanduser()
    if folder.is_dir():
        inner = sorted(file.parent.name for file in folder.glob(f"*/{CONFIG}"))
        advice = f"Name one of its folders: {listed(inner)}." if inner else "SAELens and sparsify both write one."
        require((folder / CONFIG).is_file(), f"method.path: {folder} has no {CONFIG}. {advice}")
        return folder.resolve() / CONFIG, None
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)+/?", path):
        raise UnavailableError(f"method.path: there is no folder {folder}, and that is no hub id either.")
    file = _from_hub(path, CONFIG, revision)
    return file, hub.commit_of(file)


def _from_hub(path: str, name: str, revision: str | None) -> Path:
    owner, repo, *folders = path.strip("/").split("/")
    try:
        return hub.fetch(f"{owner}/{repo}", "/".join([*folders, name]), revision)
    except hub.HubError as error:
        raise UnavailableError(
            f"method.path: there is no folder {path}, and {error} On the hub, write owner/name/<the SAE's folder>."
        ) from None
