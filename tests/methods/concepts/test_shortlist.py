"""The top k from a shortlist in 8-bit integers, against those of the whole product."""

import pytest
import torch
import torch.nn.functional as F

from benchmark.methods.concepts import shortlist
from benchmark.runtime.contexts import seeded


def layer(width=64):
    """Drawn as an autoencoder's weights are, straight after the seed. 700 is no multiple of the groups."""
    with seeded(0):
        weight = torch.empty(700, width).uniform_(-1, 1) / width**0.5
        return torch.randn(40, width), weight, torch.randn(700) / 4


def same(found, inputs, weight, bias, k):
    whole = F.linear(inputs, weight, bias)
    torch.testing.assert_close(found[0], whole.topk(k).values)
    torch.testing.assert_close(found[0], whole.gather(1, found[1]))
    assert all(len(set(row)) == k for row in found[1].tolist())


@pytest.mark.parametrize(("k", "width"), [(1, 64), (10, 64), (3, 768)])
@torch.inference_mode()
def test_the_shortlist_gives_the_top_k(k, width):
    inputs, weight, bias = layer(width)
    inputs[0], inputs[1, 5], inputs[2] = 0, 30, inputs[2] * 1e-6
    same(shortlist.top_k(inputs, weight, bias, k), inputs, weight, bias, k)


def test_features_that_8_bits_cannot_tell_apart_are_ranked_in_float32():
    inputs, weight, bias = layer()
    weight[:20], bias[:20] = weight[0] + 1e-3 * weight[20:40], 5
    same(shortlist.top_k(inputs, weight, bias, 5), inputs, weight, bias, 5)


def test_a_winner_whose_weights_all_round_to_zero_is_found():
    inputs, weight, bias = layer(768)
    inputs, step = inputs.sign()[:1], weight.abs().max() / shortlist.LEVELS
    weight[7] = 0.49 * step * inputs[0]
    bias[7] = F.linear(inputs, weight, bias).max() + 1e-3 - inputs[0] @ weight[7]
    assert shortlist.top_k(inputs, weight, bias, 1)[1].item() == 7


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("operand", range(3))
def test_values_that_are_not_finite_are_left_to_the_whole_product(operand, value):
    operands = layer()
    operands[operand].view(-1)[3] = value
    assert shortlist.top_k(*operands, 5) is None


def test_it_gives_up_where_the_shortlist_would_be_long():
    inputs, weight, bias = layer()
    assert shortlist.top_k(inputs, weight[:1].repeat(700, 1), 0 * bias, 5) is None


def test_a_wrong_integer_product_is_caught(monkeypatch):
    exact = torch._int_mm
    monkeypatch.setattr(torch, "_int_mm", lambda *operands: exact(*operands) * 3 // 4)
    assert shortlist.top_k(*layer(), 5) is None


def test_a_floor_that_the_kth_output_misses_is_caught(monkeypatch):
    monkeypatch.setattr(shortlist, "_at_most_kth", lambda estimates, k: estimates.topk(k, dim=0).values[-1] + 0.05)
    assert shortlist.top_k(*layer(), 5) is None


def test_it_is_used_only_where_it_is_quicker(monkeypatch, on_amd):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    inputs, weight = torch.empty(500, 768), torch.empty(1536, 768)
    on_amd["avx512_vnni"] = True
    assert shortlist.pays(inputs, weight, 10) == shortlist.has_onednn(inputs.device)
    assert not shortlist.pays(inputs[:50], weight, 10)
    assert not shortlist.pays(inputs, weight, 200)
    assert not shortlist.pays(inputs.double(), weight, 10)
    on_amd["avx512_vnni"] = False
    assert not shortlist.pays(inputs, weight, 10)
