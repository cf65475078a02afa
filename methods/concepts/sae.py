"""The TopK sparse autoencoder under ClassifSAE and TopK-SAE, with its training step and ghost gradients."""

import math
from abc import abstractmethod
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from benchmark.errors import require
from benchmark.kinds.concepts.explanation import Codes
from benchmark.methods.concepts import sparse
from benchmark.methods.concepts.base import ConceptMethod
from benchmark.methods.concepts.centring import Centring
from benchmark.methods.concepts.kernels import row_dots
from benchmark.methods.concepts.settings import AutoencoderSettings
from benchmark.methods.concepts.sparse import Dead, Ghosts, SparseCodes, Weight
from benchmark.models.activations import Activations, Hidden, Indices

FINAL_LR_SHARE = 0.01
LOOK_AHEAD = 50  # steps for which a GPU keeps one list of the features that may be dead


class SparseAutoencoder(ConceptMethod):
    """A sparse autoencoder that keeps each vector's k largest features. With s = √d / ‖h‖:

        z = relu(TopK(W_enc s h + b_enc)),    ĥ = (W_decᵀ z + b_dec) / s

    The concepts are the features listed in `selected`. They compete with all the others for the k slots. Here
    h is the vector as `centring` returns it, in `features` and in `self.data` too.
    """

    settings: AutoencoderSettings
    selected: Tensor
    idle_steps: Tensor
    """For each feature, the training steps since it last fired. Beyond `dead_after`, it is dead."""
    _ghosts: dict[Tensor, Ghosts] | None = None
    """During a training step: the dead features' pre-activations, by the `features` of the codes they came with."""
    _dying: tuple[int, Dead] | None = None
    """On a GPU: the current period of `LOOK_AHEAD` steps, and the features that can be dead within it."""
    _spare: list[Weight]
    """During training: the last step's gradients of both matrices, whose memory the next ones take over."""

    def build(self, width: int, classes: int) -> None:
        features = self.settings.expansion * width
        require(
            features >= max(self.settings.k, self.concepts),
            f"method.k and method.concepts cannot exceed the {features} features. Or raise method.expansion.",
        )
        self.centring = Centring(width, classes, wanted=self.settings.centre)
        bound = math.sqrt(6 / width)
        self.encoder = nn.Parameter(torch.empty(features, width).uniform_(-bound, bound))
        self.encoder_bias = nn.Parameter(torch.zeros(features))
        self.decoder = nn.Parameter(F.normalize(self.encoder.detach(), dim=1))
        self.decoder_bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("selected", torch.arange(self.concepts))
        self.register_buffer("idle_steps", torch.zeros(features, dtype=torch.long), persistent=False)
        self._spare = []

    def features(self, hidden: Hidden) -> SparseCodes:
        """Return the codes of all features, concepts or not."""
        scaled = hidden * input_scale(hidden)
        dead = self.selected[:0] if self._ghosts is None else self._dead()
        codes, ghosts = sparse.encode(scaled, self.encoder, self.encoder_bias, self.settings.k, dead, self._spare)
        if self._ghosts is not None:
            self._ghosts[codes.features] = ghosts
        return codes

    def encode(self, hidden: Hidden) -> Codes:
        return self.features(self.centring(hidden)).columns(self.selected)

    def decode(self, codes: Codes) -> Hidden:
        return self.centring.undo(codes @ self.decoder[self.selected] + self.decoder_bias)

    @property
    def directions(self) -> Float[Tensor, "concept hidden"]:
        return self.centring.directions(self.decoder[self.selected])

    def decoder_scale(self, hidden: Hidden, codes: Codes) -> Float[Tensor, "batch 1"]:
        return self.centring.change_scale(hidden)

    @abstractmethod
    def losses(self, rows: Indices, codes: SparseCodes) -> dict[str, Tensor]:
        """Return `loss` and its terms, for some `rows` of `self.data` and their `codes`."""

    def autoencoding_losses(self, hidden: Hidden, codes: SparseCodes) -> tuple[Tensor, Tensor]:
        """Return L_rec, the error of reconstruction, and L_ghost, which trains the dead features on what is left."""
        scale, dead = input_scale(hidden), self._dead()
        ghosts = (self._ghosts or {}).get(codes.features)
        if ghosts is None:
            ghosts = F.linear(hidden * scale, self.encoder[dead], self.encoder_bias[dead])
        is_dead = self.idle_steps[dead] > (self.settings.dead_after or 0)
        if self._looks_ahead:
            ghosts = ghosts.where(is_dead, -torch.inf)
        decoded, ghost = sparse.decode(codes, ghosts.exp(), self.decoder, dead, self._spare)
        restored = (decoded + self.decoder_bias) / scale
        errors = scaled_errors(restored, hidden)
        reconstruction = errors.sum(dim=1).mean()
        if not len(dead):
            return reconstruction, hidden.new_zeros(())
        # Ghost gradients: the dead features, through exp instead of TopK, try to explain what the rest missed.
        residual = (hidden - restored).detach()
        ghost = ghost * (_norms(residual) / (2 * _norms(ghost.detach()) + 1e-6))
        ghost_errors = scaled_errors(ghost, residual)
        weights = errors.detach() / (ghost_errors.detach() + 1e-6)
        return reconstruction, weights.flatten() @ ghost_errors.flatten() / weights.numel() * is_dead.any()

    def learn(self, data: Activations) -> None:
        self._dying = None
        self.train_on(self.centring.fit(data), self.settings.steps, self.settings.batch_size)
        self._normalise_decoder()
        self.zero_grad()
        self.effort["centred"] = bool(self.centring.is_on)

    def training_step(self, rows: Indices) -> dict[str, Tensor]:
        self._normalise_decoder()
        self._ghosts = {}
        try:
            codes = self.features(self.data.hidden.index_select(0, rows))
            terms = self.losses(rows, codes)
        finally:
            self._ghosts = None
        self.idle_steps += 1
        fired = torch.zeros_like(self.idle_steps).scatter_add_(
            0, codes.features.flatten(), (codes.values > 0).flatten().long()
        )
        self.idle_steps *= fired == 0
        return terms

    def on_before_zero_grad(self, optimizer: torch.optim.Optimizer) -> None:
        """Keep the two large gradients' memory, where MKL can write into it. A GPU's allocator reuses it anyway."""
        if self.encoder.is_cpu and torch.backends.mkl.is_available():
            self._spare[:] = [weight.grad for weight in (self.encoder, self.decoder) if weight.grad is not None]

    @torch.no_grad()
    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        """Project the decoder's gradient, and clip the norm of all gradients at 1."""
        # The part of a row's gradient along the row would only be undone by the next normalisation.
        assert self.decoder.grad is not None
        own_row = torch.arange(len(self.decoder), device=self.decoder.device)[:, None]
        self.decoder.grad.addcmul_(row_dots(self.decoder.grad, self.decoder, own_row), self.decoder, value=-1)
        gradients = [weight.grad.view(-1) for weight in self.parameters() if weight.grad is not None]
        norm = torch.stack([gradient @ gradient for gradient in gradients]).sum().sqrt()
        if not norm.is_cpu or norm + 1e-6 > 1:  # on a GPU, reading the norm costs more than multiplying by 1
            factor = (1 / (norm + 1e-6)).clamp(max=1)
            for gradient in gradients:
                gradient.mul_(factor)

    def configure_optimizers(self) -> Any:
        lr = self.settings.lr
        optimizer = torch.optim.Adam(self.parameters(), lr=lr, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.settings.steps, lr * FINAL_LR_SHARE)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    @torch.no_grad()
    def _normalise_decoder(self) -> None:
        self.decoder.div_(_norms(self.decoder))

    def _dead(self) -> Dead:
        """Return the dead features.

        Listing them waits for a GPU. So there, all that can be dead in the next `LOOK_AHEAD` steps are listed at once,
        and the loss masks those that are still alive. Those steps then have fixed shapes, and never wait.
        """
        dead_after = self.settings.dead_after
        if dead_after is None:
            return self.idle_steps.new_empty(0)
        if not self._looks_ahead:
            return (self.idle_steps > dead_after).nonzero()[:, 0]
        period = self.global_step // LOOK_AHEAD
        if self._dying is None or self._dying[0] != period:
            self._dying = period, (self.idle_steps + LOOK_AHEAD > dead_after).nonzero()[:, 0]
        return self._dying[1]

    @property
    def _looks_ahead(self) -> bool:
        return not self.idle_steps.is_cpu


def input_scale(hidden: Hidden) -> Float[Tensor, "batch 1"]:
    """Return s = √d / ‖h‖, which brings each vector to the norm √d."""
    return math.sqrt(hidden.shape[1]) / _norms(hidden).clamp(min=1e-12)


def scaled_errors(estimate: Hidden, target: Hidden) -> Hidden:
    """Return the squared errors, divided by each target's distance from the batch mean (not squared, as published)."""
    return F.mse_loss(estimate, target, reduction="none") / (_norms(target - target.mean(dim=0)) + 1e-6)


def _norms(rows: Float[Tensor, "row column"]) -> Float[Tensor, "row 1"]:
    return rows.norm(dim=1, keepdim=True)
