"""Attention weights as token scores: their mean, and rollout. These scores are the same for every class."""

from abc import abstractmethod

import torch
from jaxtyping import Float
from torch import Tensor

from benchmark.errors import InapplicableError
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.attribution.base import TokenMethod
from benchmark.models.activations import Indices
from benchmark.models.removal import Inputs
from benchmark.models.responses import ByStatement, Response
from benchmark.models.tokens import Batch, Mask
from benchmark.runtime.batching import Rows
from benchmark.tasks.classification.task import ClassificationTask

Maps = Float[Tensor, "layer batch query key"]
Row = Float[Tensor, "batch key"]


class AttentionMethod(TokenMethod):
    """Scores tokens by attention. A subclass says in `combine` how the layers' maps become one row."""

    is_by_text = True

    @abstractmethod
    def combine(self, maps: Maps, read_out: Indices) -> Row:
        """Turn the maps, which are means over heads, into one row for each text's position in `read_out`."""

    def head_row(self, maps: Maps, read_out: Indices, mask: Mask, mean_pooled: bool) -> Row:
        """Return the row for what the classifier's head reads: one position or, if `mean_pooled`, the mean of all."""
        if not mean_pooled:
            return self.combine(maps, read_out)
        total = sum(
            self.combine(maps, torch.full_like(read_out, position)) * is_real[:, None]
            for position, is_real in enumerate(mask.T)
        )
        return total / mask.sum(dim=1, keepdim=True)

    @torch.no_grad()
    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        classifier = inputs.engine.classifier
        mean_pooled = classifier.backbone.position == "mean"
        scores: dict[int, Tensor] = {}

        def process(rows: Rows, batch: Batch) -> None:
            weights, read_out, _ = classifier.attention(batch)
            maps = torch.stack([layer.float().mean(dim=1) for layer in weights])
            combined = self.head_row(maps, read_out, batch.mask, mean_pooled)
            combined = combined[:, classifier.config.prompt_length :].cpu()  # a soft prompt comes first
            inputs.require_finite(combined, rows, "attention weights")
            for row, padded in zip(rows, combined, strict=True):
                scores[row] = padded[: len(inputs.texts.ids[row])]

        with inputs.engine.frozen_weights():
            inputs.in_batches(process)
        return TokenScores([scores[row] for row in range(len(inputs))])


class MeanAttention(AttentionMethod):
    """The attention from the position that the head reads, as a mean over heads and layers."""

    uses_seed = False

    def combine(self, maps: Maps, read_out: Indices) -> Row:
        return maps[:, torch.arange(len(read_out)), read_out].mean(dim=0)

    def score_sources(self, response: Response) -> ByStatement:
        return response.attention().mean(dim=2).numpy()


class Rollout(AttentionMethod):
    """Abnar and Zuidema (2020): a row of R_L ⋯ R_1, where R is a layer's map plus the identity, row-normalised."""

    uses_seed = False

    def check_task(self, task: ClassificationTask) -> None:
        if getattr(task, "has_contexts", False):
            raise InapplicableError("rollout needs whole attention maps, too large for a context. Use attention.")

    def combine(self, maps: Maps, read_out: Indices) -> Row:
        identity = torch.eye(maps.shape[-1], device=maps.device)
        row = identity[read_out]
        for layer in maps.flip(0) + identity:
            row = torch.einsum("bq,bqk->bk", row, layer / layer.sum(dim=-1, keepdim=True))
        return row
