"""Record a model's attention weights, and the values that they mix, in any architecture."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from benchmark.errors import InapplicableError
from benchmark.models.tokens import BatchParts

Attention = Float[Tensor, "batch head query key"]
ValuesOf = Callable[[Float[Tensor, "head query key"]], Float[Tensor, "head token channel"]]
PRODUCTS = (torch.matmul, torch.bmm, Tensor.matmul, Tensor.__matmul__, Tensor.bmm)


@contextmanager
def recording_weights(trunk: nn.Module, blocks: int) -> Iterator[list[Attention]]:
    """Yield a list to which each call of `trunk` adds the weights of its `blocks` blocks. It needs eager attention."""
    weights: list[Attention] = []

    def ask(_trunk: nn.Module, arguments: Any, options: dict[str, Any]) -> Any:
        return arguments, options | {"output_attentions": True}

    def keep(_trunk: nn.Module, _inputs: Any, output: Any) -> None:
        maps = [block for block in getattr(output, "attentions", None) or () if block is not None]
        if len(maps) != blocks:
            raise InapplicableError(f"{type(trunk).__name__} does not give its attention weights")
        weights.extend(block.to(maps[-1].device) for block in maps)  # with several GPUs, the last block is on the first

    with trunk.register_forward_pre_hook(ask, with_kwargs=True), trunk.register_forward_hook(keep):
        yield weights


def join_weights(weights: list[Attention], parts: BatchParts, blocks: int) -> list[Attention]:
    """Return each block's weights for a whole batch, from those that were recorded as its `parts` ran in turn."""
    joined = []
    for block in range(blocks):
        heads_last = [of_part.movedim(1, -1) for of_part in weights[block::blocks]]
        if heads_last:
            joined.append(parts.join(heads_last, token_axes=2).movedim(-1, 1))
    return joined


@contextmanager
def recording_values() -> Iterator[ValuesOf]:
    """Yield a function from one text's attention weights, computed in the block, to the values that they mixed.

    It finds them by watching matrix products, so it needs no knowledge of the architecture.
    """
    products: list[tuple[Tensor, Tensor]] = []

    class Recorder(TorchFunctionMode):
        def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if function in PRODUCTS and args[0].dim() > 2 and args[0].shape[-1] == args[0].shape[-2]:
                products.append(args[:2])
            return function(*args, **kwargs or {})

    def values_of(weights: Tensor) -> Tensor:
        for left, right in products:
            if left.numel() == weights.numel() and torch.equal(left.reshape_as(weights).to(weights), weights):
                return right.reshape(*weights.shape[:2], -1)
        raise InapplicableError(
            "This model's attention does not show its values. Take diagnostics out of method.extras."
        )

    with Recorder():
        yield values_of
