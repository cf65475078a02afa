"""Cross-entropy through an output matrix, without ever holding all the logits."""

from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor

# On a CPU a block should fit the cache: at small widths, moving the logits about costs more than computing them.
LOGITS_AT_ONCE = {"cpu": 2**19, "cuda": 2**27}
FEWEST_ROWS = 64


def projected_cross_entropy(
    states: Float[Tensor, "token hidden"], output: Float[Tensor, "vocabulary hidden"], targets: Int[Tensor, "token"]
) -> Float[Tensor, ""]:
    """Return `F.cross_entropy(states @ output.T, targets)`."""
    return _InBlocks.apply(states, output, targets)


class _InBlocks(torch.autograd.Function):
    """The gradient by the logits is the softmax minus the target, so it is passed on while a block is at hand."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, output: Tensor, targets: Tensor) -> Tensor:
        size = max(FEWEST_ROWS, LOGITS_AT_ONCE[states.device.type] // len(output))
        loss, by_states, by_output = states.new_zeros(()), [], torch.zeros_like(output)
        for block, wanted in zip(states.split(size), targets[:, None].split(size), strict=True):
            logits = block @ output.T
            chosen = logits.sub_(logits.amax(dim=1, keepdim=True)).gather(1, wanted)
            totals = logits.exp_().sum(dim=1, keepdim=True)
            loss += (totals.log() - chosen).sum()
            by_logits = logits.scatter_add_(1, wanted, -totals)  # times `totals`, which the small factors divide out
            by_states.append(by_logits @ output / totals)
            by_output.addmm_(by_logits.T, block / totals)
        ctx.save_for_backward(torch.cat(by_states) / len(states), by_output / len(states))
        return loss / len(states)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        return *(gradients[0] * saved for saved in ctx.saved_tensors), None
