"""Gradient explainers. All differentiate the target logit by E, the states that enter the first block."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from benchmark.errors import InapplicableError
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.attribution.base import TokenMethod
from benchmark.methods.attribution.settings import GradientSettings, PathIntegralSettings, SaliencySettings
from benchmark.models.activations import Indices
from benchmark.models.removal import Inputs
from benchmark.models.tokens import path_start_id
from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.runtime.onednn import frozen_weights
from benchmark.tasks.classification.task import ClassificationTask

ALL_TOKENS = -1
TEXTS_PER_ROUND = 128  # their points are sorted and packed together
# If a path's sum is still open with so many parts, or so short a one, the logit jumps on the way.
MOST_PARTS, SHORTEST_PART = 64, 2**-16
Terms = Float[Tensor, "token channel"]


class Point(NamedTuple):
    """One place where the gradient is taken: `share` of the way from the baseline to the text."""

    share: float = 1.0
    weight: float = 1.0
    token: int = ALL_TOKENS
    """The one position that starts from the baseline, or all content positions."""


class Path(NamedTuple):
    """The points of one text whose gradients are summed, and the positions at which that sum is kept."""

    row: int
    points: Sequence[Point]
    positions: slice


class Stretch(NamedTuple):
    """A part of the straight path from the baseline, at 0, to the text of a row, at 1."""

    row: int
    token: int
    """The one position that moves, or `ALL_TOKENS`."""
    start: float = 0.0
    end: float = 1.0

    @property
    def positions(self) -> slice:
        return slice(None) if self.token == ALL_TOKENS else slice(self.token, self.token + 1)

    def halves(self) -> tuple["Stretch", "Stretch"]:
        middle = (self.start + self.end) / 2
        return self._replace(end=middle), self._replace(start=middle)

    def at(self, nodes: Sequence[tuple[float, float]]) -> Path:
        """Place on it the nodes of a quadrature rule: pairs of a place from 0 to 1, and a weight."""
        width = self.end - self.start
        points = [Point(self.start + width * place, width * weight, self.token) for place, weight in nodes]
        return Path(self.row, points, self.positions)


class Integral(NamedTuple):
    terms: Terms
    """At the path's positions. A reduction by `sum` has been made, and leaves one channel."""
    logits: Float[Tensor, "point"]
    """The explained logit at each point."""


@torch.inference_mode(False)  # as Lightning predicts in inference mode
def integrate(
    inputs: Inputs,
    targets: Indices,
    paths: Sequence[Path],
    *,
    times: Literal["one", "input"] | int,
    reduction: str,
    relative: bool = False,
    rules: Callable[[], AbstractContextManager[Any]] = nullcontext,
) -> list[Integral]:
    """Return Σ weight · gradient ⊙ factor over each path's points. The options are those of `gradient_scores`."""
    engine, classifier = inputs.engine, inputs.engine.classifier
    classes = F.one_hot(targets, len(classifier.blueprint.class_names)).float()
    classes = classes - classes.mean(dim=1, keepdim=True) if relative else classes
    prefix = engine.prefix_of(inputs.texts) if isinstance(times, int) else None  # no path moves the prompt
    lengths, sizes = inputs.texts.lengths, [len(path.points) for path in paths]
    points = [point for path in paths for point in path.points]
    path_of, owner_of = np.repeat(np.arange(len(paths)), sizes), np.repeat([path.row for path in paths], sizes)
    totals, outputs = [torch.zeros(lengths[path.row], 1)[path.positions] for path in paths], torch.zeros(len(points))

    def process(chosen: Rows) -> None:
        owners = owner_of[chosen]
        share, weight, token = torch.tensor([points[at] for at in chosen], device=classifier.device).T[..., None]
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
            explained = (logits * classes[owners].to(logits)).sum(dim=1)
            (terms,) = torch.autograd.grad(explained.sum(), leaf)
        terms = terms * weight[..., None] * (1 if times == "one" else factor)
        terms = (terms.sum(dim=2, keepdim=True) if reduction == "sum" else terms).cpu()
        inputs.require_finite(terms, owners, "gradients")
        outputs[chosen] = explained.detach().float().cpu()
        for at, row, term in zip(path_of[chosen], owners, terms, strict=True):
            totals[at] = totals[at] + term[: lengths[row]][paths[at].positions]
        engine.forward_passes += len(chosen)
        engine.backward_passes += len(chosen)

    with frozen_weights(classifier.device):
        in_token_batches(
            engine.padded_lengths((lengths[row] for row in owner_of), prefix), engine.batch_tokens, process
        )
    return list(map(Integral, totals, outputs.split(sizes)))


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
    scores = []
    for rows in in_rounds(inputs):
        paths = [Path(row, points(inputs.texts.content[row]), slice(None)) for row in rows]
        integrals = integrate(inputs, targets, paths, times=times, reduction=reduction, relative=relative, rules=rules)
        scores += [reduced(integral.terms, reduction) for integral in integrals]
    return scores


