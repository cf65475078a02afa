"""Saloss, and the TextRank scores that it follows."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int

from benchmark.methods.attribution.attention import AttentionMethod, Maps, Row
from benchmark.methods.attribution.settings import SalossSettings
from benchmark.methods.attribution.training import FineTuning
from benchmark.models.activations import Indices
from benchmark.models.classifier import Classifier
from benchmark.models.tokens import Batch
from benchmark.runtime.trainer import History
from benchmark.tasks.classification.subject import ClassifierSubject
from benchmark.tasks.classification.tuning import Losses

WINDOW = 8
DAMPING = 0.85
ITERATIONS = 10


def text_rank(ids: Int[np.ndarray, "token"]) -> Float[np.ndarray, "token"]:
    """Return each token's TextRank: its PageRank in the graph that joins different tokens if they share a window."""
    _, nodes = np.unique(ids, return_inverse=True)
    joined = np.zeros((nodes.max() + 1,) * 2)
    for distance in range(1, WINDOW):
        joined[nodes[:-distance], nodes[distance:]] = joined[nodes[distance:], nodes[:-distance]] = 1
    np.fill_diagonal(joined, 0)
    flow = joined / joined.sum(axis=0).clip(min=1)
    rank = np.ones(len(joined))
    for _ in range(ITERATIONS):
        rank = 1 - DAMPING + DAMPING * flow @ rank
    return rank[nodes]


class Saloss(FineTuning, AttentionMethod):
    """Chrysostomou and Aletras (2021): attention is trained to follow TextRank, and is then the explanation.

    The loss is cross-entropy + λ·KL(α ‖ s). α is the last block's attention from the read-out position, averaged over
    heads, and s is the softmax of the tokens' TextRank scores (window 8, damping 0.85, 10 iterations). The authors'
    code also applies a second softmax to α and squares the batch's summed KL; we follow the formula.
    """

    settings: SalossSettings
    mean_pooled = False

    def learn(self, subject: ClassifierSubject) -> History:
        self.classifier = self.pretrained(subject)
        self.mean_pooled = self.classifier.backbone.position == "mean"
        with self.classifier.backbone.eager_attention():  # throughout, as checkpointed blocks run again later
            return self.fine_tune(self.classifier, subject, self.objective, "Tuning with Saloss")

    def objective(self, classifier: Classifier, batch: Batch, labels: Indices) -> Losses:
        """Return each text's loss, and its two terms."""
        weights, read_out, logits = classifier.attention(batch)
        if classifier.read_out.long_labels:  # label words of several tokens, of which that pass saw only the first
            logits = classifier(batch)
        alpha = self.head_row(weights[-1].mean(dim=1)[None], read_out, batch.mask, self.mean_pooled)
        alpha = F.normalize(alpha, p=1, dim=1)  # dropout has thinned the weights
        ranks = torch.full(batch.ids.shape, -torch.inf)
        for rank, ids, mask in zip(ranks, batch.ids.cpu(), batch.mask.cpu(), strict=True):
            rank[mask] = torch.from_numpy(text_rank(ids[mask].numpy())).float()
        log_salience = ranks.to(alpha).log_softmax(dim=1).where(batch.mask, 0)
        divergence = (alpha * (alpha.clamp(min=1e-12).log() - log_salience)).sum(dim=1)
        error = F.cross_entropy(logits, labels, reduction="none")
        return {"loss": error + self.settings.weight * divergence, "cross_entropy": error, "divergence": divergence}

    def combine(self, maps: Maps, read_out: Indices) -> Row:
        return maps[-1, torch.arange(len(read_out)), read_out]

    def restore(self, folder: Path, device: torch.device) -> None:
        """Note the folder. The weights are stored as changes to a base model, so `own_subject` loads them."""
        self.folder = folder

    def own_subject(self, shared: ClassifierSubject, fingerprint: str) -> ClassifierSubject:
        self.classifier = shared.task.load(self.folder, ())  # the task knows where the base model is
        return super().own_subject(shared, fingerprint)
