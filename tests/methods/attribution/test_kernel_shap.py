from itertools import permutations

import numpy as np
import pytest
import torch

from benchmark.methods.attribution.kernel_shap import KernelShap
from tests import additive


def values(game, tokens, samples, seed=0):
    method = KernelShap(samples=samples)
    removed = method.design(tokens, np.random.default_rng(seed))
    return method.estimate(removed, torch.tensor([[float(game(~row))] for row in removed], dtype=torch.float64), 0)


def random_game(tokens):
    table = np.random.default_rng(tokens).normal(size=2**tokens)
    return lambda kept: table[kept @ 2 ** np.arange(tokens)]


def test_a_worked_example():
    assert values(lambda z: 2 * z[0] - 1 * z[1] + 3 * z.all(), 3, 6) == pytest.approx([3, 0, 1])


@pytest.mark.parametrize("tokens", [1, 2, 5])
def test_with_every_subset_it_is_the_mean_over_all_orders(tokens):
    game = random_game(tokens)
    rises = [
        [game(np.array(turns) <= turn) - game(np.array(turns) < turn) for turn in turns]
        for turns in permutations(range(tokens))
    ]
    assert values(game, tokens, max(2, 2**tokens - 2)) == pytest.approx(np.mean(rises, axis=0))


def test_pairs_make_it_exact_on_a_game_of_pairwise_terms():
    terms = np.random.default_rng(0).normal(size=(12, 12))
    assert values(lambda z: z @ terms @ z, 12, 80) == pytest.approx((terms.sum(axis=0) + terms.sum(axis=1)) / 2)


def test_sampled_values_add_up():
    game = random_game(9)
    assert values(game, 9, 60).sum() == pytest.approx(game(np.ones(9, dtype=bool)) - game(np.zeros(9, dtype=bool)))


def test_an_additive_models_summands_come_back():
    (scores,) = KernelShap().explain(additive.inputs([2, -1, 0.5])).scores
    torch.testing.assert_close(scores, torch.tensor([0, 2, -1, 0.5]))


def test_the_heaviest_subsets_are_taken_once_each_within_the_budget():
    removed = KernelShap(samples=80).design(9, np.random.default_rng(0))
    outer = removed[np.isin(removed.sum(axis=1), (1, 8))]
    assert (len(removed), len(outer), len(np.unique(outer, axis=0))) == (82, 18, 18)


def test_the_weights_leave_little_bias_beside_the_noise():
    def game(kept):
        return np.tanh(kept @ np.linspace(-1, 1.5, 9)) * (1 + kept[0] * kept[3] * kept[5])

    estimates = [values(game, 9, 120, seed) for seed in range(200)]
    bias = np.mean(estimates, axis=0) - values(game, 9, 510)  # a regression on drawn subsets always has some
    assert np.square(bias).sum() < np.var(estimates, axis=0).sum() / 20
