"""ConceptSHAP (Yeh et al., arXiv:1910.07969), as the ClassifSAE authors apply it to one vector per text."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from benchmark.errors import require
from benchmark.kinds.concepts.explanation import Codes
from benchmark.methods.concepts.base import ROWS_PER_CHUNK, ConceptMethod
from benchmark.methods.concepts.settings import ConceptSHAPSettings
from benchmark.models.activations import Activations, Hidden, Indices
from benchmark.runtime.batching import step_budget


class ConceptSHAP(ConceptMethod, settings=ConceptSHAPSettings, positional=["concepts"]):
    """With unit concept vectors U:  t = hᵀU,  u = t · [t / ‖h‖ > β],  z = u / Σu  and  decode(z) = relu(z R1) R2.

        L = cross-entropy(tail(decode(z)), ŷ) + near_weight · L_near + far_weight · L_far

    L_near pulls each concept towards its closest quarter of the batch; L_far pushes the concepts apart. Decoded
    vectors are rescaled to ‖h‖ in training as in scoring. The evaluator computes the Shapley scores.
    """

    def __post_init__(self) -> None:
        self.weights = {"classification": 1.0, "near": self.near_weight, "far": self.far_weight}

    def build(self, width: int, classes: int) -> None:
        self.vectors = nn.Parameter(torch.rand(self.concepts, width) - 0.5)
        self.decoder_in = nn.Parameter(torch.rand(self.concepts, self.decoder_width) - 0.5)
        self.decoder_out = nn.Parameter(torch.rand(self.decoder_width, width) - 0.5)

    @property
    def directions(self) -> Float[Tensor, "concept hidden"]:
        return F.normalize(self.vectors, dim=1)

    def project(self, hidden: Hidden) -> tuple[Codes, Codes]:
        """Return t and the closeness c that the threshold applies to."""
        projections = hidden @ self.directions.T
        return projections, projections / hidden.norm(dim=1, keepdim=True)

    def encode(self, hidden: Hidden) -> Codes:
        projections, closeness = self.project(hidden)
        return shares(projections * (closeness > self.threshold))

    def decode(self, codes: Codes) -> Hidden:
        return (codes @ self.decoder_in).relu() @ self.decoder_out

    def learn(self, data: Activations) -> None:
        self.train_on(data, step_budget(self.steps, self.epochs, len(data), self.batch_size), self.batch_size)
        with torch.no_grad():
            require(
                any(self.encode(chunk).any() for chunk in data.hidden.split(ROWS_PER_CHUNK)),
                f"No {type(self).__name__} concept came close enough to any text to be active. "
                f"Lower method.threshold (now {self.threshold:g}), raise method.lr, or train for longer.",
            )

    def training_step(self, rows: Indices) -> dict[str, Tensor]:
        hidden = self.data.hidden[rows]
        projections, closeness = self.project(hidden)
        decoded = self.decode(shares(projections * (closeness > self.threshold)))
        logits, directions = self.data.logits(decoded, rows), self.directions
        terms = {
            "classification": F.cross_entropy(logits, self.data.predicted[rows]),
            "near": -closeness.topk(max(1, len(rows) // 4), dim=0).values.mean(),
            "far": (directions @ directions.T).mean() - 1 / self.concepts,  # less the diagonal of ones
            **self.further_terms(rows, projections, decoded, logits),
        }
        return {"loss": torch.stack([self.weights[name] * term for name, term in terms.items()]).sum(), **terms}

    def further_terms(self, rows: Indices, projections: Codes, decoded: Hidden, logits: Tensor) -> dict[str, Tensor]:
        return {}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=self.lr, fused=True)


def shares(values: Codes) -> Codes:
    return values / (values.sum(dim=1, keepdim=True) + 1e-3)
