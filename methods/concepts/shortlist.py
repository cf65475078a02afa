"""A fast path for a linear layer's k largest outputs on a CPU: 8-bit integers shortlist them, and float32 confirms.

Inputs x and weights w are rounded up or down at random, without bias, to multiples of s_x and s_w. By Hoeffding's
inequality, whatever x and w are, the product of the rounded vectors then falls short of x·w by more than

    margin = c √(s_x² ‖w‖² + s_w² ‖x̂‖²)

with a chance below exp(−2c²). So an output whose estimate is a margin below the k-th confirmed one is not among the k.
"""

import math

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from benchmark.methods.concepts.kernels import sparse_matrix
from benchmark.runtime.onednn import has_onednn

CONFIDENCE = 4  # c. The chance to lose one of the k is 1e-14, which makes 1e-6 for a whole fit at the paper's size
LEVELS = 126  # on either side of 0. Rounding may add one
SMALLEST_PRODUCT = 2**27  # multiplications for each thread. Sorting the shortlist takes only one
LONGEST_SHARE = 1 / 12  # of the outputs. To confirm more, one by one, is no quicker than to compute them all
BLOCK = 2**17  # entries that stay in the cache while they are rounded
NOISE_SEED = 2**40  # for NumPy. The noise must be independent of the weights, which torch draws from a small seed


def pays(inputs: Float[Tensor, "batch hidden"], weight: Float[Tensor, "feature hidden"], k: int) -> bool:
    """Return whether this CPU has instructions for 8-bit products, and the product is large enough to gain by them."""
    return (
        has_onednn(inputs.device)
        and bool(torch.cpu.get_capabilities().get("avx512_vnni"))
        and inputs.dtype == torch.float32
        and len(inputs) * weight.numel() > SMALLEST_PRODUCT * torch.get_num_threads()
        and 3 * k < LONGEST_SHARE * len(weight)
    )


@torch.no_grad()
def top_k(
    inputs: Float[Tensor, "batch hidden"],
    weight: Float[Tensor, "feature hidden"],
    bias: Float[Tensor, "feature"],
    k: int,
) -> tuple[Float[Tensor, "batch k"], Int[Tensor, "batch k"]] | None:
    """Return `F.linear(inputs, weight, bias).topk(k)`, or None if the shortlist is too long or fails a check."""
    root = math.sqrt(inputs.shape[1])
    input_steps = (inputs.abs().amax(dim=1) / LEVELS).clamp(min=1e-30)
    weight_step = (torch.maximum(weight.amax(), -weight.amin()) / LEVELS).clamp(min=1e-30)
    input_norms, weight_norm = inputs.norm(dim=1), weight.norm(dim=1).max()
    margins = CONFIDENCE * torch.hypot(input_steps * weight_norm, weight_step * (input_norms + root * input_steps))
    if not margins.mean() < input_norms.mean() * weight_norm / root / 2:  # outliers make them as wide as the outputs
        return None

    noise = torch.from_numpy(np.random.default_rng(NOISE_SEED).random((2, inputs.shape[1]), dtype=np.float32))
    rounded = _rounded(weight, float(weight_step), noise[0]), _rounded(inputs / input_steps[:, None], 1, noise[1])
    estimates = torch._int_mm(rounded[0], rounded[1].T).float()  # feature × batch, so that each weight is read once
    torch.addcmul(bias[:, None], estimates, input_steps * weight_step, out=estimates)

    # A row's k-th output is all but sure to reach its floor, and that is checked below. A NaN gets on the list.
    floors = _at_most_kth(estimates, k) - margins / 2
    listed = np.flatnonzero(~(estimates.numpy() < (floors - margins).numpy()))
    if len(listed) > LONGEST_SHARE * estimates.numel():
        return None
    features, rows = map(torch.from_numpy, np.divmod(listed, len(inputs)))
    starts = torch.searchsorted(features, torch.arange(len(weight) + 1))
    pattern = sparse_matrix(starts, rows, bias.index_select(0, features), len(inputs))
    values = torch.sparse.sampled_addmm(pattern, weight, inputs.T).values()

    errors = values - estimates.flatten().index_select(0, torch.from_numpy(listed))
    best = _largest_in_each_row(values, rows, k)
    if (errors.abs() <= margins.index_select(0, rows)).all() and (values.take(best) >= floors[:, None]).all():
        return values.take(best), features.take(best)
    return None


def _rounded(matrix: Float[Tensor, "row hidden"], step: float, noise: Float[Tensor, "hidden"]) -> Tensor:
    """Return `matrix / step` as 8-bit integers. With `noise` uniform in [0, 1), their expectation is exact."""
    integers = torch.empty_like(matrix, dtype=torch.int8)
    rows = max(1, BLOCK * torch.get_num_threads() // len(noise))
    for target, block in zip(integers.split(rows), matrix.split(rows), strict=True):
        target.copy_(noise.add(block, alpha=1 / step).floor_())
    return integers


def _at_most_kth(estimates: Float[Tensor, "feature batch"], k: int) -> Float[Tensor, "batch"]:
    """Return a close lower bound on each column's k-th largest entry: the k-th among the maxima of 8k groups."""
    groups = min(8 * k, len(estimates))
    maxima = estimates[len(estimates) % groups :].unflatten(0, (-1, groups)).amax(dim=0)
    return torch.from_numpy(np.partition(maxima.numpy().T, -k)[:, -k])


def _largest_in_each_row(values: Float[Tensor, "entry"], rows: Int[Tensor, "entry"], k: int) -> Int[Tensor, "batch k"]:
    """Return the places of each row's k largest `values`. Every row has k entries or more."""
    order = np.argsort(-values.numpy())
    order = order[np.argsort(rows.numpy()[order].astype(np.min_scalar_type(int(rows.max()))), kind="stable")]
    counts = np.bincount(rows.numpy())
    return torch.from_numpy(order[(counts.cumsum() - counts)[:, None] + np.arange(k)])
