"""Classifier fine-tuning."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from jaxtyping import Float
from pytorch_lightning.plugins.precision import MixedPrecision
from torch import Tensor, nn

from benchmark.errors import NotEnoughMemoryError, UserError, is_out_of_memory
from benchmark.models.activations import Indices
from benchmark.models.classifier import TextClassifier
from benchmark.models.tokens import Batch, Tokenized
from benchmark.progress import warn
from benchmark.runtime.batching import Rows, step_budget, training_batches
from benchmark.runtime.device import seeded
from benchmark.runtime.trainer import History, scheduled, train
from benchmark.tasks.classification.settings import Training

CHECKS_AT_ONCE = 100
Losses = dict[str, Float[Tensor, "batch"]]
Objective = Callable[[TextClassifier, Batch, Indices], Losses]
"""Returns each text's `loss`, and any terms of it to record."""


def cross_entropy(classifier: TextClassifier, batch: Batch, labels: Indices) -> Losses:
    return {"loss": F.cross_entropy(classifier(batch), labels, reduction="none")}


@dataclass(frozen=True)
class TuningOptions:
    """What a method that trains a classifier of its own may change."""

    objective: Objective = cross_entropy
    gradient_limit: float = 1.0
    accuracy: Callable[[], float] | None = None
    """On held-out rows. If given, the most accurate weights are kept, judged now and then and at the end."""
    validate_every: int = 1000
    title: str = "Tuning the classifier"
    section: str = "model.training"


STANDARD = TuningOptions()


class Tuner(pl.LightningModule):
    def __init__(
        self,
        classifier: TextClassifier,
        texts: Tokenized,
        labels: Tensor,
        ids: Sequence[str],
        training: Training,
        regimen: TuningOptions = STANDARD,
    ) -> None:
        super().__init__()
        # Lightning owns only the tuned weights, or it would copy a frozen 8B model to the CPU when it is done.
        self.tuned = nn.ParameterList(classifier.tuned_parameters().values())
        self.losses = partial(regimen.objective, classifier)
        self.output_weights = set(classifier.backbone.current_head[-1].parameters())
        self.texts, self.labels, self.ids, self.settings, self.regimen = texts, labels, ids, training, regimen
        self.steps = step_budget(training.steps, training.epochs, len(labels), training.batch_size)
        self.scales_loss = classifier.dtype == torch.float16
        self.best_accuracy = -1.0
        self.best_weights: list[Tensor] = []
        self.unchecked: list[tuple[str, int, Rows, Tensor]] = []

    def training_step(self, rows: Rows) -> dict[str, Tensor]:
        self.rows = rows
        terms = self.losses(self.texts.batch(rows, self.device), self.labels[rows].to(self.device, non_blocking=True))
        self._expect_finite("loss", terms["loss"])
        return {name: term.mean() for name, term in terms.items()}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        norm = nn.utils.clip_grad_norm_(self.tuned, self.regimen.gradient_limit)
        if not self.scales_loss:  # with a scaled loss an overflow is routine: the scaler skips that step
            self._expect_finite("gradient", norm.expand(len(self.rows)))

    def on_train_batch_end(self, *_: Any) -> None:
        is_due = self.global_step % self.regimen.validate_every == 0 or self.global_step == self.steps
        if is_due:
            self._require_finite()
        if self.regimen.accuracy and is_due and (accuracy := self.regimen.accuracy()) > self.best_accuracy:
            self.best_accuracy = accuracy
            self.best_weights = [weight.detach().to("cpu", copy=True) for weight in self.tuned]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._require_finite()
        checkpoint["best"] = self.best_accuracy, self.best_weights

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.best_accuracy, self.best_weights = checkpoint["best"]

    def on_train_end(self) -> None:
        for parameter, best in zip(self.tuned, self.best_weights, strict=False):
            parameter.data.copy_(best)

    def configure_optimizers(self) -> Any:
        settings = self.settings
        groups = [
            {"params": [p for p in self.tuned if p not in self.output_weights], "lr": settings.lr},
            {"params": [p for p in self.tuned if p in self.output_weights], "lr": settings.head_lr or settings.lr},
        ]
        # Fused AdamW needs no weight-sized temporaries, but it would unscale the gradients after we clip them.
        optimizer = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=not self.scales_loss)
        return scheduled(optimizer, lambda step: lr_share(step, self.steps, settings))

    def _expect_finite(self, what: str, values: Float[Tensor, "batch"]) -> None:
        """Looking waits for a GPU, so there many steps are looked at together."""
        self.unchecked.append((what, self.global_step + 1, self.rows, values.isfinite()))
        if values.is_cpu or len(self.unchecked) >= CHECKS_AT_ONCE:
            self._require_finite()

    def _require_finite(self) -> None:
        unchecked, self.unchecked = self.unchecked, []
        if unchecked and not torch.cat([finite for *_, finite in unchecked]).all():
            what, step, rows, finite = next(check for check in unchecked if not check[-1].all())
            raise UserError(
                f"The {what} is not finite at tuning step {step}, on "
                f"{', '.join(self.ids[row] for row in rows[~finite.cpu().numpy()][:4])}. Use a wider model.precision "
                f"(bfloat16 or float32), or lower {self.regimen.section}.lr."
            )


def lr_share(step: int, steps: int, training: Training) -> float:
    warmup = int(training.warmup * steps)
    if step < warmup:
        return (step + 1) / warmup
    done = (step - warmup) / (steps - warmup)
    remaining = 1 - done if training.schedule == "linear" else (1 + math.cos(math.pi * done)) / 2
    return training.final_lr_share + (1 - training.final_lr_share) * remaining


def tune(
    classifier: TextClassifier,
    texts: Sequence[str],
    labels: Sequence[int],
    ids: Sequence[str],
    training: Training,
    regimen: TuningOptions = STANDARD,
) -> History:
    """Train the classifier's tuned weights in place. Frozen blocks run without dropout and keep no graph."""
    device, seed, tokenized = classifier.device, classifier.blueprint.seed, classifier.tokenize(texts)
    if classifier.soft_prompt is not None:  # no module trains, so the shortcuts stay on
        classifier.require(["gradients"])
    tuner = Tuner(classifier, tokenized, torch.tensor(labels), ids, training, regimen)
    for module in classifier.tuned_modules():
        module.train()
    if training.gradient_checkpointing and not classifier.backbone.model.supports_gradient_checkpointing:
        warn(f"{type(classifier.backbone.model).__name__} has no gradient checkpointing, and is tuned without.")
    elif training.gradient_checkpointing:
        classifier.backbone.model.activation_checkpointing_enable({"use_reentrant": False})
        classifier.backbone.model.disable_input_require_grads()  # or the backward pass runs through frozen blocks
        for block in classifier.backbone.blocks:
            block.training = True  # switches checkpointing on; dropout follows the flags of the block's parts
    scaling = MixedPrecision("16-mixed", device.type, torch.amp.GradScaler(device.type)) if tuner.scales_loss else None
    batches = training_batches(len(labels), training.batch_size, tuner.steps, seed, tokenized.lengths)
    try:
        with seeded(seed):
            history = train(tuner, batches, tuner.steps, device, regimen.title, scaling, stays=True)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise NotEnoughMemoryError(
            f"Out of memory while tuning the classifier. Lower {regimen.section}.batch_size or model.max_length"
            + ("." if training.gradient_checkpointing else f", or set {regimen.section}.gradient_checkpointing=true.")
        ) from None
    classifier.zero_grad()
    classifier.eval()
    return history
