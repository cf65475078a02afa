"""The vocabularies and padded batches of the student and the Attributor."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from benchmark.tasks.translation.codec import Ids
from benchmark.tasks.translation.scaling import Map

PAD, UNK, EOS = range(3)  # PAD also starts the decoder


class Vocabulary:
    """Renumbers the teacher's tokens that were seen in training. `tokens` holds the teacher's id for each of ours."""

    def __init__(self, tokens: Sequence[int]) -> None:
        self.tokens = list(tokens)
        self._ours = np.full(max(tokens) + 2, UNK)  # the last stands for all larger ids
        self._ours[self.tokens] = np.arange(len(tokens))

    @classmethod
    def of(cls, sentences: Iterable[Ids], special: Sequence[int]) -> "Vocabulary":
        """Return the vocabulary of these sentences. `special` has the teacher's ids for PAD, UNK and EOS."""
        return cls([*special, *sorted({token for ids in sentences for token in ids} - set(special))])

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, sentences: Sequence[Ids]) -> "Padded":
        """Return sentences of the teacher's ids as a batch of ours. A token that was never seen becomes UNK."""
        lengths = np.array([len(sentence) for sentence in sentences])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.full(mask.shape, PAD)
        ids[mask] = self._ours[np.concatenate(sentences).clip(max=len(self._ours) - 1)]
        return Padded(torch.from_numpy(ids), torch.from_numpy(mask))

    def decode(self, ids: Sequence[int]) -> Ids:
        """Return the teacher's ids for ours."""
        return [self.tokens[index] for index in ids]


class Padded(NamedTuple):
    """A batch of sentences. `mask` marks the real tokens."""

    ids: Int[Tensor, "batch token"]
    mask: Bool[Tensor, "batch token"]

    @property
    def given(self) -> Int[Tensor, "batch token"]:
        """What a decoder reads in order to predict these tokens."""
        return torch.nn.functional.pad(self.ids[:, :-1], (1, 0), value=PAD)

    def to(self, device: torch.device) -> "Padded":
        return Padded(self.ids.to(device), self.mask.to(device))


class Batch(NamedTuple):
    """A batch of sentence pairs, with any maps."""

    source: Padded
    target: Padded
    maps: Float[Tensor, "batch row source"] | None


def stack(maps: Sequence[Map]) -> Float[Tensor, "batch row source"]:
    """Return the maps as one tensor, padded with zeros."""
    stacked = np.zeros((len(maps), *np.max([rows.shape for rows in maps], axis=0)), np.float32)
    for place, rows in zip(stacked, maps, strict=True):
        place[: rows.shape[0], : rows.shape[1]] = rows
    return torch.from_numpy(stacked)
