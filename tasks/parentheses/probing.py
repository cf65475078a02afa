"""What a trained stack does on both test sets: intact, and with heads ablated."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.tasks.parentheses.data import Splits
from benchmark.tasks.parentheses.heads import depth_shares
from benchmark.tasks.parentheses.members import members_of
from benchmark.tasks.parentheses.prefixes import Prefixes
from benchmark.tasks.parentheses.settings import StackSettings
from benchmark.tasks.parentheses.stack import Stack
from benchmark.tasks.parentheses.strings import Steps, is_nested, lengths_of
from benchmark.tasks.parentheses.workers import one_quick_thread

SPLITS, ABLATIONS = ("id", "ood"), ("uniform", "mean")
Patterns = Float[Tensor, "model head query key"]
"""The heads of all layers, in order."""


class Probes(NamedTuple):
    accepts: Bool[np.ndarray, "model split string"]
    shares: Float[np.ndarray, "model split head share"]
    """Each head's `DepthShares`."""
    ablated: Float[np.ndarray, "model split ablation 1+head"]
    """Accuracy with all heads ablated at once, then with each alone."""


@torch.no_grad()
def probe(settings: StackSettings, weights: Float[Tensor, "model parameter"], data: Splits, budget: int) -> Probes:
    members, shares, means = list(members_of(settings, weights)), [], []
    for member in members:
        familiar = [depth_shares(head) for head in member.heads_on(data.id, budget)]
        heads = member.heads_on(data.ood, budget)
        shares.append([familiar, [depth_shares(head) for head in heads]])
        means.append([head.attention.mean(axis=0) for head in heads])

    stack, mean = Stack(weights, members[0].model), torch.from_numpy(np.array(means)).to(weights)
    accepts, ablated = [], []
    with one_quick_thread():
        for steps in (data.id, data.ood):
            intact, changed = answers(stack, steps, [torch.ones_like(mean), mean], budget)
            accepts.append(intact)
            ablated.append((changed == is_nested(steps)).mean(axis=-1))
    return Probes(np.stack(accepts, axis=1), np.array(shares), np.stack(ablated, axis=1))


def answers(
    stack: Stack, steps: Steps, ablations: list[Patterns], budget: int
) -> tuple[Bool[np.ndarray, "model string"], Bool[np.ndarray, "model ablation 1+head string"]]:
    """Return what the intact models accept, and the ablated ones. The layers below an ablated head are run once."""
    heads, (models, *_), device = list(np.ndindex(stack.layers, stack.heads)), ablations[0].shape, ablations[0].device
    intact = np.empty((models, len(steps)), bool)
    changed = np.empty((models, len(ablations), 1 + len(heads), len(steps)), bool)

    def answer(rows: Rows) -> None:
        batch = Prefixes.of(steps[rows], device)
        entering = [stack.embed(batch)]
        for layer in range(stack.layers - 1):
            entering.append(stack.block(layer, entering[-1], batch, {}))

        def accepts(start: int, fixed: dict[tuple[int, int], Tensor]) -> Bool[np.ndarray, "model string"]:
            logits = stack.finish(start, entering[start], batch, fixed)
            return (logits[..., 1] > logits[..., 0]).cpu().numpy()

        intact[:, rows] = accepts(stack.layers - 1, {})
        for number, patterns in enumerate(ablations):
            every = {(layer, head): pattern for (layer, head), pattern in zip(heads, patterns.unbind(1), strict=True)}
            variants = [accepts(0, every), *(accepts(at[0], {at: pattern}) for at, pattern in every.items())]
            changed[:, number][..., rows] = np.stack(variants, axis=1)

    in_token_batches((lengths_of(steps) + 2).tolist(), budget, answer)
    return intact, changed
