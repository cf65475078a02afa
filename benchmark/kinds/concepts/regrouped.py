"""SentenceSim in linear time, for test sets too large to visit every pair. `coherence` has the plain form."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, groupby

import numpy as np
from jaxtyping import Float, Int

from benchmark.evaluator.bootstrap import Weights, ratio
from benchmark.kinds.concepts.coherence import ROWS_PER_BLOCK, TOP_CONCEPTS, Sets
from benchmark.kinds.concepts.embeddings import Embeddings

MOST_PAIRED = 4000  # test texts; with more, the pairs take longer than all other metrics together
APPROXIMATE = f"above {MOST_PAIRED:,} texts the value is exact, and its resamples are a linear approximation"
Groups = Int[np.ndarray, "group member"]
Columns = Float[np.ndarray, "example column"]
ByShared = Float[np.ndarray, "shared example column"]


def sentence_similarity(top: Sets, meanings: Embeddings, weights: Weights) -> dict[int, tuple[np.ndarray, int]]:
    """As the plain form. A resample moves the value by each text's influence, as a text and as others' partner."""
    groups = {size: list(_sharing(top, size)) for size in range(1, TOP_CONCEPTS + 1)}
    sums, partners = (total[..., 0] for total in _over_partners(groups, meanings, np.ones((len(top), 1))))
    shares = np.where(partners > 0, 1 / partners.clip(min=1), 0)
    means, texts = sums * shares, (partners > 0).sum(axis=1)
    values = ratio(means.sum(axis=1), texts)
    cosines, counts = _over_partners(groups, meanings, np.concatenate([shares, shares * means]).T)
    found = {}
    for at, value in enumerate(values):
        influence = (partners[at] > 0) * (means[at] - value) + cosines[at, :, at] - counts[at, :, len(values) + at]
        found[at + 1] = value + (weights @ influence - influence.sum()) / max(1, texts[at]), int(texts[at])
    return found


def _over_partners(groups: dict[int, list[Groups]], meanings: Embeddings, terms: Columns) -> tuple[ByShared, ByShared]:
    """Sum `terms` over the texts that share exactly k concepts with each text: times their cosine with it, and plain.

    With A_t the sum over those that share a subset of size t, inclusion and exclusion give Σ (−1)^(t−k) C(t, k) A_t.
    """
    totals = np.zeros((2, TOP_CONCEPTS - 1, *terms.shape))
    for size, stacks in groups.items():
        of_size = np.zeros((2, *terms.shape))
        for members in stacks:
            vectors, own = meanings[members].astype(np.float64), terms[members]
            with_itself = np.einsum("gmd,gmd->gm", vectors, vectors)[..., None] * own
            np.add.at(of_size[0], members, vectors @ (vectors.mT @ own) - with_itself)
            np.add.at(of_size[1], members, own.sum(axis=1, keepdims=True) - own)
        for k in range(1, TOP_CONCEPTS):
            totals[:, k - 1] += (-1) ** (size + k) * math.comb(size, k) * of_size
    return totals[0], totals[1]


def _sharing(top: Sets, size: int) -> Iterator[Groups]:
    """Yield, for each subset of this many concepts, the two or more texts that have it. Equal groups come stacked."""
    texts: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
    for row, concepts in enumerate(top):
        for subset in combinations(np.flatnonzero(concepts).tolist(), size):
            texts[subset].append(row)
    for count, equal in groupby(sorted(texts.values(), key=len), key=len):
        if count > 1:
            stacked, step = np.array(list(equal)), max(1, ROWS_PER_BLOCK // count)
            yield from (stacked[start : start + step] for start in range(0, len(stacked), step))
