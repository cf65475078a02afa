"""Relevance propagation (CP-LRP, AttnLRP, GIM), done by giving some operations other derivatives.

The forward pass keeps its values, so gradient × input then gives the relevance. With all weights frozen, a tensor
depends on the input exactly if it requires a gradient. Such a tensor is *live*.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary
from transformers.activations import ACT2CLS

Operation = Callable[..., Any]
ROOTS = {torch.rsqrt, torch.sqrt, Tensor.rsqrt, Tensor.sqrt}
POWERS = {torch.pow, Tensor.pow, Tensor.__pow__}
ACTIVATIONS = {F.gelu, F.silu, F.relu, torch.relu, torch.tanh, Tensor.tanh}
PRODUCTS = {torch.mul, Tensor.mul, Tensor.__mul__, torch.matmul, Tensor.matmul, Tensor.__matmul__}
PRODUCTS |= {torch.bmm, Tensor.bmm}
SUMS_WITH_PRODUCT = {torch.baddbmm, Tensor.baddbmm}
SOFTMAXES = {F.softmax, torch.softmax, Tensor.softmax}
ACTIVATION_CLASSES: Any = tuple(kind[0] if isinstance(kind, tuple) else kind for kind in ACT2CLS.values())


@dataclass(frozen=True)
class Rules:
    """Which derivatives are changed. Under all rules, a norm's denominator is a constant."""

    activation_ratio: bool = True
    """Whether the slope of y = φ(x) is y/x. If not, it is the true one."""
    constant_gates: bool = False
    """Whether gates and softmaxes are constants. If not, each factor of a product gets half of its gradient."""
    temperature: float = 1.0
    """The temperature at which a softmax's Jacobian is taken. Any but 1 needs eager attention."""


CP_LRP = Rules(constant_gates=True)
ATTN_LRP = Rules()
GIM = Rules(activation_ratio=False, temperature=2.0)


@contextmanager
def propagating(model: nn.Module, rules: Rules) -> Iterator[None]:
    """Apply the rules to every forward pass of `model` in the block."""
    with ExitStack() as stack:
        for weight in model.parameters():
            if weight.requires_grad:
                stack.callback(weight.requires_grad_, True)
                weight.requires_grad_(False)
        mode = _Propagation(rules)
        for module in filter(
            _is_composite_activation, model.modules()
        ):  # only these, since any hook switches packing off
            stack.enter_context(module.register_forward_pre_hook(mode.enter_activation))
            stack.enter_context(module.register_forward_hook(mode.leave_activation))
        with mode:
            yield


@contextmanager
def without_offsets(model: Any) -> Iterator[None]:
    """For the block, zero what a model adds whatever its input: biases, and all embeddings but those of words."""
    words = model.get_input_embeddings().weight
    tables = [module.weight for module in model.modules() if isinstance(module, nn.Embedding)]
    biases = [weight for name, weight in model.named_parameters() if name.endswith("bias")]
    kept = {weight: weight.data for weight in (*biases, *tables) if weight is not words}
    try:
        for weight in kept:
            weight.data = torch.zeros_like(weight)
        yield
    finally:
        for weight, values in kept.items():
            weight.data = values


