"""ConceptSHAP (Yeh et al., arXiv:1910.07969), as the ClassifSAE authors apply it to one vector per text."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from benchmark.kinds.concepts.explanation import Codes
from benchmark.methods.concepts.base import ConceptMethod
from benchmark.methods.concepts.centring import Centring
from benchmark.methods.concepts.settings import ConceptSHAPSettings
from benchmark.models.activations import Activations, Hidden, Indices
from benchmark.runtime.batching import step_budget


class ConceptSHAP(ConceptMethod):
    """Yeh et al. (2020): unit concept vectors U, trained so that their activations alone give the predictions ŷ.

        t = hᵀU,  u = t · [t / ‖h‖ > β],  z = u / Σu,  decode(z) = relu(z R1) R2
        L = cross-entropy(tail(decode(z)), ŷ) + near_weight · L_near + far_weight · L_far

    The tail is the classifier's layers above h. L_near pulls each concept towards its closest quarter of the batch;
    L_far pushes the concepts apart. Decoded vectors are rescaled to ‖h‖ in training as in scoring. The evaluator
    computes the Shapley scores. h is the vector as `centring` returns it.
    """

    settings: ConceptSHAPSettings

    @property
    def threshold(self) -> float:
        """β, the closeness from which a concept counts."""
        return self.settings.threshold

    @property
    def term_weights(self) -> dict[str, float]:
        """The weight of each term of the loss."""
        return {"classification": 1.0, "near": self.settings.near_weight, "far": self.settings.far_weight}

    def build(self, width: int, classes: int) -> None:
        self.centring = Centring(width, classes, wanted=self.settings.centre)
        self.vectors = nn.Parameter(torch.rand(self.concepts, width) - 0.5)
        self.decoder_in = nn.Parameter(torch.rand(self.concepts, self.settings.decoder_width) - 0.5)
        self.decoder_out = nn.Parameter(torch.rand(self.settings.decoder_width, width) - 0.5)

    @property
    def directions(self) -> Float[Tensor, "concept hidden"]:
        return self.centring.directions(self.units)

    @property
    def units(self) -> Float[Tensor, "concept hidden"]:
        """The concept vectors U."""
        return F.normalize(self.vectors, dim=1)

    def project(self, hidden: Hidden) -> tuple[Codes, Codes]:
        """Return the projections t, and the closeness that the threshold applies to: here, the cosines."""
        projections = hidden @ self.units.T
        return projections, projections / hidden.norm(dim=1, keepdim=True)

    def encode(self, hidden: Hidden) -> Codes:
        projections, closeness = self.project(self.centring(hidden))
        return shares(projections * (closeness > self.threshold))

    def decode(self, codes: Codes) -> Hidden:
        return self.centring.undo_any_scale((codes @ self.decoder_in).relu() @ self.decoder_out)

    def learn(self, data: Activations) -> None:
        steps = step_budget(self.settings.steps, self.settings.epochs, len(data), self.settings.batch_size)
        self.train_on(self.centring.fit(data), steps, self.settings.batch_size)
        self.effort["centred"] = bool(self.centring.is_on)

    def training_step(self, rows: Indices) -> dict[str, Tensor]:
        hidden = self.data.hidden[rows]
        projections, closeness = self.project(hidden)
        decoded = self.decode(shares(projections * (closeness > self.threshold)))
        logits = self.data.logits(decoded, rows)
        units = self.units
        terms = {
            "classification": F.cross_entropy(logits, self.data.predicted[rows]),
            "near": -closeness.topk(max(1, len(rows) // 4), dim=0).values.mean(),
            "far": (units @ units.T).mean() - 1 / self.concepts,  # minus the diagonal of ones
            **self.further_terms(rows, projections, decoded, logits),
        }
        weights = self.term_weights
        return {"loss": torch.stack([weights[name] * term for name, term in terms.items()]).sum(), **terms}

    def further_terms(self, rows: Indices, projections: Codes, decoded: Hidden, logits: Tensor) -> dict[str, Tensor]:
        """Return the terms that a subclass adds to the loss, from the values that this step has computed."""
        return {}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=self.settings.lr, fused=True)


def shares(values: Codes) -> Codes:
    """Scale each row to a sum of about 1. A row of zeros stays so."""
    return values / (values.sum(dim=1, keepdim=True) + 1e-3)
