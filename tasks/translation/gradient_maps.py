"""The six maps from gradients of p_t, the probability of each target token under teacher forcing.

The decoder is causal, so one forward pass serves every row. Each row then takes one backward pass of its own.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from benchmark.tasks.translation.attention_maps import Maps
from benchmark.tasks.translation.teachers import Forced, States, Teacher, hooked

Jacobian = Float[Tensor, "batch target source hidden"]
RESCALED = (nn.ReLU, nn.ELU, nn.LeakyReLU, nn.Sigmoid, nn.Tanh, nn.Softplus)  # as in Captum: not SiLU or GELU
SAME_INPUT = 1e-10


class Gradients:
    """Of one batch. `tokens_at_once` bounds how many rows go backward together."""

    def __init__(self, teacher: Teacher, batch: Forced, unknown: int, tokens_at_once: int) -> None:
        self.teacher, self.batch = teacher, batch
        self.rows_at_once = max(1, tokens_at_once // (batch.source.numel() + batch.given.numel()))
        self.source, self.given = teacher.embed(batch.source, batch.given)
        blank_source, blank_given = (
            ids.masked_fill(ids != teacher.eos, unknown) for ids in (batch.source, batch.given)
        )
        blank_given[:, 0] = teacher.start
        self.blank_source, self.blank_given = teacher.embed(blank_source, blank_given)

    def at_the_input(self) -> dict[str, Maps]:
        """Return every map that one Jacobian gives."""
        (by_source, by_layer), layer = self._jacobians(self.source, self.given, to_source=True)
        maps = {
            "saliency": by_source.norm(dim=-1),
            "input_x_gradient": _norm_of_product(self.source, by_source),
            "layer_gradient_x_activation": _norm_of_product(layer, by_layer),
        }
        if not rescaled_modules(self.teacher):
            maps["deeplift"] = _norm_of_product(self.source - self.blank_source, by_source)
        return maps

    def at_the_last_layer(self) -> Maps:
        """Alone, layer gradient × activation need not go back through the encoder."""
        (by_layer,), layer = self._jacobians(self.source, self.given, to_source=False)
        return _norm_of_product(layer, by_layer)

    def along_the_path(self, places: Float[np.ndarray, "batch node"], weights: Sequence[float]) -> Maps:
        """Sum gradients between the baseline (0) and the input (1). The target's prefix moves with the source."""
        total: Any = 0
        for place, weight in zip(torch.tensor(places).to(self.source).T[:, :, None, None], weights, strict=True):
            source, given = self.blank_source.lerp(self.source, place), self.blank_given.lerp(self.given, place)
            total += weight * self._jacobians(source, given, to_source=True, to_layer=False)[0][0]
        return _norm_of_product(self.source - self.blank_source, total)

    def rescaled(self) -> Maps:
        with self._rescale_rule():
            (by_source,), _ = self._jacobians(self.source, self.given, to_source=True, to_layer=False)
        return _norm_of_product(self.source - self.blank_source, by_source)

    @torch.enable_grad()
    def _jacobians(
        self, source: States, given: States, *, to_source: bool, to_layer: bool = True
    ) -> tuple[list[Jacobian], States]:
        """Return those that are asked for, and the output of the encoder's last block."""
        teacher, batch, kept = self.teacher, self.batch, []

        def keep(_: nn.Module, __: Any, output: Any) -> None:
            kept.append((output[0] if isinstance(output, tuple) else output).requires_grad_())

        source = source.detach().requires_grad_(to_source)
        with hooked(teacher.blocks[0][-1:], keep):
            states = teacher.states(source, batch.mask, given)
        final = states.detach().requires_grad_()
        probabilities = teacher.logits(final).softmax(dim=-1).gather(2, batch.target[:, :, None])
        (by_final,) = torch.autograd.grad(probabilities.sum(), final)  # p_t depends on its own final state only
        leaves = [source] * to_source + kept * to_layer

        def row(is_chosen: Float[Tensor, "target"]) -> tuple[Tensor, ...]:
            return torch.autograd.grad(states, leaves, by_final * is_chosen[:, None], retain_graph=True)

        choices = torch.eye(states.shape[1], device=states.device)
        if self.rows_at_once == 1:  # vmap has a cost, which a full batch does not repay
            rows = [torch.stack(own, dim=1) for own in zip(*map(row, choices), strict=True)]
        else:
            rows = list(torch.vmap(row, out_dims=1, chunk_size=self.rows_at_once)(choices))
        return rows, kept[0].detach()

    @contextmanager
    def _rescale_rule(self) -> Iterator[None]:
        """Give each nonlinearity the slope of its secant from the baseline (Shrikumar et al., 2017)."""
        modules, passed = rescaled_modules(self.teacher), []
        with torch.no_grad(), hooked(modules, lambda _, inputs, output: passed.append((inputs[0], output))):
            self.teacher.states(self.blank_source, self.batch.mask, self.blank_given)

        def secant(_: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
            (value,), (blank_value, blank_output) = inputs, passed.pop(0)
            is_same = (step := value.detach() - blank_value).abs() < SAME_INPUT
            slope = (output.detach() - blank_output) / step.masked_fill(is_same, 1)
            return torch.where(is_same, output, output.detach() + slope * (value - value.detach()))

        with hooked(modules, secant):
            yield


def rescaled_modules(teacher: Teacher) -> list[nn.Module]:
    return [module for module in teacher.model.modules() if isinstance(module, RESCALED)]


def _norm_of_product(values: Float[Tensor, "batch source hidden"], jacobian: Jacobian) -> Maps:
    return (values[:, None] * jacobian).norm(dim=-1)
