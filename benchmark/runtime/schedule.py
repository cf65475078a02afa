"""The settings that all training shares, and the learning-rate schedule. It imports no torch."""

import math
from dataclasses import dataclass

from benchmark.errors import require, require_non_negative, require_positive, require_steps_or_epochs


@dataclass
class TrainingSettings:
    """What every `training` section of a config has. A subclass adds its own settings, and may change the defaults."""

    batch_size: int = 16
    """Rows in a training batch."""
    lr: float = 3e-5
    """The peak learning rate."""

    def check(self, section: str) -> None:
        """Raise a `UserError` for a wrong value. `section` is where the settings stand, such as `model.training`."""
        require_positive(section, batch_size=self.batch_size, lr=self.lr)


@dataclass
class AdamWSettings(TrainingSettings):
    """Training by AdamW for some steps or epochs, at a rate that rises and then falls."""

    steps: int | None = None
    """Training steps. Give either this or `epochs`, and set the other to null."""
    epochs: float | None = None
    """Passes over the training rows, in place of `steps`."""
    warmup: float = 0.1
    """The share of the steps over which the rate rises."""
    weight_decay: float = 0.01
    """AdamW's weight decay."""

    def check(self, section: str) -> None:
        require_steps_or_epochs(section, self.steps, self.epochs)
        super().check(section)
        require_non_negative(section, weight_decay=self.weight_decay)
        require(0 <= self.warmup < 1, f"{section}.warmup is a share of the steps, from 0 to below 1.")


@dataclass(frozen=True)
class LrSchedule:
    """A learning rate that rises in a line over the first steps, and falls over the last.

    Between the two it stays at its peak. Where they overlap, the lower rate holds.
    """

    steps: int
    warmup_steps: int
    """The rate reaches its peak at the last of them. 0 and 1 both start at the peak."""
    decay_steps: float
    decay: str = "linear"
    """`linear`, `cosine` or `countdown`. The last is the same line as `linear`, but rounds differently: it divides the
    steps left, where `linear` subtracts the share done. Training magnifies rounding, so each family keeps its own.
    """
    final_share: float = 0.0
    """Where the decay ends, as a share of the peak."""

    def share(self, step: int) -> float:
        """Return the rate at this step, counted from 0, as a share of the peak."""
        rising = (step + 1) / max(1, self.warmup_steps)
        left = min(self.steps - step, self.decay_steps)
        done = (self.decay_steps - left) / self.decay_steps
        if self.decay == "cosine":
            falling = (1 + math.cos(math.pi * done)) / 2
        elif self.decay == "countdown":
            falling = left / self.decay_steps
        else:
            falling = 1 - done
        return min(rising, self.final_share + (1 - self.final_share) * falling)
