"""Matrix products for the autoencoders, by kernels that are quicker than the obvious ones or need no new memory."""

import warnings

import torch
from jaxtyping import Float, Int
from torch import Tensor

from benchmark.runtime.onednn import is_dense, onednn_linear, prefers_onednn

# oneDNN prepares a kernel for each shape, and the number of dead features keeps changing. That pays only for products
# of more multiplications than this.
SMALLEST_PRODUCT = 2**26


def product(left: Float[Tensor, "row inner"], right: Float[Tensor, "inner column"]) -> Float[Tensor, "row column"]:
    """Return `left @ right`, with no gradient. On some CPUs, oneDNN is quicker at it than PyTorch's BLAS."""
    suits = left.dtype == torch.float32 and len(left) * right.numel() > SMALLEST_PRODUCT and is_dense(right)
    return onednn_linear(left, right.T) if suits and prefers_onednn(left.device) else left @ right


def row_dots(
    left: Float[Tensor, "row hidden"], right: Float[Tensor, "other hidden"], picks: Int[Tensor, "row k"]
) -> Float[Tensor, "row k"]:
    """Return `(left[:, None] * right[picks]).sum(dim=2)`, without building the terms. It has no gradient."""
    rows = torch.arange(picks.numel(), device=picks.device) // picks.shape[1]
    starts = torch.arange(0, picks.numel(), picks.shape[1], device=picks.device)
    dots = torch.ops.aten._embedding_bag_per_sample_weights_backward(left, right, picks.flatten(), starts, rows, 0)
    return dots.view_as(picks)


def sparse_matrix(
    starts: Int[Tensor, "row+1"], columns: Int[Tensor, "entry"], values: Float[Tensor, "entry"], width: int
) -> Float[Tensor, "row column"]:
    """Return a matrix in the CSR format, whose row i has the entries from `starts[i]` up to `starts[i + 1]`."""
    with warnings.catch_warnings(action="ignore"):  # that the format is in beta
        return torch.sparse_csr_tensor(starts, columns, values, (len(starts) - 1, width), check_invariants=False)
