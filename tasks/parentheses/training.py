"""Training a stack of models at once, to the weights that each would reach alone."""

from collections.abc import Iterator

import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from benchmark.errors import require
from benchmark.runtime.batching import training_batches
from benchmark.runtime.contexts import seeded
from benchmark.runtime.trainer import History, scheduled, train
from benchmark.runtime.workers import single_threaded
from benchmark.storage.files import digest
from benchmark.tasks.parentheses.members import Transformer
from benchmark.tasks.parentheses.settings import StackSettings
from benchmark.tasks.parentheses.stack import Prefixes, Stack
from benchmark.tasks.parentheses.strings import Steps


class StackTraining(pl.LightningModule):
    """A stack's weights, with a row for each model, and their training.

    Nothing may mix the models, so their losses are summed, and no gradient is clipped.
    """

    decays: Tensor

    def __init__(self, settings: StackSettings) -> None:
        super().__init__()
        self.settings = settings
        models = [initial_model(settings, *member) for member in settings.members]
        self._plain = (models[0],)  # in a tuple, which keeps it out of the parameters and the checkpoints
        vectors = [parameters_to_vector(model.parameters()).detach() for model in models]
        self.weights = nn.Parameter(torch.stack(vectors))
        decays = torch.tensor([[decay] for decay, _ in settings.members], dtype=torch.float64)
        self.register_buffer("decays", decays, persistent=False)

    def learn(self, strings: Steps, device: torch.device) -> History:
        """Train on these strings, and return the history of the loss."""
        settings = self.settings
        with single_threaded():
            history = train(self, batches_of(strings, settings), settings.steps, device, f"Training {settings.name}")
        require(self.weights.isfinite().all(), f"Training {settings.name} diverged. Lower model.training.lr.")
        return history

    def training_step(self, strings: Steps, _: int) -> dict[str, Tensor]:
        batch = Prefixes.of(strings, self.device)
        logits = Stack(self.weights, *self._plain).logits(batch)
        mean = nn.functional.cross_entropy(logits.flatten(0, 1), batch.labels.repeat(len(logits)))
        return {"loss": mean * len(logits), "mean_loss": mean.detach()}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        """Add each model's weight decay to its gradient. Unlike AdamW's, this coupled form can erase an unused head."""
        assert self.weights.grad is not None
        self.weights.grad.addcmul_(self.weights.detach(), self.decays.to(self.weights.dtype))

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        optimizer = torch.optim.Adam([self.weights], self.settings.lr, fused=True)
        return scheduled(optimizer, self.settings.schedule)


def initial_model(settings: StackSettings, decay: float, initialisation: int) -> Transformer:
    """Return one model before training. Its seed does not depend on what else is in the population."""
    with seeded(_seed(settings.seed, settings.layers, settings.heads, settings.order, decay, initialisation)):
        return Transformer(settings.layers, settings.heads, settings.width)


def batches_of(strings: Steps, settings: StackSettings) -> Iterator[Steps]:
    """Yield a stack's training batches. Stacks with the same `order` get the strings in the same order."""
    seed = _seed(settings.seed, settings.order)
    return (strings[rows] for rows in training_batches(len(strings), settings.batch_size, settings.steps, seed))


def _seed(*parts: float) -> int:
    return int(digest(parts), 16)
