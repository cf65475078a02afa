"""Fine-tuning a classifier on labelled texts, for the model under study and for methods that train their own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from pytorch_lightning.plugins.precision import MixedPrecision
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn

from benchmark.errors import NotEnoughMemoryError, UserError, is_out_of_memory
from benchmark.models.activations import Indices
from benchmark.models.classifier import Classifier
from benchmark.models.tokens import Batch, Tokenized
from benchmark.progress import warn
from benchmark.runtime.batching import Rows, step_budget, training_batches
from benchmark.runtime.contexts import attention_kernels, seeded
from benchmark.runtime.schedule import LrSchedule
from benchmark.runtime.trainer import History, scheduled, train
from benchmark.tasks.classification.settings import Training

CHECKS_AT_ONCE = 100  # on a GPU, so many checks for finite values are read together
Losses = dict[str, Float[Tensor, "batch"]]
Objective = Callable[[Classifier, Batch, Indices], Losses]
"""Returns each text's `loss`, and any terms of it to record."""


def cross_entropy(classifier: Classifier, batch: Batch, labels: Indices) -> Losses:
    """Return each text's cross-entropy, the default `Objective`."""
    return {"loss": F.cross_entropy(classifier(batch), labels, reduction="none")}


@dataclass(frozen=True)
class TuningOptions:
    """What a method that trains a classifier of its own may change."""

    objective: Objective = cross_entropy
    gradient_limit: float = 1.0
    """The norm at which the gradient is clipped."""
    accuracy: Callable[[], float] | None = None
    """Measures the classifier on held-out rows. If given, the most accurate weights are kept in place of the last."""
    validate_every: int = 1000
    """Steps between two calls of `accuracy`. It is also called after the last step."""
    title: str = "Tuning the classifier"
    """Shown beside the progress bar."""
    section: str = "model.training"
    """Where the training settings stand in the config, for errors to name."""


DEFAULT_OPTIONS = TuningOptions()


class _FiniteCheck(NamedTuple):
    """Whether the loss or the gradient was finite for each row of one step."""

    quantity: str
    step: int
    rows: Rows
    is_finite: Bool[Tensor, "batch"]


class _Tuner(pl.LightningModule):
    """The training steps of `tune`. Its batches are row numbers."""

    def __init__(
        self,
        classifier: Classifier,
        texts: Tokenized,
        labels: Tensor,
        ids: Sequence[str],
        training: Training,
        options: TuningOptions,
    ) -> None:
        super().__init__()
        # Lightning owns only the tuned weights, or it would copy a frozen 8B model to the CPU when it is done.
        self.tuned = nn.ParameterList(classifier.tuned_parameters().values())
        self.losses = partial(options.objective, classifier)
        self.output_weights = set(classifier.backbone.current_head[-1].parameters())
        self.texts, self.labels, self.ids = texts, labels, ids
        self.settings = training
        self.options = options
        self.steps = step_budget(training.steps, training.epochs, len(labels), training.batch_size)
        self.scales_loss = classifier.dtype == torch.float16
        self.best_accuracy = -1.0
        self.best_weights: list[Tensor] = []
        self.unchecked: list[_FiniteCheck] = []

    def training_step(self, rows: Rows) -> dict[str, Tensor]:
        self.rows = rows
        terms = self.losses(self.texts.batch(rows, self.device), self.labels[rows].to(self.device, non_blocking=True))
        self._expect_finite("loss", terms["loss"])
        return {name: term.mean() for name, term in terms.items()}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        norm = nn.utils.clip_grad_norm_(self.tuned, self.options.gradient_limit)
        if not self.scales_loss:  # with a scaled loss an overflow is routine: the scaler skips that step
            self._expect_finite("gradient", norm.expand(len(self.rows)))

    def on_train_batch_end(self, *_: Any) -> None:
        if self.global_step % self.options.validate_every and self.global_step != self.steps:
            return
        self._require_finite()
        if self.options.accuracy and (accuracy := self.options.accuracy()) > self.best_accuracy:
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

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        settings = self.settings
        groups = [
            {"params": [p for p in self.tuned if p not in self.output_weights], "lr": settings.lr},
            {"params": [p for p in self.tuned if p in self.output_weights], "lr": settings.head_lr or settings.lr},
        ]
        # Fused AdamW needs no weight-sized temporaries, but it would unscale the gradients after we clip them.
        optimizer = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=not self.scales_loss)
        return scheduled(optimizer, tuning_schedule(settings, self.steps))

    def _expect_finite(self, quantity: str, values: Float[Tensor, "batch"]) -> None:
        """Queue a check that these values are finite. Reading one waits for a GPU, so there many are read together."""
        self.unchecked.append(_FiniteCheck(quantity, self.global_step + 1, self.rows, values.isfinite()))
        if values.is_cpu or len(self.unchecked) >= CHECKS_AT_ONCE:
            self._require_finite()

    def _require_finite(self) -> None:
        """Read the queued checks, and raise for the first that failed."""
        checks, self.unchecked = self.unchecked, []
        if checks and not torch.cat([check.is_finite for check in checks]).all():
            failed = next(check for check in checks if not check.is_finite.all())
            examples = ", ".join(self.ids[row] for row in failed.rows[~failed.is_finite.cpu().numpy()][:4])
            raise UserError(
                f"The {failed.quantity} is not finite at tuning step {failed.step}, on {examples}. Use a wider "
                f"model.precision (bfloat16 or float32), or lower {self.options.section}.lr."
            )