class _Propagation(TorchFunctionMode):
    """Intercepts torch's operations, and runs those on live tensors under the rules."""

    def __init__(self, rules: Rules) -> None:
        super().__init__()
        self.rules = rules
        self.gates = WeakIdKeyDictionary()  # the outputs of activations, as a set
        self.is_in_activation = False  # the steps inside a composite activation get no rules of their own

    def __torch_function__(self, operation: Operation, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.is_in_activation:
            return operation(*args, **kwargs)
        if operation is F.scaled_dot_product_attention:
            return self._attention(*args, **kwargs)
        if operation in SUMS_WITH_PRODUCT:
            factors = [*args[1:], *(kwargs.pop(name) for name in ("batch1", "batch2") if name in kwargs)]
            return operation(args[0], *self._factors(*factors), **kwargs)
        if operation is torch.einsum and len(args) == 3:
            return operation(args[0], *self._factors(*args[1:]))
        if not args or not _is_live(args[0]):
            return operation(*args, **kwargs)
        if operation in PRODUCTS and len(args) == 2:
            return operation(*self._factors(*args), **kwargs)
        if operation in ROOTS or (operation in POWERS and isinstance(args[-1], float) and abs(args[-1]) == 0.5):
            return operation(args[0].detach(), *args[1:], **kwargs)
        if operation in (F.layer_norm, F.rms_norm):
            return (_layer_norm if operation is F.layer_norm else _rms_norm)(*args, **kwargs)
        if operation in ACTIVATIONS:
            inputs = args[0].detach() if self.rules.activation_ratio else args[0]
            kwargs = {name: value for name, value in kwargs.items() if name != "inplace"}  # the ratio needs the input
            return self._activated(args[0], operation(inputs, *args[1:], **kwargs))
        if operation in SOFTMAXES:
            return self._softmax(lambda scores: operation(scores, *args[1:], **kwargs), args[0])
        return operation(*args, **kwargs)

    def enter_activation(self, _module: nn.Module, _inputs: Any) -> None:
        self.is_in_activation = True

    def leave_activation(self, _module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        output = self._activated(inputs[0], output) if _is_live(output) else output
        self.is_in_activation = False
        return output

    def _activated(self, inputs: Tensor, output: Tensor) -> Tensor:
        """Return an activation's output with the rules' slope, and remember it as a gate."""
        if self.rules.activation_ratio:
            output = _ByRatio.apply(inputs, output.detach())
        self.gates[output] = True
        return output

    def _factors(self, left: Any, right: Any) -> tuple[Any, Any]:
        """Return a product's factors. If both are live, a gate is held constant or each gets half the gradient."""
        if not (_is_live(left) and _is_live(right)):
            return left, right
        if self.rules.constant_gates and left in self.gates:
            return left.detach(), right
        if self.rules.constant_gates and right in self.gates:
            return left, right.detach()
        return _scaled(left, 0.5), _scaled(right, 0.5)

    def _softmax(self, softmax: Callable[[Tensor], Tensor], scores: Tensor) -> Tensor:
        if self.rules.constant_gates:
            return softmax(scores.detach())
        temperature = self.rules.temperature
        if temperature == 1:
            return softmax(scores)
        softer = softmax(_scaled(scores, temperature) / temperature)
        return softmax(scores.detach()) + (softer - softer.detach())

    def _attention(self, query: Tensor, key: Tensor, value: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """Run fused attention. It holds two products, so the gradients of queries and keys are halved twice."""
        assert self.rules.temperature == 1, "a temperature needs eager attention"
        if self.rules.constant_gates:
            operands = query.detach(), key.detach(), value
        else:
            operands = _scaled(query, 0.25), _scaled(key, 0.25), _scaled(value, 0.5)
        return F.scaled_dot_product_attention(*operands, *args, **kwargs)


class _ByRatio(torch.autograd.Function):
    """Return y, with the derivative y/x by x."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, output: Tensor) -> Tensor:
        context.save_for_backward((output / inputs).nan_to_num_(0, 0, 0))
        return output.detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * context.saved_tensors[0], None


def _layer_norm(
    states: Tensor, shape: Any, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    wide = states.to(torch.promote_types(states.dtype, torch.float32))
    normed = _rms_norm(wide - wide.mean(dim=tuple(range(-len(shape), 0)), keepdim=True), shape, weight, eps)
    return (normed if bias is None else normed + bias).to(states.dtype)


def _rms_norm(states: Tensor, shape: Any, weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    wide = states.to(torch.promote_types(states.dtype, torch.float32))
    squares = wide.detach().square().mean(dim=tuple(range(-len(shape), 0)), keepdim=True)
    normed = wide * (squares + (torch.finfo(states.dtype).eps if eps is None else eps)).rsqrt()
    return (normed if weight is None else normed * weight).to(states.dtype)


def _scaled(tensor: Tensor, factor: float) -> Tensor:
    """Return the same values, whose gradient is multiplied by `factor`."""
    if tensor.requires_grad:
        tensor = tensor.view_as(tensor)
        tensor.register_hook(lambda gradient: gradient * factor)
    return tensor


def _is_live(operand: Any) -> bool:
    return isinstance(operand, Tensor) and operand.requires_grad


def _is_composite_activation(module: nn.Module) -> bool:
    """Return whether a module is an activation that is more than one call of those in `ACTIVATIONS`."""
    if isinstance(module, nn.SiLU | nn.ReLU | nn.Tanh) or type(module).__name__ == "SiLUActivation":
        return False
    function = getattr(module, "act", None)
    return isinstance(module, ACTIVATION_CLASSES) and getattr(function, "func", function) is not F.gelu
