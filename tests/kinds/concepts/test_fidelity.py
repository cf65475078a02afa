import numpy as np
import pytest
import torch

from benchmark.kinds.concepts import fidelity
from benchmark.kinds.concepts.fidelity import Bottleneck, coalition_racc, shapley_shares
from tests.synthetic import clustered, method


def test_two_concepts_by_hand():
    completeness = np.array([0, 0.5, 0.2, 1])
    assert shapley_shares(lambda own: completeness[own @ [1, 2]], 2, 64) == pytest.approx([0.65, 0.35])
    assert shapley_shares(lambda own: 0.25 + 0.6 * completeness[own @ [1, 2]], 2, 64) == pytest.approx([0.65, 0.35])


def test_concepts_that_add_nothing_have_no_shares():
    assert shapley_shares(lambda own: np.full(len(own), 0.25), 3, 64) is None


def test_sampling_comes_close_to_the_exact_values(monkeypatch):
    def worth(coalitions):
        return np.tanh(coalitions @ np.linspace(0, 0.4, 12))

    sampled = shapley_shares(worth, 12, 64)
    monkeypatch.setattr(fidelity, "EXACT_UP_TO", 12)
    assert sampled == pytest.approx(shapley_shares(worth, 12, 64), abs=0.01)
    assert (sampled.sum(), sampled[0]) == pytest.approx((1, 0))


def test_running_each_distinct_code_once_equals_running_them_all():
    subject, sae = clustered(), method("classifsae")
    sae.fit(subject)
    test, coalitions = subject.test, np.random.default_rng(0).random((40, 20)) < 0.3
    codes = sae.encode(test.hidden)
    hits = [
        test.logits(sae.decode(codes * torch.from_numpy(own)), test.rows).argmax(1) == test.predicted
        for own in coalitions
    ]
    expected = torch.stack(hits)[:, :130].double().mean(dim=1)
    assert coalition_racc(Bottleneck(test, codes, sae.decode), coalitions, 130) == pytest.approx(expected.tolist())
    assert expected.std() > 0.05