def tuning_schedule(training: Training, steps: int) -> LrSchedule:
    """Return the schedule for a run of so many steps: a warm-up, and a decay over all the steps after it."""
    warmup = int(training.warmup * steps)
    return LrSchedule(steps, warmup, steps - warmup, training.schedule, training.final_lr_share)


def tune(
    classifier: Classifier,
    texts: Sequence[str],
    labels: Sequence[int],
    ids: Sequence[str],
    training: Training,
    options: TuningOptions = DEFAULT_OPTIONS,
) -> History:
    """Train the classifier's tuned weights in place, and return the history of the loss.

    `ids` name the texts in errors. Frozen blocks run without dropout and keep no graph.
    """
    device = classifier.device
    seed = classifier.config.seed
    tokenized = classifier.tokenize(texts)
    if classifier.soft_prompt is not None:  # no module trains, so the fast paths stay on
        classifier.require(["gradients"])
    tuner = _Tuner(classifier, tokenized, torch.tensor(labels), ids, training, options)
    for module in classifier.tuned_modules():
        module.train()
    if training.gradient_checkpointing and not classifier.backbone.model.supports_gradient_checkpointing:
        warn(f"{type(classifier.backbone.model).__name__} has no gradient checkpointing, and is tuned without.")
    elif training.gradient_checkpointing:
        model = classifier.backbone.model  # transformers 5.23 has renamed this method
        getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)({"use_reentrant": False})
        model.disable_input_require_grads()  # or the backward pass runs through frozen blocks
        for block in classifier.backbone.blocks:
            block.training = True  # switches checkpointing on; dropout follows the flags of the block's parts
    scaling = MixedPrecision("16-mixed", device.type, torch.amp.GradScaler(device.type)) if tuner.scales_loss else None
    batches = training_batches(len(labels), training.batch_size, tuner.steps, seed, tokenized.lengths)
    try:
        with seeded(seed), attention_kernels():  # also for the blocks that the backward pass runs again
            history = train(tuner, batches, tuner.steps, device, options.title, scaling, stays=True)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise NotEnoughMemoryError(
            f"Out of memory while tuning the classifier. Lower {options.section}.batch_size or model.max_length"
            + ("." if training.gradient_checkpointing else f", or set {options.section}.gradient_checkpointing=true.")
        ) from None
    classifier.zero_grad()
    classifier.eval()
    return history
