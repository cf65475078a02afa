"""ConceptSim and SentenceSim, which measure whether texts that share concepts mean similar things.

Both are mean cosines of sentence embeddings over pairs of texts. In a resample, two copies of one text are no pair:
their cosine of 1 would lift every resample above the value.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, groupby
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float, Int

from benchmark.evaluator.bootstrap import Draws, Weights, ratio, split_draws

if TYPE_CHECKING:
    import torch

Embeddings = Float[np.ndarray, "example channel"]  # unit sentence embeddings
Sets = Bool[np.ndarray, "example set"]  # a column marks the texts of one concept, or of another group
Groups = Int[np.ndarray, "group member"]
Columns = Float[np.ndarray, "example column"]
ByShared = Float[np.ndarray, "shared example column"]
SentenceSim = dict[int, tuple[Draws, int]]  # for each k: its draws, and the number of texts that have a partner

TOP_CONCEPTS = 5
ROWS_PER_BLOCK = 512
ENTRIES_PER_BLOCK = 2**21
MOST_PAIRED = 4000  # test texts; with more, visiting every pair takes longer than all other metrics together


def upper_group(values: Float[np.ndarray, "example"]) -> Bool[np.ndarray, "example"]:
    """Split values into the two groups with the least squared error (Jenks), and return the upper one."""
    ordered = np.sort(values.astype(np.float64))
    if ordered[0] == ordered[-1]:
        return np.zeros(len(values), dtype=bool)
    below = np.arange(1, len(values))
    gain = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * (len(values) - below))
    return values > ordered[np.where(ordered[:-1] < ordered[1:], gain, -1).argmax()]


def pair_similarity(
    sets: Sets, embeddings: Embeddings, weights: Weights
) -> tuple[Float[np.ndarray, "draw set"], Float[np.ndarray, "draw set"]]:
    """Return, for each draw and set, the summed cosine of its ordered pairs of texts, and the number of those."""
    sums, pairs = np.zeros((2, len(weights), sets.shape[1]))
    for index, members in enumerate(sets.T):
        vectors = embeddings[members]
        lengths = np.square(vectors).sum(axis=1)
        done = 0
        for block in split_draws(weights, max(1, ENTRIES_PER_BLOCK // len(members))):
            draws = slice(done, done + len(block))
            counts = block[:, members]
            squares = counts**2  # the pairs of a text with itself or with a copy of it
            sums[draws, index] = np.square(counts @ vectors).sum(axis=1) - squares @ lengths
            pairs[draws, index] = counts.sum(axis=1) ** 2 - squares.sum(axis=1)
            done += len(block)
    return np.where(pairs > 0, sums, 0), pairs


def pooled_similarity(sets: Sets, embeddings: Embeddings, weights: Weights) -> Draws:
    """Return the mean cosine over the pairs of all sets together, which is ConceptSim, in each draw."""
    sums, pairs = pair_similarity(sets, embeddings, weights)
    return ratio(sums.sum(axis=1), pairs.sum(axis=1))


def top_concepts(codes: Float[np.ndarray, "example concept"]) -> Sets:
    """Mark the non-zero ones among each text's five largest activations."""
    top = np.zeros(codes.shape, dtype=bool)
    np.put_along_axis(top, np.argsort(-codes, axis=1, kind="stable")[:, :TOP_CONCEPTS], True, axis=1)
    return top & (codes != 0)


