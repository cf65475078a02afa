"""KernelSHAP (Lundberg and Lee, 2017), with each sampled copy beside its complement (Covert and Lee, 2021)."""

import math
from itertools import combinations

import numpy as np
from scipy.special import comb

from benchmark.methods.attribution.perturbing import RegressionMethod, Removed, VariantLogits
from benchmark.methods.attribution.settings import KernelShapSettings


class KernelShap(RegressionMethod):
    """Lundberg and Lee (2017): Shapley values, by a weighted regression of the logit on which tokens are kept.

    A copy that keeps k of n tokens has the weight 1 / (C(n, k) · k · (n − k)). Each sampled copy comes with its
    complement (Covert and Lee, 2021). If the samples cover all subsets, the values are exact.
    """

    settings: KernelShapSettings
    adds_up_to = "change"

    def design(self, tokens: int, generator: np.random.Generator) -> Removed:
        """Return the intact text, the listed and the drawn copies, and last the copy that lacks every token."""
        listed_sizes, drawn_sizes, draws = self._split_budget(tokens)
        places = np.arange(tokens)
        listed = [np.isin(places, subset) for size in listed_sizes for subset in combinations(places, size)]
        drawn = np.zeros((0, tokens), dtype=bool)
        if len(drawn_sizes):
            masses = kernel(tokens, drawn_sizes)
            sizes = generator.choice(drawn_sizes, draws // 2, p=masses / masses.sum())
            drawn = generator.permuted(places < sizes[:, None], axis=1)
        intact = np.zeros(tokens, dtype=bool)
        return self.checked_design(np.vstack([intact, *listed, drawn, ~drawn, ~intact]))

    def estimate(self, removed: Removed, logits: VariantLogits, target: int) -> np.ndarray:
        """Solve for the departures from an equal split of the logit's change, so that the sum is always exact."""
        tokens = removed.shape[1]
        rises = (logits[:, target] - logits[-1, target]).numpy()
        equal_share = rises[0] / tokens
        kept = ~removed[1:-1]
        sizes = kept.sum(axis=1)
        # A listed copy has its own weight in the kernel. The drawn ones share the rest equally.
        _, drawn_sizes, _ = self._split_budget(tokens)
        is_drawn = np.isin(sizes, drawn_sizes)
        drawn_weight = kernel(tokens, drawn_sizes).sum() / max(1, is_drawn.sum())
        scale = np.sqrt(np.where(is_drawn, drawn_weight, kernel(tokens, sizes) / comb(tokens, sizes)))
        design = kept - sizes[:, None] / tokens
        response = rises[1:-1] - sizes * equal_share
        return equal_share + np.linalg.lstsq(scale[:, None] * design, scale * response, rcond=1e-10)[0]

    def _split_budget(self, tokens: int) -> tuple[list[int], np.ndarray, int]:
        """Return the sizes whose subsets are all listed, the sizes that are drawn from, and the number of draws.

        The smallest and largest subsets weigh most. Where as many draws would fall on them, each is taken once instead.
        """
        listed: list[int] = []
        drawn = np.arange(1, tokens)
        draws = self.settings.samples_for(tokens)
        while len(drawn):
            ends = np.unique(drawn[[0, -1]])
            subsets = sum(math.comb(tokens, size) for size in ends)
            if draws * kernel(tokens, ends).sum() / kernel(tokens, drawn).sum() + 1e-9 < subsets:
                break
            listed.extend(ends)
            drawn = drawn[1:-1]
            draws -= subsets
        return listed, drawn, draws


def kernel(tokens: int, sizes: np.ndarray) -> np.ndarray:
    """Return the Shapley kernel's total weight on the subsets of each size, for a text of so many `tokens`."""
    return 1 / (sizes * (tokens - sizes))
