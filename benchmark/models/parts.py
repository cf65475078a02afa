"""Split a batch into parts that a model's own `forward` can take: rows padded on the right, or not padded at all."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Int
from torch import Tensor

from benchmark.models.tokens import Mask


class Part(NamedTuple):
    """An index into the first two axes of the batch."""

    rows: Int[Tensor, "row 1"]
    columns: Int[Tensor, "row token"]


def split(mask: Mask, groups: Int[Tensor, "batch"], *, padded: bool) -> Sequence[Part | slice]:
    """Return a part for each group of rows, and unless it is `padded`, for each length in the group."""
    lengths, width = mask.sum(dim=1), mask.shape[1]
    keys = groups if padded else groups * (width + 1) + lengths
    is_whole = (keys == keys[0]).all() & ((mask[:, :-1] >= mask[:, 1:]).all() if padded else mask.all())
    if is_whole:
        return [slice(None)]
    columns = (~mask).long().argsort(dim=1, stable=True)  # the real tokens first
    all_rows = ((keys == key).nonzero() for key in keys.unique())
    return [Part(rows, columns[rows[:, 0], : width if padded else int(lengths[rows[0]])]) for rows in all_rows]


def join(parts: Sequence[Part | slice], values: Sequence[Tensor], mask: Mask, token_axes: int) -> Tensor:
    """Put the parts' values back in the batch's places. After the first axis, `token_axes` run over tokens."""
    if isinstance(parts[0], slice):
        return values[0]
    whole = values[0].new_zeros(len(mask), *[mask.shape[1]] * token_axes, *values[0].shape[1 + token_axes :])
    for part, value in zip(parts, values, strict=True):
        assert isinstance(part, Part)
        rows, columns = part
        places = (rows[:, 0],), part, (rows[..., None], columns[..., None], columns[:, None])
        whole = torch.index_put(whole, places[token_axes], value)
    return whole
