"""The check at load: a fast path that disagrees is switched off, and a model that cannot agree is refused."""

import pytest
import torch
from transformers.models.bert import modeling_bert
from transformers.models.llama import modeling_llama

from benchmark.errors import InapplicableError
from benchmark.methods.attribution.gradients import InputXGradient
from benchmark.models import checking, hooked
from benchmark.models.checking import pick_check_texts
from benchmark.models.classifier import Classifier
from benchmark.models.hooked import HookedModel
from benchmark.models.packing import Packing
from benchmark.models.removal import Engine
from benchmark.models.widening import widened
from benchmark.runtime import onednn
from benchmark.user_code.patches import library_patches
from tests import architectures, tiny
from tests.api.test_own_model import classifier
from tests.reference import CLOSE, as_it_is, assert_runs_as_itself

TEXTS = tiny.topics()["text"][:3].tolist()


def slightly_wrong(monkeypatch, owner, name, factor=1.01):
    right = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: factor * right(*arguments))


def test_the_texts_are_the_longest_the_shortest_a_short_one_and_one_with_a_special_token():
    texts = ["ccc", "a", "eeeee [SEP]", "bb", "f" * 20, "dddd"]
    assert pick_check_texts(texts, ["[SEP]"]) == ["f" * 20, "a", "bb", "eeeee [SEP]"]


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("family", ["bert", "llama"])
def test_right_fast_paths_stay_on_in_every_precision(checkpoint, family, precision):
    ours = tiny.classifier(checkpoint(family), precision=precision)
    ours.require(["relevance", "attention", "activations"], layer=1)
    assert not ours.check.switched_off
    assert not ours.check.notes
    assert {"batching", "padding", "packing", "tail"} <= set(ours.check.shortcuts)
    assert 0 < ours.check.largest_difference < 1e-5 or (precision != "float32" and ours.check.largest_difference < 0.1)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_wrong_packing_is_switched_off(tmp_path, monkeypatch, precision):
    wrong_attention(monkeypatch, 1.002)
    ours = as_it_is(tmp_path, *(parts := classifier("bert")), precision=precision)
    assert list(ours.check.switched_off) == ["packing"]
    assert "packing" not in ours.check.shortcuts
    if precision == "float32":
        assert_runs_as_itself(ours, *parts, TEXTS)


def test_rounding_that_the_model_itself_magnifies_switches_nothing_off(tmp_path, monkeypatch):
    monkeypatch.setitem(checking.TOLERANCE, torch.float32, 1e-12)
    monkeypatch.setattr(checking, "OFFSET_ROUNDING", 0)
    assert not as_it_is(tmp_path, *classifier("bert")).check.switched_off
    monkeypatch.setattr(checking, "NOISE", 0)
    assert as_it_is(tmp_path, *classifier("bert")).check.switched_off


def wrong_attention(monkeypatch, factor, dtypes=(torch.float32, torch.bfloat16, torch.float16)):
    def attend(*arguments, right=Packing.attend, **options):
        output = right(*arguments, **options)
        return output * (factor if output.dtype in dtypes else 1)

    monkeypatch.setattr(Packing, "attend", attend)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_a_fault_that_half_precision_would_hide_is_caught(checkpoint, monkeypatch, precision):
    wrong_attention(monkeypatch, 1.002)
    ours = tiny.classifier(checkpoint("llama"), precision=precision)
    assert list(ours.check.switched_off) == ["packing"]
    assert {"batching", "padding"} <= set(ours.check.shortcuts)
    assert {weight.dtype for weight in ours.backbone.blocks[0].parameters()} == {getattr(torch, precision)}


@pytest.mark.parametrize("factor", [torch.nan, 2])
def test_a_fault_of_half_precision_alone_is_caught(checkpoint, monkeypatch, factor):
    wrong_attention(monkeypatch, factor, [torch.bfloat16])
    assert list(tiny.classifier(checkpoint("llama"), precision="bfloat16").check.switched_off) == ["packing"]


def test_half_precision_may_round_as_much_as_the_model_is_measured_to(checkpoint, monkeypatch):
    monkeypatch.setitem(checking.TOLERANCE, torch.bfloat16, 1e-5)
    wrong_attention(monkeypatch, 1 + 2**-7, [torch.bfloat16])  # one step
    ours = tiny.classifier(checkpoint("llama"), precision="bfloat16")
    assert ours.check.largest_difference > 1e-3
    assert not ours.check.switched_off


def test_a_model_that_cannot_compute_in_float32_is_checked_as_it_is(checkpoint, monkeypatch):
    def half_only(self, states, right=modeling_llama.LlamaMLP.forward):
        assert self.up_proj.weight.dtype == torch.bfloat16, "no such kernel"
        return right(self, states)

    monkeypatch.setattr(modeling_llama.LlamaMLP, "forward", half_only)
    ours = tiny.classifier(checkpoint("llama"), precision="bfloat16", tuning="none")
    assert "batching" in ours.check.shortcuts
    assert ["half precision" in note and "no such kernel" in note for note in ours.check.notes] == [True]


