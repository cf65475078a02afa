from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from benchmark.methods.concepts.base import ConceptMethod
from benchmark.runtime.contexts import seeded
from tests.synthetic import COMPOSER, clustered, method

TRAINED = ["classifsae", "classifsae_refit", "topk_sae", "conceptshap", "hi_concept"]


def shifted(subject, size):
    """The same texts and predictions, in vectors that are nearly all mean, as a language model's are."""
    with seeded(1):
        mean = size * torch.randn(subject.train.hidden.shape[1])

    def shift(data):
        return replace(data, hidden=data.hidden + mean, tail=lambda vectors, rows: data.tail(vectors - mean, rows))

    return SimpleNamespace(train=shift(subject.train), test=shift(subject.test))


def fitted(name, subject, **settings):
    own = method(name, **settings)
    own.fit(subject)
    return own


@pytest.mark.parametrize("name", TRAINED)
def test_concepts_live_and_decode_on_vectors_that_are_nearly_all_mean(name, tmp_path):
    subject = shifted(clustered(), 10)
    own = fitted(name, subject, steps=200)
    assert own.effort["centred"]
    own.save(tmp_path)
    stored, test = ConceptMethod.load(tmp_path), subject.test
    codes = stored.encode(test.hidden)
    assert codes.any(dim=0).sum() >= 10
    assert (test.logits(stored.decode(codes), test.rows).argmax(dim=1) == test.predicted).float().mean() > 0.9


def test_uncentred_most_of_them_die():
    subject = shifted(clustered(), 10)
    assert fitted("classifsae", subject, centre=False, steps=200).encode(subject.test.hidden).any(dim=0).sum() < 10


@pytest.mark.parametrize("name", TRAINED)
def test_other_vectors_get_exactly_the_published_method(name):
    subject = clustered()
    default, published = fitted(name, subject), fitted(name, subject, centre=False)
    codes = default.encode(subject.test.hidden)
    assert not default.effort["centred"]
    assert torch.equal(codes, published.encode(subject.test.hidden))
    assert torch.equal(default.decode(codes), published.decode(codes))


@pytest.mark.parametrize("name", TRAINED)
def test_the_papers_scale_centres_only_our_own_method(name):
    centre = COMPOSER.settings([f"method={name}", "scale=paper"])["method"]["centre"]
    assert centre is (None if name == "classifsae_refit" else False)


def test_a_change_of_concepts_is_scaled_to_the_texts_own_distance_from_the_mean():
    subject = shifted(clustered(), 10)
    own, hidden = fitted("classifsae", subject), subject.test.hidden
    centred = own.centring(hidden)
    perfect = own.centring.undo(centred / centred.norm(dim=1, keepdim=True) * hidden.shape[1] ** 0.5)
    mean = subject.train.hidden.mean(dim=0)
    torch.testing.assert_close((perfect - mean) * own.decoder_scale(hidden, None), hidden - mean, atol=1e-4, rtol=1e-4)
