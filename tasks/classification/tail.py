"""The tail: from a vector at the chosen layer to class logits, in float32, without the blocks below."""

from dataclasses import dataclass

from benchmark.models.activations import Hidden, Indices, Logits
from benchmark.models.hooked import HookedModel
from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.tasks.classification.activations import StoredActivations


@dataclass(frozen=True)
class IsolatedTail:
    """The vector is the only token, so the text cannot leak round the bottleneck through attention."""

    backbone: HookedModel

    def __call__(self, vectors: Hidden, rows: Indices) -> Logits:
        return self.backbone.isolated(vectors)


@dataclass(frozen=True)
class ContextTail:
    """The vector takes its place in its text: a full forward pass with that one state replaced."""

    backbone: HookedModel
    stored: StoredActivations
    batch_tokens: int

    def __call__(self, vectors: Hidden, rows: Indices) -> Logits:
        rows = rows.cpu()
        logits = vectors.new_empty(len(vectors), self.stored.logits.shape[1])

        def process(batch: Rows) -> None:
            logits[batch] = self.backbone.in_context(vectors[batch], self.stored.context(rows[batch], vectors.device))

        in_token_batches(self.stored.context_lengths[rows].tolist(), self.batch_tokens, process)
        return logits
