"""The training loop that the small teacher, the student and the Attributor share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from benchmark.errors import require
from benchmark.runtime.batching import Rows, step_budget, training_batches
from benchmark.runtime.device import seeded
from benchmark.runtime.trainer import History, scheduled, train
from benchmark.tasks.translation.settings import Schedule

MAX_GRADIENT_NORM = 1.0


class TrainingData:
    """Examples, as their targets' lengths and a function that makes a batch of some of them."""

    def __init__(self, targets: Sequence[Sequence[int]], batch: Callable[[Rows], Any]) -> None:
        self.lengths, self.batch = np.array([len(target) for target in targets]), batch


class Learner(pl.LightningModule, ABC):
    def __init__(self, schedule: Schedule, section: str) -> None:
        super().__init__()
        self.follow(schedule, section)
        self.history: History = []
        self.effort: dict[str, float] = {}

    def follow(self, schedule: Schedule, section: str) -> None:
        """Check and take the schedule. `section` is its key in the config, for errors to name."""
        schedule.check(section)
        self.schedule, self.section = schedule, section
        self._best: dict[str, Any] = {}

    @abstractmethod
    def losses(self, batch: Any) -> dict[str, Tensor]:
        """Return `loss`, a mean over the targets' tokens, and any of its terms."""

    def learn(
        self,
        lessons: TrainingData,
        validation: Callable[[], TrainingData] | None,
        seed: int,
        device: torch.device,
        title: str,
    ) -> None:
        """The seed alone decides the batches and the dropout, so that all arms of a comparison share them."""
        schedule, rows = self.schedule, len(lessons.lengths)
        self._steps = step_budget(schedule.steps, schedule.epochs, rows, schedule.batch_size)
        self._epoch = rows // schedule.batch_size or 1
        self._validation = validation() if validation and schedule.patience else None
        batches = training_batches(rows, schedule.batch_size, self._steps, seed, lessons.lengths.tolist())
        with seeded(seed):
            self.history = train(self.train(), map(lessons.batch, batches), self._steps, device, title)
        steps = self._best.get("last_step", self._steps)
        self.effort = {"steps": steps, "samples": steps * min(schedule.batch_size, rows)}
        if "weights" in self._best:
            self.load_state_dict(self._best["weights"])
            self.effort["kept_step"] = self._best["step"]
        self._best, self._validation = {}, None
        self.to(device).eval()

    def training_step(self, batch: Any) -> dict[str, Tensor]:
        terms = self.losses(batch)
        require(
            terms["loss"].isfinite(), f"The loss is not finite at step {self.global_step + 1}. Lower {self.section}.lr."
        )
        return terms

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        step = self.global_step
        if self._validation is None or (step % self._epoch and step < self._steps):
            return
        self._best["last_step"] = step
        if (loss := self._validation_loss(self._validation)) < self._best.get("loss", math.inf):
            weights = {name: weight.detach().to("cpu", copy=True) for name, weight in self.state_dict().items()}
            self._best |= {"loss": loss, "step": step, "weights": weights}
        elif step - self._best.get("step", 0) >= (self.schedule.patience or 0) * self._epoch:
            self.trainer.should_stop = True

    @torch.no_grad()
    def _validation_loss(self, lessons: TrainingData) -> float:
        self.eval()
        order, total = np.argsort(lessons.lengths, kind="stable"), 0.0
        for rows in np.array_split(order, math.ceil(len(order) / self.schedule.batch_size)):
            total += float(self.losses(lessons.batch(rows))["loss"]) * lessons.lengths[rows].sum()
        self.train()
        return float(total / lessons.lengths.sum())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["best"] = self._best

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._best = checkpoint["best"]

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        nn.utils.clip_grad_norm_(self.parameters(), MAX_GRADIENT_NORM, foreach=True)

    def configure_optimizers(self) -> Any:
        schedule, steps = self.schedule, self._steps
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(
            weights, schedule.lr, (0.9, schedule.beta2), weight_decay=schedule.weight_decay, fused=True
        )
        rise = int(schedule.warmup * steps)
        return scheduled(optimizer, lambda step: min((step + 1) / (rise + 1), (steps - step) / (steps - rise)))
