"""Arithmetic on TopK codes that never builds the batch × feature matrix for the backward pass."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from benchmark.runtime.onednn import is_dense, onednn_linear, prefers_onednn

# oneDNN prepares a kernel for each shape, and the number of dead features keeps changing. That pays only for products
# of more multiplications than this.
SMALLEST_PRODUCT = 2**26


class SparseCodes(NamedTuple):
    """A batch × feature matrix with k entries in each row: their `values`, and the `features` that they belong to."""

    values: Float[Tensor, "batch k"]
    features: Int[Tensor, "batch k"]

    @classmethod
    def concatenate(cls, batches: Iterable[tuple[Tensor, Tensor]]) -> "SparseCodes":
        """Join batches of values and features."""
        values, features = zip(*batches, strict=True)
        return cls(torch.cat(values), torch.cat(features))

    def rows(self, rows: Int[Tensor, "row"]) -> "SparseCodes":
        """Return the codes of some rows."""
        return SparseCodes(self.values[rows], self.features[rows])

    def times(self, matrix: Float[Tensor, "feature column"]) -> Float[Tensor, "batch column"]:
        """Return the matrix product `codes @ matrix`."""
        return _SparseProduct.apply(self.values, self.features, matrix)

    def transposed(self, features: int) -> Callable[[Float[Tensor, "batch column"]], Float[Tensor, "feature column"]]:
        """Return a function for `codes.T @ matrix`, given the number of `features`. Entries are sorted only once."""
        by_feature, order = self.features.flatten().sort(stable=True)
        starts = torch.searchsorted(by_feature, torch.arange(features, device=order.device))
        rows = order // self.features.shape[1]
        weights = self.values.flatten()[order]
        return partial(F.embedding_bag, rows, offsets=starts, per_sample_weights=weights, mode="sum")

    def columns(self, features: Int[Tensor, "concept"]) -> Float[Tensor, "batch concept"]:
        """Return the dense codes of some distinct features."""
        ordered, order = features.sort()
        at = torch.searchsorted(ordered, self.features.contiguous()).clamp(max=len(features) - 1)
        dense = self.values.new_zeros(len(self.values), len(features))
        return dense.scatter_add(1, order[at], self.values * (ordered[at] == self.features))


def top_k_codes(
    inputs: Float[Tensor, "batch hidden"],
    weight: Float[Tensor, "feature hidden"],
    bias: Float[Tensor, "feature"],
    k: int,
) -> SparseCodes:
    """Return each row's k largest pre-activations, clipped at 0. No gradient reaches `inputs`."""
    return top_k_and_columns(inputs, weight, bias, k, bias.new_empty(0, dtype=torch.long))[0]


def top_k_and_columns(
    inputs: Float[Tensor, "batch hidden"],
    weight: Float[Tensor, "feature hidden"],
    bias: Float[Tensor, "feature"],
    k: int,
    columns: Int[Tensor, "column"],
) -> tuple[SparseCodes, Float[Tensor, "batch column"]]:
    """Return `top_k_codes`, and from the same product all the pre-activations of the features in `columns`."""
    values, features, whole = _TopK.apply(inputs, weight, bias, k, columns)
    return SparseCodes(values.relu(), features), whole


def product(left: Float[Tensor, "row inner"], right: Float[Tensor, "inner column"]) -> Float[Tensor, "row column"]:
    """Return `left @ right`. On some CPUs, oneDNN is quicker at it than PyTorch's BLAS."""
    return _Product.apply(left, right)


def surplus_activation(codes: SparseCodes, allowed: int) -> Float[Tensor, ""]:
    """Return L_rate: the activations left once each feature's `allowed` largest are removed, summed, per row."""
    values, features = codes.values.flatten(), codes.features.flatten()
    by_value = values.argsort(descending=True, stable=True)
    by_feature, order = features[by_value].sort(stable=True)
    rank = torch.arange(len(values), device=values.device) - torch.searchsorted(by_feature, by_feature)
    return (values[by_value[order]] * (rank >= allowed)).sum() / len(codes.values)


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    suits = left.dtype == torch.float32 and len(left) * right.numel() > SMALLEST_PRODUCT and is_dense(right)
    return onednn_linear(left, right.T) if suits and prefers_onednn(left.device) else left @ right


class _Product(torch.autograd.Function):
    """A matrix product whose forward and backward passes may both use oneDNN."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return _multiply(left, right)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        left, right = ctx.saved_tensors
        return _multiply(gradients[0], right.T), _multiply(left.T, gradients[0])


class _SparseProduct(torch.autograd.Function):
    """`codes @ matrix`, by `embedding_bag`. The matrix's gradient is written once; torch's is zeroed first."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, features: Tensor, matrix: Tensor) -> Tensor:
        ctx.save_for_backward(values, features, matrix)
        return F.embedding_bag(features, matrix.detach(), per_sample_weights=values.detach(), mode="sum")

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, None, Tensor]:
        values, features, matrix = ctx.saved_tensors
        gradient = gradients[0].contiguous()
        by_values = None
        if ctx.needs_input_grad[0]:
            with torch.enable_grad():
                leaf = values.detach().requires_grad_()
                bags = F.embedding_bag(features, matrix.detach(), per_sample_weights=leaf, mode="sum")
            (by_values,) = torch.autograd.grad(bags, leaf, gradient)
        return by_values, None, SparseCodes(values.detach(), features).transposed(len(matrix))(gradient)


class _TopK(torch.autograd.Function):
    """A linear layer and TopK in one, whose backward pass reads only the k entries of each row, and the `columns`."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, k: int, columns: Tensor) -> tuple[Tensor, ...]:
        whole = _multiply(inputs, weight.T).add_(bias)
        values, features = whole.topk(k, sorted=False)
        ctx.save_for_backward(inputs, features, columns)
        ctx.mark_non_differentiable(features)
        ctx.features = len(weight)
        return values, features, whole.index_select(1, columns)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor, Tensor, None, None]:
        inputs, features, columns = ctx.saved_tensors
        by_values, _, by_columns = gradients
        by_feature = SparseCodes(by_values, features).transposed(ctx.features)
        by_weight = by_feature(inputs)
        by_bias = by_feature(inputs.new_ones(len(inputs), 1))[:, 0]
        if len(columns):
            by_weight.index_add_(0, columns, _multiply(by_columns.T, inputs))
            by_bias.index_add_(0, columns, by_columns.sum(dim=0))
        return None, by_weight, by_bias, None, None
