"""The settings of the concept methods."""

import math

from benchmark.errors import require, require_non_negative, require_positive, require_steps_or_epochs
from benchmark.methods.settings import REQUIRED, MethodSettings, method_settings


@method_settings("concepts")
class ConceptSettings(MethodSettings):
    """The one setting that every concept method has."""

    concepts: int = 20
    """K, the number of concepts. Above 20 classes the default is twice the classes, within the model's width and half
    of the training rows.
    """

    def check(self) -> None:
        require_positive("method", concepts=self.concepts)


@method_settings("ica")
class ICASettings(ConceptSettings):
    """The settings of `ICA`."""

    max_iterations: int = 1000
    """FastICA stops here, with a warning, if it has not converged."""

    def check(self) -> None:
        super().check()
        require_positive("method", max_iterations=self.max_iterations)


@method_settings("sae")
class AutoencoderSettings(ConceptSettings):
    """The settings that ClassifSAE and TopK-SAE share."""

    k: int = 10
    """Active features for each text."""
    expansion: int = 2
    """Features for each hidden unit."""
    steps: int = REQUIRED
    """Training steps."""
    batch_size: int = REQUIRED
    """Rows in a training batch."""
    lr: float = 5e-5
    """Adam's learning rate. It falls to a hundredth along a cosine."""
    dead_after: int | None = 100
    """Idle steps before a feature gets ghost gradients. None: never."""
    centre: bool = False
    """Ours: subtract the mean vector first, without which a language model's concepts die. It is on by default, except
    for the published methods at `scale=paper`.
    """

    def check(self) -> None:
        super().check()
        require_positive("method", k=self.k, expansion=self.expansion, steps=self.steps, lr=self.lr)
        require_positive("method", dead_after=self.dead_after)
        require(self.batch_size > 1, "method.batch_size must be at least 2: the loss is scaled by the batch's spread.")


@method_settings("classifsae")
class ClassifSAESettings(AutoencoderSettings):
    """The settings of `ClassifSAE`."""

    rate: float = 0.1
    """γ, the share of texts on which a feature may fire for free. A batch needs 1/γ rows, and K·γ should be well above
    1.
    """
    reconstruction_weight: float = REQUIRED
    """λ1. L_rec grows with ‖h‖ and the other terms do not, so a value means something else on each model."""
    classification_weight: float = 1.0
    """λ2, the weight of the head's cross-entropy."""
    rate_weight: float = REQUIRED
    """λ3, the weight of L_rate."""
    tail_weight: float = 0.0
    """Ours: the weight of the real tail's cross-entropy on the decoded concepts."""

    def check(self) -> None:
        super().check()
        require(0 < self.rate <= 1, f"method.rate is a share of the texts, above 0 and at most 1, not {self.rate}.")
        require_non_negative("method", **{key: value for key, value in vars(self).items() if key.endswith("_weight")})
        self.free_rows(self.batch_size)

    def free_rows(self, batch_size: int) -> int:
        """Return γ·B, the rows of a batch on which a feature may fire with no penalty. Raise if there is none."""
        rows = math.floor(self.rate * batch_size + 1e-9)  # 0.29 × 100 is 28.999… in floating point
        require(
            rows >= 1,
            f"With method.rate={self.rate}, a batch of {batch_size} rows turns the rate loss into a plain L1 penalty. "
            f"method.batch_size and dataset.train_size must be at least {math.ceil(1 / self.rate)}.",
        )
        return rows


@method_settings("classifsae_refit")
class RefitSettings(ClassifSAESettings):
    """The settings of `RefitClassifSAE`."""

    refit_steps: int = 300
    """Steps of the refit. Its three settings were chosen on held-out training rows."""
    refit_lr: float = 3e-3
    """The refit's learning rate."""
    refit_anchor: float = 0.3
    """How closely the decoded concepts must stay to h, while they learn to give its class."""

    def check(self) -> None:
        super().check()
        require_positive("method", refit_steps=self.refit_steps, refit_lr=self.refit_lr)
        require_non_negative("method", refit_anchor=self.refit_anchor)


