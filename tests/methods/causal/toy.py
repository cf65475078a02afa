"""A case with no model behind it: the test gives its attention, and its logits for any removed set."""

from types import SimpleNamespace

import numpy as np
import torch

from benchmark.tasks.classification.cases import Case


class Toy(Case):
    """Position 0 is the target. `gap` maps a removed set to the first class's lead over the second."""

    causal, config, class_names, tokens, labels = False, None, ("kept", "flipped"), (), ()

    def __init__(self, gap, attention, removable=None, n_eff=768):
        self.gap, self.heads = gap, np.array(attention, dtype=float, ndmin=3)
        self.ids, self.prediction, self.target = list(range(self.heads.shape[1])), 0, 0
        self.removable = tuple(self.ids[1:] if removable is None else removable)
        self.config = SimpleNamespace(hidden_size=n_eff, num_hidden_layers=1, num_attention_heads=len(self.heads))
        self._outcomes, self.passes = {}, []

    @classmethod
    def flipped_by(cls, sets, attention, **options):
        return cls(lambda removed: -1.0 if list(removed) in sets else 1.0, attention, **options)

    @classmethod
    def linear(cls, weights, attention_row):
        """The gap is the sum of the weights of the tokens that are left."""
        attention = np.tile([0, *attention_row], (len(weights) + 1, 1)) + np.eye(len(weights) + 1) / 1000
        return cls(lambda removed: sum(weights) - sum(weights[at - 1] for at in removed), attention)

    def removal(self, name):
        return "pad"

    def replacement(self, removal):
        return 0

    def logits(self, sets, removal):
        self.passes += sets
        return torch.tensor([[float(self.gap(removed)), 0.0] for removed in sets])

    def attention(self, layer, head):
        return self._of_head(self.heads, head, lambda every: every.mean(axis=0))
