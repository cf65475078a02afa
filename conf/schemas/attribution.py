"""The settings of the token-attribution methods."""

from dataclasses import dataclass, field

from omegaconf import MISSING

from benchmark.conf.schema import AnyMethod


@dataclass
class TokenMethod(AnyMethod):
    model_families: list[str] | None = None
    """For a method that is written for some architectures alone."""
    any_family: bool = False
    """Has no effect: a method runs on every model that offers what it `needs`."""


@dataclass
class RandomTokens(TokenMethod):
    draws: int = MISSING


@dataclass
class Gradient(TokenMethod):
    reduction: str = MISSING


@dataclass
class PathIntegral(Gradient):
    steps: int = MISSING
    baseline: str = MISSING


@dataclass
class Occlusion(TokenMethod):
    baseline: str = MISSING


@dataclass
class ShapleySampling(Occlusion):
    orders: int = MISSING


@dataclass
class Lime(Occlusion):
    samples: int = MISSING
    kernel_width: float = MISSING
    ridge: float = MISSING


@dataclass
class Schedule:
    steps: int | None = MISSING
    epochs: float | None = MISSING
    batch_size: int = MISSING
    lr: float = MISSING
    schedule: str = MISSING
    warmup: float = MISSING
    weight_decay: float = MISSING
    gradient_checkpointing: bool = MISSING


@dataclass
class FineTuning(TokenMethod):
    training: Schedule = field(default_factory=Schedule)
    validation_size: int = MISSING
    validate_every: int = MISSING


@dataclass
class Bcos(FineTuning):
    b: float = MISSING
    block_b: list[float] | None = MISSING
    start: str = MISSING
    loss: str = MISSING
    relative: bool = MISSING
    explanation_mode: bool = MISSING


@dataclass
class Saloss(FineTuning):
    weight: float = MISSING


NODES: dict[str, dict[str, type]] = {
    "method": {
        "tokens": TokenMethod,
        "random_tokens": RandomTokens,
        "gradient": Gradient,
        "path_integral": PathIntegral,
        "occlusion": Occlusion,
        "shapley_sampling": ShapleySampling,
        "lime": Lime,
        "bcos": Bcos,
        "saloss": Saloss,
    }
}
