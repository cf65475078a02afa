"""Neighbours: whether one concept gathers a text with the texts that are closest to it in meaning.

A text's *neighbours* are the m texts of its predicted class with the closest sentence embeddings. No method affects m:
it is the size at which texts are most often each other's neighbours, beyond chance. A concept's *set* is its m + 1
strongest texts. A set that holds a text *gains* the share of the text's neighbours that it holds, minus its share of
the rest of the class. The metric is the mean over texts of the largest gain, or of 0 if none is positive.

Texts that tie at a set's edge share its remaining places, so nothing is random: the classes as concepts score exactly
0, and a copy of a concept adds exactly nothing.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from benchmark.evaluator.bootstrap import Values
from benchmark.kinds.concepts.coherence import Embeddings

Rows = Int[np.ndarray, "text"]
Near = Bool[np.ndarray, "text text"]  # a row marks one text's neighbours
Memberships = Float[np.ndarray, "text concept"]  # 1 inside a concept's set, 0 outside, and a share at its edge

MOST_TEXTS = 5000  # of more test texts, a fixed random sample is scored, which bounds time and memory
BLOCK = 256  # texts at a time
ROUNDING = 1e-12


@dataclass(frozen=True)
class Neighbourhoods:
    """Each text's neighbours, which all methods share.

    Attributes:
        rows: The test rows that are scored.
        size: The number of neighbours of each text.
        classes: Each class's places in `rows`, and their neighbours. A class that is no larger than a set is left out,
            and its texts score 0.
    """

    rows: Rows
    size: int
    classes: list[tuple[Rows, Near]]


def find_neighbourhoods(predicted: Int[np.ndarray, "example"], embeddings: Embeddings) -> Neighbourhoods:
    """Choose the number of neighbours, and find those of each text within its predicted class."""
    rows = np.sort(np.random.default_rng(0).permutation(len(predicted))[:MOST_TEXTS])
    ranked, mutual = [], np.zeros(len(rows))
    for label in np.unique(predicted[rows]):
        members = np.flatnonzero(predicted[rows] == label)
        ranks = _ranks(embeddings[rows[members]])
        sizes = np.arange(1, len(members))
        # Two texts are each other's neighbours at every size above the larger of their ranks.
        pairs = np.bincount(np.maximum(ranks, ranks.T).ravel()).cumsum()[: len(sizes)]
        mutual[: len(sizes)] += pairs / sizes - len(members) * sizes / max(len(sizes), 1)
        ranked.append((members, ranks))
    size = int(mutual.argmax()) + 1
    classes = [(members, ranks < size) for members, ranks in ranked if len(members) > size + 1]
    return Neighbourhoods(rows, size, classes)


def _ranks(embeddings: Embeddings) -> Int[np.ndarray, "text text"]:
    """Return, in each text's row, the rank of every text by closeness to it: 0 for the closest, and itself last."""
    texts = np.arange(len(embeddings))
    ranks = np.empty((len(texts), len(texts)), dtype=np.int16)
    for block in np.split(texts, texts[BLOCK::BLOCK]):
        distances = -embeddings[block] @ embeddings.T
        distances[np.arange(len(block)), block] = np.inf
        ranks[block[:, None], distances.argsort(axis=1, kind="stable")] = texts
    return ranks


def text_values(strengths: Float[np.ndarray, "example concept"], neighbourhoods: Neighbourhoods) -> Values:
    """Return a value for each test text, whose mean is the metric. A text that is not scored gets NaN."""
    sets = _sets(strengths[neighbourhoods.rows], neighbourhoods.size + 1)
    values = np.full(len(strengths), np.nan)
    values[neighbourhoods.rows] = 0
    for members, near in neighbourhoods.classes:
        values[neighbourhoods.rows[members]] = _class_values(sets[members], near, neighbourhoods.size)
    return values


def _sets(strengths: Float[np.ndarray, "text concept"], places: int) -> Memberships:
    """Give each concept's `places` to its strongest texts. Those that tie for the last places share them equally."""
    edge = np.sort(strengths, axis=0)[-places].copy()
    above, tied = strengths > edge, strengths == edge
    return np.where(tied, (places - above.sum(axis=0)) / tied.sum(axis=0), above)


def _class_values(sets: Memberships, near: Near, size: int) -> Float[np.ndarray, "text"]:
    """Return each text's largest gain, plus what it adds to other texts' gains as their neighbour.

    The second part is taken about the class's mean, so it sums to 0. It only makes a resample of the texts vary as it
    would if the neighbours were drawn too.
    """
    shifted = sets - sets[0]  # it cancels in a gain, and leaves no rounding where a whole class ties
    total = shifted.sum(axis=0)
    own, as_neighbour = np.zeros((2, len(sets)))
    for start in range(0, len(sets), BLOCK):
        block = slice(start, start + BLOCK)
        chance = (total - shifted[block]) / (len(sets) - 1)
        gains = sets[block] * (near[block] @ shifted / size - chance)
        texts, best = np.arange(len(gains)), gains.argmax(axis=1)
        held = sets[block][texts, best] * (gains[texts, best] > ROUNDING)
        pairs = near[block] * held[:, None] * (shifted[:, best].T - chance[texts, best, None]) / size
        own[block] = pairs.sum(axis=1)
        as_neighbour += pairs.sum(axis=0)
    return own + as_neighbour - near.sum(axis=0) * own.mean() / size
