"""At default settings a method gets as many samples or steps as the text needs."""

from functools import cache
from pkgutil import resolve_name

import numpy as np
import pytest
import torch

from benchmark.choices import settings_of
from benchmark.errors import InapplicableError, UserError
from benchmark.methods.attribution.gradients import IntegratedGradients, SequentialIG
from benchmark.methods.attribution.kernel_shap import KernelShap
from benchmark.methods.attribution.perturbing import Lime, Occlusion
from benchmark.models.removal import Engine
from tests import additive
from tests.conftest import cell

TEXTS = ["The storm hit Tokyo.", "The phone maker drew a large crowd on Monday."]
TARGETS = torch.tensor([1, 0])


@cache
def configured(name):
    """Return the method as a user gets it from the command line."""
    config = cell(f"method={name}").config["method"]
    return resolve_name(config["_target_"])(**settings_of(config))


def bent(weights, bend):
    """Return a text whose logit is `bend` of the sum of its tokens' weights."""
    inputs = additive.inputs(weights)
    straight = inputs.engine.classifier.from_first_states
    inputs.engine.classifier.from_first_states = lambda states, mask: bend(straight(states, mask))
    return inputs


def steep(total):
    return torch.sigmoid(300 * (total - 0.69))


@pytest.mark.parametrize("tokens", [120, 300])
@pytest.mark.parametrize("name", ["kernel_shap", "shapley_sampling"])
def test_shapley_values_of_a_long_additive_text_are_exact(name, tokens):
    weights = np.random.default_rng(0).normal(size=tokens)
    (scores,) = configured(name).explain(additive.inputs(weights), torch.tensor([1])).scores
    assert scores[1:].numpy() == pytest.approx(weights, abs=1e-4)


@pytest.mark.parametrize("tokens", [120, 300])
def test_lime_finds_the_slopes_of_a_long_text(tokens):
    """With such small weights the probability is linear, with a quarter of the logit's slope."""
    weights = np.random.default_rng(0).normal(size=tokens) / 1000
    (scores,) = configured("lime").explain(additive.inputs(weights), torch.tensor([1])).scores
    assert np.linalg.norm(4 * scores[1:].numpy() - weights) < 0.02 * np.linalg.norm(weights)


@pytest.mark.parametrize("kind", [KernelShap, Lime])
def test_a_fixed_budget_is_kept_or_refused_before_any_pass(kind):
    inputs = additive.inputs(np.ones(120), texts=[[1, 2], range(1, 121)])
    with pytest.raises(UserError, match=r"100 samples cannot determine .* 120 tokens\. Raise method\.samples"):
        kind(samples=100).explain(inputs, TARGETS)
    assert inputs.engine.forward_passes == 0
    assert len(kind(samples=600).design(120, np.random.default_rng(0))) == pytest.approx(600, abs=2)


def test_integrated_gradients_take_steps_until_a_steep_path_adds_up():
    inputs, target = bent([0.25, 0.75], steep), torch.tensor([1])
    rough = IntegratedGradients(tolerance=None).explain(inputs, target)
    assert abs(rough.scores[0].sum() - 1) > 0.09
    found = configured("integrated_gradients").explain(inputs, target)
    assert found.scores[0].tolist() == pytest.approx([0, 0.25, 0.75], rel=0.02)
    assert found.backward_passes == found.forward_passes > rough.forward_passes


def test_a_path_on_which_the_logit_jumps_is_refused():
    inputs = bent([0.25, 0.75], lambda total: total + (total > 0.69))
    with pytest.raises(InapplicableError, match=r"text 0 miss the logit's change of 2 by 1 after .* may jump"):
        IntegratedGradients(steps=2).explain(inputs, torch.tensor([1]))


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_every_texts_sum_closes_from_two_steps(classifier_of, family):
    inputs = Engine(classifier_of(family)).inputs(TEXTS)
    found = IntegratedGradients(steps=2).explain(inputs, TARGETS)
    changes = (inputs.logits() - inputs.at_baseline(found.baseline))[[0, 1], TARGETS]
    assert [scores.sum().item() for scores in found.scores] == pytest.approx(changes.tolist(), rel=0.02)


def test_sequential_ig_reaches_each_tokens_change_of_the_logit():
    (scores,) = configured("sequential_ig").explain(bent([0.25, 0.75], steep), torch.tensor([1])).scores
    assert scores.tolist() == pytest.approx([0, 0, 1], abs=0.02)


def test_sequential_ig_equals_occlusion_on_a_transformer(classifier_of):
    inputs = Engine(classifier_of("bert")).inputs(TEXTS)
    found, exact = (method.explain(inputs, TARGETS).scores for method in (SequentialIG(steps=2), Occlusion()))
    for scores, expected in zip(found, exact, strict=True):
        assert (scores - expected).abs().sum() <= 0.02 * expected.abs().sum()


@pytest.mark.parametrize("kind", [IntegratedGradients, SequentialIG])
def test_a_norm_is_taken_of_the_whole_path_and_not_of_its_parts(kind):
    inputs, target = bent([1.0], lambda total: torch.sin(6 * total)), torch.tensor([1])
    (scores,) = kind(steps=2, reduction="l1").explain(inputs, target).scores
    assert scores.tolist() == pytest.approx([0, abs(np.sin(6))], rel=0.02)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_rounding_in_half_precision_is_not_taken_for_a_jump(classifier_of, precision):
    full, half = (Engine(classifier_of("bert", precision=own)) for own in ("float32", precision))
    (exact,) = Occlusion().explain(full.inputs(TEXTS[:1]), TARGETS[:1]).scores
    found = SequentialIG(steps=8).explain(half.inputs(TEXTS[:1]), TARGETS[:1])
    assert (found.scores[0] - exact).abs().sum() <= 0.1 * exact.abs().sum()
    assert found.forward_passes <= 3 * 10 * 5
