"""Time us and a peer in turns, on the same inputs, once their outputs are seen to agree."""

import gc
import importlib
import resource
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from statistics import median
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry


class AbsentError(Exception):
    """The peer is not installed."""


class DisagreementError(Exception):
    """A time means nothing if the two did not compute the same thing."""


def import_peer(name):
    """A peer that is installed but broken is an error, which absence would hide."""
    if find_spec(package := name.partition(".")[0]) is None:
        raise AbsentError(f"{package} is not installed")
    return importlib.import_module(name)


def relative_difference(ours, theirs):
    """The largest difference over the largest entry, in the worst pair of two equally nested lists of tensors."""
    if not torch.is_tensor(theirs):
        differences = [relative_difference(own, other) for own, other in zip(ours, theirs, strict=True)]
        return float(torch.tensor(differences).max())  # unlike Python's, this keeps a NaN
    if ours.shape != theirs.shape:
        raise DisagreementError(f"Our output has the shape {tuple(ours.shape)}, and the peer's {tuple(theirs.shape)}.")
    ours, theirs = ours.detach().cpu().double(), theirs.detach().cpu().double()
    return float((ours - theirs).abs().max() / theirs.abs().max().clamp(min=1e-30))


@dataclass
class Race:
    """One case of a benchmark. Both sides do all their work anew in each call."""

    case: str
    inputs: Sequence[Any]
    ours: Callable[[Sequence[Any]], Any]
    peer: Callable[[Sequence[Any], int | None], Any]
    """Takes the inputs and a batch size."""
    batch_sizes: Sequence[int | None] = (None,)
    trial: int | list[Any] | None = None
    """The inputs that warm both sides up and pick the peer's batch size, or how many of `inputs`. None takes all."""
    tolerance: float = 1e-3
    difference: Callable[[Any, Any], float] = relative_difference


@dataclass(frozen=True)
class Outcome:
    case: str
    ours: list[float]
    peer: list[float]
    batch_size: int | None
    difference: float
    flops: int | None

    @property
    def ratios(self):
        return [slow / fast for fast, slow in zip(self.ours, self.peer, strict=True)]

    @property
    def ratio(self):
        return median(self.ratios)


def timed(work):
    """Return the seconds and the output."""
    gc.collect()
    start = _clock()
    output = work()
    return _clock() - start, output


def run(race, rounds, *, count_flops=False):
    trial = race.trial if isinstance(race.trial, list) else race.inputs[: race.trial]
    race.ours(trial)
    race.peer(trial, size := race.batch_sizes[0])
    if len(race.batch_sizes) > 1:
        size = min(race.batch_sizes, key=lambda size: timed(partial(race.peer, trial, size))[0])
    ours, peer = partial(race.ours, race.inputs), partial(race.peer, race.inputs, size)
    seconds, outputs, differences = {ours: [], peer: []}, {}, []
    for number in range(rounds):
        for side in (ours, peer) if number % 2 else (peer, ours):
            taken, outputs[side] = timed(side)
            seconds[side].append(taken)
        differences.append(race.difference(outputs[ours], outputs[peer]))
        if not differences[-1] <= race.tolerance:
            raise DisagreementError(f"{race.case}: outputs differ by {differences[-1]:.1e}, over {race.tolerance:.0e}.")
    flops = product_flops(ours) if count_flops else None
    return Outcome(race.case, seconds[ours], seconds[peer], size, max(differences), flops)


def product_flops(work):
    """Count the operations of the matrix products in `work`."""
    with _Counter() as counter:
        work()
    return counter.flops


class _Counter(TorchDispatchMode):
    """PyTorch's own counter hooks every module, which would make a classifier take the stock pass."""

    flops = 0

    def __torch_dispatch__(self, operation, _types, args=(), kwargs=None):
        output = operation(*args, **kwargs or {})
        if operation.overloadpacket is torch.ops.mkldnn._linear_pointwise:
            self.flops += 2 * output.numel() * args[0].shape[-1]
        elif formula := flop_registry.get(operation.overloadpacket):
            self.flops += formula(*args, **kwargs or {}, out_val=output)
        return output


@torch.no_grad()
def peak_flops(device):
    """The best rate that one large float32 product reaches, by PyTorch's usual kernel or by ours."""
    from benchmark.runtime.onednn import frozen_weights

    layer, rows = torch.nn.Linear(768, 3072, device=device), torch.randn(1024, 768, device=device)
    seconds = [timed(partial(layer, rows))[0] for _ in range(10)]
    with frozen_weights(device):
        seconds += [timed(partial(layer, rows))[0] for _ in range(10)]
    return 2 * len(rows) * layer.weight.numel() / min(seconds)


def _clock():
    """Wall time, but on one thread the CPU time of this process and its children, which leaves other work out."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    elif torch.get_num_threads() == 1:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return time.perf_counter()
