"""The `model.*` settings of a population of Transformers, and its division into stacks that train together."""

import math
from dataclasses import dataclass, field
from itertools import product

from benchmark.errors import require, require_non_negative, require_positive
from benchmark.runtime.schedule import LrSchedule, TrainingSettings

# The files in a stack's cache entries.
WEIGHTS, HISTORY, PROBES = "weights.safetensors", "history.json", "probes.npz"


@dataclass
class PopulationTraining(TrainingSettings):
    """How each model is trained: by Adam with coupled weight decay, at a constant rate until the cooldown."""

    examples: list[int] = field(default_factory=lambda: [1_000_000])
    """The training strings that a model sees, for 1 layer, 2 layers and so on. The last holds for all deeper ones."""
    batch_size: int = 8
    """Strings in a training batch."""
    lr: float = 1e-4
    """The learning rate of Adam, whose weight decay is coupled."""
    cooldown: float = 0.0
    """The last share of the steps, over which the learning rate falls to 0."""

    def check(self, section: str) -> None:
        require(self.examples, f"{section}.examples must list one value or more.")
        require_positive(section, examples=min(self.examples))
        super().check(section)
        require(0 <= self.cooldown <= 1, f"{section}.cooldown must be from 0 to 1.")


@dataclass(frozen=True)
class StackSettings:
    """A stack: models of one shape that see the same batches. Each weight decay has `initialisations` of them."""

    layers: int
    heads: int
    width: int
    weight_decays: tuple[float, ...]
    initialisations: int
    order: int
    """The number of the order in which the training strings come."""
    steps: int
    batch_size: int
    lr: float
    cooldown: float
    seed: int

    @property
    def members(self) -> list[tuple[float, int]]:
        """Each model's weight decay and the number of its initialisation."""
        return list(product(self.weight_decays, range(self.initialisations)))

    @property
    def name(self) -> str:
        return f"layers{self.layers}-heads{self.heads}-order{self.order}"

    @property
    def parameters(self) -> int:
        """The number of weights in one model."""
        return 51 * self.width + self.layers * (12 * self.width**2 + 13 * self.width)

    @property
    def schedule(self) -> LrSchedule:
        return LrSchedule(self.steps, 0, max(1.0, self.cooldown * self.steps), "countdown")


@dataclass
class PopulationSettings:
    """The `model.*` settings. The population has a model for each combination of the listed values."""

    layers: list[int] = field(default_factory=lambda: [1, 2, 3])
    """The depths in the population."""
    heads: list[int] = field(default_factory=lambda: [2, 4])
    """The numbers of heads."""
    weight_decays: list[float] = field(default_factory=lambda: [0.0, 0.001, 0.01])
    """The weight decays."""
    initialisations: int = 5
    """Initial weights for each setting and order."""
    orders: int = 3
    """Orders of the training data. Each setting has `initialisations` × `orders` models."""
    width: int = 64
    """The hidden size."""
    training: PopulationTraining = field(default_factory=PopulationTraining)
    seed: int = 42
    """Another seed gives another population."""

    def check(self) -> None:
        for key in ("layers", "heads", "weight_decays"):
            values = getattr(self, key)
            require(0 < len(values) == len(set(values)), f"model.{key} must list one value or more, each once.")
        require_positive("model", layers=min(self.layers), heads=min(self.heads), width=self.width)
        require_positive("model", initialisations=self.initialisations, orders=self.orders)
        require_non_negative("model", weight_decays=min(self.weight_decays), seed=self.seed)
        divides = all(self.width % heads == 0 for heads in self.heads)
        require(divides, f"model.width ({self.width}) must be a multiple of each of model.heads ({self.heads}).")
        self.training.check("model.training")

    def stacks(self) -> list[StackSettings]:
        """Return one stack for each order, depth and number of heads."""
        return [self._stack(*choice) for choice in product(range(self.orders), self.layers, self.heads)]

    def _stack(self, order: int, layers: int, heads: int) -> StackSettings:
        training = self.training
        examples = training.examples[:layers][-1]
        return StackSettings(
            layers=layers,
            heads=heads,
            width=self.width,
            weight_decays=tuple(float(decay) for decay in self.weight_decays),
            initialisations=self.initialisations,
            order=order,
            steps=math.ceil(examples / training.batch_size),
            batch_size=training.batch_size,
            lr=training.lr,
            cooldown=training.cooldown,
            seed=self.seed,
        )
