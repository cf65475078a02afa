"""The packed pass against the stock model's, which is what a backbone with no `packed_kernels` runs."""

import copy
from functools import partial

import peft
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmark.methods.attribution.bcos.classifier import BcosClassifier
from benchmark.methods.attribution.gradients import gradient_scores
from benchmark.models.fast.packing import Packing
from benchmark.models.removal import Engine
from benchmark.models.tokens import Batch
from tests import tiny

PACKED = [family for family in tiny.FAMILIES if family != "deberta-v2"]
CLOSE = {"atol": 1e-4, "rtol": 1e-4}


def stock(classifier):
    assert classifier.backbone.packs
    plain = copy.deepcopy(classifier)
    plain.backbone.packed_kernels = ()
    return plain


def related_rows(seed, side="right"):
    """Rows that part from the one above anywhere or nowhere, of lengths on both sides of Mistral's window."""
    generator = torch.Generator().manual_seed(seed)
    ids = torch.randint(5, 60, (8, 30), generator=generator)
    for row, shared in enumerate(torch.randint(0, 40, (7,), generator=generator), start=1):
        ids[row, :shared] = ids[row - 1, :shared]
    mask = torch.arange(30) < torch.randint(1, 40, (8, 1), generator=generator)
    return Batch(ids, mask if side == "right" else mask.flip(1), mask)


def test_a_worked_packing():
    states = torch.tensor([[1, 2, 3], [1, 2, 4], [1, 5, 4], [1, 5, 0]])[..., None].float()
    mask = states[..., 0] > 0
    causal = Packing.of(states, mask, causal=True)
    assert causal.pack(states)[:, 0].tolist() == [1, 2, 3, 4, 5, 4]  # the second 4 follows another prefix
    assert causal.slots[mask].tolist() == [0, 1, 2, 0, 1, 3, 0, 4, 5, 0, 4]
    assert len(Packing.of(states, mask, causal=False).sources) == 11
    assert len(Packing.of(states.requires_grad_(), mask, causal=True).sources) == 11


@pytest.mark.parametrize("family", PACKED)
@torch.no_grad()
def test_states_and_logits_equal_the_stock_pass_at_every_layer(built_in, family):
    fast = built_in(family)
    plain = stock(fast)
    for seed in range(8):
        batch, layer = related_rows(seed, "left" if seed >= 4 else "right"), seed % 4
        ours, theirs = (own.run(batch, layer) for own in (fast, plain))
        torch.testing.assert_close(ours, theirs, **CLOSE)


