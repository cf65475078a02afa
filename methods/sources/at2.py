"""AT2: attention, with a learnt weight for each head."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from benchmark.cost import credit
from benchmark.errors import InapplicableError, require
from benchmark.methods.sources.base import SourceMethod
from benchmark.methods.sources.settings import At2Settings
from benchmark.models.responses import ByStatement, Response
from benchmark.progress import progress

TRAINING_STREAM = 1
LOGGED_STEPS = 100


class At2(SourceMethod):
    """Cohen-Wang et al. (2025): a source scores Σ w_h A_h, where A_h is head h's attention to it from the statement.

    The weights w are learnt on other documents, so that the scores predict a statement's log-odds under random masks.
    We train on whole sources and delete them, as the metrics do; the authors hide single tokens from attention. The
    masks belong to the training data, and the seed draws the batches.
    """

    settings: At2Settings
    weights: Float[Tensor, "head"]

    def check_task(self, task: Any) -> None:
        if not task.corpus.expected_rows("train"):
            raise InapplicableError(
                "at2 learns its heads' weights on other documents than the test's, and there are none. Set some aside "
                "with dataset.train_share=0.25, or give them as dataset.path and the test rows as dataset.test_path."
            )

    def fit(self, subject: Any) -> None:
        settings, responses = self.settings, subject.training_responses
        examples = []
        with progress("Running the training masks", len(responses)) as advance:
            for response in responses:
                examples.append(self._example(response.afresh()))
                advance(1)
        counts = np.array([len(targets) for _, targets in examples if len(targets)])
        require(len(counts), "No training response changes with its sources, so at2 has nothing to learn from.")
        features, targets = (torch.cat(parts) for parts in zip(*examples, strict=True))
        firsts = counts.cumsum() - counts

        weights = torch.full(features.shape[2:], 1 / features.shape[2], requires_grad=True)
        optimizer = torch.optim.Adam([weights], settings.lr)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, settings.steps)
        generator = np.random.default_rng(self.seed)
        for step in range(settings.steps):
            chosen = generator.permutation(len(counts))[: settings.batch_size]
            batch = firsts[chosen] + generator.integers(counts[chosen])
            loss = -F.cosine_similarity(features[batch] @ weights, targets[batch]).mean()
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_([weights], 1.0)
            optimizer.step()
            schedule.step()
            if step % max(1, settings.steps // LOGGED_STEPS) == 0:
                self.history.append({"step": step, "loss": loss.item()})
        self.weights = F.normalize(weights.detach(), p=1, dim=0)
        self.effort = {"steps": settings.steps, "samples": len(counts) * settings.masks}

    def restore(self, folder: Path, device: torch.device) -> None:
        """Keep the weights on the CPU, where a response's attention is."""
        super().restore(folder, torch.device("cpu"))

    def score_sources(self, response: Response) -> ByStatement:
        return (response.attention() @ self.weights).numpy()

    def _example(
        self, response: Response
    ) -> tuple[Float[Tensor, "statement mask head"], Float[Tensor, "statement mask"]]:
        """Return each head's prediction (2v − 1)ᵀ A and the log-odds, for the statements that some mask changes.

        Both are centred over the masks, so that their cosine is Pearson's correlation.
        """
        masks = response.random_masks(self.settings.masks, TRAINING_STREAM)
        targets = torch.from_numpy(response.log_odds(masks).T)
        credit(sum(response.borrowed.values()))
        features = torch.from_numpy(2 * masks - 1).float() @ response.attention()
        varies = targets.amax(dim=1) > targets.amin(dim=1)
        features, targets = (
            values[varies] - values[varies].mean(dim=1, keepdim=True) for values in (features, targets)
        )
        return features, targets.float()
