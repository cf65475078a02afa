"""The modules of a B-cos model. Explanation mode holds their input-dependent factors constant; outputs are the same."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

ATTENTION = "glassbench_bcos"
EPSILON = 1e-6


@dataclass
class Mode:
    """The switch of explanation mode, which all modules of one model share."""

    explaining: bool = False


class BcosLinear(nn.Module):
    """The B-cos transform: y = |cos(x, w)|^(B−1) · ⟨w, x⟩ / ‖w‖ for each row w of the weights."""

    def __init__(self, weight: Float[Tensor, "out in"], b: float, mode: Mode) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight)
        self.b = b
        self.mode = mode

    def forward(self, inputs: Float[Tensor, "... in"]) -> Float[Tensor, "... out"]:
        outputs = F.linear(inputs, self.weight) / self.weight.norm(dim=1).clamp(min=1e-12)
        if self.b == 1:
            return outputs
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.mode.explaining):
            alignment = outputs.abs() * (inputs.square().sum(dim=-1, keepdim=True) + EPSILON).rsqrt()
            gain = alignment if self.b == 2 else (alignment + EPSILON) ** (self.b - 1)
        return gain * outputs

    def extra_repr(self) -> str:
        return f"{self.weight.shape[1]}, {self.weight.shape[0]}, b={self.b}"


class Norm(nn.Module):
    """LayerNorm with no bias if `centred`, else RMSNorm. Explanation mode holds the denominator constant."""

    def __init__(self, weight: Float[Tensor, "hidden"], eps: float, centred: bool, mode: Mode) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight)
        self.eps = eps
        self.centred = centred
        self.mode = mode

    def forward(self, states: Tensor) -> Tensor:
        if not self.mode.explaining:
            fused: Any = F.layer_norm if self.centred else F.rms_norm
            return fused(states, self.weight.shape, self.weight, eps=self.eps)
        if self.centred:
            states = states - states.mean(dim=-1, keepdim=True)
        return states * (states.detach().square().mean(dim=-1, keepdim=True) + self.eps).rsqrt() * self.weight


def _tanh_gate(x: Tensor) -> Tensor:
    return (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


# By the activation's name in a model's config: the Φ for which it is x·Φ(x).
GATES: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": torch.special.ndtr,
    "gelu_new": _tanh_gate,
    "gelu_fast": _tanh_gate,
    "gelu_pytorch_tanh": _tanh_gate,
    "relu": lambda x: (x > 0).to(x),
    "silu": torch.sigmoid,
}


class Activation(nn.Module):
    """The `stock` activation x·Φ(x), of which explanation mode holds Φ(x) constant. `name` is its key in `GATES`.

    If it `is_gate` of a gated MLP, it is held constant whole: `act(gate x) · up x` must be linear in x.
    """

    def __init__(self, stock: nn.Module, name: str, is_gate: bool, mode: Mode) -> None:
        super().__init__()
        self.stock = stock
        self.name = name
        self.is_gate = is_gate
        self.mode = mode

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.mode.explaining:
            return self.stock(inputs)
        return self.stock(inputs.detach()) if self.is_gate else inputs * GATES[self.name](inputs.detach())


def attend(module: Any, query: Tensor, key: Tensor, *arguments: Any, **options: Any) -> Any:
    """Run fused attention. Explanation mode detaches queries and keys, which holds the attention weights constant."""
    if module.bcos_mode.explaining:
        query, key = query.detach(), key.detach()
    return sdpa_attention_forward(module, query, key, *arguments, **options)


AttentionInterface.register(ATTENTION, attend)
AttentionMaskInterface.register(ATTENTION, sdpa_mask)  # without it, padding would silently be attended to
