from itertools import permutations

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader

from benchmark.errors import InapplicableError, UserError
from benchmark.methods.attribution import decompx
from benchmark.methods.attribution.attention import MeanAttention, Rollout
from benchmark.methods.attribution.base import TokenMethod
from benchmark.methods.attribution.decompx import DecompX
from benchmark.methods.attribution.encoders import block_parts
from benchmark.methods.attribution.gradients import InputXGradient, IntegratedGradients, Saliency, SequentialIG
from benchmark.methods.attribution.perturbing import Lime, Occlusion, ShapleySampling
from benchmark.methods.attribution.random_tokens import RandomTokens
from benchmark.models.removal import Engine
from benchmark.models.shapes import ENCODERS
from tests import additive, tiny

WEIGHTS = [2, -1, 0.5, 1, 0]
TEXTS = ["The storm hit Tokyo.", "In Tokyo, the phone maker drew a large crowd on Monday <|endoftext|> again."]
METHODS = [
    MeanAttention(),
    Rollout(),
    Saliency(),
    InputXGradient(),
    IntegratedGradients(steps=3, tolerance=None),
    SequentialIG(steps=1, tolerance=None),
    Occlusion(),
    ShapleySampling(orders=1),
    Lime(samples=100),
    RandomTokens(),
]


def name(method):
    return type(method).__name__


def change(inputs, baseline, target):
    emptied = inputs.perturbed([own.numpy()[None] for own in inputs.texts.content], baseline)
    return (inputs.logits() - torch.cat(list(emptied)))[0, target].item()


@pytest.mark.parametrize(
    "method",
    [InputXGradient(), IntegratedGradients(), SequentialIG(), Occlusion(), ShapleySampling(orders=3)],
    ids=name,
)
def test_an_additive_models_summands_come_back_with_their_signs(method):
    (scores,) = method.explain(additive.inputs(WEIGHTS)).scores
    torch.testing.assert_close(scores, torch.tensor([0, *WEIGHTS]))


@pytest.mark.filterwarnings("ignore")
def test_lightning_can_predict_with_a_gradient_method(classifier_of):
    batch = Engine(classifier_of("bert")).inputs(TEXTS), torch.tensor([0, 1])
    trainer = pl.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    (explanation,) = trainer.predict(InputXGradient(), DataLoader([batch], batch_size=None, collate_fn=lambda own: own))
    torch.testing.assert_close(explanation.scores, InputXGradient().explain(*batch).scores)


def test_the_class_stays_although_hiding_one_word_flips_the_prediction():
    inputs = additive.inputs([3, -1, -1])
    assert Occlusion().explain(inputs).scores[0].tolist() == [0, 3, -1, -1]
    assert Occlusion().explain(inputs, torch.tensor([0])).scores[0].tolist() == [0, 0, 0, 0]
    with pytest.raises(UserError, match="class id from 0 to 1"):
        Occlusion().explain(inputs, torch.tensor([2]))


def test_lime_is_the_weighted_ridge_solution():
    method, inputs = Lime(samples=300), additive.inputs(WEIGHTS)
    removed = method.design(5, method.generator(inputs.texts.ids[0]))
    assert not removed[0].any()
    assert np.bincount(removed[1:].sum(axis=1))[1:] == pytest.approx([60] * 5, abs=20)
    design = np.column_stack([~removed, np.ones(301)])
    truth = 1 / (1 + np.exp(-(~removed @ WEIGHTS)))
    closeness = np.exp(-((100 * (1 - np.sqrt((~removed).sum(axis=1) / 5))) ** 2) / (2 * 25**2))
    solution = np.linalg.solve(design.T * closeness @ design + np.diag([1] * 5 + [0]), design.T @ (closeness * truth))
    assert method.explain(inputs).scores[0][1:].numpy() == pytest.approx(solution[:5], abs=1e-6)


def test_shapley_sampling_nears_the_exact_values_and_always_keeps_its_sum(classifier_of):
    inputs = Engine(classifier_of("bert")).inputs(["The storm hit Tokyo"])
    exact, target = np.zeros(6), torch.tensor([1])
    for order in permutations(range(1, 5)):
        removed = np.array([[position in order[back:] for position in range(6)] for back in range(5)])
        exact[list(order)] += next(inputs.perturbed([removed], 1))[:, 1].diff().numpy() / 24
    sampled = ShapleySampling(orders=2000).explain(inputs, target)
    assert sampled.scores[0].numpy() == pytest.approx(exact, abs=0.05 * np.abs(exact).max())
    assert sampled.forward_passes == 2**4
    (rough,) = ShapleySampling(orders=1).explain(inputs, target).scores
    assert rough.sum().item() == pytest.approx(change(inputs, 1, 1), abs=1e-5)