@pytest.mark.parametrize("family", PACKED)
def test_gradients_by_states_and_by_weights_equal_the_stock_pass(built_in, family):
    def gradients(classifier):
        states = classifier.first_states(batch).detach().requires_grad_()
        (by_states,) = torch.autograd.grad(classifier.from_first_states(states, batch.mask).square().sum(), states)
        weights = list(classifier.tuned_parameters().values())
        by_weights = torch.autograd.grad(classifier(batch).square().mean(), weights, materialize_grads=True)
        return by_states, by_weights

    fast, batch = built_in(family, "gradients"), related_rows(0)
    torch.testing.assert_close(gradients(fast), gradients(stock(fast)), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("family", ["bert", "distilbert", "gpt2", "llama"])
def test_bcos_explanations_equal_the_stock_pass(built_in, family):
    base = built_in(family)
    fast, found = BcosClassifier(base.backbone, base.tokenizer, base.config, b=1.5), []
    for model in (fast, stock(fast)):
        with model.explanation_mode():
            found.append(gradient_scores(Engine(model).inputs(tiny.topics()["text"][:3]), torch.tensor([0, 1, 2])))
    torch.testing.assert_close(*found, atol=1e-6, rtol=1e-3)


@torch.no_grad()
def test_a_soft_prompt_is_computed_once_for_a_batch(built_in, monkeypatch):
    fast, batch, made = built_in("llama", tuning="soft_prompt", prompt_length=6), related_rows(1), []
    monkeypatch.setattr(Packing, "of", lambda *given, of=Packing.of: made.append(of(*given)) or made[-1])
    torch.testing.assert_close(fast(batch), stock(fast)(batch), **CLOSE)
    assert made[0].slots[:, :6].tolist() == [list(range(6))] * 8


@pytest.mark.parametrize("family", ["bert", "gpt2"])
@torch.no_grad()
def test_a_users_hook_sees_the_stock_shapes_and_those_of_transformers_do_not_count(built_in, family):
    classifier, batch, shapes = built_in(family), related_rows(2), []
    with classifier.backbone.blocks[-1].register_forward_hook(lambda _, __, output: shapes.append(output.shape)):
        classifier(batch)
    classifier.attention(batch)
    assert shapes == [(8, 30, 32)] and classifier.backbone.packs


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("bert", {"is_decoder": True}),
        ("gpt2", {"scale_attn_weights": False}),
        ("llama", {"is_causal": False}),
    ],
)
@torch.no_grad()
def test_unusual_attention_settings_are_kept(tmp_path, family, changes):
    classifier, batch = tiny.classifier(tiny.save_checkpoint(tmp_path, family, **changes)), related_rows(3)
    found = classifier(batch)
    classifier.backbone.packed_kernels = ()
    torch.testing.assert_close(found, classifier(batch), **CLOSE)


def adapt(backbone):
    config = peft.LoraConfig(target_modules=["query", "value"], init_lora_weights=False)
    peft.inject_adapter_in_model(config, backbone.model).eval()


def patch(backbone):
    backbone.blocks[-1].forward = lambda states, *_, **__: states.flip(2)


def repeat(backbone):
    backbone.blocks[0] = backbone.blocks[-1]


@pytest.mark.parametrize("change", [adapt, patch, repeat])
@torch.no_grad()
def test_a_users_change_to_the_model_counts(built_in, change):
    classifier, batch = built_in("bert"), related_rows(4)
    before = classifier(batch)
    change(classifier.backbone)
    found = classifier(batch)
    classifier.backbone.packed_kernels = ()
    torch.testing.assert_close(found, classifier(batch), **CLOSE)
    assert not torch.allclose(found, before, atol=0.01)


@torch.no_grad()
def test_equal_rows_keep_their_own_tangents_and_a_global_hook_sees_every_block(built_in):
    fast, mask, seen = built_in("gpt2"), torch.ones(2, 5, dtype=torch.bool), []
    states, tangents = torch.randn(1, 5, 32).repeat(2, 1, 1), torch.randn(2, 5, 32)
    with sdpa_kernel(SDPBackend.MATH):
        found = [
            torch.func.jvp(partial(own.from_first_states, mask=mask), (states,), (tangents,))
            for own in (fast, stock(fast))
        ]
    torch.testing.assert_close(*found, **CLOSE)
    with torch.nn.modules.module.register_module_forward_hook(lambda module, _, output: seen.append((module, output))):
        fast.from_first_states(states, mask)
    assert [output.shape for module, output in seen if module in fast.backbone.blocks] == [(2, 5, 32)] * 3


@pytest.mark.parametrize(
    ("window", "expected"),
    [(None, ["111000", "111100", "111010", "111011"]), (2, ["011000", "001100", "001010", "000011"])],
)
def test_after_a_cached_prefix_a_slot_sees_it_and_its_own_text(window, expected):
    """Two prefix keys, then the rows `1 2 padding` and `1 3 4`, which share their first slot."""
    states, mask = torch.tensor([[1.0, 2, 0], [1, 3, 4]])[..., None], torch.tensor([[1, 1, 0], [1, 1, 1]]).bool()
    visible = Packing.of(states, mask, causal=True).visible_slots(window, before=2)[0, 0]
    assert ["".join(map(str, row)) for row in visible.int().tolist()] == expected
