"""Gradient explainers. All differentiate the target logit by E, the states that enter the first block."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from benchmark.core.activations import Indices
from benchmark.core.batching import Rows, in_token_batches
from benchmark.core.onednn import frozen_weights
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.attribution.base import TokenMethod
from benchmark.methods.attribution.settings import GradientSettings, PathIntegralSettings, SaliencySettings
from benchmark.models.tokens import replacement_id
from benchmark.tasks.classification.perturbation import Inputs
from benchmark.tasks.classification.task import ClassificationTask

ALL_TOKENS = -1
TEXTS_PER_ROUND = 128  # their points are sorted and packed together


class Point(NamedTuple):
    """One place where the gradient is taken: `share` of the way from the baseline to the text."""

    share: float = 1.0
    weight: float = 1.0
    token: int = ALL_TOKENS
    """The one position that starts from the baseline, or all content positions."""


@torch.inference_mode(False)  # as Lightning predicts in inference mode
def gradient_scores(
    inputs: Inputs,
    targets: Indices,
    *,
    points: Callable[[Tensor], list[Point]] = lambda content: [Point()],
    times: Literal["one", "input"] | int = "input",
    reduction: str = "sum",
    relative: bool = False,
    rules: Callable[[], AbstractContextManager[Any]] = nullcontext,
) -> list[Float[Tensor, "token"]]:
    """Return Σ weight · gradient ⊙ factor over each text's points, reduced over the hidden axis.

    The factor is 1, E, or, if `times` is a baseline's token id, E less the baseline's states. `rules` may change the
    derivatives of the forward passes.
    """
    engine, classifier = inputs.engine, inputs.engine.classifier
    classes = F.one_hot(targets, len(classifier.blueprint.class_names)).float()
    classes = classes - classes.mean(dim=1, keepdim=True) if relative else classes

    prefix = engine.prefix_of(inputs.texts) if isinstance(times, int) else None  # no path moves the prompt

    def round_of(rows: range) -> Iterator[Tensor]:
        jobs = [(row, point) for row in rows for point in points(inputs.texts.content[row])]
        totals = {row: torch.zeros(len(inputs.texts.ids[row]), 1) for row in rows}

        def process(chosen: Rows) -> None:
            owners = np.array([jobs[job][0] for job in chosen])
            share, weight, token = torch.tensor([jobs[job][1] for job in chosen], device=classifier.device).T[..., None]
            batch = inputs.texts.batch(owners, classifier.device)
            with torch.no_grad():
                states = factor = classifier.first_states(batch)
                if isinstance(times, int):
                    is_chosen = torch.arange(batch.ids.shape[1], device=classifier.device) == token
                    moving = batch.content & (is_chosen | (token == ALL_TOKENS))
                    start = classifier.first_states(batch._replace(ids=batch.ids.masked_fill(moving, times)))
                    factor = (states - start) * moving[..., None]
                    states = states - (1 - share[..., None]) * factor
            with torch.enable_grad():
                with rules(), engine.using(prefix):
                    logits = classifier.from_first_states(leaf := states.detach().requires_grad_(), batch.mask)
                logits = inputs.contrasted(inputs.read_out(logits, owners), targets[owners])
                (terms,) = torch.autograd.grad((logits * classes[owners].to(logits)).sum(), leaf)
            terms = terms * weight[..., None] * (1 if times == "one" else factor)
            terms = (terms.sum(dim=2, keepdim=True) if reduction == "sum" else terms).cpu()
            inputs.require_finite(terms, owners, "gradients")
            for row, term in zip(owners, terms, strict=True):
                totals[row] = totals[row] + term[: len(totals[row])]
            engine.forward_passes += len(chosen)
            engine.backward_passes += len(chosen)

        lengths = engine.padded_lengths((len(totals[row]) for row, _ in jobs), prefix)
        in_token_batches(lengths, engine.batch_tokens, process)
        return (
            total[:, 0] if reduction == "sum" else total.norm(int(reduction[1]), dim=1) for total in totals.values()
        )

    scores: list[Tensor] = []
    with inputs.progress() as advance, frozen_weights(classifier.device):
        for start in range(0, len(inputs), TEXTS_PER_ROUND):
            scores += round_of(rows := range(start, min(start + TEXTS_PER_ROUND, len(inputs))))
            advance(len(rows))
    return scores


class GradientMethod(TokenMethod, settings=GradientSettings):
    """Scores tokens by gradients, which it reduces over the hidden axis."""

    is_by_text = True


class Saliency(GradientMethod, settings=SaliencySettings):
    """The length of the logit's gradient at the states that enter the first block, which include the positions."""

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        return TokenScores(gradient_scores(inputs, targets, times="one", reduction=self.reduction))


class InputXGradient(GradientMethod):
    """The logit's gradient at the states that enter the first block, times those states."""

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        return TokenScores(gradient_scores(inputs, targets, reduction=self.reduction))


class IntegratedGradients(GradientMethod, settings=PathIntegralSettings):
    """Sundararajan et al. (2017), by Gauss-Legendre quadrature. Special and prompt tokens stay as they are."""

    tokens_per_part = 256

    def __post_init__(self) -> None:
        nodes, weights = np.polynomial.legendre.leggauss(self.steps)
        self.path = list(zip(((nodes + 1) / 2).tolist(), (weights / 2).tolist(), strict=True))

    def check_task(self, task: ClassificationTask) -> None:
        replacement_id(task.tokenizer, self.baseline)

    def points(self, content: Tensor) -> list[Point]:
        return [Point(*node) for node in self.path]

    @property
    def is_complete(self) -> bool:
        return self.reduction == "sum"

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        baseline = replacement_id(inputs.engine.classifier.tokenizer, self.baseline)
        assert baseline is not None
        scores = gradient_scores(inputs, targets, points=self.points, times=baseline, reduction=self.reduction)
        return TokenScores(scores, "change" if self.is_complete else None, baseline, along_path=True)


class SequentialIG(IntegratedGradients):
    """Enguehard (2023): each token takes the path alone, while the others stay in place."""

    is_complete = False

    def points(self, content: Tensor) -> list[Point]:
        return [Point(*node, token) for token in content.nonzero()[:, 0].tolist() for node in self.path]
