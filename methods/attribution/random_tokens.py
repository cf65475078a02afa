"""The control of token attribution: random scores, which know nothing of the model."""

import torch

from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.attribution.base import TokenMethod
from benchmark.methods.attribution.settings import RandomTokensSettings
from benchmark.models.activations import Indices
from benchmark.models.removal import Inputs


class RandomTokens(TokenMethod):
    """Uniform noise. Each metric is the mean over several draws."""

    settings: RandomTokensSettings

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        draws = self.settings.draws
        uniform = [torch.from_numpy(self.generator(ids).random((draws, len(ids)))) for ids in inputs.texts.ids]
        first, *others = ([scores[draw].float() for scores in uniform] for draw in range(draws))
        return TokenScores(first, further_draws=others, is_order=True)
