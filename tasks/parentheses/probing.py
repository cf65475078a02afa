"""Running a trained stack on both test sets: what its models accept, intact and with heads ablated."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.runtime.workers import single_threaded
from benchmark.tasks.parentheses.data import Splits
from benchmark.tasks.parentheses.heads import depth_shares
from benchmark.tasks.parentheses.members import members_of
from benchmark.tasks.parentheses.settings import StackSettings
from benchmark.tasks.parentheses.stack import FixedAttention, Prefixes, Stack
from benchmark.tasks.parentheses.strings import Steps, is_nested, lengths_of

SPLITS = ("id", "ood")
ABLATIONS = ("uniform", "mean")
"""What replaces an ablated head's attention: equal weights, or its mean over the OOD strings."""
Patterns = Float[Tensor, "model head query key"]
"""An attention pattern for each head of each layer, in order."""


class Probes(NamedTuple):
    """How each model of a stack behaves. The axes follow `SPLITS` and `ABLATIONS`."""

    accepts: Bool[np.ndarray, "model split string"]
    shares: Float[np.ndarray, "model split head share"]
    """Each head's `DepthShares`."""
    ablated: Float[np.ndarray, "model split ablation 1+head"]
    """Accuracy with all heads ablated at once, then with each alone."""


@torch.no_grad()
def probe(settings: StackSettings, weights: Float[Tensor, "model parameter"], data: Splits, budget: int) -> Probes:
    """Test and ablate every head of a stack's models, in batches of at most `budget` tokens."""
    members = list(members_of(settings, weights))
    shares, means = [], []
    for member in members:
        id_shares = [depth_shares(head) for head in member.heads_on(data.id, budget)]
        ood_heads = member.heads_on(data.ood, budget)
        shares.append([id_shares, [depth_shares(head) for head in ood_heads]])
        means.append([head.attention.mean(axis=0) for head in ood_heads])

    stack = Stack(weights, members[0].model)
    mean = torch.from_numpy(np.array(means)).to(weights)
    accepts, accuracies = [], []
    with single_threaded():
        for steps in (data.id, data.ood):
            intact, ablated = _accepted(stack, steps, [torch.ones_like(mean), mean], budget)
            accepts.append(intact)
            accuracies.append((ablated == is_nested(steps)).mean(axis=-1))
    return Probes(np.stack(accepts, axis=1), np.array(shares), np.stack(accuracies, axis=1))


def _accepted(
    stack: Stack, steps: Steps, ablations: list[Patterns], budget: int
) -> tuple[Bool[np.ndarray, "model string"], Bool[np.ndarray, "model ablation 1+head string"]]:
    """Return what the intact models accept, and the ablated ones. The layers below an ablated head are run once."""
    heads = [(layer, head) for layer in range(stack.layers) for head in range(stack.heads)]
    models = len(ablations[0])
    intact = np.empty((models, len(steps)), bool)
    ablated = np.empty((models, len(ablations), 1 + len(heads), len(steps)), bool)

    def process(rows: Rows) -> None:
        batch = Prefixes.of(steps[rows], ablations[0].device)
        entering = [stack.embed(batch)]
        for layer in range(stack.layers - 1):
            entering.append(stack.block(layer, entering[-1], batch, {}))

        def accepts(start: int, fixed: FixedAttention) -> Bool[np.ndarray, "model string"]:
            logits = stack.finish(start, entering[start], batch, fixed)
            return (logits[..., 1] > logits[..., 0]).cpu().numpy()

        intact[:, rows] = accepts(stack.layers - 1, {})
        for number, patterns in enumerate(ablations):
            by_head = dict(zip(heads, patterns.unbind(1), strict=True))
            all_at_once = accepts(0, by_head)
            each_alone = [accepts(layer, {(layer, head): by_head[layer, head]}) for layer, head in heads]
            ablated[:, number][..., rows] = np.stack([all_at_once, *each_alone], axis=1)

    in_token_batches((lengths_of(steps) + 2).tolist(), budget, process)
    return intact, ablated
