"""Find the vectors that attention weights mix, in any architecture, by watching the product of the two."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.overrides import TorchFunctionMode

from benchmark.errors import InapplicableError

PRODUCTS = (torch.matmul, torch.bmm, Tensor.matmul, Tensor.__matmul__, Tensor.bmm)
ValuesOf = Callable[[Float[Tensor, "head query key"]], Float[Tensor, "head token channel"]]


@contextmanager
def recording_values() -> Iterator[ValuesOf]:
    """Yield a function from attention weights of one text, computed in the block, to the values that they mixed."""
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
