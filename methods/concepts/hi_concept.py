"""HI-Concept (Zhao et al., "Explaining Language Models' Predictions with High-Impact Concepts")."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmark.kinds.concepts.explanation import Codes
from benchmark.methods.concepts.conceptshap import ConceptSHAP, shares
from benchmark.methods.concepts.settings import HIConceptSettings
from benchmark.models.activations import Hidden, Indices


class HIConcept(ConceptSHAP):
    """Zhao et al. (2023): ConceptSHAP with a softmax over the cosines, and two more terms.

    L_ae asks decode(z) to restore h / ‖h‖. L_causal, in the second half of training, rewards the change in the
    class probabilities when concepts are masked at random. The threshold is 1/K as in the ClassifSAE authors'
    code; Zhao et al. fix it at 0.1.
    """

    settings: HIConceptSettings

    @property
    def threshold(self) -> float:
        return 1 / self.concepts if self.settings.threshold is None else self.settings.threshold

    @property
    def term_weights(self) -> dict[str, float]:
        added = {"autoencoding": self.settings.autoencoding_weight, "causal": self.settings.causal_weight}
        return super().term_weights | added

    def project(self, hidden: Hidden) -> tuple[Codes, Codes]:
        projections, cosines = super().project(hidden)
        return projections, cosines.softmax(dim=1)

    def further_terms(self, rows: Indices, projections: Codes, decoded: Hidden, logits: Tensor) -> dict[str, Tensor]:
        causal = logits.new_zeros(())
        if self.in_second_half:
            kept = torch.rand_like(projections) >= self.settings.mask_probability
            kept[:, -1] = True  # so that no row loses every concept
            masked = self.data.logits(self.decode(shares(projections * kept)), rows)
            causal = -(logits.softmax(dim=1) - masked.softmax(dim=1)).abs().sum(dim=1).mean()
        restored = self.centring.to_unit(decoded)
        return {"autoencoding": F.mse_loss(restored, F.normalize(self.data.hidden[rows], dim=1)), "causal": causal}
