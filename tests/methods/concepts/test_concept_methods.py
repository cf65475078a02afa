import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.decomposition import PCA, FastICA

from benchmark.errors import UserError
from benchmark.methods.concepts.base import ConceptMethod
from benchmark.runtime.contexts import seeded
from tests.synthetic import activations, clustered, method

METHODS = ["classifsae", "topk_sae", "ica", "conceptshap", "hi_concept", "classifsae_refit", "subclasses"]
CONTROLS = ["pca", "kmeans", "random_concepts", "class_level", "class_split", "class_random"]
SUBJECT = clustered()


def fitted(name, subject=SUBJECT, **settings):
    own = method(name, **settings)
    own.fit(subject)
    return own, own.predict_step(own.inputs(subject))


@pytest.mark.parametrize("name", METHODS + CONTROLS)
def test_a_fit_repeats_with_its_seed_and_survives_saving(name, tmp_path):
    state = torch.get_rng_state()
    own, explanation = fitted(name)
    assert torch.equal(torch.get_rng_state(), state)
    assert explanation.codes.shape == explanation.strengths.shape == (300, 3 if name == "class_level" else 20)
    torch.testing.assert_close(explanation.directions.norm(dim=1), torch.ones(explanation.codes.shape[1]))
    assert torch.equal(fitted(name)[1].strengths, explanation.strengths)
    assert torch.equal(fitted(name, seed=1)[1].strengths, explanation.strengths) == (name in ("pca", "class_level"))

    own.save(tmp_path)
    again = ConceptMethod.load(tmp_path).explain(SUBJECT.test.hidden, SUBJECT.test.predicted)
    assert torch.equal(again.strengths, explanation.strengths)
    if explanation.decode:
        assert torch.equal(again.decode(again.codes), explanation.decode(explanation.codes))


@pytest.mark.parametrize("name", METHODS)
def test_the_concepts_alone_reproduce_the_predictions(name):
    explanation = fitted(name, **{} if name in ("ica", "subclasses") else {"steps": 200})[1]
    logits = SUBJECT.test.logits(explanation.decode(explanation.codes), SUBJECT.test.rows)
    assert (logits.argmax(dim=1) == SUBJECT.test.predicted).float().mean() > 0.9


def test_the_refit_keeps_classifsaes_concepts_and_decodes_them_better():
    """These easy vectors show no collapse, so it is held to what it minimises, on the rows that it was fitted to."""
    subject = clustered()
    subject.test = rows = subject.train
    cases = ("classifsae", {}), ("classifsae_refit", {}), ("classifsae_refit", {"refit_anchor": 0})
    explanations = [fitted(name, subject, steps=100, expansion=8, **settings)[1] for name, settings in cases]
    assert all(torch.equal(own.codes, explanations[0].codes) for own in explanations)
    decoded = [own.decode(own.codes) for own in explanations]
    losses = [F.cross_entropy(rows.logits(vectors, rows.rows), rows.predicted) for vectors in decoded]
    cosines = [F.cosine_similarity(vectors, rows.hidden).mean() for vectors in decoded]
    assert losses[2] < losses[1] < losses[0]
    assert cosines[1] > max(cosines[0], cosines[2])


def test_ica_equals_scikit_learns_on_raw_vectors_and_orients_its_rankings():
    generator = np.random.default_rng(0)
    sources = generator.exponential(size=(2000, 4)) * [1, -1, 1, -1]
    hidden = sources @ generator.normal(size=(4, 12)) + 5 + 0.01 * generator.normal(size=(2000, 12))
    subject = clustered()
    subject.train = subject.test = activations(hidden)
    explanation = fitted("ica", subject, concepts=4)[1]
    reference = FastICA(4, whiten="unit-variance", random_state=0).fit_transform(hidden)

    def best_matches(first, second):
        return np.corrcoef(first.T, second.T)[:4, 4:]

    assert np.abs(best_matches(explanation.codes, reference)).max(axis=1).min() > 0.999
    assert best_matches(explanation.strengths, np.abs(sources)).max(axis=1).min() > 0.99
    np.testing.assert_allclose(explanation.codes.std(dim=0), 1, atol=1e-3)
    np.testing.assert_allclose(explanation.decode(explanation.codes), hidden, atol=0.06)


