"""The `model.*` settings of a recommender."""

from dataclasses import dataclass, field

from benchmark.errors import require, require_non_negative, require_positive


@dataclass
class Cloze:
    """Training by masked items: AdamW, with a linear warm-up and decay."""

    steps: int = 400_000
    """Training steps. The `paper` recipe is that of FeiSun/BERT4Rec for MovieLens 1M."""
    batch_size: int = 256
    """Histories in a batch."""
    lr: float = 1e-4
    """The peak learning rate."""
    warmup_steps: int = 100
    """The steps over which the rate rises."""
    weight_decay: float = 0.01
    """AdamW's weight decay."""
    mask_rate: float = 0.2
    """The share of a history that is masked."""
    max_masks: int = 40
    """The most masked movies in a history."""
    last_only: float = 0.1
    """The share of windows in which only the final item is masked, as it is when recommending."""


@dataclass
class RecommenderSettings:
    layers: int = 2
    """Blocks."""
    heads: int = 2
    """Attention heads."""
    hidden: int = 64
    """The hidden size."""
    dropout: float = 0.2
    """Dropout in training."""
    max_length: int = 200
    """The latest movies that the model sees, and the slot that it fills."""
    training: Cloze = field(default_factory=Cloze)
    seed: int = 42
    """Seeds the weights and the training."""

    def check(self) -> None:
        training, section = self.training, "model.training"
        require_positive("model", layers=self.layers, heads=self.heads, hidden=self.hidden)
        require(self.hidden % self.heads == 0, f"model.hidden must be a multiple of model.heads ({self.heads}).")
        require(0 <= self.dropout < 1, "model.dropout must be from 0 to below 1.")
        require(self.max_length >= 2, "model.max_length must be at least 2: one movie and the slot.")
        require_non_negative("model", seed=self.seed)
        require_positive(
            section, steps=training.steps, batch_size=training.batch_size, lr=training.lr, max_masks=training.max_masks
        )
        require_non_negative(section, warmup_steps=training.warmup_steps, weight_decay=training.weight_decay)
        require(0 < training.mask_rate < 1, f"{section}.mask_rate must lie between 0 and 1.")
        require(0 <= training.last_only <= 1, f"{section}.last_only must be from 0 to 1.")
