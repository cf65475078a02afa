"""The Attributor (Nourbakhsh et al., 2026), and its control."""

from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from benchmark.errors import require
from benchmark.kinds.predicted_maps.explanation import PredictedMaps
from benchmark.methods.distillation.base import MapLearner
from benchmark.methods.distillation.blocks import Block, Logits, States, Visible, causal
from benchmark.methods.distillation.settings import AttributorSettings
from benchmark.methods.distillation.vocabulary import UNK, Batch, Padded
from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.tasks.translation.codec import Pairs
from benchmark.tasks.translation.scaling import Map, distributions
from benchmark.tasks.translation.settings import MapSettings, Shape
from benchmark.tasks.translation.subject import TranslationSubject

GATE_WIDTH = 128
Keys = Float[Tensor, "batch head source width"]
LogShares = Float[Tensor, "batch target source"]


class Stream(nn.Module):
    """A Transformer that reads up to `positions` tokens of one side, and gives each head's queries or keys."""

    def __init__(self, shape: Shape, positions: int) -> None:
        super().__init__()
        self.heads = shape.heads
        self.positions = nn.Embedding(positions, shape.hidden)
        self.blocks = nn.ModuleList(
            Block(shape, "gelu", shape.dropout, norm_first=True, crosses=False) for _ in range(shape.layers)
        )
        self.norm = nn.LayerNorm(shape.hidden)
        self.projection = nn.Linear(shape.hidden, shape.hidden)

    def forward(self, embedded: States, visible: Visible) -> tuple[States, Keys]:
        states = embedded + self.positions.weight[: embedded.shape[1]]
        for block in self.blocks:
            states = block(states, visible)
        return states, self.projection(self.norm(states)).unflatten(2, (self.heads, -1)).transpose(1, 2)


class Attributor(MapLearner):
    """Nourbakhsh et al. (2026): a network that predicts a teacher's maps from the two sentences.

        Q_t = softmax_s(Σ_h w_th · L_h[t,s]),    loss = KL(P_t ‖ Q_t)

    L_h are one head's logits between a causal stream over the target and a bidirectional one over the source, w is a
    gate on the target's state, and P is the raw map with rows that sum to 1. Only `attention` and `value_zeroing`
    follow from what it sees.
    """

    settings: AttributorSettings
    shares_vocabulary = True
    title = "Training the Attributor"

    def __init__(self, seed: int = 0, section: str = "method", **settings: Any) -> None:
        super().__init__(seed, section, **settings)
        self.shape = self.settings.network
        self.shape.check(f"{section}.network")
        self.guidance = MapSettings.among(vars(self.settings))
        require(self.guidance.maps != "none", "method.maps=none leaves the Attributor nothing to predict.")

    def build(self, sizes: dict[str, Any]) -> None:
        hidden = self.shape.hidden
        self.embedding = nn.Embedding(len(self.source), hidden)
        self.source_stream, self.target_stream = (Stream(self.shape, sizes["max_tokens"]) for _ in range(2))
        self.gate = nn.Sequential(
            nn.LayerNorm(hidden),
            nn.Linear(hidden, GATE_WIDTH),
            nn.GELU(),
            nn.Dropout(self.shape.dropout),
            nn.Linear(GATE_WIDTH, self.shape.heads),
        )
        for module in self.modules():
            if isinstance(module, nn.Embedding):
                nn.init.normal_(module.weight, std=hidden**-0.5)

    def embed(self, ids: Int[Tensor, "batch token"]) -> States:
        return self.embedding(ids)

    def keys(self, source: Padded) -> Keys:
        return self.source_stream(self.embed(source.ids), source.mask[:, None, None])[1]

    def forward(self, keys: Keys, source: Padded, given: Int[Tensor, "batch target"]) -> LogShares:
        """Return log Q, given the source's `keys`. Row t sees the target's tokens in `given` up to its token t."""
        rows = given.shape[1]
        states, queries = self.target_stream(self.embed(given), causal(rows, rows, given.device))
        logits = mix(queries * queries.shape[-1] ** -0.5 @ keys.mT, self.gate(states).softmax(dim=-1))
        return logits.masked_fill(~source.mask[:, None], -torch.inf).log_softmax(dim=-1)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return {"loss": divergence(batch, self._predict(batch))}

    def fit(self, subject: TranslationSubject) -> None:
        self.create_networks(self.sizes_for(subject))
        self.learn_from(subject, lambda _, pairs: list(map(distributions, subject.raw_maps(pairs, self.guidance))))

    def inputs(self, subject: TranslationSubject) -> tuple[Pairs, None]:
        self.batch_tokens = subject.runtime.batch_tokens
        return subject.pairs("test"), None

    @torch.no_grad()
    def explain(self, inputs: Pairs, targets: None = None) -> PredictedMaps:
        maps: dict[int, Map] = {}
        shapes = inputs.shapes

        def process(rows: Rows) -> None:
            predicted = self._predict(self.batch(inputs, None, rows)).exp().cpu().numpy()
            for row, shares in zip(rows, predicted, strict=True):
                maps[row] = shares[: shapes[row][0], : shapes[row][1]].copy()

        in_token_batches(list(map(max, shapes)), self.batch_tokens, process)
        return PredictedMaps([maps[row] for row in range(len(inputs))])

    def _predict(self, batch: Batch) -> LogShares:
        given = batch.target.ids if self.settings.see_current_token else batch.target.given
        return self(self.keys(batch.source), batch.source, given)


class BlindAttributor(Attributor):
    """A control that sees no words: what positions and the source's length tell of a map."""

    title = "Training the blind Attributor"

    def embed(self, ids: Int[Tensor, "batch token"]) -> States:
        return self.embedding(torch.full_like(ids, UNK))


def mix(logits: Logits, gate: Float[Tensor, "batch target head"]) -> Float[Tensor, "batch target source"]:
    """Return the heads' logits, summed with the gate's weights for each target token."""
    return torch.einsum("bhts,bth->bts", logits, gate)


def divergence(batch: Batch, log_shares: LogShares) -> Float[Tensor, ""]:
    """Return the mean KL(P ‖ Q) over the real rows. P is the batch's maps, whose rows sum to 1."""
    assert batch.maps is not None
    log_shares = log_shares.masked_fill(~batch.source.mask[:, None], 0)
    return F.kl_div(log_shares, batch.maps, reduction="sum") / batch.target.mask.sum()
