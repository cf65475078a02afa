"""The features of a sparse autoencoder that was trained elsewhere, as concepts."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from benchmark.errors import require
from benchmark.kinds.concepts.explanation import Codes, Concepts
from benchmark.methods.concepts.base import ConceptMethod
from benchmark.methods.concepts.settings import PretrainedSAESettings
from benchmark.methods.concepts.sparse import SparseCodes
from benchmark.methods.storing import CONFIG
from benchmark.models.activations import Activations, Hidden
from benchmark.models.sae import SavedSae
from benchmark.models.sae_files import SaeConfig, SaeFiles
from benchmark.storage.files import read_stored

ENTRIES_PER_CHUNK = 2**24
VECTORS_TRIED = 1024  # in the check that the SAE rebuilds this model's vectors
MAX_ERROR_SHARE = 0.5  # of the squared error that the SAE has with no feature at all
FEATURES_PER_TEXT = 256  # the strongest, which are all that the probe sees of an SAE with no TopK


class PretrainedSAE(ConceptMethod):
    """The concepts are the K features that an L1 probe for the predictions weighs most, as in TopK-SAE.

    Where its config does not say whether it takes centred vectors, it gets those that it rebuilds better. An SAE
    whose features do not halve the squared error of its bias alone is refused: it was trained on other vectors.
    A result keeps the whole SAE, so it does not need the original files.
    """

    settings: PretrainedSAESettings
    sae: SavedSae
    selected: Tensor
    standards: Tensor
    """The mean shift and scale by which the SAE normalises the training vectors. Codes do not tell a text's own."""

    def check_task(self, task: Any) -> None:
        """Refuse another layer than the SAE's, which a config without the trait `loads_sae` would read."""
        super().check_task(task)
        layer = SaeFiles.find(self.settings.path, self.settings.revision).layer
        require(task.layer == layer, f"The SAE reads layer {layer}, and not {task.layer}. Set model.layer={layer}.")

    def build(self, width: int, classes: int) -> None:
        self.register_buffer("selected", torch.arange(self.concepts))
        self.register_buffer("standards", torch.zeros(2))

    def learn(self, data: Activations) -> None:
        """Read the SAE, and check that it fits the vectors. Nothing is trained."""
        path, centre = self.settings.path, self.settings.centre
        files = SaeFiles.find(path, self.settings.revision)
        config = files.config if centre is None else replace(files.config, centres=centre)
        require(config.width == data.hidden.shape[1], f"The SAE in {path} takes vectors of width {config.width}.")
        require(config.features >= self.concepts, f"method.concepts exceeds the SAE's {config.features} features.")
        self.sae = SavedSae.read(config, files.weights).to(data.hidden.device)
        self._choose_centring(data.hidden[:VECTORS_TRIED])
        self.sizes |= {"sae": asdict(self.sae.config)}
        self.standards.copy_(torch.cat(self.sae.standards(data.hidden), dim=1).mean(dim=0))

    def select(self, data: Activations) -> None:
        features = self.sae.config.features
        k = min(self.sae.config.k or FEATURES_PER_TEXT, features)
        codes = SparseCodes.concatenate(self.sae.encode(chunk).topk(k) for chunk in self._chunks(data.hidden))
        probe = self.settings.probe_steps, self.settings.probe_inverse_strengths
        self.selected.copy_(self.select_features(data, codes, features, *probe))

    def encode(self, hidden: Hidden) -> Codes:
        return torch.cat([self.sae.encode(chunk)[:, self.selected] for chunk in self._chunks(hidden)])

    def decode(self, codes: Codes) -> Hidden:
        shift, scale = self.standards
        return (codes @ self.directions + self.sae.b_dec) * scale + shift

    def decoder_scale(self, hidden: Hidden, codes: Codes) -> Float[Tensor, "batch 1"]:
        return self.sae.standards(hidden)[1] / self.standards[1]

    @property
    def directions(self) -> Float[Tensor, "concept hidden"]:
        return self.sae.W_dec[self.selected]

    def explain(self, inputs: Hidden, targets: Tensor) -> Concepts:
        return replace(super().explain(inputs, targets), rebuild=self._rebuild, features=self.selected.tolist())

    def restore(self, folder: Path, device: torch.device) -> None:
        config = read_stored(folder / CONFIG)["sae"]
        self.sae = SavedSae(SaeConfig(**config))
        super().restore(folder, device)
        self.sizes |= {"sae": config}

    def _choose_centring(self, hidden: Hidden) -> None:
        """Decide whether the SAE takes centred vectors, and raise if it does not rebuild them even so."""
        sae = self.sae
        choices = (False, True) if sae.config.centres is None else (sae.config.centres,)
        errors, errors_of_bias = {}, {}
        for centres in choices:
            sae.config = replace(sae.config, centres=centres)
            shift, scale = sae.standards(hidden)
            errors[centres] = float((hidden - self._rebuild(hidden)).square().sum())
            errors_of_bias[centres] = float((hidden - (sae.b_dec * scale + shift)).square().sum())
        rounding = 1e-8 * float(hidden.square().sum())  # centring must win by more than this
        centres = min(choices, key=lambda centres: errors[centres] + (rounding if centres else 0))
        sae.config = replace(sae.config, centres=centres)
        error, error_of_bias = errors[centres], errors_of_bias[centres]
        require(
            error <= MAX_ERROR_SHARE * error_of_bias,
            f"The SAE in {self.settings.path} does not rebuild this model's vectors: its squared error is "
            f"{error / (error_of_bias or 1):.0%} of that with no feature, so its features do not mean here what they "
            "did in training. Use the model that it was trained on, with model.tuning=none"
            + ("." if len(choices) > 1 else f", or try method.centre={str(not centres).lower()}."),
        )

    def _rebuild(self, hidden: Hidden) -> Hidden:
        return torch.cat([self.sae(chunk) for chunk in self._chunks(hidden)])

    def _chunks(self, hidden: Hidden) -> tuple[Hidden, ...]:
        return hidden.split(max(1, ENTRIES_PER_CHUNK // self.sae.config.features))