def test_widened_weights_give_float32s_numbers_and_autograd_keeps_no_copy_of_them():
    model = torch.nn.Sequential(torch.nn.Embedding(9, 64), torch.nn.LayerNorm(64), torch.nn.Linear(64, 64))
    model.bfloat16().requires_grad_(False)
    kept = []

    def output_and_gradient():
        states = model[0](torch.tensor([[1, 2, 3]])).requires_grad_()
        output = model[1:](states)
        return output, *torch.autograd.grad(output.square().sum(), states)

    with widened(model), torch.autograd.graph.saved_tensors_hooks(lambda one: kept.append(one) or one, lambda one: one):
        found = output_and_gradient()
    assert [matrix.stored.data_ptr() for matrix in kept if matrix.shape == (64, 64)] == [model[2].weight.data_ptr()]
    model.float()
    torch.testing.assert_close(found, output_and_gradient())


def test_a_wrong_tail_is_switched_off(checkpoint, monkeypatch):
    expected = tiny.classifier(checkpoint("llama")).backbone.isolated(vectors := torch.randn(3, 32), 1)
    monkeypatch.setattr(hooked, "QUERIES_AND_KEYS", ["v_proj"])
    (ours := tiny.classifier(checkpoint("llama"))).require(["activations"], layer=1)
    assert list(ours.check.switched_off) == ["tail"]
    torch.testing.assert_close(ours.backbone.isolated(vectors, 1), expected, **CLOSE)


def test_a_wrong_kernel_is_switched_off(tmp_path, monkeypatch, on_amd):
    if not onednn.prefers_onednn(torch.device("cpu")):
        pytest.skip("needs oneDNN")
    monkeypatch.setattr(onednn, "SMALLEST_WEIGHT", 1)
    monkeypatch.setattr(onednn, "FEWEST_ROWS", 1)
    slightly_wrong(monkeypatch, onednn, "onednn_linear")
    ours = as_it_is(tmp_path, *(parts := classifier("bert")))
    assert list(ours.check.switched_off) == ["onednn"]
    assert_runs_as_itself(ours, *parts, TEXTS)


def test_padding_is_tried_even_if_all_texts_are_equally_long(tmp_path):
    ours = as_it_is(tmp_path, *architectures.classifier("fnet"))
    ours = Classifier.from_config(ours.config, ours.device, texts=["the storm", "the floods"])
    ours.require([])
    assert "padding" in ours.check.switched_off


def test_a_model_is_refused_if_nothing_agrees(tmp_path, monkeypatch):
    monkeypatch.setattr(HookedModel, "reference", lambda self, inputs: 1.01 * self.model(**inputs).logits)
    with pytest.raises(InapplicableError, match=r"BertForSequenceClassification does not run.*logits differ by"):
        as_it_is(tmp_path, *classifier("bert"))


def gradients_match(ours, model, tokenizer):
    found = InputXGradient().explain(Engine(ours).inputs(TEXTS[:1]), torch.tensor([0])).scores[0]
    output = model(**tokenizer(TEXTS[0], return_tensors="pt"), output_hidden_states=True)
    (gradient,) = torch.autograd.grad(output.logits[0, 0], states := output.hidden_states[0])
    torch.testing.assert_close(found, (gradient * states).sum(dim=2)[0].detach(), **CLOSE)


@pytest.mark.parametrize("when", ["before loading", "after loading"])
def test_a_rule_patched_into_a_class_reaches_the_gradients(tmp_path, monkeypatch, when):
    """It changes no logit."""

    def halved(self, states, right=modeling_bert.BertIntermediate.forward):
        return 0.5 * (output := right(self, states)) + 0.5 * output.detach()

    parts = classifier("bert")
    ours = as_it_is(tmp_path, *parts)
    gradients_match(ours, *parts)
    assert not library_patches()
    monkeypatch.setattr(modeling_bert.BertIntermediate, "forward", halved)
    if when == "before loading":
        ours = as_it_is(tmp_path, *parts)
        assert "packing" in ours.check.switched_off
    gradients_match(ours, *parts)
    assert ["BertIntermediate" in patch for patch in library_patches()] == [True]


def test_a_rule_patched_into_the_attention_function_reaches_the_packed_gradients(tmp_path, monkeypatch):
    def frozen_weights(module, query, key, *rest, right=modeling_bert.ALL_ATTENTION_FUNCTIONS["sdpa"], **options):
        return right(module, query.detach(), key.detach(), *rest, **options)

    parts = classifier("bert")
    monkeypatch.setitem(modeling_bert.ALL_ATTENTION_FUNCTIONS._local_mapping, "sdpa", frozen_weights)
    ours = as_it_is(tmp_path, *parts)
    gradients_match(ours, *parts)
    assert "packing" in ours.check.shortcuts
    assert library_patches()


def test_what_a_model_lacks_is_refused_with_the_cause(tmp_path):
    ours = as_it_is(tmp_path, *architectures.classifier("albert"))
    with pytest.raises(InapplicableError, match="needs activations, and this model has no list of transformer layers"):
        ours.hidden(TEXTS, 1)
    with pytest.raises(InapplicableError, match=r"Set model\.tuning=full"):
        tiny.classifier(tmp_path)
