"""The sparse step against a dense one, written straight from the equations."""

import math

import pytest
import torch
import torch.nn.functional as F

from benchmark.errors import UserError
from benchmark.methods.concepts import kernels, shortlist
from benchmark.methods.concepts.sae import scaled_errors
from benchmark.methods.concepts.sparse import SparseCodes, surplus_activation
from benchmark.models.activations import Activations
from benchmark.runtime.batching import training_batches
from benchmark.runtime.contexts import seeded
from tests.plain_sae import dense_step
from tests.synthetic import clustered, method


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def test_the_reconstruction_loss_by_hand():
    hidden, restored = torch.tensor([[3.0, 4], [-3, -4]]), torch.tensor([[3.0, 2], [-3, -3]])
    assert scaled_errors(restored, hidden).sum(dim=1).mean() == pytest.approx(0.5)


def test_the_rate_loss_by_hand():
    values = torch.tensor([[3.0, 0], [1, 5], [2, 0], [0, 0]], requires_grad=True)
    loss = surplus_activation(SparseCodes(values.relu(), torch.tensor([[0, 1]] * 4)), allowed=2)
    loss.backward()
    assert loss.item() == 0.25
    assert values.grad.tolist() == [[0, 0], [0.25, 0], [0, 0], [0, 0]]


@pytest.mark.parametrize("as_in_training", [False, True])
@pytest.mark.parametrize("second_half", [False, True])
@pytest.mark.parametrize("dead_share", [0, 0.5])
@pytest.mark.parametrize("name", ["classifsae", "topk_sae"])
@pytest.mark.usefixtures("on_amd")
def test_the_sparse_step_has_the_dense_loss_and_gradients(monkeypatch, name, dead_share, second_half, as_in_training):
    sae, rows = method(name), torch.arange(50)
    sae.data = data = clustered().train
    with seeded(0):
        sae.build(32, 3)
        sae.encoder_bias.data.normal_(mean=-1.2)  # so that some of the top k are negative
        dead = torch.rand(64) < dead_share
    sae.idle_steps[dead] = 101
    monkeypatch.setattr(type(sae), "in_second_half", second_half)
    if as_in_training:  # and with the products of large matrices
        monkeypatch.setattr(kernels, "SMALLEST_PRODUCT", 0)
    sparse = (sae.training_step(rows) if as_in_training else sae.losses(rows, sae.features(data.hidden[rows])))["loss"]
    dense, _ = dense_step(sae, data.hidden[rows], data.predicted[rows], dead, second_half)
    torch.testing.assert_close(sparse, dense)
    torch.testing.assert_close(*(torch.autograd.grad(loss, list(sae.parameters())) for loss in (sparse, dense)))


@pytest.mark.parametrize("name", ["classifsae", "topk_sae"])
def test_a_whole_fit_equals_a_plain_training_loop(float64, name):
    subject, settings = clustered(), {"steps": 30, "batch_size": 20, "k": 2, "dead_after": 3}
    fitted, plain = method(name, **settings), method(name, **settings)
    fitted.fit(subject)

    with seeded(0):
        plain.build(32, 3)
    data = plain.centring.fit(subject.train)
    optimizer, last_active, ghost_steps = torch.optim.Adam(plain.parameters()), torch.full((64,), -1), 0
    for step, rows in enumerate(training_batches(300, 20, 30, seed=0)):
        optimizer.param_groups[0]["lr"] = plain.settings.lr * (0.01 + 0.99 * (1 + math.cos(math.pi * step / 30)) / 2)
        plain.decoder.data = unit = F.normalize(plain.decoder.data, dim=1)
        dead = step - 1 - last_active > 3
        loss, z = dense_step(plain, data.hidden[rows], data.predicted[rows], dead, step >= 15)
        optimizer.zero_grad()
        loss.backward()
        plain.decoder.grad -= (plain.decoder.grad * unit).sum(dim=1, keepdim=True) * unit
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 1)
        optimizer.step()
        last_active[(z > 0).any(dim=0)] = step
        ghost_steps += bool(dead.any())
    plain.decoder.data = F.normalize(plain.decoder.data, dim=1)
    assert ghost_steps > 10
    torch.testing.assert_close(dict(fitted.named_parameters()), dict(plain.named_parameters()))


