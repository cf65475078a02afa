"""ClassifSAE (Le Bail, Dentan, Buscaldi and Vanier, arXiv:2506.23951)."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmark.errors import require
from benchmark.methods.concepts.base import ROWS_PER_CHUNK
from benchmark.methods.concepts.sae import SparseAutoencoder, input_scale
from benchmark.methods.concepts.settings import ClassifSAESettings, RefitSettings
from benchmark.methods.concepts.sparse import SparseCodes, surplus_activation
from benchmark.models.activations import Activations, Indices
from benchmark.progress import warn
from benchmark.runtime.batching import training_batches

TERMS = ("reconstruction", "classification", "rate", "tail")


class ClassifSAE(SparseAutoencoder, settings=ClassifSAESettings):
    """A sparse autoencoder whose first K features, z_class, also feed a linear head that learns the predictions.

        L = λ1 (L_rec + L_ghost) + λ2 cross-entropy(head(z_class), ŷ) + λ3 L_rate

    The head serves training only; no metric uses it. `tail_weight` is our addition and is 0 by default: it adds the
    cross-entropy of the classifier's own tail on decode(z_class).

    The input is h at the norm √d, and the concepts compete with all other features for the k slots. L_rate is an L1
    penalty on what a feature fires beyond its γ·B largest activations in a batch, so rates land near γ. L_ghost revives
    dead features. In the second half of training, reconstruction no longer moves the concepts' encoder rows.
    """

    def __post_init__(self) -> None:
        self.weights = {term: getattr(self, f"{term}_weight") for term in TERMS}
        self._allowed(self.batch_size)

    def build(self, width: int, classes: int) -> None:
        super().build(width, classes)
        bound = math.sqrt(6 / self.concepts)
        self.head = nn.Parameter(torch.empty(classes, self.concepts).uniform_(-bound, bound))
        self.head_bias = nn.Parameter(torch.zeros(classes))

    def learn(self, data: Activations) -> None:
        if self.concepts * self.rate < 1.5:
            warn("method.concepts × method.rate is not well above 1, so many texts will be left with no concept.")
        super().learn(data)

    def losses(self, rows: Indices, codes: SparseCodes) -> dict[str, Tensor]:
        predicted, z_class, decoded = self.data.predicted[rows], codes.columns(self.selected), codes
        if self.in_second_half:  # from here on, reconstruction no longer moves the concepts' encoder rows
            decoded = codes._replace(values=codes.values.where(codes.features >= self.concepts, codes.values.detach()))
        reconstruction, ghost = self.autoencoding_losses(self.data.hidden[rows], decoded)
        terms = {
            "reconstruction": reconstruction,
            "classification": F.cross_entropy(F.linear(z_class, self.head, self.head_bias), predicted),
            "rate": surplus_activation(codes, self._allowed(len(rows))),
        }
        if self.weights["tail"]:
            terms["tail"] = F.cross_entropy(self.data.logits(self.decode(z_class), rows), predicted)
        loss = sum((self.weights[name] * term for name, term in terms.items()), self.weights["reconstruction"] * ghost)
        return {"loss": loss, "ghost": ghost, **terms}

    def _allowed(self, batch_size: int) -> int:
        """Return on how many rows of a batch a feature may fire for free."""
        allowed = math.floor(self.rate * batch_size + 1e-9)  # 0.29 × 100 is 28.999… in floating point
        require(
            allowed >= 1,
            f"With method.rate={self.rate}, a batch of {batch_size} rows turns the rate loss into a plain L1 penalty. "
            f"method.batch_size and dataset.train_size must be at least {math.ceil(1 / self.rate)}.",
        )
        return allowed


class RefitClassifSAE(ClassifSAE, settings=RefitSettings):
    """Ours: ClassifSAE's concepts, with a decoder that is fitted to them alone.

    The published decoder rebuilds h from all the features, but is scored on z_class only, and no published term asks
    that this part still reach the right class. So, with the encoder frozen, the concepts' rows and the bias start at
    least squares and then minimise

        cross-entropy(tail(decode(z_class)), ŷ) + refit_anchor · mean (decode(z_class) − s h)²
    """

    @torch.enable_grad()
    def select(self, data: Activations) -> None:
        with torch.no_grad():
            codes = F.pad(
                torch.cat([self.encode(chunk) for chunk in data.hidden.split(ROWS_PER_CHUNK)]), (0, 1), value=1
            )
            scale = input_scale(data.hidden)
            inverse = torch.linalg.pinv(codes.double().T @ codes.double(), hermitian=True, rtol=1e-10)
            decoder = (inverse @ ((codes * scale).T @ data.hidden).double()).to(codes).requires_grad_()
        optimizer = torch.optim.Adam([decoder], self.refit_lr)
        batches = np.stack(list(training_batches(len(data), self.batch_size, self.refit_steps, self.seed)))
        for rows in torch.from_numpy(batches).to(codes.device):
            decoded = codes[rows] @ decoder
            loss = F.cross_entropy(data.logits(decoded, rows), data.predicted[rows])
            optimizer.zero_grad()
            (loss + self.refit_anchor * F.mse_loss(decoded, data.hidden[rows] * scale[rows])).backward()
            optimizer.step()
        self.decoder.data[self.selected], self.decoder_bias.data[:] = decoder.data[:-1], decoder.data[-1]
