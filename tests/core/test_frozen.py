from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from transformers.pytorch_utils import Conv1D

from benchmark.core import frozen
from benchmark.core.frozen import frozen_weights

CPU = torch.device("cpu")
pytestmark = pytest.mark.skipif(isinstance(frozen_weights(CPU), nullcontext), reason="needs oneDNN on an x86 CPU")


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


def test_many_gradients_at_once_equal_a_loop(model):
    inputs, directions = torch.randn(64, 256, requires_grad=True), torch.randn(5, 64, 256)
    expected = torch.stack([torch.autograd.grad(model(inputs), inputs, own)[0] for own in directions])
    with frozen_weights(CPU):
        outputs = model(inputs)
        found = torch.vmap(lambda own: torch.autograd.grad(outputs, inputs, own)[0])(directions)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


@torch.no_grad()
def test_a_later_block_sees_changed_weights_and_copies_stay_within_their_room(model, monkeypatch):
    monkeypatch.setattr(frozen, "MOST_COPIED_BYTES", model[0].weight.nbytes)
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
