"""The settings of a teacher, of a training run, and of the maps that a method asks for."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

from benchmark.errors import require, require_choice, require_non_negative, require_positive, require_steps_or_epochs

PLAIN = "none"  # the student that gains are measured from
CONTROLS = (PLAIN, "length_only", "random", "diagonal", "shuffled")
MAPS = (
    "attention",
    "value_zeroing",
    "layer_gradient_x_activation",
    "saliency",
    "input_x_gradient",
    "integrated_gradients",
    "gradient_shap",
    "deeplift",
)
SCALERS = ("minmax", "none", "sum", "one_hot")
PROTOCOLS = ("teacher_maps", "train_only", "attributor", "oracle", "oracle_teacher")
GOLD, TEACHER = "gold", "teacher"  # where a pair's target comes from


@dataclass
class Schedule:
    """AdamW, with a linear warm-up and decay."""

    steps: int | None = None
    """Training steps. Give either this or `epochs`, and set the other to null."""
    epochs: float | None = None
    """Passes over the training rows, in place of `steps`."""
    batch_size: int = 32
    """Pairs in a training batch."""
    lr: float = 1e-3
    """The peak learning rate."""
    warmup: float = 0.1
    """The share of the steps over which the rate rises."""
    weight_decay: float = 0.01
    """AdamW's weight decay."""
    beta2: float = 0.98
    """AdamW's second moment."""
    patience: int | None = None
    """Stop after so many epochs with no better validation loss, and keep the best. None keeps the last step."""

    def check(self, section: str) -> None:
        require_steps_or_epochs(section, self.steps, self.epochs)
        require_positive(section, batch_size=self.batch_size, lr=self.lr, patience=self.patience)
        require_non_negative(section, weight_decay=self.weight_decay)
        for key in ("warmup", "beta2"):
            require(0 <= getattr(self, key) < 1, f"{section}.{key} must be from 0 to below 1.")


@dataclass
class Shape:
    """A Transformer with this many blocks on each side."""

    layers: int = 2
    """Blocks on each side."""
    hidden: int = 64
    """The hidden size."""
    heads: int = 4
    """Attention heads."""
    dropout: float = 0.0
    """Dropout in training."""

    def check(self, section: str) -> None:
        require_positive(section, layers=self.layers, hidden=self.hidden, heads=self.heads)
        require(
            self.hidden % self.heads == self.hidden % 2 == 0,
            f"{section}.hidden must be even, and a multiple of {section}.heads ({self.heads}).",
        )
        require(0 <= self.dropout < 1, f"{section}.dropout must be from 0 to below 1.")


@dataclass
class StudentShape(Shape):
    style: str = "tiny"
    """`tiny` has its norms first, and an embedding for each side. `marian` has them last, one embedding, and more
    dropout.
    """
    activation: str = "relu"
    """`relu`, `silu` or `gelu`."""

    def check(self, section: str) -> None:
        super().check(section)
        require_choice(f"{section}.style", self.style, ("tiny", "marian"))
        require_choice(f"{section}.activation", self.activation, ("relu", "silu", "gelu"))


@dataclass
class TeacherSettings:
    path: str = "???"
    """A folder or a hub id. `{source}` and `{target}` stand for the corpus's languages."""
    revision: str | None = None
    """A commit, branch or tag on the hub. None keeps the commit that was downloaded."""
    prefix: str | None = None
    """A task prefix, or a Marian's `>>fra<<`, which only the teacher sees. None takes a T5's own."""
    translates: bool = True
    """False for a model that is only pretrained: it has maps, but no translations."""


@dataclass
class TinySettings(Shape):
    vocabulary: int = 4000
    """The pieces of its own SentencePiece vocabulary."""
    training: Schedule = field(default_factory=Schedule)
    seed: int = 42
    """Seeds the weights and the training."""

    def check(self, section: str) -> None:
        super().check(section)
        require_positive(section, vocabulary=self.vocabulary)
        require_non_negative(section, seed=self.seed)
        require(self.training.patience is None, f"{section}.training.patience must be null: the last step is kept.")
        self.training.check(f"{section}.training")


@dataclass(frozen=True)
class MapSettings:
    """Which maps a method learns from, and whose translations they are computed on."""

    maps: str = "attention"
    scaler: str = "minmax"
    nodes: int = 50
    draws: int = 5
    shuffles: str = "attention"
    protocol: str | None = None
    """None for the Attributor alone, which only ever meets the references' maps."""
    train_on: str = GOLD

    def __post_init__(self) -> None:
        require_choice("method.maps", self.maps, (*MAPS, *CONTROLS))
        require_choice("method.shuffles", self.shuffles, MAPS)
        require_choice("method.scaler", self.scaler, SCALERS)
        require_choice("method.train_on", self.train_on, (GOLD, TEACHER))
        require_positive("method", nodes=self.nodes, draws=self.draws)
        if self.protocol is not None:
            require_choice("method.protocol", self.protocol, PROTOCOLS)

    @classmethod
    def among(cls, settings: dict[str, Any]) -> Self:
        return cls(**{part.name: settings[part.name] for part in fields(cls) if part.name in settings})

    @property
    def attribution(self) -> str | None:
        """The teacher's map that is needed, if any."""
        return self.shuffles if self.maps == "shuffled" else self.maps if self.maps in MAPS else None

    @property
    def is_oracle(self) -> bool:
        return self.protocol in ("oracle", "oracle_teacher")

    @property
    def reference(self) -> str:
        """What a hypothesis is scored against."""
        return TEACHER if self.protocol == "oracle_teacher" else GOLD

    @property
    def train_target(self) -> str:
        return TEACHER if self.protocol == "oracle_teacher" else self.train_on

    @property
    def validation_target(self) -> str:
        """A checkpoint is chosen with maps like those of its test."""
        return TEACHER if self.protocol == "teacher_maps" else self.train_target

    @property
    def test_targets(self) -> tuple[str, ...]:
        """The targets whose maps are used in the test. The one that is reported comes first."""
        by_protocol = {"teacher_maps": (TEACHER, GOLD), "oracle": (GOLD, TEACHER), "oracle_teacher": (TEACHER,)}
        return (GOLD,) if self.protocol is None else by_protocol.get(self.protocol, ())

    @property
    def needs_translations(self) -> bool:
        return TEACHER in (self.train_target, *self.test_targets[:1])
