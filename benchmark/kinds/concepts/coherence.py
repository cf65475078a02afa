"""Whether texts that share concepts mean similar things: ConceptSim and SentenceSim.

Both are means over pairs. In a resample, two copies of one text are no pair: their cosine of 1 would lift
every resample above the value.
"""

import numpy as np
import torch
from jaxtyping import Bool, Float

from benchmark.evaluator.bootstrap import Weights, ratio
from benchmark.kinds.concepts.embeddings import Embeddings

Sets = Bool[np.ndarray, "example set"]
TOP_CONCEPTS = 5
ROWS_PER_BLOCK, ENTRIES_PER_BLOCK = 512, 2**21


def upper_group(values: Float[np.ndarray, "example"]) -> Bool[np.ndarray, "example"]:
    """Split values into the two groups with the least squared error (Jenks), and return the upper one."""
    ordered = np.sort(values.astype(np.float64))
    if ordered[0] == ordered[-1]:
        return np.zeros(len(values), dtype=bool)
    below = np.arange(1, len(values))
    gain = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * (len(values) - below))
    return values > ordered[np.where(ordered[:-1] < ordered[1:], gain, -1).argmax()]


def pair_similarity(
    sets: Sets, meanings: Embeddings, weights: Weights
) -> tuple[Float[np.ndarray, "draw set"], Float[np.ndarray, "draw set"]]:
    """Return the summed cosine of each set's ordered pairs, and their number."""
    sums, pairs = np.zeros((2, len(weights), sets.shape[1]))
    for index, members in enumerate(sets.T):
        lengths, step = np.square(vectors := meanings[members]).sum(axis=1), max(1, ENTRIES_PER_BLOCK // len(members))
        for draws in (slice(start, start + step) for start in range(0, len(weights), step)):
            squares = (counts := weights[draws][:, members]) ** 2
            sums[draws, index] = np.square(counts @ vectors).sum(axis=1) - squares @ lengths
            pairs[draws, index] = counts.sum(axis=1) ** 2 - squares.sum(axis=1)
    return np.where(pairs > 0, sums, 0), pairs


def pooled_similarity(sets: Sets, meanings: Embeddings, weights: Weights) -> Float[np.ndarray, "draw"]:
    sums, pairs = pair_similarity(sets, meanings, weights)
    return ratio(sums.sum(axis=1), pairs.sum(axis=1))


def top_concepts(codes: Float[np.ndarray, "example concept"]) -> Sets:
    """Return the non-zero ones among each text's largest activations."""
    top = np.zeros(codes.shape, dtype=bool)
    np.put_along_axis(top, np.argsort(-codes, axis=1, kind="stable")[:, :TOP_CONCEPTS], True, axis=1)
    return top & (codes != 0)


def sentence_similarity(
    top: Sets, meanings: Embeddings, weights: Weights, device: torch.device
) -> dict[int, tuple[Float[np.ndarray, "draw"], int]]:
    """Return SentenceSim(k) for k = 1..4, each with the number of texts that have a partner."""
    concepts, vectors, counts = (
        torch.as_tensor(x, dtype=torch.float32, device=device) for x in (top, meanings, weights)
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
            is_pair, drawn = is_pair[left][:, right].float(), counts[:, right]
            partners = drawn @ is_pair.T
            means = drawn @ (is_pair * cosines[left][:, right]).T / partners.clamp(min=1)
            counted = (counts[:, rows[left]] * (partners > 0)).double()
            totals[k - 1] += (counted * means).sum(dim=1)
            texts[k - 1] += counted.sum(dim=1)
    draws = ratio(totals.cpu().numpy(), texts.cpu().numpy())
    return {k: (draws[k - 1], int(texts[k - 1, 0])) for k in range(1, TOP_CONCEPTS)}
