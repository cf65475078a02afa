"""ClassifSAE (Le Bail, Dentan, Buscaldi and Vanier, arXiv:2506.23951), and our variant with a refitted decoder."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmark.methods.concepts.base import ROWS_PER_CHUNK
from benchmark.methods.concepts.sae import SparseAutoencoder, input_scale
from benchmark.methods.concepts.settings import ClassifSAESettings, RefitSettings
from benchmark.methods.concepts.sparse import SparseCodes, surplus_activation
from benchmark.models.activations import Activations, Indices
from benchmark.progress import warn
from benchmark.runtime.batching import training_batches


class ClassifSAE(SparseAutoencoder):
    """Le Bail et al. (2025): a sparse autoencoder whose first K features, z_class, also learn the predictions ŷ.

        L = λ1 (L_rec + L_ghost) + λ2 cross-entropy(head(z_class), ŷ) + λ3 L_rate

    The head is linear and serves training only; no metric uses it. `tail_weight` is our addition and is 0 by default:
    it adds the cross-entropy of the classifier's own tail, the layers above the vector, on decode(z_class).

    The input is h at the norm √d, and the concepts compete with all other features for the k slots. L_rate is an L1
    penalty on what a feature fires beyond its γ·B largest activations in a batch, so rates land near γ. L_ghost revives
    dead features. In the second half of training, reconstruction no longer moves the concepts' encoder rows.
    """

    settings: ClassifSAESettings

    def build(self, width: int, classes: int) -> None:
        super().build(width, classes)
        bound = math.sqrt(6 / self.concepts)
        self.head = nn.Parameter(torch.empty(classes, self.concepts).uniform_(-bound, bound))
        self.head_bias = nn.Parameter(torch.zeros(classes))

    def learn(self, data: Activations) -> None:
        if self.concepts * self.settings.rate < 1.5:
            warn("method.concepts × method.rate is not well above 1, so many texts will be left with no concept.")
        super().learn(data)

    def losses(self, rows: Indices, codes: SparseCodes) -> dict[str, Tensor]:
        settings = self.settings
        predicted = self.data.predicted[rows]
        z_class = codes.columns(self.selected)
        to_decode = codes
        if self.in_second_half:  # from here on, reconstruction no longer moves the concepts' encoder rows
            is_other = codes.features >= self.concepts
            to_decode = codes._replace(values=codes.values.where(is_other, codes.values.detach()))
        reconstruction, ghost = self.autoencoding_losses(self.data.hidden.index_select(0, rows), to_decode)
        classification = F.cross_entropy(F.linear(z_class, self.head, self.head_bias), predicted)
        rate = surplus_activation(codes, settings.free_rows(len(rows)))
        terms = {"ghost": ghost, "reconstruction": reconstruction, "classification": classification, "rate": rate}
        loss = (
            settings.reconstruction_weight * ghost
            + settings.reconstruction_weight * reconstruction
            + settings.classification_weight * classification
            + settings.rate_weight * rate
        )
        if settings.tail_weight:
            terms["tail"] = F.cross_entropy(self.data.logits(self.decode(z_class), rows), predicted)
            loss = loss + settings.tail_weight * terms["tail"]
        return {"loss": loss, **terms}


class RefitClassifSAE(ClassifSAE):
    """Ours: ClassifSAE's concepts, with a decoder that is fitted to them alone.

    The published decoder rebuilds h from all the features, but is scored on z_class only, and no published term asks
    that this part still reach the right class. So, with the encoder frozen, the concepts' rows and the bias start at
    least squares and then minimise

        cross-entropy(tail(decode(z_class)), ŷ) + refit_anchor · mean (decode(z_class) − s h)²
    """

    settings: RefitSettings

    @torch.enable_grad()
    def select(self, data: Activations) -> None:
        """Refit the decoder. The concepts stay the first K features."""
        with torch.no_grad():
            codes = torch.cat([self.encode(chunk) for chunk in data.hidden.split(ROWS_PER_CHUNK)])
            codes = F.pad(codes, (0, 1), value=1)  # so that the decoder's last row is its bias
            hidden = self.centring(data.hidden)
            scale = input_scale(hidden)
            inverse = torch.linalg.pinv(codes.double().T @ codes.double(), hermitian=True, rtol=1e-10)
            decoder = (inverse @ ((codes * scale).T @ hidden).double()).to(codes).requires_grad_()
        optimizer = torch.optim.Adam([decoder], self.settings.refit_lr)
        batches = training_batches(len(data), self.settings.batch_size, self.settings.refit_steps, self.seed)
        for rows in torch.from_numpy(np.stack(list(batches))).to(codes.device):
            decoded = codes[rows] @ decoder
            loss = F.cross_entropy(data.logits(self.centring.undo(decoded), rows), data.predicted[rows])
            optimizer.zero_grad()
            (loss + self.settings.refit_anchor * F.mse_loss(decoded, hidden[rows] * scale[rows])).backward()
            optimizer.step()
        self.decoder.data[self.selected] = decoder.data[:-1]
        self.decoder_bias.data[:] = decoder.data[-1]
