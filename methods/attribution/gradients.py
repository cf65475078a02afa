"""Saliency, input × gradient and integrated gradients, and the batched sums of gradients that they share.

All differentiate the target logit by E, the states that enter the first block.
"""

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
from benchmark.models.tokens import Tokenized, path_start_id
from benchmark.runtime.batching import Rows
from benchmark.tasks.classification.task import ClassificationTask

ALL_TOKENS = -1
TEXTS_PER_ROUND = 128  # their points are sorted and packed together
# If an integral still misses the logit's change with so many segments, or so short a one, the logit jumps on the way.
MOST_SEGMENTS = 64
SHORTEST_SEGMENT = 2**-16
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


class Segment(NamedTuple):
    """A part of the straight path from the baseline, at 0, to the text of a row, at 1."""

    row: int
    token: int
    """The one position that moves, or `ALL_TOKENS`."""
    start: float = 0.0
    end: float = 1.0

    @property
    def positions(self) -> slice:
        return slice(None) if self.token == ALL_TOKENS else slice(self.token, self.token + 1)

    def halves(self) -> tuple["Segment", "Segment"]:
        middle = (self.start + self.end) / 2
        return self._replace(end=middle), self._replace(start=middle)

    def at(self, nodes: Sequence[tuple[float, float]]) -> Path:
        """Return the points at which a quadrature rule takes gradients. A node is a place from 0 to 1, and a weight."""
        width = self.end - self.start
        points = [Point(self.start + width * place, width * weight, self.token) for place, weight in nodes]
        return Path(self.row, points, self.positions)


class Integral(NamedTuple):
    """What `integrate` returns for one path."""

    terms: Terms
    """The sums at the path's positions. Under `reduction="sum"` only one channel is left."""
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
    engine = inputs.engine
    classifier = engine.classifier
    classifier.require(["gradients"])  # before the batches are planned for fast paths that this may switch off
    classes = F.one_hot(targets, len(classifier.config.class_names)).float()
    if relative:
        classes = classes - classes.mean(dim=1, keepdim=True)
    constant = shared_prefix_length(inputs.texts) if isinstance(times, int) else 0  # no path moves the prompt
    lengths = inputs.texts.lengths
    # The points of all paths are batched together, so each must know its path and its text's row.
    points = [point for path in paths for point in path.points]
    sizes = [len(path.points) for path in paths]
    path_of = np.repeat(np.arange(len(paths)), sizes)
    row_of = np.repeat([path.row for path in paths], sizes)
    totals = [torch.zeros(lengths[path.row], 1)[path.positions] for path in paths]
    outputs = torch.zeros(len(points))

    def process(chosen: Rows) -> None:
        rows = row_of[chosen]
        share, weight, token = torch.tensor([points[at] for at in chosen], device=classifier.device).T[..., None]
        batch = inputs.texts.batch(rows, classifier.device)
        with torch.no_grad():
            states = factor = classifier.first_states(batch)
            if isinstance(times, int):
                is_chosen = torch.arange(batch.ids.shape[1], device=classifier.device) == token
                moving = batch.content & (is_chosen | (token == ALL_TOKENS))
                start = classifier.first_states(batch._replace(ids=batch.ids.masked_fill(moving, times)))
                factor = (states - start) * moving[..., None]
                states = states - (1 - share[..., None]) * factor
        with torch.enable_grad():
            leaf = states.detach().requires_grad_()
            with rules():
                logits = classifier.from_first_states(leaf, batch.mask)
            logits = inputs.contrasted(inputs.read_out(logits, rows), targets[rows])
            explained = (logits * classes[rows].to(logits)).sum(dim=1)
            (terms,) = torch.autograd.grad(explained.sum(), leaf)
        terms = terms * weight[..., None] * (1 if times == "one" else factor)
        terms = (terms.sum(dim=2, keepdim=True) if reduction == "sum" else terms).cpu()
        inputs.require_finite(terms, rows, "gradients")
        outputs[chosen] = explained.detach().float().cpu()
        for at, row, term in zip(path_of[chosen], rows, terms, strict=True):
            totals[at] = totals[at] + term[: lengths[row]][paths[at].positions]
        engine.forward_passes += len(chosen)
        engine.backward_passes += len(chosen)

    engine.in_batches([inputs.texts.ids[row] for row in row_of], process, constant=constant)
    return list(map(Integral, totals, outputs.split(sizes)))


