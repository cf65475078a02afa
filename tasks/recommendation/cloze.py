"""BERT4Rec's training data: windows of the users' sequences, with items masked."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

from benchmark.runtime.batching import training_batches
from benchmark.tasks.recommendation.data import PAD
from benchmark.tasks.recommendation.settings import Cloze


class Masked(NamedTuple):
    items: Int[Tensor, "batch token"]
    hidden: Bool[Tensor, "batch token"]
    """The items to mask and predict."""


def windows(sequences: Sequence[np.ndarray], length: int) -> Int[np.ndarray, "window token"]:
    """Slide back from each sequence's end by half of `length`. Short sequences are padded on the right."""
    parts = [
        sequence[start : start + length]
        for sequence in sequences
        for start in [*range(len(sequence) - length, 0, -(length // 2)), 0]
    ]
    return np.stack([np.pad(part, (0, length - len(part)), constant_values=PAD) for part in parts])


def masked_batches(items: Int[np.ndarray, "window token"], training: Cloze, seed: int) -> Iterator[Masked]:
    generator = np.random.default_rng(seed)
    for rows in training_batches(len(items), training.batch_size, training.steps, seed):
        real = items[rows] != PAD
        lengths = real.sum(axis=1, keepdims=True)
        places = np.where(real, generator.random(real.shape), np.inf).argsort(axis=1).argsort(axis=1)
        scattered = places < (training.mask_rate * lengths).round().clip(1, training.max_masks)
        final = np.arange(real.shape[1]) == lengths - 1
        hidden = np.where(generator.random(lengths.shape) < training.last_only, final, scattered)
        yield Masked(torch.from_numpy(items[rows]), torch.from_numpy(hidden))
