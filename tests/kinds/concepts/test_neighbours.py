"""Neighbours on worked examples, against its definition as loops, and what must not change it."""

import numpy as np
import pytest

from benchmark.kinds.concepts import neighbours
from benchmark.kinds.concepts.neighbours import find_neighbourhoods, text_values
from benchmark.kinds.concepts.top_sets import indicators

# Two classes, each of two groups of three texts that mean the same.
GROUPS = np.arange(12) // 3
PREDICTED, MEANINGS = GROUPS // 2, np.eye(4)[GROUPS]


def values_of(strengths, predicted=PREDICTED, meanings=MEANINGS):
    return text_values(np.asarray(strengths, dtype=float), find_neighbourhoods(predicted, meanings))


def by_definition(strengths, predicted, meanings):
    texts = range(len(predicted))
    mates = [[j for j in texts if j != i and predicted[j] == predicted[i]] for i in texts]
    mates = [sorted(mates[i], key=lambda j: -meanings[i] @ meanings[j]) for i in texts]

    def mutual(m):
        able = [i for i in texts if len(mates[i]) > m]
        return sum(np.mean([i in mates[j][:m] for j in mates[i][:m]]) - m / len(mates[i]) for i in able)

    m = max(range(1, len(predicted)), key=mutual)
    sets = np.array([[np.clip((m + 1 - (s > x).sum()) / (s == x).sum(), 0, 1) for x in s] for s in strengths.T])
    values, pairs = np.zeros(len(predicted)), []
    for i in (i for i in texts if len(mates[i]) > m):
        best = max((s[i] * (s[mates[i][:m]] - s[mates[i]].mean()) for s in sets), key=np.mean)
        pairs += [(i, j, gain * (best.mean() > 1e-12)) for j, gain in zip(mates[i][:m], best, strict=True)]
    means = {c: np.mean([gain for i, _, gain in pairs if predicted[i] == c] or [0]) for c in set(predicted)}
    for i, j, gain in pairs:
        values[i] += gain / m
        values[j] += (gain - means[predicted[i]]) / m
    return values


def random_case(seed=0):
    """Sixty texts round eight centres, in three classes and two that are too small."""
    generator = np.random.default_rng(seed)
    meanings = generator.normal(size=(8, 6))[generator.integers(8, size=60)] + 0.5 * generator.normal(size=(60, 6))
    meanings /= np.linalg.norm(meanings, axis=1, keepdims=True)
    predicted = np.append([7, 8, 8], generator.integers(3, size=57))
    return meanings @ generator.normal(size=(6, 5)), predicted, meanings


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ([{0, 1, 2}, {3, 4, 5}, {6, 7, 8}, {9, 10, 11}], 1 - 2 / 5),  # both neighbours, which are 2 of 5 classmates
        ([{0, 1, 2}], 3 * (1 - 2 / 5) / 12),
        ([{0, 1, 3}], 2 * (1 / 2 - 2 / 5) / 12),  # text 3 has no neighbour in the set
        ([{0, 1}], 2 * (1.1 / 2 - 1.4 / 5) / 12 + 0.1 * (1 - 2.3 / 5) / 12),  # ten texts share the third place
        ([{0, 3, 6}], 0),
    ],
)
def test_neighbours_by_hand(members, expected):
    assert find_neighbourhoods(PREDICTED, MEANINGS).size == 2
    strengths = [[text in own for own in members] for text in range(12)]
    assert values_of(strengths).mean() == pytest.approx(expected)


@pytest.mark.parametrize("form", ["dense", "sparse", "one-hot", "one class"])
def test_every_text_gets_the_value_of_the_definition(form, monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 7)
    dense, predicted, meanings = random_case(len(form))
    strengths = {
        "dense": dense,
        "sparse": dense * (dense > 0.8),
        "one-hot": indicators(dense.argmax(axis=1)) * 1.0,
        "one class": np.where(predicted[:, None] == 1, dense, -np.inf),
    }[form]
    expected = by_definition(strengths, predicted, meanings)
    assert expected.mean() > 0
    np.testing.assert_allclose(values_of(strengths, predicted, meanings), expected, atol=1e-12)


def test_the_classes_and_a_constant_score_exactly_0():
    _, predicted, meanings = random_case()
    assert not values_of(np.column_stack([indicators(predicted), np.ones(60)]), predicted, meanings).any()


def test_copies_scale_and_the_order_of_texts_change_nothing_and_fewer_concepts_score_less():
    strengths, predicted, meanings = random_case()
    value = values_of(strengths, predicted, meanings).mean()
    assert values_of(np.tile(strengths, 3), predicted, meanings).mean() == pytest.approx(value)
    assert values_of(np.exp(3 * strengths), predicted, meanings).mean() == pytest.approx(value)
    assert values_of(strengths[::-1], predicted[::-1], meanings[::-1]).mean() == pytest.approx(value)
    assert values_of(strengths[:, :2], predicted, meanings).mean() < value


def test_of_many_texts_a_fixed_sample_is_scored_as_if_it_were_all(monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_TEXTS", 40)
    case = random_case()
    values = values_of(*case)
    scored = np.isfinite(values)
    assert scored.sum() == 40
    np.testing.assert_array_equal(values, values_of(*case))
    np.testing.assert_allclose(values[scored], by_definition(*(part[scored] for part in case)), atol=1e-12)
