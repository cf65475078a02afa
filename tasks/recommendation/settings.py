"""The `model.*` settings of a recommender."""

from dataclasses import dataclass, field

from benchmark.errors import require, require_non_negative, require_positive
from benchmark.runtime.schedule import LrSchedule, TrainingSettings


@dataclass
class ClozeTraining(TrainingSettings):
    """Training to predict masked movies: AdamW, with a linear warm-up and decay."""

    steps: int = 400_000
    """Training steps. The `paper` recipe is that of FeiSun/BERT4Rec for MovieLens 1M."""
    batch_size: int = 256
    """Histories in a batch."""
    lr: float = 1e-4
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

    def check(self, section: str) -> None:
        super().check(section)
        require_positive(section, steps=self.steps, max_masks=self.max_masks)
        require_non_negative(section, warmup_steps=self.warmup_steps, weight_decay=self.weight_decay)
        require(0 < self.mask_rate < 1, f"{section}.mask_rate must lie between 0 and 1.")
        require(0 <= self.last_only <= 1, f"{section}.last_only must be from 0 to 1.")

    @property
    def schedule(self) -> LrSchedule:
        """The decay runs over all steps, those of the warm-up too."""
        return LrSchedule(self.steps, self.warmup_steps + 1, self.steps)


@dataclass
class RecommenderSettings:
    """BERT4Rec's size and training."""

    layers: int = 2
    """Transformer blocks."""
    heads: int = 2
    """Attention heads."""
    hidden: int = 64
    """The hidden size."""
    dropout: float = 0.2
    """Dropout in training."""
    max_length: int = 200
    """The positions that the model reads: a user's latest movies, and the masked slot that it fills."""
    training: ClozeTraining = field(default_factory=ClozeTraining)
    seed: int = 42
    """Seeds the weights and the training."""

    def check(self) -> None:
        require_positive("model", layers=self.layers, heads=self.heads, hidden=self.hidden)
        require(self.hidden % self.heads == 0, f"model.hidden must be a multiple of model.heads ({self.heads}).")
        require(0 <= self.dropout < 1, "model.dropout must be from 0 to below 1.")
        require(self.max_length >= 2, "model.max_length must be at least 2: one movie and the slot.")
        require_non_negative("model", seed=self.seed)
        self.training.check("model.training")
