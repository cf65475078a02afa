"""Our own metrics of concepts: Detail, Erasure, Recovery and Distraction.

Each judges a concept on its *top set*, the twentieth of the texts that it ranks highest. All top sets are equally
large, so a concept gains nothing by being rare.
"""

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from benchmark.evaluator.bootstrap import Draws, Weights, ratio, split_draws
from benchmark.kinds.concepts.coherence import Embeddings, Sets
from benchmark.kinds.concepts.fidelity import Probabilities, probabilities, total_variation
from benchmark.models.activations import Activations, Indices

Directions = Float[Tensor, "direction hidden"]
TOP_SHARE = 20  # a top set holds one in so many texts
NULL_DIRECTIONS = 16
DRAWS_PER_BLOCK = 100
ENTRIES_PER_BLOCK = 2**23


def top_sets(strengths: Float[np.ndarray, "example concept"], share: int = TOP_SHARE) -> Sets:
    """Mark each concept's ⌊N/share⌋ strongest texts. Ties fall at random, differently for each concept."""
    ties = np.random.default_rng(0).random(strengths.shape)
    sets = np.zeros(strengths.shape, dtype=bool)
    np.put_along_axis(sets, np.lexsort((ties, -strengths), axis=0)[: len(strengths) // share], True, axis=0)
    return sets


def indicators(values: np.ndarray) -> Sets:
    """Return one set for each distinct value: the examples that have it."""
    return values[:, None] == np.unique(values)


def detail(sets: Sets, predicted: Int[np.ndarray, "example"], embeddings: Embeddings, weights: Weights) -> Draws:
    """Return the adjusted R² of the embeddings on the sets, with the predicted classes' means removed from both."""
    classes = indicators(predicted)
    columns = sets.shape[1] + classes.shape[1]
    blocks = split_draws(weights, _draws_per_block(columns * (columns + embeddings.shape[1])))
    return np.concatenate([_adjusted_r2(sets, classes, embeddings, block) for block in blocks])


def _adjusted_r2(sets: Sets, classes: Sets, embeddings: Embeddings, weights: Weights) -> Draws:
    # A regression on the classes and the sets, against one on the classes alone, leaves the same residuals.
    design = np.hstack([classes, sets])
    count = classes.shape[1]
    gram = np.stack([weights[:, members] @ design[members] for members in design.T], axis=1)
    moments = np.stack([weights[:, members] @ embeddings[members] for members in design.T], axis=1)
    by_classes, predicted_classes = _least_squares(gram[:, :count, :count], moments[:, :count])
    by_both, rank = _least_squares(gram, moments)
    total = weights @ np.square(embeddings).sum(axis=1)
    within = np.where(total - by_classes > 1e-9 * total, total - by_classes, 0)
    return 1 - ratio(total - by_both, within) * ratio(len(sets) - predicted_classes, len(sets) - rank)


def _least_squares(
    gram: Float[np.ndarray, "draw column column"], moments: Float[np.ndarray, "draw column channel"]
) -> tuple[Draws, Draws]:
    """Return the sum of squares that least squares explains, and the rank of the design."""
    values, vectors = np.linalg.eigh(gram)
    independent = values > 1e-8
    along = np.square(vectors.transpose(0, 2, 1) @ moments).sum(axis=2)
    return (along / np.where(independent, values, np.inf)).sum(axis=1), independent.sum(axis=1)


def null_directions(train: Float[Tensor, "example hidden"]) -> Directions:
    """Return random unit directions with the data's covariance. Isotropic ones would have no effect to compare with."""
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
    """Return, for the texts of each set, the effect of erasing its direction minus the mean effect of the `nulls`.

    To erase is to project the direction out of a text's vector minus the training `mean`. The effect is the probability
    that moves from the `unchanged` ones. Texts outside a set get 0.
    """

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
    """Return the mean F1 of the true `groups` under their best one-to-one matching with the sets.

    Both cover only the examples whose group is `known`.
    """
    matched = []
    for whole in split_draws(weights, _draws_per_block(sets.shape[1] * groups.shape[1])):
        block = whole[:, known]
        sizes = (block @ sets)[:, :, None] + (block @ groups)[:, None, :]
        scores = np.nan_to_num(ratio(2 * _overlaps(sets, groups, block), sizes))
        matched += [draw[linear_sum_assignment(draw, maximize=True)].sum() for draw in scores]
    return np.array(matched) / groups.shape[1]


def distraction(sets: Sets, places: Sets, weights: Weights) -> Draws:
    """Return the share of sets in which one of the `places` has at least half of the texts."""
    overlaps = _overlaps(sets, places, weights)
    return (ratio(overlaps.max(axis=2), overlaps.sum(axis=2)) >= 0.5).mean(axis=1)


def _overlaps(sets: Sets, groups: Sets, weights: Weights) -> Float[np.ndarray, "draw set group"]:
    return np.stack([weights[:, members] @ sets[members] for members in groups.T], axis=2)


def _draws_per_block(entries_per_draw: int) -> int:
    return max(1, min(DRAWS_PER_BLOCK, ENTRIES_PER_BLOCK // entries_per_draw))