def test_passes_are_counted_exactly():
    def passes(method):
        explanation = method.explain(additive.inputs(range(1, 31)))
        return explanation.forward_passes, explanation.backward_passes

    assert passes(InputXGradient()) == (1, 1)
    assert passes(IntegratedGradients()) == (52, 52)  # with the path's two ends
    assert passes(SequentialIG(steps=2, tolerance=None)) == (60, 60)
    assert passes(Occlusion()) == (31, 0)
    assert 650 < passes(ShapleySampling())[0] <= 751
    assert passes(RandomTokens()) == (0, 0)


@pytest.mark.parametrize(
    "method", [IntegratedGradients(steps=256), SequentialIG(steps=16), Lime(samples=200)], ids=name
)
def test_no_batch_outgrows_the_budget_however_many_steps_or_rows(method):
    inputs = additive.inputs(WEIGHTS, texts=[[1, 2, 3, 4, 5], [2, 1]] * 5, batch_tokens=64)
    method.explain(inputs)
    assert 32 < max(rows * tokens for rows, tokens in inputs.engine.classifier.shapes) <= 64


def test_rollout_multiplies_the_later_layer_on_the_left():
    maps = torch.tensor([[[0.5, 0.5], [0.2, 0.8]], [[0.1, 0.9], [0.6, 0.4]]])[:, None]
    assert Rollout().combine(maps, torch.tensor([0]))[0].tolist() == pytest.approx([0.4575, 0.5425])
    assert MeanAttention().combine(maps, torch.tensor([1]))[0].tolist() == pytest.approx([0.4, 0.6])


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_attention_is_real_and_masked_although_the_model_loads_with_a_fused_kernel(classifier_of, family):
    classifier = classifier_of(family)
    batch = classifier.tokenize(TEXTS).batch(np.arange(2), classifier.device)
    kernel = classifier.backbone.model.config._attn_implementation
    weights, read_out, logits = classifier.attention(batch)
    assert classifier.backbone.model.config._attn_implementation == kernel
    torch.testing.assert_close(logits, classifier(batch), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(
        classifier.from_first_states(classifier.first_states(batch), batch.mask), classifier(batch)
    )
    length = int(batch.mask[0].sum())
    rows = torch.stack(weights)[:, 0, :, :length]
    assert read_out[0] == (0 if family in ENCODERS else length - 1)
    assert not rows[..., length:].any()
    assert rows.triu(1).any() == (family in ENCODERS)
    torch.testing.assert_close(rows.sum(dim=-1), torch.ones(3, 4, length))


def test_a_model_that_gives_no_attention_is_refused(checkpoint, monkeypatch):
    classifier = tiny.classifier(checkpoint("bert"))
    monkeypatch.setattr(classifier.backbone.model, "set_attn_implementation", lambda _: None)
    with pytest.raises(InapplicableError, match="does not give its attention weights"):
        MeanAttention().explain(Engine(classifier).inputs(TEXTS))


@pytest.mark.parametrize(
    ("family", "changes"),
    [("roberta", {}), ("gpt2", {"tuning": "soft_prompt", "prompt_length": 3}), ("llama", {})],
    ids=["roberta", "gpt2 with a soft prompt", "llama"],
)
def test_a_text_gets_the_same_scores_alone_and_beside_a_longer_one(classifier_of, family, changes):
    inputs, targets = Engine(classifier_of(family, **changes)).inputs(TEXTS), torch.tensor([1, 2])
    for method in METHODS:
        (alone,), (beside, _) = (
            method.explain(inputs.select([0]), targets[:1]).scores,
            method.explain(inputs, targets).scores,
        )
        assert alone.shape == inputs.texts.ids[0].shape
        assert alone.abs().max() > 0
        assert (alone - beside).abs().max() <= 1e-3 * alone.abs().max(), name(method)


@pytest.mark.parametrize("family", ["bert", "roberta", "deberta-v2", "gpt2", "gpt_neox"])
def test_integrated_gradients_add_up_and_leave_special_and_prompt_tokens_alone(classifier_of, family):
    baseline = "mask" if family == "roberta" else "pad"  # ids of padding would also move its closing token
    classifier = classifier_of(family)
    inputs = Engine(classifier).inputs(TEXTS[:1])
    (scores,) = IntegratedGradients(steps=100, baseline=baseline).explain(inputs, torch.tensor([1])).scores
    expected = change(inputs, inputs.engine.path_start(baseline), 1)
    assert abs(scores.sum() - expected) <= 0.01 * scores.abs().sum()
    assert not scores[~inputs.texts.content[0]].any()


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision_gives_float32_scores_close_to_full_precision(classifier_of, precision):
    full, half = (Engine(classifier_of("bert", precision=own)) for own in ("float32", precision))
    for method in (MeanAttention(), InputXGradient(), Occlusion(), DecompX()):
        exact, rough = (method.explain(own.inputs(TEXTS[:1]), torch.tensor([0])).scores[0] for own in (full, half))
        assert rough.dtype == torch.float32
        assert torch.cosine_similarity(exact, rough, dim=0) > 0.98, name(method)


def test_a_text_of_special_tokens_alone_gets_zeros(classifier_of):
    inputs = Engine(classifier_of("bert")).inputs(["\u200b"])
    for method in (IntegratedGradients(steps=2), SequentialIG(steps=2), Occlusion(), ShapleySampling(), Lime()):
        assert method.explain(inputs).scores[0].tolist() == [0, 0]


@pytest.mark.parametrize("family", ENCODERS)
def test_decompx_adds_up_to_the_logit_in_chunks_of_any_size(classifier_of, family):
    classifier, targets = classifier_of(family), torch.tensor([3, 1])
    whole, chunked = (DecompX().explain(Engine(classifier, own).inputs(TEXTS), targets).scores for own in (4096, 30))
    for scores, other, logit in zip(whole, chunked, classifier.predict(TEXTS)[[0, 1], targets], strict=True):
        assert abs(scores.sum() - logit) <= 1e-5 * scores.abs().sum()
        torch.testing.assert_close(scores, other, atol=1e-4, rtol=1e-4)


def test_decompx_shares_a_bias_by_the_size_of_its_products():
    parts = torch.tensor([[[1.0, 0], [-3, 5]]])
    assert decompx.add_bias(parts, torch.tensor([2.0, 0])).tolist() == [[[1.5, 0], [-1.5, 5]]]


def test_a_decompx_block_equals_a_loop_over_positions_and_sources(checkpoint):
    backbone = tiny.classifier(checkpoint("bert")).requires_grad_(False).backbone
    block, generator = block_parts(backbone.blocks[0]), torch.Generator().manual_seed(0)
    parts, attention = torch.randn(3, 3, 32, generator=generator), torch.rand(4, 3, 3, generator=generator).softmax(2)

    def with_bias(own, bias):
        claims = [abs(part @ bias) for part in own]
        return [part + bias * claim / sum(claims) for part, claim in zip(own, claims, strict=True)]

    def normed(own, norm):
        scale = (sum(own).var(unbiased=False) + norm.eps).sqrt()
        return with_bias([(part - part.mean()) / scale * norm.weight for part in own], norm.bias)

    for i, found in enumerate(decompx.through_block(parts, attention, block, 2)):
        gates = attention[:, i].repeat_interleave(8, dim=0)
        mixed = [
            block.output.weight @ sum(gates[:, j] * (block.value.weight @ parts[j, k]) for j in range(3))
            for k in range(3)
        ]
        mixed = with_bias(mixed, block.output(block.value.bias))
        attended = normed([parts[i, k] + mixed[k] for k in range(3)], block.attention_norm)
        inner = with_bias([block.up.weight @ part for part in attended], block.up.bias)
        inner = [part * block.activation(sum(inner)) / sum(inner) for part in inner]
        outer = with_bias([block.down.weight @ part for part in inner], block.down.bias)
        plain = normed([attended[k] + outer[k] for k in range(3)], block.mlp_norm)
        torch.testing.assert_close(found, torch.stack(plain), atol=1e-4, rtol=1e-4)


def test_random_draws_follow_the_seed_and_a_saved_method_keeps_its_settings(tmp_path):
    inputs = additive.inputs(WEIGHTS)
    RandomTokens(draws=4, seed=5).save(tmp_path)
    stored, same, other = (
        own.explain(inputs)
        for own in (TokenMethod.load(tmp_path), RandomTokens(draws=4, seed=5), RandomTokens(draws=4, seed=6))
    )
    assert stored.scores[0].tolist() == same.scores[0].tolist() != other.scores[0].tolist()
    assert len({tuple(draw[0].tolist()) for draw in (stored.scores, *stored.further_draws)}) == 4
