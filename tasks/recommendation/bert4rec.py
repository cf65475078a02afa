"""BERT4Rec (Sun et al., 2019): a BERT encoder over item ids, which recommends by filling a masked last slot."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from safetensors.torch import load_model, save_file
from torch import Tensor, nn
from transformers import BertConfig, BertForMaskedLM

from benchmark.models.tokens import Batch
from benchmark.runtime.batching import training_batches
from benchmark.runtime.contexts import seeded
from benchmark.runtime.trainer import History, require_finite_loss, scheduled, train
from benchmark.storage.files import read_stored, write_json
from benchmark.tasks.recommendation.data import MASK, PAD
from benchmark.tasks.recommendation.settings import ClozeTraining, RecommenderSettings

CONFIG, WEIGHTS = "recommender.json", "weights.safetensors"
MAX_GRADIENT_NORM = 5.0


class MaskedBatch(NamedTuple):
    """A training batch: windows of item ids, and the random_ranks to mask and predict."""

    items: Int[Tensor, "batch token"]
    masked: Bool[Tensor, "batch token"]


def windows(sequences: Sequence[np.ndarray], length: int) -> Int[np.ndarray, "window token"]:
    """Cut the sequences into windows of `length`, which slide back from the end by half of that.

    A shorter sequence is padded on the right.
    """
    parts = [
        sequence[start : start + length]
        for sequence in sequences
        for start in [*range(len(sequence) - length, 0, -(length // 2)), 0]
    ]
    return np.stack([np.pad(part, (0, length - len(part)), constant_values=PAD) for part in parts])


def masked_batches(items: Int[np.ndarray, "window token"], training: ClozeTraining, seed: int) -> Iterator[MaskedBatch]:
    """Yield a batch of the windows in `items` for each step. Each has random items masked, or only its last."""
    generator = np.random.default_rng(seed)
    for rows in training_batches(len(items), training.batch_size, training.steps, seed):
        real = items[rows] != PAD
        lengths = real.sum(axis=1, keepdims=True)
        random_ranks = np.where(real, generator.random(real.shape), np.inf).argsort(axis=1).argsort(axis=1)
        scattered = random_ranks < (training.mask_rate * lengths).round().clip(1, training.max_masks)
        final = np.arange(real.shape[1]) == lengths - 1
        masked = np.where(generator.random(lengths.shape) < training.last_only, final, scattered)
        yield MaskedBatch(torch.from_numpy(items[rows]), torch.from_numpy(masked))


class Bert4Rec(pl.LightningModule):
    """The recommender and its training. `titles` names each item id, the special ones included."""

    def __init__(self, titles: Sequence[str], settings: RecommenderSettings) -> None:
        super().__init__()
        self.titles = list(titles)
        self.settings = settings
        config = BertConfig(
            vocab_size=len(titles),
            hidden_size=settings.hidden,
            num_hidden_layers=settings.layers,
            num_attention_heads=settings.heads,
            intermediate_size=4 * settings.hidden,
            hidden_dropout_prob=settings.dropout,
            attention_probs_dropout_prob=settings.dropout,
            max_position_embeddings=settings.max_length,
            type_vocab_size=1,
            pad_token_id=PAD,
        )
        config._attn_implementation = "eager"  # a fused kernel returns no weights
        with seeded(settings.seed):
            self.model: Any = BertForMaskedLM(config)

    def forward(self, batch: Batch) -> Float[Tensor, "batch item"]:
        """Return the logits of each row's last position."""
        states = self.model.bert(batch.ids, attention_mask=batch.mask).last_hidden_state
        return self.model.cls(states[torch.arange(len(states)), batch.mask.sum(dim=1) - 1])

    def learn(self, sequences: Sequence[np.ndarray], device: torch.device) -> History:
        """Train on the users' sequences of item ids, and return the history of the loss."""
        settings = self.settings
        batches = masked_batches(windows(sequences, settings.max_length), settings.training, settings.seed)
        with seeded(settings.seed):
            history = train(self.train(), batches, settings.training.steps, device, "Training the recommender")
        self.to(device).eval()
        return history

    def training_step(self, batch: MaskedBatch) -> dict[str, Tensor]:
        items, masked = batch
        states = self.model.bert(items.masked_fill(masked, MASK), attention_mask=items != PAD).last_hidden_state
        loss = F.cross_entropy(self.model.cls(states[masked]), items[masked])
        require_finite_loss(loss, self.global_step, "model.training")
        return {"loss": loss}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        nn.utils.clip_grad_norm_(self.parameters(), MAX_GRADIENT_NORM)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        training = self.settings.training
        matrices = [weight for weight in self.parameters() if weight.dim() > 1]
        groups = [
            {"params": matrices, "weight_decay": training.weight_decay},
            {"params": [weight for weight in self.parameters() if weight.dim() == 1], "weight_decay": 0.0},
        ]
        optimizer = torch.optim.AdamW(groups, lr=training.lr, fused=True)
        return scheduled(optimizer, training.schedule)

    def save(self, folder: Path) -> None:
        """Write the settings, the titles and the weights into `folder`."""
        write_json(folder / CONFIG, {"format": 1, "titles": self.titles, **asdict(self.settings)})
        # Not `save_model`, which lists tied weights in a random order: equal weights must give equal files.
        save_file({name: weight.detach().cpu() for name, weight in self.model.named_parameters()}, folder / WEIGHTS)

    @classmethod
    def load(cls, folder: str | Path, device: torch.device | str = "cpu") -> Self:
        """Open a saved recommender, such as that in a result's `subject_path`, frozen and ready to predict."""
        stored = read_stored(Path(folder) / CONFIG)
        titles = stored.pop("titles")
        training = ClozeTraining(**stored.pop("training"))
        recommender = cls(titles, RecommenderSettings(training=training, **stored))
        load_model(recommender.model, Path(folder) / WEIGHTS)
        return recommender.to(device).requires_grad_(False).eval()
