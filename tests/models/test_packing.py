"""The packed pass against the stock model's."""

import copy
from functools import partial
from types import SimpleNamespace

import peft
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers.integrations import sdpa_attention

from benchmark.methods.attribution.bcos.classifier import BcosClassifier
from benchmark.methods.attribution.gradients import gradient_scores
from benchmark.models import packing
from benchmark.models.hooked import HookedModel
from benchmark.models.packing import Packing, SharedStart
from benchmark.models.removal import Engine
from benchmark.models.tokens import Batch
from tests import architectures, tiny
from tests.reference import as_it_is, stock_logits

PACKED = [family for family in tiny.FAMILIES if family != "deberta-v2"]
CLOSE = {"atol": 1e-4, "rtol": 1e-4}


def stock(classifier):
    assert classifier.backbone.packs
    plain = copy.deepcopy(classifier)
    plain.backbone.fast_paths.discard("packing")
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
    ids = torch.tensor([[1, 2, 3, 9], [1, 2, 4, 9], [1, 5, 4, 9], [1, 5, 0, 0]])
    mask = ids > 0
    read = torch.arange(4) == mask.sum(dim=1, keepdim=True) - 1

    def packed(tokens, start):
        return Packing(tokens, mask, read, start, "sdpa").pack(ids)[0].tolist()

    assert packed(ids, SharedStart()) == [1, 2, 3, 9, 4, 9, 5, 4, 9, 5]  # the last 5 is read, and so runs again
    assert packed(ids, SharedStart(tokens=torch.tensor([[1], [2], [7]]))) == [3, 9, 4, 9, 5, 4, 9, 5]
    assert packed(ids, None) == packed(ids.float().requires_grad_(), SharedStart()) == ids[mask].tolist()
    assert packed(ids.float().requires_grad_(), SharedStart(constant=1)) == [1, 2, 3, 9, 2, 4, 9, 5, 4, 9, 5]


@pytest.mark.parametrize("family", PACKED)
@torch.no_grad()
def test_states_and_logits_equal_the_stock_pass_at_every_layer(built_in, family):
    fast = built_in(family)
    plain = stock(fast)
    for seed in range(5):
        batch, layer = related_rows(seed, "left" if seed == 4 else "right"), seed % 4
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
    monkeypatch.setattr(Packing, "finish", lambda self: made.append(self))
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
    classifier.backbone.fast_paths.discard("packing")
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
    classifier.backbone.fast_paths.discard("packing")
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


LONG = "the floods and the hurricane " * 12
TEXTS = [LONG, LONG + "hit", LONG[:200] + " the storm", LONG[:100], "the storm hit", "the storm"]


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("qwen3", {}),
        ("gemma2", {"sliding_window": 50, "attn_logit_softcapping": 0.5}),  # the check's texts are shorter
        ("gpt_oss", {}),  # sinks
        ("modernbert", {"classifier_pooling": "mean"}),
    ],
)
def test_windows_caps_and_sinks_are_kept_in_chunks_and_across_batches(trained, monkeypatch, family, changes):
    ours, model, tokenizer = trained(family, **changes)
    assert "packing" in ours.check.shortcuts
    monkeypatch.setattr(packing, "FEWEST_QUERIES", 7)
    monkeypatch.setattr(packing, "MOST_KEPT_ENTRIES", 500)
    for batch_tokens in (1, 80, 4096):
        torch.testing.assert_close(ours.predict(TEXTS, batch_tokens), stock_logits(model, tokenizer, TEXTS), **CLOSE)


@pytest.mark.parametrize("batch_tokens", [1, 30, 4096])
def test_a_shared_start_runs_once_whatever_the_batches(built_in, monkeypatch, batch_tokens):
    ours, slots = built_in("llama"), []
    monkeypatch.setattr(Packing, "finish", lambda self, run=Packing.finish: slots.append(len(self.rows)) or run(self))
    ours.hidden(TEXTS[:1], 2)
    slots.clear()
    ours.hidden(TEXTS, 2, batch_tokens)
    rows = [tuple(ids.tolist()) for ids in ours.tokenize(TEXTS).ids]
    assert sum(slots) == len({row[:end] for row in rows for end in range(1, len(row) + 1)})


def test_a_long_text_does_not_change_the_rotary_frequencies_of_a_short_one(tmp_path):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [9.0] * 4, "rope_theta": 1e4}
    model, tokenizer = architectures.classifier("phi3", rope_parameters=rope, original_max_position_embeddings=50)
    ours = as_it_is(tmp_path, model, tokenizer)
    assert "packing" in ours.check.shortcuts
    torch.testing.assert_close(ours.predict(TEXTS), stock_logits(model, tokenizer, TEXTS), **CLOSE)


class Mixing(torch.nn.Module):
    """Stands for an MLP, and treats tokens as `mix` does."""

    def __init__(self, mix):
        super().__init__()
        self.forward = mix


@pytest.mark.parametrize(
    "mix",
    [
        lambda states: states + 1e-9 * states.cumsum(dim=1),
        lambda states: states * (torch.arange(states.shape[1]) < 0.7 * states.shape[1])[:, None],
    ],
    ids=["a faint recurrence", "experts with no room for all"],
)
def test_a_model_whose_tokens_meet_outside_attention_is_never_packed(trained, mix):
    model = trained("qwen3")[1]
    assert "packing" in HookedModel(model).fast_paths
    model.model.layers[0].mlp = Mixing(mix)
    assert "packing" not in HookedModel(model).fast_paths
    model.model.layers[0].mlp.expert_capacity = 4096
    assert HookedModel(model).fast_paths <= {"onednn"}


def test_a_pass_keeps_from_cudnn_and_from_grouped_queries_in_float32_on_cuda(built_in):
    classifier, seen = built_in("llama"), []
    keys = [SimpleNamespace(is_cuda=True, dtype=dtype, shape=[64]) for dtype in (torch.float32, torch.bfloat16)]

    def choices(*_):
        groups = [sdpa_attention.use_gqa_in_sdpa(None, key, key) for key in keys]
        seen.append([torch.backends.cuda.cudnn_sdp_enabled(), *groups])

    with classifier.backbone.blocks[0].register_forward_pre_hook(choices):
        classifier.predict(["Yes"])
    choices()
    assert seen == [[False, False, True], [True, True, True]]
