"""Controls for next-token prediction: scores that know only where a token stands."""

import torch

from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.attribution.base import TokenMethod
from benchmark.models.activations import Indices
from benchmark.models.removal import Inputs


class LastToken(TokenMethod):
    """A text's last token scores highest, and each one before it lower."""

    uses_seed = False

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        return TokenScores([_content_ranks(content) for content in inputs.texts.content], is_order=True)


class FirstToken(TokenMethod):
    """A text's first token scores highest, and each one after it lower."""

    uses_seed = False

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        return TokenScores([_content_ranks(content.flip(0)).flip(0) for content in inputs.texts.content], is_order=True)


def _content_ranks(content: torch.Tensor) -> torch.Tensor:
    """Number the content tokens from 1, and give all others 0."""
    return content.cumsum(dim=0).float() * content
