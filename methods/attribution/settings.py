"""The settings of the token-attribution methods."""

from dataclasses import dataclass, field

from benchmark.errors import InapplicableError, require, require_choice, require_non_negative, require_positive
from benchmark.methods.settings import MethodSettings, method_settings
from benchmark.runtime.schedule import AdamWSettings

REDUCTIONS = ("sum", "l1", "l2")
SAMPLES_PER_TOKEN = 16


@method_settings("tokens")
class TokenSettings(MethodSettings):
    """The base of the settings below, and those of a token method that has none."""


@method_settings("random_tokens")
class RandomTokensSettings(TokenSettings):
    """The settings of `RandomTokens`."""

    draws: int = 3
    """The random rankings of each text that a metric is averaged over."""

    def check(self) -> None:
        require_positive("method", draws=self.draws)


@method_settings("from_file")
class FromFileSettings(TokenSettings):
    """The settings of `FromFile`."""

    path: str | None = None
    """A JSON Lines or Parquet file with `text` and `word_scores`, or `tokens` and `scores`."""

    def check(self) -> None:
        if not self.path:
            raise InapplicableError("from_file needs a file of scores: set method.path.")


@method_settings("gradient")
class GradientSettings(TokenSettings):
    """The settings of `InputXGradient`, which the other gradient methods extend."""

    reduction: str = "sum"
    """How the hidden axis is reduced to one score: `sum`, `l1` or `l2`. It can decide a result."""

    def check(self) -> None:
        require_choice("method.reduction", self.reduction, REDUCTIONS)


@method_settings("saliency")
class SaliencySettings(GradientSettings):
    """The settings of `Saliency`."""

    reduction: str = "l2"
    """`l2`, `l1` or `sum`. The sum is zero wherever a LayerNorm comes first, as in GPT-2."""


@method_settings("path_integral")
class PathIntegralSettings(GradientSettings):
    """The settings of `IntegratedGradients` and `SequentialIG`."""

    steps: int = 50
    """Gauss-Legendre nodes on the path, and again on each half of a segment that misses the logit's change."""
    baseline: str = "pad"
    """The token at which the path starts: any in the vocabulary, or `pad`, `mask` or `unk` (in a decoder, a space)."""
    tolerance: float | None = 0.02
    """The share of the logit's change by which a text's sum may miss it. None takes `steps` once, unchecked."""

    def check(self) -> None:
        super().check()
        require_positive("method", steps=self.steps, tolerance=self.tolerance)
        _require_token(self.baseline)


@method_settings("gim")
class GimSettings(TokenSettings):
    """The settings of `Gim`."""

    baseline: str = "pad"
    """The token whose states are subtracted from the input's, as for `integrated_gradients`."""

    def check(self) -> None:
        _require_token(self.baseline)


@method_settings("occlusion")
class OcclusionSettings(TokenSettings):
    """The settings of `Occlusion`, which every `PerturbingMethod` has."""

    baseline: str = "pad"
    """What a removed token becomes: `delete`, a token, or `pad`, `mask` or `unk` (in a decoder, a space)."""


@method_settings("shapley_sampling")
class ShapleySamplingSettings(OcclusionSettings):
    """The settings of `ShapleySampling`."""

    orders: int = 25
    """Random orders in which the tokens come back. Each costs one pass for every token."""

    def check(self) -> None:
        require_positive("method", orders=self.orders)


@dataclass
class RegressionSettings(OcclusionSettings):
    """The number of copies that KernelSHAP and LIME sample."""

    samples: int | None = None
    min_samples: int = 2048
    """The fewest copies, if `samples` is None."""

    def check(self) -> None:
        require_positive("method", samples=self.samples, min_samples=self.min_samples)

    def samples_for(self, tokens: int) -> int:
        """Return the number of copies for a text of so many tokens."""
        return self.samples or max(self.min_samples, SAMPLES_PER_TOKEN * tokens)


@method_settings("kernel_shap")
class KernelShapSettings(RegressionSettings):
    """The settings of `KernelShap`."""

    samples: int | None = None
    """Copies of each text, in complementary pairs. None takes 16 for each token. For n tokens, 2ⁿ − 2 is exact."""


@method_settings("lime")
class LimeSettings(RegressionSettings):
    """The settings of `Lime`."""

    samples: int | None = None
    """Copies of each text with random tokens removed. None takes 16 for each token."""
    kernel_width: float = 25
    """How slowly a copy's weight falls with 100 times its cosine distance from the text."""
    ridge: float = 1
    """The regression's L2 penalty."""
    min_samples: int = 3000
    """The fewest copies, if `samples` is None."""

    def check(self) -> None:
        super().check()
        require_positive("method", kernel_width=self.kernel_width)
        require_non_negative("method", ridge=self.ridge)


@dataclass
class TuningSchedule(AdamWSettings):
    """The keys of `model.training` that apply when all weights are tuned, with the B-cos authors' values."""

    lr: float = 2e-5
    """The peak learning rate. Short runs need a far higher one than the paper's."""
    schedule: str = "linear"
    """How the rate falls: `linear` or `cosine`."""
    weight_decay: float = 0.0
    gradient_checkpointing: bool = False
    """Saves memory at the cost of a second pass."""


@method_settings("fine_tuning")
class FineTuningSettings(TokenSettings):
    """The settings that B-cos and Saloss share."""

    training: TuningSchedule = field(default_factory=TuningSchedule)
    validation_size: int = 0
    """Train rows held out to pick the most accurate checkpoint. 0 keeps the last."""
    validate_every: int = 1000
    """Steps between two validations on those rows."""

    def check(self) -> None:
        require_non_negative("method", validation_size=self.validation_size)
        require_positive("method", validate_every=self.validate_every)


@method_settings("bcos")
class BcosSettings(FineTuningSettings):
    """The settings of `Bcos`."""

    b: float = 1.5
    """B, the pressure on weights to align with their inputs; at least 1."""
    block_b: list[float] | None = None
    """A B for each block."""
    start: str = "pretrained"
    """The weights that are converted: `pretrained`, `fine_tuned` or `random`."""
    loss: str = "bce"
    """`bce`, which takes each class against all others, or `cross_entropy`."""
    relative: bool = False
    """Explain the logit minus the mean logit."""
    explanation_mode: bool = True
    """False gives plain input × gradient on the B-cos model."""

    def check(self) -> None:
        super().check()
        require_choice("method.start", self.start, ("pretrained", "fine_tuned", "random"))
        require_choice("method.loss", self.loss, ("bce", "cross_entropy"))


@method_settings("saloss")
class SalossSettings(FineTuningSettings):
    """The settings of `Saloss`."""

    weight: float = 0.01
    """λ, the weight of the divergence from TextRank. Of 0.01, 0.1 and 1, the first did best on validation rows."""

    def check(self) -> None:
        super().check()
        require_non_negative("method", weight=self.weight)


def _require_token(baseline: str) -> None:
    require(baseline != "delete", "method.baseline cannot be delete here. Use pad, mask, unk or a token.")