@method_settings("topk_sae")
class TopKSAESettings(AutoencoderSettings):
    """The settings of `TopKSAE`."""

    probe_inverse_strengths: list[float] = REQUIRED
    """The inverse of the L1 penalty in the probe that picks the concepts. Among several, 3-fold accuracy chooses."""
    probe_steps: int = REQUIRED
    """Proximal-gradient steps of that probe."""

    def check(self) -> None:
        super().check()
        _require_probe(self.probe_inverse_strengths, self.probe_steps)


def _require_probe(inverse_strengths: list[float], steps: int) -> None:
    require(min(inverse_strengths, default=0) > 0, "method.probe_inverse_strengths needs values above 0.")
    require_positive("method", probe_steps=steps)


@method_settings("pretrained_sae")
class PretrainedSAESettings(ConceptSettings):
    """The settings of `PretrainedSAE`."""

    path: str = ""
    """A folder of SAELens or sparsify, or `owner/name/folder` on the hub."""
    revision: str | None = None
    """The commit, branch or tag on the hub."""
    centre: bool | None = None
    """Whether to subtract each vector's own mean first. None: as its config says, or as rebuilds better."""
    probe_inverse_strengths: list[float] = REQUIRED
    """As for `topk_sae`."""
    probe_steps: int = REQUIRED
    """As for `topk_sae`."""

    def check(self) -> None:
        super().check()
        _require_probe(self.probe_inverse_strengths, self.probe_steps)


@method_settings("subclasses")
class SubclassesSettings(ConceptSettings):
    """The settings of `Subclasses`."""

    directions_per_concept: int = 2
    """K times this many principal directions are whitened. Many more would bring noise up to the signal's size."""
    starts: int = 10
    """Random starts of k-means, in each class."""

    def check(self) -> None:
        super().check()
        require_positive("method", directions_per_concept=self.directions_per_concept, starts=self.starts)


@method_settings("conceptshap")
class ConceptSHAPSettings(ConceptSettings):
    """The settings of `ConceptSHAP`."""

    threshold: float = REQUIRED
    """β, how close to a text a concept must be to count. A fit in which nothing passes it fails."""
    decoder_width: int = 512
    """The hidden size of the decoding network."""
    near_weight: float = 0.1
    """The weight of L_near, which pulls each concept towards its closest texts."""
    far_weight: float = 0.5
    """The weight of L_far, which pushes the concepts apart."""
    steps: int | None = None
    """Training steps. Give either this or `epochs`, and set the other to null."""
    epochs: float | None = None
    """Passes over the training rows, in place of `steps`."""
    batch_size: int = REQUIRED
    """Rows in a training batch."""
    lr: float = REQUIRED
    """The learning rate."""

    def check(self) -> None:
        super().check()
        require_positive("method", decoder_width=self.decoder_width, batch_size=self.batch_size, lr=self.lr)
        require_non_negative("method", near_weight=self.near_weight, far_weight=self.far_weight)
        require_steps_or_epochs("method", self.steps, self.epochs)
        require(0 <= (self.threshold or 0) < 1, f"method.threshold must be from 0 to below 1, not {self.threshold}.")


@method_settings("hi_concept")
class HIConceptSettings(ConceptSHAPSettings):
    """The settings of `HIConcept`."""

    threshold: float | None = None  # type: ignore[assignment]
    """The least softmax weight at which a concept counts. None is 1 / K."""
    mask_probability: float = 0.2
    """The chance that the causal term masks a concept."""
    autoencoding_weight: float = 1.0
    """The weight of L_ae."""
    causal_weight: float = 1.0
    """The weight of L_causal."""

    def check(self) -> None:
        require(self.concepts > 1, "HI-Concept needs method.concepts of 2 or more.")
        super().check()
        chance = self.mask_probability
        require(0 <= chance <= 1, f"method.mask_probability must be from 0 to 1, not {chance}.")
        require_non_negative("method", autoencoding_weight=self.autoencoding_weight, causal_weight=self.causal_weight)
