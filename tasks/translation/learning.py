"""The training loop and the loss that the small teacher, the student and the Attributor share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from jaxtyping import Float, Int
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn

from benchmark.runtime.batching import Rows, step_budget, training_batches
from benchmark.runtime.contexts import seeded
from benchmark.runtime.trainer import History, require_finite_loss, scheduled, train
from benchmark.tasks.translation.settings import TranslationTraining

MAX_GRADIENT_NORM = 1.0
# On a CPU a block should fit the cache: at small widths, moving the logits about costs more than computing them.
LOGITS_AT_ONCE = {"cpu": 2**19, "cuda": 2**27}
FEWEST_ROWS = 64  # in a block of logits


class TrainingData:
    """Examples to train or validate on: their targets' token ids, and a function that makes a batch of some rows."""

    def __init__(self, targets: Sequence[Sequence[int]], batch: Callable[[Rows], Any]) -> None:
        self.lengths = np.array([len(target) for target in targets])
        self.batch = batch


class Learner(pl.LightningModule, ABC):
    """A module that trains itself by AdamW, and can stop early by a validation loss. A subclass gives `losses`."""

    def __init__(self, schedule: TranslationTraining, section: str) -> None:
        super().__init__()
        self.set_training(schedule, section)
        self.history: History = []
        self.effort: dict[str, float] = {}

    def set_training(self, settings: TranslationTraining, section: str) -> None:
        """Check the settings, and use them for all later training. `section` is their key in the config, for errors."""
        settings.check(section)
        self.training_settings = settings
        self.section = section
        self._best: dict[str, Any] = {}

    @abstractmethod
    def losses(self, batch: Any) -> dict[str, Tensor]:
        """Return `loss`, a mean over the targets' tokens, and any of its terms."""

    def learn(
        self,
        data: TrainingData,
        validation: Callable[[], TrainingData] | None,
        seed: int,
        device: torch.device,
        title: str,
    ) -> None:
        """Train on `data`, and set `history` and `effort`.

        `validation` is called only if the settings have a patience. The seed alone decides the batches and the dropout,
        so all students of a comparison share them. `title` is shown beside the progress bar.
        """
        settings = self.training_settings
        rows = len(data.lengths)
        self._steps = step_budget(settings.steps, settings.epochs, rows, settings.batch_size)
        self._steps_per_epoch = max(1, rows // settings.batch_size)
        self._validation = validation() if validation and settings.patience else None
        batches = training_batches(rows, settings.batch_size, self._steps, seed, data.lengths.tolist())
        with seeded(seed):
            self.history = train(self.train(), map(data.batch, batches), self._steps, device, title)
        steps = self._best.get("last_step", self._steps)
        self.effort = {"steps": steps, "samples": steps * min(settings.batch_size, rows)}
        if "weights" in self._best:
            self.load_state_dict(self._best["weights"])
            self.effort["kept_step"] = self._best["step"]
        self._best = {}
        self._validation = None
        self.to(device).eval()

    def training_step(self, batch: Any) -> dict[str, Tensor]:
        terms = self.losses(batch)
        require_finite_loss(terms["loss"], self.global_step, self.section)
        return terms

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        """After each epoch, keep the weights if their validation loss is the best, or stop if patience has run out."""
        step = self.global_step
        if self._validation is None or (step % self._steps_per_epoch and step < self._steps):
            return
        self._best["last_step"] = step
        loss = self._validation_loss(self._validation)
        if loss < self._best.get("loss", math.inf):
            weights = {name: weight.detach().to("cpu", copy=True) for name, weight in self.state_dict().items()}
            self._best |= {"loss": loss, "step": step, "weights": weights}
        elif step - self._best.get("step", 0) >= (self.training_settings.patience or 0) * self._steps_per_epoch:
            self.trainer.should_stop = True

    @torch.no_grad()
    def _validation_loss(self, data: TrainingData) -> float:
        self.eval()
        order = np.argsort(data.lengths, kind="stable")
        total = 0.0
        for rows in np.array_split(order, math.ceil(len(order) / self.training_settings.batch_size)):
            total += float(self.losses(data.batch(rows))["loss"]) * data.lengths[rows].sum()
        self.train()
        return float(total / data.lengths.sum())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["best"] = self._best

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._best = checkpoint["best"]

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        nn.utils.clip_grad_norm_(self.parameters(), MAX_GRADIENT_NORM, foreach=True)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        settings = self.training_settings
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(
            weights, settings.lr, (0.9, settings.beta2), weight_decay=settings.weight_decay, fused=True
        )
        return scheduled(optimizer, settings.schedule(self._steps))


def projected_cross_entropy(
    states: Float[Tensor, "token hidden"], output: Float[Tensor, "vocabulary hidden"], targets: Int[Tensor, "token"]
) -> Float[Tensor, ""]:
    """Return `F.cross_entropy(states @ output.T, targets)`, without ever holding all the logits."""
    return _BlockwiseCrossEntropy.apply(states, output, targets)


class _BlockwiseCrossEntropy(torch.autograd.Function):
    """Computes the loss and its gradients together, for one block of tokens at a time.

    The gradient by the logits is the softmax minus the target, so it is passed on while the block is at hand.
    """

    @staticmethod
    def forward(ctx: Any, states: Tensor, output: Tensor, targets: Tensor) -> Tensor:
        size = max(FEWEST_ROWS, LOGITS_AT_ONCE[states.device.type] // len(output))
        loss = states.new_zeros(())
        by_states = []
        by_output = torch.zeros_like(output)
        for block, wanted in zip(states.split(size), targets[:, None].split(size), strict=True):
            logits = block @ output.T
            chosen = logits.sub_(logits.amax(dim=1, keepdim=True)).gather(1, wanted)
            totals = logits.exp_().sum(dim=1, keepdim=True)
            loss += (totals.log() - chosen).sum()
            by_logits = logits.scatter_add_(1, wanted, -totals)  # times `totals`, which the small factors divide out
            by_states.append(by_logits @ output / totals)
            by_output.addmm_(by_logits.T, block / totals)
        ctx.save_for_backward(torch.cat(by_states) / len(states), by_output / len(states))
        return loss / len(states)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        return *(gradients[0] * saved for saved in ctx.saved_tensors), None
