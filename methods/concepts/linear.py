"""Concepts with linear, signed and dense codes, z = U (h − μ) and ĥ = Aᵀ z + μ: their base, PCA and random ones."""

from abc import abstractmethod

import torch
from jaxtyping import Float
from torch import Tensor

from benchmark.errors import require
from benchmark.kinds.concepts.explanation import Codes
from benchmark.methods.concepts.base import ConceptMethod
from benchmark.models.activations import Activations, Hidden

Basis = Float[Tensor, "concept hidden"]


class LinearConcepts(ConceptMethod):
    """Concepts that are linear in the centred vector. A subclass needs only `bases`."""

    mean: Tensor
    unmixing: Tensor
    mixing: Tensor
    orientation: Tensor

    def build(self, width: int, classes: int) -> None:
        require(self.concepts < width, f"method.concepts must be below the model's width, {width}.")
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("unmixing", torch.zeros(self.concepts, width))
        self.register_buffer("mixing", torch.zeros(self.concepts, width))
        self.register_buffer("orientation", torch.ones(self.concepts))

    @abstractmethod
    def bases(self, centred: Hidden) -> tuple[Basis, Basis]:
        """Return the encoder U and the decoder A, each with a row for each concept.

        Args:
            centred: The training vectors minus their mean.
        """

    def learn(self, data: Activations) -> None:
        self.mean.copy_(data.hidden.mean(dim=0))
        unmixing, mixing = self.bases(data.hidden - self.mean)
        self.unmixing.copy_(unmixing)
        self.mixing.copy_(mixing)
        # A component's sign is arbitrary. Codes keep it, as published; rankings start from the heavier tail.
        self.orientation.copy_(torch.where(self.encode(data.hidden).pow(3).mean(dim=0) < 0, -1, 1))

    def encode(self, hidden: Hidden) -> Codes:
        return (hidden - self.mean) @ self.unmixing.T

    def decode(self, codes: Codes) -> Hidden:
        return codes @ self.mixing + self.mean

    @property
    def directions(self) -> Basis:
        return self.mixing

    def decoder_scale(self, hidden: Hidden, codes: Codes) -> Float[Tensor, "batch 1"]:
        return hidden.new_ones(len(hidden), 1)

    def strengths(self, hidden: Hidden, codes: Codes) -> Codes:
        return codes * self.orientation


class PCA(LinearConcepts):
    """Control: the top principal components."""

    uses_seed = False

    def bases(self, centred: Hidden) -> tuple[Basis, Basis]:
        components = principal_components(centred, self.concepts)[1]
        return components, components


class RandomConcepts(LinearConcepts):
    """Control: orthonormal random directions."""

    def bases(self, centred: Hidden) -> tuple[Basis, Basis]:
        basis = torch.linalg.qr(torch.randn(centred.shape[1], self.concepts)).Q.T
        return basis, basis


def principal_components(centred: Hidden, count: int) -> tuple[Float[Tensor, "concept"], Basis]:
    """Return the `count` largest variances and their directions in float64, each with its largest entry positive."""
    covariance = sum(chunk.double().T @ chunk.double() for chunk in centred.split(4096)) / len(centred)
    variances, vectors = torch.linalg.eigh(covariance)
    components = vectors.T.flip(0)[:count]
    signs = components.gather(1, components.abs().argmax(1, keepdim=True)).sign()
    return variances.flip(0)[:count], components * signs