def shared_prefix_length(texts: Tokenized) -> int:
    """Return how many tokens precede the content, and are the same, in all texts."""
    length = min((int(content.int().argmax()) for content in texts.content), default=0)
    if not length:
        return 0
    starts = torch.stack([ids[:length] for ids in texts.ids])
    return int((starts == starts[0]).all(dim=0).cumprod(dim=0).sum())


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
    """Return each text's token scores: Σ weight · gradient ⊙ factor over its points, reduced over the hidden axis.

    The gradient is that of the target's logit by E, the states that enter the first block. The defaults give input ×
    gradient.

    Args:
        inputs: The tokenised texts, with the model.
        targets: The id of the class to explain, for each text.
        points: Given a text's mask of content tokens, returns the places between the baseline and the text at which
            gradients are taken, each with its weight. By default that is the text alone.
        times: The factor. `one` is 1, `input` is E, and a baseline's token id is E minus the baseline's states.
        reduction: `sum`, `l1` or `l2`.
        relative: Whether to explain the target's logit minus the mean logit.
        rules: Returns a context in which each forward pass runs, and which may change its derivatives.
    """
    scores = []
    for rows in in_rounds(inputs):
        paths = [Path(row, points(inputs.texts.content[row]), slice(None)) for row in rows]
        integrals = integrate(inputs, targets, paths, times=times, reduction=reduction, relative=relative, rules=rules)
        scores += [reduced(integral.terms, reduction) for integral in integrals]
    return scores


def reduced(terms: Terms, reduction: str) -> Float[Tensor, "token"]:
    """Return one score for each token: the sum, which `integrate` has taken already, or the `l1` or `l2` norm."""
    return terms[:, 0] if reduction == "sum" else terms.norm(1 if reduction == "l1" else 2, dim=1)


def in_rounds(inputs: Inputs) -> Iterator[range]:
    """Yield the rows, a few at a time, and show the progress."""
    with inputs.progress() as advance:
        for start in range(0, len(inputs), TEXTS_PER_ROUND):
            rows = range(start, min(start + TEXTS_PER_ROUND, len(inputs)))
            yield rows
            advance(len(rows))


class Saliency(TokenMethod):
    """Simonyan et al. (2014): a token's score is ‖∂ logit / ∂ e‖, the length of the gradient at its state e.

    We take e where it enters the first block, so it includes the position.
    """

    settings: SaliencySettings
    uses_seed = False
    is_by_text = True

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        return TokenScores(gradient_scores(inputs, targets, times="one", reduction=self.settings.reduction))


class InputXGradient(TokenMethod):
    """Shrikumar et al. (2016): a token's score is ⟨e, ∂ logit / ∂ e⟩, for its state e as it enters the first block."""

    settings: GradientSettings
    uses_seed = False
    is_by_text = True

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        return TokenScores(gradient_scores(inputs, targets, reduction=self.settings.reduction))