def reduced(terms: Terms, reduction: str) -> Float[Tensor, "token"]:
    return terms[:, 0] if reduction == "sum" else terms.norm(int(reduction[1]), dim=1)


def in_rounds(inputs: Inputs) -> Iterator[range]:
    """Yield the rows, a few at a time, and show the progress."""
    with inputs.progress() as advance:
        for start in range(0, len(inputs), TEXTS_PER_ROUND):
            rows = range(start, min(start + TEXTS_PER_ROUND, len(inputs)))
            yield rows
            advance(len(rows))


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
    """Sundararajan et al. (2017), by Gauss-Legendre quadrature. Special and prompt tokens stay as they are.

    The integral over any part of a path must equal the logit's change on it. Text by text, the parts that miss it are
    halved and integrated again, until the paths' misses together are within `tolerance`.
    """

    tokens_per_part = 256

    def __post_init__(self) -> None:
        places, weights = np.polynomial.legendre.leggauss(self.steps)
        nodes = list(zip(((places + 1) / 2).tolist(), (weights / 2).tolist(), strict=True))
        self.nodes = nodes if self.tolerance is None else [(0.0, 0.0), *nodes, (1.0, 0.0)]  # the ends give the change

    def check_task(self, task: ClassificationTask) -> None:
        path_start_id(task.tokenizer, self.baseline, causal=task.shape.causal)

    def moving(self, content: Tensor) -> list[int]:
        """Return the token that each of a text's paths moves."""
        return [ALL_TOKENS]

    @property
    def is_complete(self) -> bool:
        return self.reduction == "sum"

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        baseline = inputs.engine.path_start(self.baseline)
        scores = [text for rows in in_rounds(inputs) for text in self._scores(inputs, targets, rows, baseline)]
        return TokenScores(scores, "change" if self.is_complete else None, baseline, along_path=True)

    def _scores(self, inputs: Inputs, targets: Indices, rows: range, baseline: int) -> Iterator[Float[Tensor, "token"]]:
        parts: dict[int, dict[Stretch, Integral]] = {row: {} for row in rows}
        pending = [Stretch(row, token) for row in rows for token in self.moving(inputs.texts.content[row])]
        while pending:
            paths = [stretch.at(self.nodes) for stretch in pending]
            integrals = integrate(inputs, targets, paths, times=baseline, reduction=self.reduction)
            for stretch, integral in zip(pending, integrals, strict=True):
                parts[stretch.row][stretch] = integral
            unsettled = dict.fromkeys(stretch.row for stretch in pending)
            rough = [stretch for row in unsettled for stretch in self._too_rough(parts[row], inputs, row)]
            for stretch in rough:
                del parts[stretch.row][stretch]
            pending = [half for stretch in rough for half in stretch.halves()]
        for row, of_text in parts.items():
            channels = max((integral.terms.shape[1] for integral in of_text.values()), default=1)
            terms = torch.zeros(len(inputs.texts.ids[row]), channels)
            for stretch, integral in of_text.items():
                terms[stretch.positions] += integral.terms
            yield reduced(terms, self.reduction)

    def _too_rough(self, parts: dict[Stretch, Integral], inputs: Inputs, row: int) -> list[Stretch]:
        """Return the parts of one text's paths that must be halved, which are none once its sum has closed."""
        if self.tolerance is None:
            return []
        logits = torch.stack([integral.logits for integral in parts.values()]).double().numpy()
        changes = logits[:, -1] - logits[:, 0]
        gaps = changes - [integral.terms.sum().item() for integral in parts.values()]
        paths, path_of = np.unique([stretch.token for stretch in parts], return_inverse=True)
        miss = np.abs(np.bincount(path_of, gaps)).sum()  # within a path, the rounding of the inner ends cancels
        size = max(np.abs(np.bincount(path_of, changes)).sum(), np.ptp(logits) / 10)  # a path may end where it began
        # No sum is more exact than the logits. A miss that many parts leave is put down to their rounding sooner.
        rounding = max(1e-5, torch.finfo(inputs.engine.classifier.dtype).eps) * max(1, np.abs(logits).max())
        allowed = self.tolerance * size + rounding * len(parts)
        if miss <= allowed:
            return []
        rough = [stretch for stretch, gap in zip(parts, gaps, strict=True) if abs(gap) > allowed / len(parts)]
        if len(parts) >= MOST_PARTS * len(paths) or any(part.end - part.start <= SHORTEST_PART for part in rough):
            raise InapplicableError(
                f"The gradients of {inputs.names[row]} miss the logit's change of {size:.3g} by {miss:.3g} after "
                f"{len(parts) * self.steps:,} steps. The logit may jump on the path, as in a mixture of experts. Raise "
                "method.steps, choose another method.baseline, or use a method that takes no path."
            )
        return rough


class SequentialIG(IntegratedGradients):
    """Enguehard (2023): each token takes the path alone, while the others stay in place."""

    is_complete = False

    def moving(self, content: Tensor) -> list[int]:
        return content.nonzero()[:, 0].tolist()