def test_pca_equals_scikit_learns():
    expected = PCA(5).fit(SUBJECT.train.hidden).transform(SUBJECT.test.hidden)
    np.testing.assert_allclose(fitted("pca", concepts=5)[1].codes, expected, atol=1e-3)


def test_kmeans_decodes_to_the_nearest_centroid_and_to_the_mean_when_ablated():
    explanation = fitted("kmeans")[1]
    distances = torch.cdist(SUBJECT.test.hidden, explanation.decode(torch.eye(20)))
    assert torch.equal(explanation.codes, F.one_hot(distances.argmin(dim=1), 20).float())
    torch.testing.assert_close(explanation.strengths, -distances, atol=1e-3, rtol=0)
    torch.testing.assert_close(explanation.decode(torch.zeros(1, 20))[0], SUBJECT.train.hidden.mean(dim=0))


def test_the_class_controls_stay_within_the_predicted_class():
    train, predicted, owners = SUBJECT.train, SUBJECT.test.predicted, torch.arange(20) % 3
    level, split, ranked = (fitted(name)[1] for name in ("class_level", "class_split", "class_random"))
    torch.testing.assert_close(level.decode(torch.eye(3))[1], train.hidden[train.predicted == 1].mean(dim=0))
    assert torch.equal(level.codes.argmax(dim=1), predicted)
    assert torch.equal(owners[split.codes.argmax(dim=1)], predicted)
    assert split.codes.sum() == 300
    assert split.codes.any(dim=0).all()
    assert torch.equal(ranked.strengths.isfinite(), predicted[:, None] == owners)


@pytest.mark.parametrize("name", ["conceptshap", "hi_concept"])
def test_the_conceptshap_losses_follow_their_equations(name, monkeypatch):
    own, data, rows = (
        method(name, **{"threshold": 0.1} if name == "conceptshap" else {}),
        SUBJECT.train,
        torch.arange(40),
    )
    with seeded(0):
        own.build(32, 3)
    own.data = data
    monkeypatch.setattr(type(own), "in_second_half", True)
    with seeded(1):
        loss = own.training_step(rows)["loss"]
    with seeded(1):
        mask = (torch.rand(40, 20) >= 0.2).index_fill(1, torch.tensor([19]), True)

    def decode(z):
        return (z / (z.sum(1, keepdim=True) + 1e-3) @ own.decoder_in).relu() @ own.decoder_out

    def p(v):
        return data.tail(v * norms / (v.norm(dim=1, keepdim=True) + 1e-9), rows).softmax(1)

    h, U = data.hidden[rows], (own.vectors / own.vectors.norm(dim=1, keepdim=True)).T
    t, norms = h @ U, h.norm(dim=1, keepdim=True)
    c, beta = (t / norms, 0.1) if name == "conceptshap" else ((t / norms).softmax(1), 1 / 20)
    decoded = decode(t * (c > beta))
    expected = -p(decoded)[rows, data.predicted[rows]].log().mean()
    expected += -0.1 * c.sort(dim=0).values[-10:].mean() + 0.5 * (U.T @ U - torch.eye(20)).mean()
    if name == "hi_concept":
        expected += ((decoded - h / norms) ** 2).mean() - (p(decoded) - p(decode(t * mask))).abs().sum(1).mean()
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(own.decode(own.encode(h)), decoded)
    gradients = (torch.autograd.grad(own_loss, list(own.parameters())) for own_loss in (loss, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_the_causal_term_starts_in_the_second_half():
    assert [point["causal"] < 0 for point in fitted("hi_concept", steps=10)[0].history] == [False] * 5 + [True] * 5


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("topk_sae", {"lr": 1e30}, r"diverged.*method\.lr"),
        ("pca", {"concepts": 40}, "below the model's width, 32"),
        ("classifsae", {"concepts": 65}, "64 features"),
        ("kmeans", {"concepts": 300}, "300 training rows are too few"),
    ],
)
def test_a_fit_that_cannot_work_says_why(name, settings, message):
    with pytest.raises(UserError, match=message):
        fitted(name, **settings)
