"""The settings of translation: of a teacher, of a network and its training, and of the maps that a method uses.

A map says how much each source token matters to each target token. A teacher gives the maps, and a student learns
with them.
"""

from dataclasses import dataclass, field, fields
from typing import Any, Self

from benchmark.errors import require, require_choice, require_non_negative, require_positive
from benchmark.runtime.schedule import AdamWSettings, LrSchedule

MAPS_VERSION = 1  # raise it when a change alters a teacher's translations or maps
PLAIN = "none"  # no maps: the student that gains are measured from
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
GOLD, TEACHER = "gold", "teacher"  # a pair's target: the corpus's reference, or the teacher's translation


@dataclass
class TranslationTraining(AdamWSettings):
    """How the small teacher, the student and the Attributor are trained."""

    batch_size: int = 32
    """Pairs in a training batch."""
    lr: float = 1e-3
    beta2: float = 0.98
    """The decay of AdamW's second moment."""
    patience: int | None = None
    """Stop after so many epochs with no better validation loss, and keep the best. None keeps the last step."""

    def check(self, section: str) -> None:
        super().check(section)
        require_positive(section, patience=self.patience)
        require(0 <= self.beta2 < 1, f"{section}.beta2 must be from 0 to below 1.")

    def schedule(self, steps: int) -> LrSchedule:
        """Return the schedule for a run of so many steps: a warm-up, and a linear decay over the steps after it."""
        warmup = int(self.warmup * steps)
        return LrSchedule(steps, warmup + 1, steps - warmup, "countdown")


@dataclass
class Shape:
    """The size of a Transformer that reads a source and a target."""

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
            self.hidden % self.heads == 0 and self.hidden % 2 == 0,
            f"{section}.hidden must be even, and a multiple of {section}.heads ({self.heads}).",
        )
        require(0 <= self.dropout < 1, f"{section}.dropout must be from 0 to below 1.")


@dataclass
class StudentShape(Shape):
    """The student's size and architecture."""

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
    """The `model.*` settings of a teacher that is already trained."""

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
    """The `model.*` settings of `marian_tiny`, the teacher that is trained here."""

    vocabulary: int = 4000
    """The pieces of its own SentencePiece vocabulary."""
    training: TranslationTraining = field(default_factory=TranslationTraining)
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
    """One of `MAPS` or `CONTROLS`."""
    scaler: str = "minmax"
    """How each row of a map is scaled for the student."""
    nodes: int = 50
    """Gauss-Legendre nodes of `integrated_gradients`."""
    draws: int = 5
    """Uniform draws of `gradient_shap`."""
    shuffles: str = "attention"
    """The map whose rows `maps=shuffled` reorders."""
    protocol: str | None = None
    """Where a student's maps come from in the test. None for an Attributor alone, which meets only the references'."""
    train_on: str = GOLD
    """The targets in training."""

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
        """Pick these settings out of all of a method's. Those that it lacks keep their defaults."""
        return cls(**{part.name: settings[part.name] for part in fields(cls) if part.name in settings})

    @property
    def attribution(self) -> str | None:
        """The teacher's map that is needed, if any."""
        if self.maps == "shuffled":
            return self.shuffles
        return self.maps if self.maps in MAPS else None

    @property
    def is_oracle(self) -> bool:
        """Whether the test's maps are computed on the very texts that the student is scored against."""
        return self.protocol in ("oracle", "oracle_teacher")

    @property
    def reference(self) -> str:
        """The target that a student's translation is scored against."""
        return TEACHER if self.protocol == "oracle_teacher" else GOLD

    @property
    def train_target(self) -> str:
        """The target that is trained on."""
        return TEACHER if self.protocol == "oracle_teacher" else self.train_on

    @property
    def validation_target(self) -> str:
        """The target whose maps choose a checkpoint. They are made as those of the test are."""
        return TEACHER if self.protocol == "teacher_maps" else self.train_target

    @property
    def test_targets(self) -> tuple[str, ...]:
        """The targets whose maps are used in the test. The one that is reported comes first."""
        by_protocol = {"teacher_maps": (TEACHER, GOLD), "oracle": (GOLD, TEACHER), "oracle_teacher": (TEACHER,)}
        return (GOLD,) if self.protocol is None else by_protocol.get(self.protocol, ())

    @property
    def needs_translations(self) -> bool:
        """Whether training, or the test that is reported, needs the teacher's own translations."""
        return TEACHER in (self.train_target, *self.test_targets[:1])
