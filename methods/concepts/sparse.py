"""Arithmetic on TopK codes that never builds the batch × feature matrix for the backward pass."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from benchmark.methods.concepts import shortlist
from benchmark.methods.concepts.kernels import product, row_dots, sparse_matrix

Ghosts = Float[Tensor, "batch dead"]
Dead = Int[Tensor, "dead"]
Weight = Float[Tensor, "feature hidden"]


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
        return F.embedding_bag(self.features, matrix, per_sample_weights=self.values, mode="sum")

    def transposed(self, features: int) -> "TransposedCodes":
        """Return the feature × batch matrix, given the number of `features`."""
        by_feature, order = self.features.flatten().sort(stable=True)
        starts = torch.searchsorted(by_feature, torch.arange(features + 1, device=order.device))
        return TransposedCodes(starts, order // self.features.shape[1], self.values.take(order))

    def columns(self, features: Int[Tensor, "concept"]) -> Float[Tensor, "batch concept"]:
        """Return the dense codes of some distinct features."""
        ordered, order = features.sort()
        at = torch.searchsorted(ordered, self.features.contiguous()).clamp(max=len(features) - 1)
        dense = self.values.new_zeros(len(self.values), len(features))
        return dense.scatter_add(1, order[at], self.values * (ordered[at] == self.features))


class TransposedCodes(NamedTuple):
    """A feature × batch matrix in the CSR format: where each feature's entries start, their `rows` and `values`."""

    starts: Int[Tensor, "feature+1"]
    rows: Int[Tensor, "entry"]
    values: Float[Tensor, "entry"]

    def times(self, matrix: Float[Tensor, "batch column"], spare: list[Weight] | None = None) -> Weight:
        """Return `codes.T @ matrix`, in the memory of a matrix that it takes from `spare`, if there is one.

        On a CPU, new memory for a large result takes several times as long as the product itself.
        """
        if spare is not None and matrix.is_cpu:  # also with none to spare, so that a resumed fit rounds alike
            result = spare.pop() if spare else matrix.new_zeros(len(self.starts) - 1, matrix.shape[1])
            return result.addmm_(sparse_matrix(*self, len(matrix)), matrix, beta=0)
        return F.embedding_bag(self.rows, matrix, self.starts[:-1], per_sample_weights=self.values, mode="sum")


def encode(
    inputs: Float[Tensor, "batch hidden"],
    weight: Weight,
    bias: Float[Tensor, "feature"],
    k: int,
    dead: Dead,
    spare: list[Weight],
) -> tuple[SparseCodes, Ghosts]:
    """With `a = inputs @ weight.T + bias`, return `relu(TopK(a))` and `a[:, dead]`. No gradient reaches `inputs`.

    The weight's gradient overwrites a matrix that it takes from `spare`, if there is one.
    """
    values, features, ghosts = _Encode.apply(inputs, weight, bias, k, dead, spare)
    return SparseCodes(values.relu(), features), ghosts


def decode(
    codes: SparseCodes, ghosts: Ghosts, weight: Weight, dead: Dead, spare: list[Weight]
) -> tuple[Float[Tensor, "batch hidden"], Float[Tensor, "batch hidden"]]:
    """Return `codes @ weight` and `ghosts @ weight[dead]`. `spare` is as for `encode`."""
    return _Decode.apply(*codes, ghosts, weight, dead, spare)


def surplus_activation(codes: SparseCodes, allowed: int) -> Float[Tensor, ""]:
    """Return L_rate: the activations left once each feature's `allowed` largest are removed, summed, per row."""
    values, features = codes.values.flatten(), codes.features.flatten()
    by_value = values.argsort(descending=True, stable=True)
    by_feature, order = features[by_value].sort(stable=True)
    rank = torch.arange(len(values), device=values.device) - torch.searchsorted(by_feature, by_feature)
    is_surplus = torch.empty_like(rank).scatter_(0, by_value[order], rank) >= allowed
    return (values * is_surplus).sum() / len(codes.values)


class _Encode(torch.autograd.Function):
    """A linear layer and TopK in one, whose backward pass reads only each row's k entries and the dead features."""

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, k: int, dead: Tensor, spare: list[Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        # The dead features need float32 anyway, so beyond a half of them a shortlist saves nothing.
        is_worth_it = 2 * len(dead) < len(weight) and shortlist.pays(inputs, weight, k)
        if top := shortlist.top_k(inputs, weight, bias, k) if is_worth_it else None:
            ghosts = product(inputs, weight.index_select(0, dead).T).add_(bias[dead])
        else:
            whole = product(inputs, weight.T).add_(bias)
            top, ghosts = whole.topk(k, sorted=False), whole.index_select(1, dead)
        values, features = top
        ctx.save_for_backward(inputs, features, dead)
        ctx.mark_non_differentiable(features)
        ctx.features, ctx.spare = len(weight), spare
        return values, features, ghosts

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs, features, dead = ctx.saved_tensors
        by_values, _, by_ghosts = gradients
        by_feature = SparseCodes(by_values, features).transposed(ctx.features)
        by_weight = by_feature.times(inputs, ctx.spare)
        by_bias = by_feature.times(inputs.new_ones(len(inputs), 1))[:, 0]
        if len(dead):
            by_weight.index_add_(0, dead, product(by_ghosts.T, inputs))
            by_bias.index_add_(0, dead, by_ghosts.sum(dim=0))
        return None, by_weight, by_bias, None, None, None


class _Decode(torch.autograd.Function):
    """Both products with the decoder in one, so that its gradient is a single matrix, which is written once."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, features: Tensor, ghosts: Tensor, weight: Tensor, dead: Tensor, spare: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        dead_rows = weight.index_select(0, dead)
        ctx.save_for_backward(values, features, ghosts, weight, dead, dead_rows)
        ctx.set_materialize_grads(False)
        ctx.spare = spare
        return SparseCodes(values.detach(), features).times(weight.detach()), product(ghosts, dead_rows)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        values, features, ghosts, weight, dead, dead_rows = ctx.saved_tensors
        by_decoded, by_ghost = gradients
        by_decoded = torch.zeros_like(by_ghost) if by_decoded is None else by_decoded.contiguous()
        by_values, by_ghosts = row_dots(by_decoded, weight, features), None
        by_weight = SparseCodes(values, features).transposed(len(weight)).times(by_decoded, ctx.spare)
        if by_ghost is not None:
            by_ghosts = product(by_ghost, dead_rows.T)
            by_weight.index_add_(0, dead, product(ghosts.T, by_ghost))
        return by_values, None, by_ghosts, by_weight, None, None
