"""A trained classifier of any other family, known only by what goes in and what comes out."""

from typing import Any, NoReturn

import torch
from torch import nn
from transformers import AutoModelForSequenceClassification

from benchmark.core.activations import Logits
from benchmark.core.errors import InapplicableError
from benchmark.tasks.backbones.base import Backbone, Mask, Reading, States
from benchmark.tasks.backbones.shapes import unsupported


class Opaque(Backbone):
    """Its first states are the word embeddings. It has no blocks that we know of."""

    auto_class = AutoModelForSequenceClassification

    @property
    def blocks(self) -> nn.ModuleList:
        return nn.ModuleList()

    @property
    def head(self) -> nn.Sequential:
        return nn.Sequential()

    def read(self, embeddings: States, mask: Mask, layer: int, *, with_context: bool = False) -> Reading:
        logits = self.from_first_states(embeddings, mask)
        return Reading(logits[:, :0], logits, None)

    def from_first_states(self, states: States, mask: Mask) -> Logits:
        """Rows run unpadded: given embeddings, many heads read the last position whatever the mask says."""
        lengths = mask.sum(dim=1)
        found: dict[int, torch.Tensor] = {}
        for length in lengths.unique().tolist():
            (rows,) = torch.where(lengths == length)
            logits = self.model(inputs_embeds=states[rows, :length], attention_mask=mask[rows, :length].long()).logits
            found |= dict(zip(rows.tolist(), logits.float(), strict=True))
        return torch.stack([found[row] for row in range(len(mask))])

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InapplicableError(unsupported(self.model.config.model_type))

    read_out = lone_token = in_context = recording_attention = save_tail = refuse
