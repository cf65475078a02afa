"""The settings of the methods that score sources."""

from benchmark.errors import require, require_positive
from benchmark.methods.attribution.settings import TokenSettings
from benchmark.methods.settings import method_settings


@method_settings("context_cite")
class ContextCiteSettings(TokenSettings):
    """The settings of `ContextCite`."""

    masks: int = 64
    """Random masks of each context. Each costs one pass."""
    keep_probability: float = 0.5
    """The chance that a mask keeps a source."""
    alpha: float = 0.01
    """The Lasso's L1 penalty."""

    def check(self) -> None:
        require_positive("method", alpha=self.alpha, masks=self.masks)
        require(0 < self.keep_probability < 1, "method.keep_probability must lie between 0 and 1.")


@method_settings("at2")
class At2Settings(TokenSettings):
    """The settings of `At2`."""

    masks: int = 32
    """Random masks of each training context. Each costs one pass."""
    steps: int = 1000
    """Adam's steps, under a cosine decay."""
    batch_size: int = 512
    """Training responses in a step, each with one of its statements. With fewer, it takes them all."""
    lr: float = 1e-3
    """The first learning rate."""

    def check(self) -> None:
        require_positive("method", steps=self.steps, batch_size=self.batch_size, lr=self.lr)
        require(self.masks >= 4, "method.masks must be at least 4.")


@method_settings("similarity")
class SimilaritySettings(TokenSettings):
    """The settings of `Similarity`."""

    encoder: str | None = None
    """A sentence encoder's hub id or folder. None takes `evaluator.sentence_encoder`."""
    revision: str | None = None
    """Its commit on the hub."""
