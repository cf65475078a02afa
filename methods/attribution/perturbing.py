"""Occlusion, Shapley sampling and LIME: methods that need only the model's outputs on copies with tokens removed."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from jaxtyping import Bool, Float
from sklearn.linear_model import Ridge
from torch import Tensor

from benchmark.errors import require
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.attribution.base import TokenMethod
from benchmark.methods.attribution.settings import (
    LimeSettings,
    OcclusionSettings,
    RegressionSettings,
    ShapleySamplingSettings,
)
from benchmark.models.activations import Indices
from benchmark.models.read_out import probabilities_or_score
from benchmark.models.removal import Inputs, Removals
from benchmark.models.responses import ByStatement, Response
from benchmark.models.tokens import replacement_id
from benchmark.tasks.classification.task import ClassificationTask

Removed = Bool[np.ndarray, "variant content"]
VariantLogits = Float[Tensor, "variant class"]


class PerturbingMethod(TokenMethod):
    """Scores tokens from the model's outputs on copies of a text that lack some of them.

    Args:
        seed: Seeds the generator that `design` is given.
        baseline: What a removed token becomes: `delete`, a token, or `pad` (the default), `mask` or `unk`.
    """

    settings: OcclusionSettings
    is_by_text = True
    tokens_per_part = 256
    adds_up_to: ClassVar[Literal["change"] | None] = None
    """`change` promises that a text's scores add up to its logit minus that with every token removed."""

    def __init__(self, seed: int = 0, **settings: Any) -> None:
        super().__init__(seed, **settings)
        self.baseline = self.settings.baseline  # a user's subclass may keep something else in `self.settings`

    def check_task(self, task: ClassificationTask) -> None:
        replacement_id(task.tokenizer, self.baseline)

    @abstractmethod
    def design(self, tokens: int, generator: np.random.Generator) -> Removed:
        """Return which of a text's content tokens each copy lacks, as a boolean row for each copy.

        Args:
            tokens: The number of content tokens. Special and prompt tokens are never removed.
            generator: Seeded for this text.
        """

    @abstractmethod
    def estimate(self, removed: Removed, logits: VariantLogits, target: int) -> Float[np.ndarray, "content"]:
        """Return a score for each content token, from the logits of those copies.

        Args:
            removed: What `design` returned for this text.
            logits: A row for each copy, and a column for each class.
            target: The id of the class to explain.
        """

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        texts = inputs.texts
        baseline = inputs.engine.baseline(self.baseline)
        designs: dict[int, Removed] = {}  # of the texts whose logits have not come back yet

        def removals(row: int) -> Removals:
            content = texts.content[row].numpy()
            if not content.any():
                return content[None]
            designs[row] = self.design(int(content.sum()), self.generator(texts.ids[row]))
            by_position = np.zeros((len(designs[row]), len(content)), dtype=bool)
            by_position[:, content] = designs[row]
            return by_position

        scores = [torch.zeros(length) for length in texts.lengths]
        for row, logits in enumerate(inputs.perturbed(map(removals, range(len(inputs))), baseline)):
            if row in designs:
                target = int(targets[row])
                estimates = self.estimate(designs.pop(row), inputs.contrasted(logits.double(), target), target)
                scores[row][texts.content[row]] = torch.from_numpy(estimates).float()
        return TokenScores(scores, self.adds_up_to, baseline)

    def score_sources(self, response: Response) -> ByStatement:
        """Delete sources in place of tokens. A statement's log-probability stands for the logit of a single class."""
        removed = self.design(len(response.context), self.generator(response.ids))
        values = torch.from_numpy(response.log_probabilities(~removed))
        return np.array([self.estimate(removed, column, 0) for column in values.split(1, dim=1)])


class Occlusion(PerturbingMethod):
    """Li et al. (2016): a token's score is logit(text) − logit(text without that token)."""

    uses_seed = False

    def design(self, tokens: int, generator: np.random.Generator) -> Removed:
        return np.eye(tokens + 1, tokens, k=-1, dtype=bool)

    def estimate(self, removed: Removed, logits: VariantLogits, target: int) -> np.ndarray:
        return (logits[0, target] - logits[1:, target]).numpy()


class ShapleySampling(PerturbingMethod):
    """Štrumbelj and Kononenko (2010): the mean rise of the logit as tokens come back, one by one, in random orders."""

    settings: ShapleySamplingSettings
    adds_up_to = "change"

    def design(self, tokens: int, generator: np.random.Generator) -> Removed:
        turns = generator.permuted(np.tile(np.arange(tokens), (self.settings.orders, 1)), axis=1)
        return (turns[:, None] >= np.arange(tokens + 1)[:, None]).reshape(-1, tokens)

    def estimate(self, removed: Removed, logits: VariantLogits, target: int) -> np.ndarray:
        rises = logits[:, target].view(self.settings.orders, -1).diff(dim=1).numpy()
        turns = removed.reshape(self.settings.orders, -1, removed.shape[1]).sum(axis=1) - 1
        return np.take_along_axis(rises, turns, axis=1).mean(axis=0)


class RegressionMethod(PerturbingMethod):
    """Fits one coefficient for each token to sampled copies, whose number must therefore grow with the text."""

    settings: RegressionSettings

    def explain(self, inputs: Inputs, targets: Indices | None = None) -> TokenScores:
        sizes = [int(content.sum()) for content in inputs.texts.content] if isinstance(inputs, Inputs) else []
        if self.settings.samples and any(sizes):  # too few for the longest text are refused before any pass
            self.design(max(sizes), self.generator(inputs.texts.ids[np.argmax(sizes)]))
        return super().explain(inputs, targets)

    def checked_design(self, removed: Removed) -> Removed:
        """Return the copies, or refuse them if several sets of scores would fit them equally well."""
        tokens = removed.shape[1]
        differences = removed.astype(np.float64) - removed[0]
        require(
            np.linalg.matrix_rank(differences.T @ differences, hermitian=True) == tokens,
            f"{self.settings.samples_for(tokens)} samples cannot determine the scores of a text of {tokens} tokens. "
            "Raise method.samples, or set it to null, which lets it grow with the text.",
        )
        return removed


class Lime(RegressionMethod):
    """Ribeiro et al. (2016): a weighted ridge regression of the class's probability on which tokens are kept.

    A copy has the weight exp(−d² / 2 kernel_width²), where d is 100 times its cosine distance from the intact text.
    """

    settings: LimeSettings

    def design(self, tokens: int, generator: np.random.Generator) -> Removed:
        counts = np.concatenate([[0], generator.integers(1, tokens + 1, size=self.settings.samples_for(tokens))])
        return self.checked_design(generator.permuted(np.arange(tokens) < counts[:, None], axis=1))

    def estimate(self, removed: Removed, logits: VariantLogits, target: int) -> np.ndarray:
        kept = (~removed).astype(np.float64)
        distance = 100 * (1 - np.sqrt(kept.mean(axis=1)))
        closeness = np.exp(-0.5 * (distance / self.settings.kernel_width) ** 2)
        outputs = probabilities_or_score(logits)[:, target].numpy()
        return Ridge(self.settings.ridge).fit(kept, outputs, sample_weight=closeness).coef_
