"""The rules of relevance propagation: worked examples, the sum rule, and a plain form written with no rules."""

import math

import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn
from transformers.activations import ACT2FN

from benchmark.errors import InapplicableError
from benchmark.methods.attribution.relevance import AttnLrp, CpLrp, Gim
from benchmark.models.relevance import ATTN_LRP, CP_LRP, GIM, propagating
from benchmark.models.removal import Engine
from tests import architectures, tiny
from tests.reference import as_it_is

TEXTS = ["the storm hit", "the floods and the hurricane " * 3]
TARGETS = torch.tensor([0, 2])
CONSERVING = ["llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "gemma", "gemma2", "gemma3_text", "phi"]
CONSERVING += ["phi3", "olmo2", "gpt2", "gptj", "gpt_neox", "opt", "falcon", "starcoder2", "bert", "roberta", "albert"]
CONSERVING += ["distilbert", "deberta-v2", "electra", "modernbert"]


def relevances(rules, function, *values, module=None):
    inputs = [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in values]
    with propagating(module or nn.Identity(), rules):
        output = function(*inputs)
    torch.testing.assert_close(output, function(*inputs))
    gradients = torch.autograd.grad(output.sum(), inputs, materialize_grads=True)
    return torch.cat([(gradient * value).flatten() for gradient, value in zip(gradients, inputs, strict=True)]).tolist()


@pytest.mark.parametrize(
    ("rules", "expected"), [(ATTN_LRP, [0.731059, 0.731059]), (CP_LRP, [0, 1.462117]), (GIM, [0.927671, 0.731059])]
)
def test_a_gate(rules, expected):
    assert relevances(rules, lambda gate, up: F.silu(gate) * up, 1.0, 2.0) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("rules", "query", "values"),
    [(ATTN_LRP, 0.20599, [0.25, 2.25]), (CP_LRP, 0, [0.5, 4.5]), (GIM, 0.254934, [0.25, 2.25])],
)
def test_attention(rules, query, values):
    forms = [lambda q, k, v: (q @ k.mT).softmax(dim=-1) @ v, F.scaled_dot_product_attention][: 1 + (rules != GIM)]
    einsum = torch.einsum
    forms.append(lambda q, k, v: einsum("bqk,bkd->bqd", einsum("bqd,bkd->bqk", q, k).softmax(dim=-1), v))
    for attend in forms:
        found = relevances(rules, attend, [[[1.0]]], [[[0.0], [math.log(3)]]], [[[2.0], [6.0]]])
        assert [found[0], *found[3:]] == pytest.approx([query, *values], abs=1e-6)


@pytest.mark.parametrize("rules", [ATTN_LRP, CP_LRP, GIM])
def test_an_activation_written_as_a_formula_counts_as_one(rules):
    formula, values = ACT2FN["gelu_new"], ([-1.0, 0.0, 0.5], [2.0, 3.0, -1.0])
    expected = relevances(rules, lambda gate, up: F.gelu(gate, approximate="tanh") * up, *values)
    assert relevances(rules, lambda gate, up: formula(gate) * up, *values, module=formula) == pytest.approx(expected)


@pytest.mark.parametrize("family", CONSERVING)
def test_the_sum_rule_holds(trained, family):
    ours, _, _ = trained(family)
    before = ours.predict(TEXTS)
    ours.require(["relevance"])
    assert "relevance" in ours.check.offers
    assert torch.equal(ours.predict(TEXTS), before)  # the biases are back


def test_a_model_that_breaks_the_sum_rule_is_refused(tmp_path):
    ours = as_it_is(tmp_path, *architectures.classifier("bloom"))  # its activation is a formula of its own
    with pytest.raises(InapplicableError, match=r"needs relevance.*miss the logit"):
        CpLrp().explain(Engine(ours).inputs(TEXTS))


def plain_llama(model, ids, name):
    """A Llama classifier, written out with each rule as an explicit detach."""

    def halved(value):
        return (value + value.detach()) / 2

    def norm(states, layer):
        return (
            layer.weight * states * (states.square().mean(-1, keepdim=True) + layer.variance_epsilon).rsqrt().detach()
        )

    trunk, share = model.model, (lambda value: value) if name == "cp" else halved
    states = first = trunk.embed_tokens(ids).detach().requires_grad_()
    rotation, future = (
        trunk.rotary_emb(states, torch.arange(ids.shape[1])[None]),
        torch.ones(*[ids.shape[1]] * 2).triu(1),
    )
    for block in trunk.layers:
        attention, normed = block.self_attn, norm(states, block.input_layernorm)
        layers = attention.q_proj, attention.k_proj, attention.v_proj
        query, key, value = (layer(normed).unflatten(2, (-1, attention.head_dim)).transpose(1, 2) for layer in layers)
        query, key = transformers.models.llama.modeling_llama.apply_rotary_pos_emb(query, key, *rotation)
        key, value = (part.repeat_interleave(attention.num_key_value_groups, dim=1) for part in (key, value))
        scores = (share(query @ key.mT) * attention.scaling).masked_fill(future.bool(), -1e9)
        weights, softer = scores.softmax(dim=-1), 2 * (scores / 2).softmax(dim=-1)
        weights = {"cp": weights.detach(), "attn": weights, "gim": weights.detach() + softer - softer.detach()}[name]
        states = states + attention.o_proj(share(weights @ value).transpose(1, 2).flatten(2))
        gate = block.mlp.gate_proj(normed := norm(states, block.post_attention_layernorm))
        gate = {"cp": F.silu(gate).detach(), "attn": gate * gate.sigmoid().detach(), "gim": F.silu(gate)}[name]
        states = states + block.mlp.down_proj(share(gate * block.mlp.up_proj(normed)))
    return first, model.score(norm(states, trunk.norm))[0, -1]


@pytest.mark.parametrize(("method", "name"), [(CpLrp(), "cp"), (AttnLrp(), "attn"), (Gim(), "gim")])
def test_scores_equal_those_of_a_llama_written_out_by_hand(trained, method, name):
    ours, model, _ = trained("llama")
    inputs = Engine(ours).inputs(TEXTS)
    found = method.explain(inputs, TARGETS)
    for ids, content, target, scores in zip(inputs.texts.ids, inputs.texts.content, TARGETS, found.scores, strict=True):
        states, logits = plain_llama(model, ids[None], name)
        (gradient,) = torch.autograd.grad(logits[target], states)
        if name == "gim":
            states = (states - model.model.embed_tokens.weight[found.baseline]) * content[:, None]
        torch.testing.assert_close(scores, (gradient * states).sum(dim=2)[0].detach(), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("family", ["bert", "distilbert", "gpt2", "gpt_neox"])
def test_packed_and_eager_passes_agree_and_tuned_weights_stay_tunable(checkpoint, on_amd, family):
    classifier = tiny.classifier(checkpoint(family))
    inputs, tuned = Engine(classifier).inputs(TEXTS), classifier.tuned_parameters().keys()
    for method in (CpLrp(), AttnLrp()):
        packed = method.explain(inputs, TARGETS).scores
        assert "packing" in classifier.check.shortcuts
        with classifier.backbone.eager_attention():
            plain = [method.explain(inputs.select([row]), TARGETS[row, None]).scores[0] for row in range(2)]
        torch.testing.assert_close(packed, plain, atol=1e-4, rtol=1e-3)
    assert classifier.tuned_parameters().keys() == tuned and tuned
