"""A sparse autoencoder that SAELens or sparsify has trained, computed as they compute it."""

import math
from pathlib import Path
from typing import Self

import torch
from jaxtyping import Float
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from benchmark.errors import UserError, require
from benchmark.models.activations import Hidden
from benchmark.models.sae_files import SaeConfig

Features = Float[Tensor, "batch feature"]
PerText = Float[Tensor, "batch 1"]
# The vectors with an entry for each feature, in the architectures that have other ones than just b_enc.
FEATURE_VECTORS = {"gated": ("b_gate", "b_mag", "r_mag"), "jumprelu": ("b_enc", "threshold")}


class SavedSae(nn.Module):
    """A trained sparse autoencoder, whose tensors have SAELens's names.

    With u = (h − shift) / scale:  z = activation((u − b_dec) W_enc + b_enc)  and  û = z W_dec + b_dec.
    """

    W_enc: Tensor
    W_dec: Tensor
    b_enc: Tensor
    b_dec: Tensor
    b_gate: Tensor
    b_mag: Tensor
    r_mag: Tensor
    threshold: Tensor

    def __init__(self, config: SaeConfig) -> None:
        super().__init__()
        self.config = config
        width, features = config.width, config.features
        shapes = {"W_enc": (width, features), "W_dec": (features, width), "b_dec": (width,)}
        shapes |= dict.fromkeys(FEATURE_VECTORS.get(config.architecture, ["b_enc"]), (features,))
        for name, shape in shapes.items():
            self.register_buffer(name, torch.empty(shape))

    @classmethod
    def read(cls, config: SaeConfig, file: Path) -> Self:
        """Return the autoencoder with the weights in a safetensors file of either library."""
        try:
            saved = load_file(file)
        except (SafetensorError, OSError) as error:
            raise UserError(f"The weights in {file} cannot be read ({error}).") from None
        if {"encoder.weight", "encoder.bias"} <= saved.keys():  # sparsify's
            saved["W_enc"], saved["b_enc"] = saved.pop("encoder.weight").T, saved.pop("encoder.bias")
        for name in ("scaling_factor", "finetuning_scaling_factor"):
            require((saved.pop(name, torch.ones(1)) == 1).all(), f"{file} has a {name} that is not all ones.")
        if "log_threshold" in saved:
            saved["threshold"] = saved.pop("log_threshold").exp()
        sae = cls(config)
        try:
            sae.load_state_dict(saved)
        except RuntimeError as error:
            raise UserError(f"{file} does not match its config: {' '.join(str(error).split()[6:])}") from None
        if config.rescales_by_decoder:  # folded in once, which changes no code
            norms = sae.W_dec.norm(dim=1)
            sae.W_enc = sae.W_enc * norms
            sae.b_enc = sae.b_enc * norms
            sae.W_dec = sae.W_dec / norms[:, None]
        return sae

    def standards(self, hidden: Hidden) -> tuple[PerText, PerText]:
        """Return the shift and the scale by which each vector is standardised before it is encoded."""
        config = self.config
        is_centred = config.centres or config.normalisation == "layer_norm"
        shift = hidden.mean(dim=1, keepdim=True) if is_centred else hidden.new_zeros(len(hidden), 1)
        if config.normalisation == "layer_norm":
            return shift, hidden.std(dim=1, keepdim=True) + 1e-5
        if config.normalisation == "constant_norm_rescale":
            return shift, (hidden - shift).norm(dim=1, keepdim=True) / math.sqrt(config.width)
        return shift, torch.ones_like(shift)

    def encode(self, hidden: Hidden) -> Features:
        """Return the features' activations."""
        config = self.config
        shift, scale = self.standards(hidden)
        inputs = (hidden - shift) / scale
        if config.subtracts_decoder_bias:
            inputs = inputs - self.b_dec
        products = inputs @ self.W_enc
        if config.architecture == "gated":
            return (products * self.r_mag.exp() + self.b_mag).relu() * (products + self.b_gate > 0)
        before = products + self.b_enc
        if config.architecture == "jumprelu":
            return before.relu() * (before > self.threshold)
        if config.k is None:
            return before.relu()
        # groupmax keeps the largest of each of k groups, and topk the k largest of one.
        groups = before.view(len(before), config.k, -1) if config.architecture == "groupmax" else before[:, None]
        values, places = groups.topk(config.k // groups.shape[1], dim=2)
        return torch.zeros_like(groups).scatter(2, places, values.relu()).flatten(1)

    def forward(self, hidden: Hidden) -> Hidden:
        """Rebuild each vector from all its features."""
        shift, scale = self.standards(hidden)
        return (self.encode(hidden) @ self.W_dec + self.b_dec) * scale + shift
