"""Have a model with half-precision weights compute in float32, without the memory of a float32 copy."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only


@contextmanager
def widened(model: nn.Module) -> Iterator[None]:
    """Show the model's half-precision weights and buffers as float32 for the block, in which they must not change."""
    with ExitStack() as undo:
        tables: list[Any] = [table for module in model.modules() for table in (module._parameters, module._buffers)]
        for table in tables:
            for name, tensor in table.items():
                if tensor is not None and tensor.dtype in (torch.float16, torch.bfloat16):
                    undo.callback(table.__setitem__, name, tensor)
                    table[name] = _Widened(tensor.detach()) if tensor.dim() > 1 else tensor.detach().float()
        yield


class _Widened(Tensor):
    """A float32 tensor that is stored in half precision. It is converted for one operation at a time."""

    stored: Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __new__(cls, stored: Tensor) -> "_Widened":
        self = Tensor._make_wrapper_subclass(
            cls, stored.shape, stored.stride(), stored.storage_offset(), dtype=torch.float32, device=stored.device
        )
        self.stored = stored
        return self

    @property
    def data(self) -> Any:
        """Its values, which can be exchanged for others as a parameter's can."""
        return _Widened(self.stored)

    @data.setter
    def data(self, values: Tensor) -> None:
        self.stored = getattr(values, "stored", values)

    @classmethod
    def __torch_dispatch__(cls, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        if isinstance(args[0], cls):
            if function is torch.ops.aten.embedding.default:
                return function(args[0].stored, *args[1:], **kwargs).float()
            if function.is_view:  # autograd keeps a weight's transpose, which must not be a copy
                return tree_map_only(Tensor, cls, function(args[0].stored, *args[1:], **kwargs))
        args, kwargs = tree_map_only(cls, lambda tensor: tensor.stored.float(), (args, kwargs))
        return function(*args, **kwargs)
