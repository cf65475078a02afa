"""Our size-fair metrics. Each concept is judged on its top twentieth of the texts, so small sets gain nothing."""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from benchmark.evaluator.bootstrap import Draws, Weights, ratio
from benchmark.kinds.concepts.coherence import Sets
from benchmark.kinds.concepts.embeddings import Embeddings
from benchmark.kinds.concepts.fidelity import Probabilities, probabilities, total_variation
from benchmark.models.activations import Activations, Indices

Directions = Float[Tensor, "direction hidden"]
TOP_SHARE = 20
NULL_DIRECTIONS = 16
DRAWS_PER_BLOCK, ENTRIES_PER_BLOCK = 100, 2**23


def top_sets(strengths: Float[np.ndarray, "example concept"], share: int = TOP_SHARE) -> Sets:
    """Return each concept's ⌊N/share⌋ strongest texts. Ties fall at random, differently for each concept."""
    ties = np.random.default_rng(0).random(strengths.shape)
    sets = np.zeros(strengths.shape, dtype=bool)
    np.put_along_axis(sets, np.lexsort((ties, -strengths), axis=0)[: len(strengths) // share], True, axis=0)
    return sets


def indicators(values: np.ndarray) -> Sets:
    return values[:, None] == np.unique(values)


def detail(sets: Sets, predicted: Int[np.ndarray, "example"], meanings: Embeddings, weights: Weights) -> Draws:
    """Return the adjusted R² of the meanings on the sets, with the predicted classes' means removed from both."""
    classes = indicators(predicted)
    columns = sets.shape[1] + classes.shape[1]
    blocks = _blocks(weights, columns * (columns + meanings.shape[1]))
    return np.concatenate([_detail(sets, classes, meanings, block) for block in blocks])


def _detail(sets: Sets, classes: Sets, meanings: Embeddings, weights: Weights) -> Draws:
    # A regression on the classes and the sets, against one on the classes alone, leaves the same residuals.
    design, count = np.hstack([classes, sets]), classes.shape[1]
    gram = np.stack([weights[:, members] @ design[members] for members in design.T], axis=1)
    moments = np.stack([weights[:, members] @ meanings[members] for members in design.T], axis=1)
    by_classes, predicted_classes = _explained(gram[:, :count, :count], moments[:, :count])
    by_both, rank = _explained(gram, moments)
    total = weights @ np.square(meanings).sum(axis=1)
    within = np.where(total - by_classes > 1e-9 * total, total - by_classes, 0)
    return 1 - ratio(total - by_both, within) * ratio(len(sets) - predicted_classes, len(sets) - rank)


def _explained(
    gram: Float[np.ndarray, "draw column column"], moments: Float[np.ndarray, "draw column channel"]
) -> tuple[Draws, Draws]:
    """Return the sum of squares that least squares explains, and the rank of the design."""
    values, vectors = np.linalg.eigh(gram)
    independent = values > 1e-8
    along = np.square(vectors.transpose(0, 2, 1) @ moments).sum(axis=2)
    return (along / np.where(independent, values, np.inf)).sum(axis=1), independent.sum(axis=1)


def null_directions(train: Float[Tensor, "example hidden"]) -> Directions:
    """Return random directions shaped like the data. Isotropic ones have no effect, and would be no bar."""
    mix = torch.randn(NULL_DIRECTIONS, len(train), generator=torch.Generator().manual_seed(0)).to(train)
    return F.normalize((mix - mix.mean(dim=1, keepdim=True)) @ train, dim=1)


def erasure(
    data: Activations,
    unchanged: Probabilities,
    mean: Float[Tensor, "hidden"],
    sets: Sets,
    directions: Directions,
    nulls: Directions,
) -> Float[np.ndarray, "example concept"]:
    """Return, for the texts of each set, the effect of erasing its direction less the mean effect of the nulls."""

    def effect(rows: Indices, basis: Directions, picked: Indices) -> Float[Tensor, "batch"]:
        def erased(chunk: slice) -> Tensor:
            hidden, direction = data.hidden[rows[chunk]], basis[picked[chunk]]
            return hidden - torch.linalg.vecdot(hidden - mean, direction)[:, None] * direction

        return total_variation(probabilities(data, rows, erased), unchanged[rows])

    rows, concepts = torch.from_numpy(sets).to(mean.device).nonzero(as_tuple=True)
    texts, text_of_pair = rows.unique(return_inverse=True)
    by_chance = torch.stack([effect(texts, nulls, torch.full_like(texts, null)) for null in range(len(nulls))])
    effects = np.zeros(sets.shape)
    effects[sets] = (effect(rows, directions, concepts) - by_chance.mean(dim=0)[text_of_pair]).cpu().numpy()
    return effects


def recovery(sets: Sets, groups: Sets, weights: Weights, known: np.ndarray | slice = slice(None)) -> Draws:
    """Return the mean F1 of the true groups under their best one-to-one matching with the sets, on the known rows."""
    matched = []
    for whole in _blocks(weights, sets.shape[1] * groups.shape[1]):
        block = whole[:, known]
        sizes = (block @ sets)[:, :, None] + (block @ groups)[:, None, :]
        scores = np.nan_to_num(ratio(2 * _overlaps(sets, groups, block), sizes))
        matched += [draw[linear_sum_assignment(draw, maximize=True)].sum() for draw in scores]
    return np.array(matched) / groups.shape[1]


def distraction(sets: Sets, places: Sets, weights: Weights) -> Draws:
    """Return the share of sets in which one place has at least half of the texts."""
    overlaps = _overlaps(sets, places, weights)
    return (ratio(overlaps.max(axis=2), overlaps.sum(axis=2)) >= 0.5).mean(axis=1)


def _overlaps(sets: Sets, groups: Sets, weights: Weights) -> Float[np.ndarray, "draw set group"]:
    return np.stack([weights[:, members] @ sets[members] for members in groups.T], axis=2)


def _blocks(weights: Weights, entries_per_draw: int) -> Iterator[Weights]:
    draws = max(1, min(DRAWS_PER_BLOCK, ENTRIES_PER_BLOCK // entries_per_draw))
    return (weights[start : start + draws] for start in range(0, len(weights), draws))
