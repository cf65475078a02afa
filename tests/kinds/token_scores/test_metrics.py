from types import SimpleNamespace

import numpy as np
import pytest
import torch

from benchmark.evaluator.bootstrap import bootstrap_weights
from benchmark.kinds.token_scores import bias, deletion, plausibility, pointing
from benchmark.kinds.token_scores.explained import ExplainedTexts
from tests import additive


def marks(*values):
    return np.array(values, dtype=bool)


def test_the_pointing_games_worked_example():
    assert pointing.share_inside(torch.tensor([3.0, -1, 1, 1, 0, -2]), is_second=False) == pytest.approx(0.8)
    assert pointing.share_inside(torch.tensor([0.5, 0.5, -4, 1, 2, 0]), is_second=True) == pytest.approx(0.75)
    assert pointing.share_inside(-torch.ones(4), is_second=True) == 0


def test_segments_pair_across_classes_the_most_confident_first():
    labels, confidence = [0, 0, 0, 1, 1, 1], np.array([0.8, 0.99, 0.9, 0.75, 0.85, 0.95])
    assert [set(pair) for pair in pointing.pair_up(labels, confidence, 0.75)] == [{1, 5}, {2, 4}]
    assert pointing.pair_up(labels, confidence, 0.96) == []


def test_concentration():
    found = plausibility.concentration(np.array([2.0, -1, 1, 0]))
    assert found == pytest.approx((1.039721, 0.75), abs=1e-6)
    assert np.isnan([plausibility.concentration(np.ones(1)), plausibility.concentration(np.zeros(3))]).all()


def test_rationales():
    found = plausibility.rationale_agreement(np.array([0.9, 0.8, 0.3, 0.1, -0.2]), marks(1, 0, 1, 0, 0))
    assert list(found.values()) == pytest.approx([0.833333, 0.5, 0.666667], abs=1e-6)
    assert plausibility.rationale_agreement(np.array([0.0, 1]), marks(1, 0))["rationale_span_f1"] == 0


def test_shortcuts_and_cues():
    found = plausibility.shortcut_recovery(np.array([0.1, 0.9, -0.7, 0.4, 0.4]), marks(0, 1, 0, 0, 1))
    assert found == {"shortcut_precision": 0.5, "shortcut_rank": 3}
    assert plausibility.cue_share(np.array([2.0, -1, 1, 1]), marks(1, 0, 0, 0)) == 0.5


def test_group_bias_and_skew():
    scores, toxic = np.array([0.9, 0.7, 0.2, 0.6, 0.8, 0.1]), marks(1, 0, 0, 1, 1, 0)
    found = bias.group_aucs(scores, toxic, marks(1, 1, 1, 0, 0, 0), np.ones((1, 6)))
    assert [own[0] for own in found.values()] == [1, 0.75, 1]
    assert bias.power_mean(np.array([[0.75, 1]])) == pytest.approx([0.825604], abs=1e-6)
    assert bias.skew(np.repeat([0, 1], [10, 90]), 2, np.ones((1, 100))) == pytest.approx([0.4])


@pytest.mark.parametrize("seed", range(20))
def test_invariants_on_random_additive_models(seed):
    generator = np.random.default_rng(seed)
    count = generator.integers(2, 30)
    weights, guess = generator.normal(size=(2, count))
    gold = np.arange(count) < generator.integers(1, count)

    def curves(scores):
        own = [np.append(0, scores)]
        return np.array(deletion.deletion_curves(additive.inputs(weights), torch.tensor([1]), own, additive.BLANK))

    # No ranking beats the true one at any point, and only the order of the scores counts.
    (best_removed, best_kept), (removed, kept) = curves(weights), curves(guess)
    assert (best_removed >= removed - 1e-6).all()
    assert (best_kept <= kept + 1e-6).all()
    assert curves(np.exp(guess)) == pytest.approx(curves(guess))
    assert np.abs(curves(guess)).max() <= 1

    agreement = plausibility.rationale_agreement(guess, gold)
    assert agreement == pytest.approx(plausibility.rationale_agreement(3 * guess + 1, gold))
    assert all(0 <= value <= 1 for value in agreement.values())
    assert list(plausibility.rationale_agreement(gold + 0.01 * guess, gold).values()) == pytest.approx([1, 1, 1])
    assert gold.sum() <= plausibility.shortcut_recovery(guess, gold)["shortcut_rank"] <= count

    spread = plausibility.concentration(guess)
    assert spread == pytest.approx(plausibility.concentration(-5 * generator.permutation(guess)))
    assert 0 <= spread[1] <= plausibility.concentration(np.ones(count))[1]
    joined = torch.from_numpy(np.append(np.abs(weights), guess))
    assert pointing.share_inside(joined, False) + pointing.share_inside(joined, True) == pytest.approx(1)


@pytest.mark.parametrize("rows", [30, 4001])
def test_a_mean_has_the_resamples_of_the_whole_weights(rows):
    texts = object.__new__(ExplainedTexts)
    texts.rows, texts.examples, texts.settings = np.arange(rows), {}, SimpleNamespace(resamples=20)
    values = np.random.default_rng(0).random(rows)
    expected = bootstrap_weights(rows, 20) @ values / rows
    assert texts.mean("sufficiency", values).resamples == pytest.approx(expected[1:])
    np.testing.assert_array_equal(texts.weights, bootstrap_weights(rows, 20))


@pytest.mark.parametrize(
    ("names", "positive"),
    [
        (["hateful", "non-hateful"], [{"hateful"}]),
        (["LABEL_1", "LABEL_0"], [{"LABEL_1"}]),
        (["approve", "deny"], [{"deny"}]),
        (["hate", "offensive", "neither"], [{"hate", "offensive"}]),
        (["negative", "neutral", "novel"], [{"negative"}, {"neutral"}, {"novel"}]),
    ],
)
def test_the_order_of_the_classes_does_not_decide_which_are_positive(names, positive):
    for order in (names, names[::-1]):
        labels = np.array([order.index(name) for name in [names[0], *names]])
        found = [{order[index] for index in classes} for classes in bias.positive_classes(order, labels)]
        assert sorted(found, key=min) == positive
    assert bias.margins(np.log([[0.1, 0.2, 0.7]]), [0, 2]) == pytest.approx([np.log(4)])