def sentence_similarity(top: Sets, embeddings: Embeddings, weights: Weights, device: torch.device) -> SentenceSim:
    """Return SentenceSim(k) for k = 1..4 by visiting every pair. `top` marks each text's top concepts.

    A text's partners are the texts that share exactly k of those.
    """
    import torch  # not at the top, since a report of finished cells needs `upper_group`

    concepts, vectors, counts = (
        torch.as_tensor(x, dtype=torch.float32, device=device) for x in (top, embeddings, weights)
    )
    totals, texts = torch.zeros(2, TOP_CONCEPTS - 1, len(weights), dtype=torch.float64, device=device)
    # Texts with the same concepts go together, so that a block needs only the partners of a few patterns.
    order = torch.from_numpy(np.lexsort(top.T)).to(device)
    for rows in order.split(ROWS_PER_BLOCK):
        shared, cosines = concepts[rows] @ concepts.T, vectors[rows] @ vectors.T
        shared[torch.arange(len(rows), device=device), rows] = 0
        for k in range(1, TOP_CONCEPTS):
            is_pair = shared == k
            left, right = is_pair.any(dim=1), is_pair.any(dim=0)
            is_pair = is_pair[left][:, right].float()
            drawn = counts[:, right]
            partners = drawn @ is_pair.T
            means = drawn @ (is_pair * cosines[left][:, right]).T / partners.clamp(min=1)
            counted = (counts[:, rows[left]] * (partners > 0)).double()
            totals[k - 1] += (counted * means).sum(dim=1)
            texts[k - 1] += counted.sum(dim=1)
    draws = ratio(totals.cpu().numpy(), texts.cpu().numpy())
    return {k: (draws[k - 1], int(texts[k - 1, 0])) for k in range(1, TOP_CONCEPTS)}


def linear_sentence_similarity(top: Sets, embeddings: Embeddings, weights: Weights) -> SentenceSim:
    """Return the values of `sentence_similarity` in time linear in the texts, with approximate resamples.

    A resample moves the value by each text's influence, both as a text and as the partner of others.
    """
    groups = {size: list(_groups_sharing(top, size)) for size in range(1, TOP_CONCEPTS + 1)}
    sums, partners = (total[..., 0] for total in _sum_over_partners(groups, embeddings, np.ones((len(top), 1))))
    shares = np.where(partners > 0, 1 / partners.clip(min=1), 0)
    means = sums * shares
    texts = (partners > 0).sum(axis=1)
    values = ratio(means.sum(axis=1), texts)
    cosines, counts = _sum_over_partners(groups, embeddings, np.concatenate([shares, shares * means]).T)
    by_shared = {}
    for at, value in enumerate(values):
        influence = (partners[at] > 0) * (means[at] - value) + cosines[at, :, at] - counts[at, :, len(values) + at]
        by_shared[at + 1] = value + (weights @ influence - influence.sum()) / max(1, texts[at]), int(texts[at])
    return by_shared


def _sum_over_partners(
    groups: dict[int, list[Groups]], embeddings: Embeddings, terms: Columns
) -> tuple[ByShared, ByShared]:
    """Sum `terms` over the texts that share exactly k concepts with each text: weighted by cosine, and unweighted.

    With A_t the sum over those that share a subset of size t, inclusion and exclusion give Σ (−1)^(t−k) C(t, k) A_t.
    """
    totals = np.zeros((2, TOP_CONCEPTS - 1, *terms.shape))
    for size, stacks in groups.items():
        of_size = np.zeros((2, *terms.shape))
        for members in stacks:
            vectors, own = embeddings[members].astype(np.float64), terms[members]
            with_itself = np.einsum("gmd,gmd->gm", vectors, vectors)[..., None] * own
            np.add.at(of_size[0], members, vectors @ (vectors.mT @ own) - with_itself)
            np.add.at(of_size[1], members, own.sum(axis=1, keepdims=True) - own)
        for k in range(1, TOP_CONCEPTS):
            totals[:, k - 1] += (-1) ** (size + k) * math.comb(size, k) * of_size
    return totals[0], totals[1]


def _groups_sharing(top: Sets, size: int) -> Iterator[Groups]:
    """Yield, for each subset of `size` concepts, the two or more texts that have it. Groups of one size are stacked."""
    texts: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
    for row, concepts in enumerate(top):
        for subset in combinations(np.flatnonzero(concepts).tolist(), size):
            texts[subset].append(row)
    for count, equal in groupby(sorted(texts.values(), key=len), key=len):
        if count > 1:
            stacked = np.array(list(equal))
            step = max(1, ROWS_PER_BLOCK // count)
            yield from (stacked[start : start + step] for start in range(0, len(stacked), step))
