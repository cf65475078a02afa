"""Arithmetic on TopK codes that never builds the batch × feature matrix for the backward pass."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor


class SparseCodes(NamedTuple):
    values: Float[Tensor, "batch k"]
    features: Int[Tensor, "batch k"]

    def times(self, matrix: Float[Tensor, "feature column"]) -> Float[Tensor, "batch column"]:
        return F.embedding_bag(self.features, matrix, per_sample_weights=self.values, mode="sum")

    def transposed(self, features: int) -> Callable[[Float[Tensor, "batch column"]], Float[Tensor, "feature column"]]:
        """Group the entries by feature, once, and return the product with the transposed codes."""
        by_feature, order = self.features.flatten().sort(stable=True)
        starts = torch.searchsorted(by_feature, torch.arange(features, device=order.device))
        rows, weights = order // self.features.shape[1], self.values.flatten()[order]
        return partial(F.embedding_bag, rows, offsets=starts, per_sample_weights=weights, mode="sum")

    def columns(self, features: Int[Tensor, "concept"]) -> Float[Tensor, "batch concept"]:
        return (self.values[..., None] * (self.features[..., None] == features)).sum(dim=1)


def top_k_codes(
    inputs: Float[Tensor, "batch hidden"],
    weight: Float[Tensor, "feature hidden"],
    bias: Float[Tensor, "feature"],
    k: int,
) -> SparseCodes:
    """Return each row's k largest pre-activations, clipped at 0. No gradient reaches `inputs`."""
    values, features = _TopK.apply(inputs, weight, bias, k)
    return SparseCodes(values.relu(), features)


def surplus_activation(codes: SparseCodes, allowed: int) -> Float[Tensor, ""]:
    """Return L_rate: the activations left once each feature's `allowed` largest are removed, summed, per row."""
    values, features = codes.values.flatten(), codes.features.flatten()
    by_value = values.argsort(descending=True, stable=True)
    by_feature, order = features[by_value].sort(stable=True)
    rank = torch.arange(len(values), device=values.device) - torch.searchsorted(by_feature, by_feature)
    return (values[by_value[order]] * (rank >= allowed)).sum() / len(codes.values)


class _TopK(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, k: int) -> tuple[Tensor, Tensor]:
        values, features = F.linear(inputs, weight, bias).topk(k, sorted=False)
        ctx.save_for_backward(inputs, features)
        ctx.mark_non_differentiable(features)
        ctx.features = len(weight)
        return values, features

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor, Tensor, None]:
        inputs, features = ctx.saved_tensors
        by_feature = SparseCodes(gradients[0], features).transposed(ctx.features)
        return None, by_feature(inputs), by_feature(inputs.new_ones(len(inputs), 1))[:, 0], None
