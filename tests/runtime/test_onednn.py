"""oneDNN's products against PyTorch's usual ones."""

from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from transformers.pytorch_utils import Conv1D

from benchmark.methods.attribution.gradients import IntegratedGradients
from benchmark.methods.attribution.perturbing import Occlusion
from benchmark.models.removal import Engine
from benchmark.runtime import onednn
from benchmark.runtime.onednn import frozen_weights
from tests import tiny

CPU = torch.device("cpu")
pytestmark = [
    pytest.mark.skipif(not onednn.has_onednn(CPU), reason="needs oneDNN on an x86 CPU"),
    pytest.mark.usefixtures("on_amd"),
]


@pytest.fixture
def model():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(256, 256), nn.GELU(), Conv1D(300, 256), nn.Tanh(), nn.Linear(300, 256, bias=False))
    nn.init.normal_(model[2].bias)
    return model


def copies(block):
    return sum(matrix.copy is not None for matrix in block.matrices.values())


def test_outputs_and_gradients_equal_the_usual_ones_before_and_after_weights_are_copied(model):
    def both(inputs):
        outputs = model(inputs.requires_grad_())
        return outputs, *torch.autograd.grad(outputs.square().sum(), inputs)

    batches = [torch.randn(100, 7, 256).transpose(0, 1) for _ in range(3)]
    expected = [both(inputs) for inputs in batches]
    with frozen_weights(CPU) as block:
        found = [(both(inputs), copies(block)) for inputs in batches]
    assert [count for _, count in found] == [0, 6, 6]  # each matrix, and its transpose
    torch.testing.assert_close([own for own, _ in found], expected, rtol=1e-4, atol=1e-5)


def test_intels_cpus_keep_the_usual_products_and_so_does_a_user_who_turns_onednn_off(on_amd, monkeypatch):
    assert not isinstance(frozen_weights(CPU), nullcontext)
    with monkeypatch.context() as patch:
        patch.setattr(torch.backends.mkldnn, "enabled", False)
        assert isinstance(frozen_weights(CPU), nullcontext)
    on_amd["cpu_name"] = "Intel Xeon 2.00GHz"
    assert isinstance(frozen_weights(CPU), nullcontext)


def test_a_cpu_without_avx512_keeps_the_usual_products(on_amd):
    on_amd["avx512_f"] = False
    assert isinstance(frozen_weights(CPU), nullcontext)


def test_many_gradients_at_once_equal_a_loop(model):
    inputs, directions = torch.randn(64, 256, requires_grad=True), torch.randn(5, 64, 256)
    expected = torch.stack([torch.autograd.grad(model(inputs), inputs, own)[0] for own in directions])
    with frozen_weights(CPU):
        outputs = model(inputs)
        found = torch.vmap(lambda own: torch.autograd.grad(outputs, inputs, own)[0])(directions)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


@torch.no_grad()
def test_a_later_block_sees_changed_weights_and_copies_stay_within_their_room(model, monkeypatch):
    monkeypatch.setattr(onednn, "MOST_COPIED_BYTES", model[0].weight.nbytes)
    inputs = torch.randn(2000, 256)
    for _ in range(2):
        model[0].weight.data.mul_(2)
        with frozen_weights(CPU) as block:
            found = model(inputs)
        assert copies(block) == 1
        torch.testing.assert_close(found, model(inputs), rtol=1e-4, atol=1e-5)


def test_only_parameters_in_float32_are_taken_for_constants(model):
    inputs = torch.randn(256, 256, requires_grad=True)
    (expected,) = torch.autograd.grad(F.linear(inputs, inputs).sum(), inputs)
    with frozen_weights(CPU) as block:
        (found,) = torch.autograd.grad(F.linear(inputs, inputs).sum(), inputs)
        with torch.autocast("cpu", torch.bfloat16):
            assert model[0](inputs).dtype == torch.bfloat16
        assert model.double()(inputs.double()).dtype == torch.float64
    assert torch.equal(found, expected) and not block.matrices


def test_an_output_can_be_changed_in_place(model):
    def gradient():
        return torch.autograd.grad(model[0](inputs).relu_().square().sum(), inputs)

    inputs = torch.randn(70, 256, requires_grad=True)
    with frozen_weights(CPU):
        found = gradient()
    torch.testing.assert_close(found, gradient(), rtol=1e-4, atol=1e-5)


def test_weights_with_gaps_and_unusual_biases_keep_the_usual_product(model):
    inputs, wide = torch.randn(70, 256), nn.Parameter(torch.randn(256, 768))
    with frozen_weights(CPU) as block:
        torch.addmm(model[0].bias, inputs, wide[:, -256:])  # as in GPT-2's tail
        for bias in (nn.Parameter(torch.ones(1)), nn.Parameter(torch.ones(70, 256)), inputs[0] * 2):
            F.linear(inputs, model[0].weight, bias)
    assert not block.matrices


@torch.no_grad()
def test_many_numbers_of_rows_need_few_kernels(model, monkeypatch):
    shapes, inputs = set(), torch.randn(5000, 256)
    monkeypatch.setattr(onednn, "onednn_linear", lambda rows, *_: shapes.add(len(rows)) or rows)
    with frozen_weights(CPU):
        assert all(len(model[0](inputs[:count])) == count for count in range(64, 5000, 7))
    assert len(shapes) <= 105


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_classifier_explains_the_same_with_every_product_frozen(checkpoint, family, monkeypatch):
    def explained():
        return [method.explain(inputs).scores for method in (Occlusion(), IntegratedGradients(steps=3, tolerance=None))]

    inputs = Engine(tiny.classifier(checkpoint(family))).inputs(["Rain in May.", "The storm on Monday."])
    expected = explained()
    for name, value in {"SMALLEST_WEIGHT": 1, "FEWEST_ROWS": 1, "ROWS_BEFORE_COPY": 64}.items():
        monkeypatch.setattr(onednn, name, value)
    torch.testing.assert_close(explained(), expected, rtol=1e-3, atol=1e-4)
