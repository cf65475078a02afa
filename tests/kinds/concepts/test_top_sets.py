import numpy as np
import pytest
import torch

from benchmark.evaluator.bootstrap import bootstrap_weights, estimate
from benchmark.kinds.concepts.top_sets import (
    detail,
    distraction,
    erasure,
    indicators,
    null_directions,
    recovery,
    top_sets,
)
from tests import tiny
from tests.synthetic import activations

PREDICTED = np.array([0, 0, 0, 0, 1, 1, 1, 1])
MEANINGS = np.array([[1, 0], [0.8, 0.6], [0.6, 0.8], [0, 1], [1, 0], [0.6, 0.8], [0, 1], [0.8, 0.6]])


def sets_of(size, *members):
    return np.array([[row + 1 in own for own in members] for row in range(size)])


def plain_detail(sets, predicted, meanings):
    M, E = sets.astype(float), meanings.copy()
    for label in set(predicted):
        for matrix in (M, E):
            matrix[predicted == label] -= matrix[predicted == label].mean(axis=0)
    vectors, values, _ = np.linalg.svd(M, full_matrices=False)
    Q, freedom = vectors[:, values > 1e-6], len(M) - len(set(predicted))
    return 1 - (1 - ((Q.T @ E) ** 2).sum() / (E**2).sum()) * freedom / (freedom - Q.shape[1])


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ([{1, 2}], 0.18571),
        ([{1, 2}, {1, 2}], 0.18571),
        ([{1, 2}, {6, 7}], 0.46429),
        ([{1, 2, 3, 4}], 0),
        ([{1, 4}], -0.15714),
    ],
)
def test_detail_by_hand(members, expected):
    assert detail(sets_of(8, *members), PREDICTED, MEANINGS, np.ones((1, 8)))[0] == pytest.approx(expected, abs=1e-5)


def test_detail_is_undefined_with_no_freedom_or_no_variation():
    assert np.isnan(detail(np.eye(8, dtype=bool), PREDICTED, MEANINGS, np.ones((1, 8)))[0])
    assert np.isnan(detail(sets_of(8, {1, 2}), PREDICTED, MEANINGS[PREDICTED + 1], np.ones((1, 8)))[0])


@pytest.mark.parametrize("seed", range(3))
def test_detail_equals_the_svd_form_in_every_resample(seed):
    generator, weights = np.random.default_rng(seed), bootstrap_weights(200, 120)
    predicted, meanings = generator.integers(3, size=200), generator.normal(size=(200, 6))
    sets = np.hstack([top_sets(meanings), top_sets(meanings[:, :2]), indicators(predicted)[:, :1]])
    copies = [np.repeat(np.arange(200), counts.astype(int)) for counts in weights]
    expected = [plain_detail(sets[rows], predicted[rows], meanings[rows]) for rows in copies]
    np.testing.assert_allclose(detail(sets, predicted, meanings, weights), expected, atol=1e-9)


def test_details_interval_covers_zero_for_random_sets_though_every_resample_is_inflated():
    weights, covered = bootstrap_weights(400, 100), 0
    for seed in range(20):
        generator = np.random.default_rng(seed)
        sets, meanings = top_sets(generator.random((400, 20))), generator.normal(size=(400, 16))
        draws = detail(sets, generator.integers(4, size=400), meanings, weights)
        metric = estimate("detail", draws, 400, centre=True)
        assert np.quantile(draws[1:], 0.025) > draws[0]
        covered += metric.low < 0 < metric.high
    assert covered >= 18


def test_erasure_by_hand():
    data = activations([[4, 3]])

    def erase(direction, null):
        basis = torch.tensor([direction]), torch.tensor([null])
        return erasure(data, data.hidden.softmax(dim=1), torch.ones(2), np.array([[True]]), *basis)[0, 0]

    assert erase([1.0, 0], [0.6, 0.8]) == pytest.approx(0.43567, abs=1e-5)
    assert erase([1.0, 0], [0.0, 0]) == pytest.approx(0.69045, abs=1e-5)
    assert erase([0.6, 0.8], [0.0, 0]) == pytest.approx(0.25478, abs=1e-5)


def test_null_directions_lie_where_the_data_varies():
    train = torch.randn(100, 4, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, 1, 0, 0]) + 7
    nulls = null_directions(train)
    torch.testing.assert_close(nulls[:, :2].norm(dim=1), torch.ones(16))
    assert nulls[:, 2:].abs().max() < 1e-3


@pytest.mark.parametrize(
    ("members", "expected"), [([{1, 2, 3}, {1, 2, 4}], 2 / 3), ([{1, 2, 3}], 0.5), ([{1, 2, 3}, {1, 2, 3}], 0.5)]
)
def test_recovery_by_hand(members, expected):
    assert recovery(sets_of(6, *members), sets_of(6, {1, 2, 3}, {4, 5, 6}), np.ones((1, 6)))[0] == pytest.approx(
        expected
    )


def test_distraction_by_hand():
    places = indicators(np.array(list("aabcabcd")))
    assert distraction(sets_of(8, {1, 2, 3, 4}, {5, 6, 7, 8}), places, np.ones((1, 8)))[0] == 0.5


def test_the_true_answers_score_one():
    table, sample = tiny.topics(size=1000), np.ones((1, 1000))
    subtopics, places = (indicators(table[column].to_numpy()) for column in ("subtopic", "place"))
    assert recovery(top_sets(subtopics * 1.0), subtopics, sample)[0] == 1
    assert distraction(top_sets(places * 1.0), places, sample)[0] == 1
    assert distraction(top_sets(subtopics * 1.0), places, sample)[0] == 0


def test_a_rare_concept_is_padded_at_random_and_differently_for_each():
    strengths = np.zeros((200, 2))
    strengths[[5, 150]] = 1
    sets = top_sets(strengths)
    assert sets.sum(axis=0).tolist() == [10, 10]
    assert sets[[5, 150]].all()
    assert (sets[:, 0] & sets[:, 1]).sum() < 5


def test_recovery_sizes_its_sets_by_the_number_of_groups():
    groups = indicators(np.arange(120) % 6)
    assert recovery(top_sets(groups.astype(float), 6), groups, np.ones((1, 120))) == 1
