"""A fast path for matrix products on a CPU, in passes during which no weight changes or needs a gradient.

PyTorch sends float32 products to MKL, which is tuned for Intel's CPUs. On others with AVX-512, oneDNN, which PyTorch
also ships, is quicker, and more so if it can keep a weight's layout between calls. Only the rounding differs.
"""

import platform
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor
from torch.overrides import TorchFunctionMode

SMALLEST_WEIGHT = 2**16  # entries. Below these two sizes, setting up a kernel takes longer than it saves
FEWEST_ROWS = 64
ROWS_BEFORE_COPY = 1024  # a weight that has met this many is likely to meet enough more to repay its copy
MOST_COPIED_BYTES = 2**29
ROW_STEP = 32  # oneDNN compiles and keeps a kernel for each shape, so rows are padded to few different counts

_is_plain = ContextVar("plain_products", default=False)


def frozen_weights(device: torch.device) -> AbstractContextManager[Any]:
    """Run the block's linear layers through oneDNN, if `device` prefers it. Their weights must not change meanwhile.

    Put it around a loop, not inside one: it keeps copies of the weights until the block ends.
    """
    return _FrozenWeights() if prefers_onednn(device) else nullcontext()


@contextmanager
def plain_products() -> Iterator[None]:
    """Keep to PyTorch's usual kernels for the block, even inside `frozen_weights`."""
    token = _is_plain.set(True)
    try:
        yield
    finally:
        _is_plain.reset(token)


def prefers_onednn(device: torch.device) -> bool:
    """Return whether this is a non-Intel CPU with AVX-512, on which oneDNN is available.

    Elsewhere the two kernels tie, so the copies are a loss. Timing them to decide would make rounding vary by run.
    """
    cpu = torch.cpu.get_capabilities()
    return has_onednn(device) and bool(cpu.get("avx512_f")) and not cpu.get("cpu_name", "").startswith("Intel")


def has_onednn(device: torch.device) -> bool:
    """Return whether this is an x86 CPU with oneDNN, and `torch.backends.mkldnn.enabled` has not been set to False."""
    backend: Any = torch.backends.mkldnn
    is_x86 = device.type == "cpu" and platform.machine() in ("x86_64", "AMD64")
    return is_x86 and backend.is_available() and backend.enabled


def onednn_linear(
    rows: Float[Tensor, "row in"], weight: Float[Tensor, "out in"], bias: Float[Tensor, "out"] | None = None
) -> Float[Tensor, "row out"]:
    """Return `F.linear(rows, weight, bias)`, computed by oneDNN. It has no gradient."""
    return torch.ops.mkldnn._linear_pointwise(rows.contiguous(), weight, bias, "none", [], "")


@dataclass
class _Matrix:
    """A weight, the number of rows that it has multiplied so far, and any copy of it in oneDNN's layout."""

    weight: Float[Tensor, "out in"]
    rows: int = 0
    copy: Tensor | None = None


class _FrozenWeights(TorchFunctionMode):
    """Intercepts the products of linear layers, and gives those that suit it to oneDNN."""

    def __init__(self) -> None:
        super().__init__()
        self.matrices: dict[tuple[Any, ...], _Matrix] = {}
        self.room = MOST_COPIED_BYTES  # left for further copies

    def __torch_function__(self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is F.linear and not kwargs and _suits(*args):
            return self._linear(*args)
        if function is torch.addmm and not kwargs and _suits(args[1], args[2].t(), args[0]):  # GPT-2's Conv1D
            return self._linear(args[1], args[2].T, args[0])
        return function(*args, **kwargs or {})

    def _linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        weight = weight.detach()
        bias = None if bias is None else bias.detach()
        if torch.is_grad_enabled() and inputs.requires_grad:
            return _Product.apply(inputs, weight, bias, self.multiply)
        return self.multiply(inputs, weight, bias)

    def multiply(self, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Return `F.linear(inputs, weight, bias)`. Copy the weight to oneDNN's layout once it has been used enough."""
        # The entry holds the weight, so no other tensor can come to lie at its address.
        matrix = self.matrices.setdefault((weight.data_ptr(), weight.shape, weight.stride()), _Matrix(weight))
        rows = inputs.reshape(-1, inputs.shape[-1])
        matrix.rows += len(rows)
        if matrix.copy is None and matrix.rows > ROWS_BEFORE_COPY and weight.nbytes <= self.room:
            matrix.copy = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), ROWS_BEFORE_COPY)
            self.room -= weight.nbytes
        laid_out = weight if matrix.copy is None else matrix.copy
        step = max(ROW_STEP, 2 ** len(rows).bit_length() // (2 * ROW_STEP))  # grows with the number of rows
        spare = -len(rows) % step
        outputs = onednn_linear(F.pad(rows, (0, 0, 0, spare)) if spare else rows, laid_out, bias)[: len(rows)]
        # Not `view`: autograd would refuse to let the model change a view from `_Product` in place.
        return torch.ops.aten._unsafe_view(outputs, (*inputs.shape[:-1], len(weight)))


def is_dense(matrix: Tensor) -> bool:
    """Return whether a matrix lies in memory with no gaps. On one with gaps, oneDNN is hundreds of times slower."""
    return matrix.is_contiguous() or matrix.T.is_contiguous()


def _suits(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> bool:
    """Return whether oneDNN may compute this product, and whether it is large enough to gain from that."""
    return (
        _is_parameter(weight)
        and inputs.dtype == weight.dtype == torch.float32
        and weight.dim() == 2
        and weight.numel() >= SMALLEST_WEIGHT
        and inputs.shape[:-1].numel() >= FEWEST_ROWS
        and is_dense(weight)
        and (bias is None or (_is_parameter(bias) and bias.shape == weight.shape[:1] and bias.is_contiguous()))
        and not torch.is_autocast_enabled("cpu")
        and not _is_plain.get()
    )


def _is_parameter(tensor: Tensor) -> bool:
    """Return whether a tensor is a parameter or a view of one. Any other operand may have come from the input."""
    return isinstance(tensor if tensor._base is None else tensor._base, torch.nn.Parameter)


class _Product(torch.autograd.Function):
    """oneDNN's product with the derivative and the `vmap` rule that it lacks. Both are the same product again."""

    @staticmethod
    def forward(inputs: Tensor, weight: Tensor, bias: Tensor | None, multiply: Callable[..., Tensor]) -> Tensor:
        return multiply(inputs, weight, bias)

    @staticmethod
    def setup_context(context: Any, inputs: Any, _output: Tensor) -> None:
        _, context.weight, _, context.multiply = inputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return _Product.apply(gradient, context.weight.T, None, context.multiply), None, None, None

    @staticmethod
    def vmap(_info: Any, axes: Any, inputs: Tensor, *constants: Any) -> tuple[Tensor, int]:
        return _Product.apply(inputs.movedim(axes[0], 0), *constants), 0
