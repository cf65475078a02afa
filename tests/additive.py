"""A classifier whose right explanation is known: its logits are (0, the sum of its tokens' weights)."""

from types import SimpleNamespace

import torch
from torch import nn

from benchmark.models.removal import Engine, Inputs
from benchmark.models.tokens import Tokenized

BLANK = 0  # padding, mask and the special token, all of weight 0


class Additive(nn.Module):
    device, soft_prompt = torch.device("cpu"), None
    config = SimpleNamespace(class_names=["no", "yes"], prompt_length=0)
    backbone, dtype = SimpleNamespace(causal=False), torch.float32
    tokenizer = SimpleNamespace(
        pad_token_id=BLANK, mask_token_id=BLANK, **{f"{role}_token_id": None for role in ("bos", "eos", "cls", "sep")}
    )

    def __init__(self, weights):
        super().__init__()
        self.weights, self.shapes = torch.tensor([0, *weights], dtype=torch.float32), []

    def require(self, needs):
        """It offers all."""

    def first_states(self, batch):
        return self.weights[batch.ids][..., None].expand(-1, -1, 2) / 2

    def from_first_states(self, states, mask):
        self.shapes.append(mask.shape)
        total = (states.sum(dim=2) * mask).sum(dim=1)
        return torch.stack([torch.zeros_like(total), total], dim=1)

    def forward(self, batch):
        return self.from_first_states(self.first_states(batch), batch.mask)


def inputs(weights, texts=None, batch_tokens=4096):
    """Each text is a special token, then the given ids; by default one text of all the tokens in order."""
    ids = [torch.tensor([BLANK, *text]) for text in texts or [range(1, len(weights) + 1)]]
    tokenized = Tokenized(ids, [own != BLANK for own in ids], 0, BLANK)
    return Inputs(Engine(Additive(weights), batch_tokens), tokenized, [f"text {row}" for row in range(len(ids))])
