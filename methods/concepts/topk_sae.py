"""TopK-SAE: an unsupervised sparse autoencoder whose concepts are picked afterwards by a probe."""

import torch
from torch import Tensor

from benchmark.methods.concepts.base import ROWS_PER_CHUNK
from benchmark.methods.concepts.sae import SparseAutoencoder
from benchmark.methods.concepts.settings import TopKSAESettings
from benchmark.methods.concepts.sparse import SparseCodes
from benchmark.models.activations import Activations, Indices


class TopKSAE(SparseAutoencoder):
    """Gao et al. (2024): a TopK autoencoder, trained with L = L_rec + L_ghost as the ClassifSAE authors do.

    The concepts are the K features that an L1 probe for the predictions weighs most. The probe sees the train split and
    the predictions; the ClassifSAE authors' code gives it the test split and gold labels, and detaches the first K
    features here too.
    """

    settings: TopKSAESettings

    def losses(self, rows: Indices, codes: SparseCodes) -> dict[str, Tensor]:
        reconstruction, ghost = self.autoencoding_losses(self.data.hidden.index_select(0, rows), codes)
        return {"loss": reconstruction + ghost, "reconstruction": reconstruction, "ghost": ghost}

    @torch.no_grad()
    def select(self, data: Activations) -> None:
        chunks = map(self.centring, data.hidden.split(ROWS_PER_CHUNK))
        codes = SparseCodes.concatenate(map(self.features, chunks))
        probe = self.settings.probe_steps, self.settings.probe_inverse_strengths
        self.selected.copy_(self.select_features(data, codes, len(self.encoder), *probe))