def test_a_fit_with_the_shortlist_equals_one_without(monkeypatch):
    subject, fits, found, top_k = clustered(), [], [], shortlist.top_k
    monkeypatch.setattr(shortlist, "top_k", lambda *arguments: found.append(top_k(*arguments)) or found[-1])
    for pays in (False, True):
        monkeypatch.setattr(shortlist, "pays", lambda *_, pays=pays: pays)
        fits.append(method("classifsae", steps=8, k=4, expansion=4, dead_after=2, lr=1e-3))
        fits[-1].fit(subject)
    assert [top is not None for top in found] == [True] * 8
    assert fits[1].history[-1]["ghost"] > 0
    torch.testing.assert_close(*(dict(fit.named_parameters()) for fit in fits))


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="needs MKL")
def test_each_step_writes_the_large_gradients_over_the_last_ones():
    sae, kept = method("classifsae", steps=4, dead_after=1, k=2), []
    sae.on_after_backward = lambda: kept.extend([sae.encoder.grad.detach(), sae.decoder.grad.detach()])
    sae.fit(clustered())
    assert len({gradient.data_ptr() for gradient in kept}) == 2
    assert sae.encoder.grad is None


def test_on_an_accelerator_a_step_reads_no_value_and_its_shapes_are_fixed():
    """That is what a CUDA graph asks for. Tensors on the device `meta` have no values, so anything else raises."""
    sae, data = method("classifsae"), clustered().train
    sae.build(32, 3)
    sae.to("meta")
    sae.data, sae.total_steps = Activations(data.hidden.to("meta"), data.predicted.to("meta"), 3, data.tail), 0
    sae._dying = 0, torch.arange(30, device="meta")
    sae.training_step(torch.arange(50, device="meta"))["loss"].backward()
    sae.on_before_optimizer_step(None)
    assert all(weight.grad.shape == weight.shape for weight in sae.parameters())


def test_ghost_gradients_reach_dead_features_that_nothing_else_does():
    sae, hidden = method("topk_sae"), clustered().train.hidden
    with seeded(0):
        sae.build(32, 3)
    sae.encoder_bias.data[0], sae.idle_steps[0] = -12, 101
    losses = sae.autoencoding_losses(hidden, sae.features(hidden))
    by_reconstruction, by_ghost = (torch.autograd.grad(loss, sae.encoder, retain_graph=True)[0] for loss in losses)
    assert not by_reconstruction[0].any()
    assert by_ghost[0].any()
    assert not by_ghost[1:].any()


def test_concepts_compete_with_all_features_for_the_k_slots():
    sae, subject = method("classifsae", k=3, centre=False), clustered()
    sae.fit(subject)
    dense = dense_step(sae, subject.test.hidden, subject.test.predicted, torch.zeros(64, dtype=bool), False)[1]
    torch.testing.assert_close(sae.encode(subject.test.hidden), dense[:, :20])
    assert (dense[:, 20:] > 0).any()


def test_a_batch_too_small_for_the_rate_is_refused():
    with pytest.raises(UserError, match=r"plain L1.*at least 10"):
        method("classifsae", batch_size=9)
    with pytest.raises(UserError, match=r"a batch of 30 rows.*at least 50"):
        method("classifsae", rate=0.02).fit(clustered(rows=30))


def test_the_tail_term_is_off_unless_asked_for():
    plain, extended = method("classifsae"), method("classifsae", tail_weight=1.0)
    for sae in (plain, extended):
        sae.fit(clustered())
    assert "tail" not in plain.history[0]
    assert extended.history[-1]["tail"] < extended.history[0]["tail"] / 2
