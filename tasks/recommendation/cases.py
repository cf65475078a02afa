"""One user's history with the movie recommended for it."""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from benchmark.models.activations import Logits
from benchmark.models.removal import Inputs
from benchmark.tasks.classification.cases import Case, Positions
from benchmark.tasks.recommendation.data import MASK, PAD


class RecommendationCase(Case):
    """The input ends in a masked slot. Attention is read with the recommended movie written into that slot."""

    causal, reads_last = False, True

    def __init__(self, inputs: Inputs, prediction: int, excluded: Tensor) -> None:
        super().__init__(inputs, prediction)
        self.excluded = excluded
        """The special ids and the whole original history: a removed movie is not recommended in its own place."""

    @property
    def config(self) -> Any:
        return self.model.model.config

    @property
    def tokens(self) -> list[str]:
        return [self.model.titles[item] for item in self.ids]

    @property
    def labels(self) -> list[str]:
        return [*self.tokens[:-1], self.model.titles[self.prediction]]

    @property
    def class_names(self) -> Sequence[str]:
        return self.model.titles

    def removal(self, name: str) -> str:
        return "delete" if name == "auto" else name

    def replacement(self, removal: str) -> int | None:
        return {"pad": PAD, "mask": MASK}.get(removal)

    def logits(self, sets: Sequence[Positions], removal: str) -> Logits:
        return super().logits(sets, removal).index_fill(1, self.excluded, -torch.inf)

    def place_of(self, item: int) -> int:
        """Return an item's place, from 1, in the ranking for the intact history."""
        (logits,) = self.logits([()], "delete")
        return int((logits > logits[item]).sum()) + 1

    @torch.no_grad()
    def recovered_share(self) -> float:
        ids = self._filled()
        return float((self.model.model(ids).logits.argmax(dim=2) == ids).float().mean())

    def _filled(self) -> Tensor:
        return torch.tensor([[*self.ids[:-1], self.prediction]], device=self.model.device)

    def _weights(self, block: int) -> Float[Tensor, "head query key"]:
        return self.model.model.bert(self._filled(), output_attentions=True).attentions[block][0]

    def _values(self, block: int) -> Float[Tensor, "head token channel"]:
        bert = self.model.model.bert
        states = bert(self._filled(), output_hidden_states=True).hidden_states[block][0]
        values = bert.encoder.layer[block].attention.self.value(states)
        return values.unflatten(1, (self.config.num_attention_heads, -1)).transpose(0, 1)