class IntegratedGradients(TokenMethod):
    """Sundararajan et al. (2017): the gradient, integrated on the straight path from a baseline B to the states E.

        scores = (E − B) ⊙ ∫₀¹ ∇ logit(B + α (E − B)) dα

    We use Gauss-Legendre quadrature, and special and prompt tokens stay as they are. The integral over any segment of a
    path must equal the logit's change on it. Text by text, the segments that miss it are halved and integrated again,
    until the paths' misses together are within `tolerance`.
    """

    settings: PathIntegralSettings
    uses_seed = False
    is_by_text = True
    tokens_per_part = 256

    def __init__(self, seed: int = 0, **settings: Any) -> None:
        super().__init__(seed, **settings)
        places, weights = np.polynomial.legendre.leggauss(self.settings.steps)
        self.nodes = list(zip(((places + 1) / 2).tolist(), (weights / 2).tolist(), strict=True))
        if self.settings.tolerance is not None:  # the two ends have no weight, and give the logit's change
            self.nodes = [(0.0, 0.0), *self.nodes, (1.0, 0.0)]

    def check_task(self, task: ClassificationTask) -> None:
        path_start_id(task.tokenizer, self.settings.baseline, causal=task.shape.causal)

    def moved_tokens(self, content: Tensor) -> list[int]:
        """Return the position that each of a text's paths moves, given the mask of its `content` tokens."""
        return [ALL_TOKENS]

    @property
    def is_complete(self) -> bool:
        """Whether a text's scores add up to the logit's change from the baseline."""
        return self.settings.reduction == "sum"

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        baseline = inputs.engine.path_start(self.settings.baseline)
        scores = [text for rows in in_rounds(inputs) for text in self._scores(inputs, targets, rows, baseline)]
        return TokenScores(scores, "change" if self.is_complete else None, baseline, along_path=True)

    def _scores(self, inputs: Inputs, targets: Indices, rows: range, baseline: int) -> Iterator[Float[Tensor, "token"]]:
        """Yield each row's scores, after halving segments until every integral is within the tolerance."""
        segments: dict[int, dict[Segment, Integral]] = {row: {} for row in rows}
        pending = [Segment(row, token) for row in rows for token in self.moved_tokens(inputs.texts.content[row])]
        while pending:
            paths = [segment.at(self.nodes) for segment in pending]
            integrals = integrate(inputs, targets, paths, times=baseline, reduction=self.settings.reduction)
            for segment, integral in zip(pending, integrals, strict=True):
                segments[segment.row][segment] = integral
            unfinished_rows = dict.fromkeys(segment.row for segment in pending)
            rough = [
                segment for row in unfinished_rows for segment in self._segments_to_halve(segments[row], inputs, row)
            ]
            for segment in rough:
                del segments[segment.row][segment]
            pending = [half for segment in rough for half in segment.halves()]
        for row, integrals_of_text in segments.items():
            channels = max((integral.terms.shape[1] for integral in integrals_of_text.values()), default=1)
            terms = torch.zeros(len(inputs.texts.ids[row]), channels)
            for segment, integral in integrals_of_text.items():
                terms[segment.positions] += integral.terms
            yield reduced(terms, self.settings.reduction)

    def _segments_to_halve(self, segments: dict[Segment, Integral], inputs: Inputs, row: int) -> list[Segment]:
        """Return the segments of one text's paths that must be halved, which are none once it is within tolerance."""
        if self.settings.tolerance is None:
            return []
        logits = torch.stack([integral.logits for integral in segments.values()]).double().numpy()
        changes = logits[:, -1] - logits[:, 0]
        gaps = changes - [integral.terms.sum().item() for integral in segments.values()]
        paths, path_of = np.unique([segment.token for segment in segments], return_inverse=True)
        miss = np.abs(np.bincount(path_of, gaps)).sum()  # within a path, the rounding of the inner ends cancels
        size = max(np.abs(np.bincount(path_of, changes)).sum(), np.ptp(logits) / 10)  # a path may end where it began
        # No integral is more exact than the logits, so each segment is allowed their rounding error.
        rounding = max(1e-5, torch.finfo(inputs.engine.classifier.dtype).eps) * max(1, np.abs(logits).max())
        allowed = self.settings.tolerance * size + rounding * len(segments)
        if miss <= allowed:
            return []
        rough = [segment for segment, gap in zip(segments, gaps, strict=True) if abs(gap) > allowed / len(segments)]
        is_too_short = any(segment.end - segment.start <= SHORTEST_SEGMENT for segment in rough)
        if is_too_short or len(segments) >= MOST_SEGMENTS * len(paths):
            raise InapplicableError(
                f"The gradients of {inputs.names[row]} miss the logit's change of {size:.3g} by {miss:.3g} after "
                f"{len(segments) * self.settings.steps:,} steps. The logit may jump on the path, as in a mixture of "
                "experts. Raise method.steps, choose another method.baseline, or use a method that takes no path."
            )
        return rough


class SequentialIG(IntegratedGradients):
    """Enguehard (2023): integrated gradients in which each token takes the path alone, and the others stay in place."""

    uses_seed = False
    is_complete = False

    def moved_tokens(self, content: Tensor) -> list[int]:
        return content.nonzero()[:, 0].tolist()
