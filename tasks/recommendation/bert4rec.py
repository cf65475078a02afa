"""BERT4Rec (Sun et al., 2019): a BERT encoder over item ids, which recommends by filling a masked last slot."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from jaxtyping import Float
from safetensors.torch import load_model, save_file
from torch import Tensor, nn
from transformers import BertConfig, BertForMaskedLM

from benchmark.errors import require
from benchmark.models.tokens import Batch
from benchmark.runtime.device import seeded
from benchmark.runtime.trainer import History, scheduled, train
from benchmark.storage.files import read_stored, write_json
from benchmark.tasks.recommendation.cloze import Masked, masked_batches, windows
from benchmark.tasks.recommendation.data import MASK, PAD
from benchmark.tasks.recommendation.settings import Cloze, RecommenderSettings

CONFIG, WEIGHTS = "recommender.json", "weights.safetensors"
MAX_GRADIENT_NORM = 5.0


class Bert4Rec(pl.LightningModule):
    def __init__(self, titles: Sequence[str], settings: RecommenderSettings) -> None:
        super().__init__()
        self.titles, self.settings = list(titles), settings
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
        settings = self.settings
        batches = masked_batches(windows(sequences, settings.max_length), settings.training, settings.seed)
        with seeded(settings.seed):
            history = train(self.train(), batches, settings.training.steps, device, "Training the recommender")
        self.to(device).eval()
        return history

    def training_step(self, batch: Masked) -> dict[str, Tensor]:
        items, hidden = batch
        states = self.model.bert(items.masked_fill(hidden, MASK), attention_mask=items != PAD).last_hidden_state
        loss = F.cross_entropy(self.model.cls(states[hidden]), items[hidden])
        require(loss.isfinite(), f"The loss is not finite at step {self.global_step + 1}. Lower model.training.lr.")
        return {"loss": loss}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        nn.utils.clip_grad_norm_(self.parameters(), MAX_GRADIENT_NORM)

    def configure_optimizers(self) -> Any:
        training = self.settings.training
        matrices = [weight for weight in self.parameters() if weight.dim() > 1]
        groups = [
            {"params": matrices, "weight_decay": training.weight_decay},
            {"params": [weight for weight in self.parameters() if weight.dim() == 1], "weight_decay": 0.0},
        ]
        optimizer = torch.optim.AdamW(groups, lr=training.lr, fused=True)
        return scheduled(
            optimizer, lambda step: min((step + 1) / (training.warmup_steps + 1), 1 - step / training.steps)
        )

    def save(self, folder: Path) -> None:
        write_json(folder / CONFIG, {"format": 1, "titles": self.titles, **asdict(self.settings)})
        # Not `save_model`, which lists tied weights in a random order: equal weights must give equal files.
        save_file({name: weight.detach().cpu() for name, weight in self.model.named_parameters()}, folder / WEIGHTS)

    @classmethod
    def load(cls, folder: str | Path, device: torch.device | str = "cpu") -> Self:
        stored = read_stored(Path(folder) / CONFIG)
        titles, training = stored.pop("titles"), Cloze(**stored.pop("training"))
        recommender = cls(titles, RecommenderSettings(training=training, **stored))
        load_model(recommender.model, Path(folder) / WEIGHTS)
        return recommender.to(device).requires_grad_(False).eval()
