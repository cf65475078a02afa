from itertools import permutations

import numpy as np
import pytest
import torch

from benchmark.evaluator.bootstrap import bootstrap_weights, estimate, ratio
from benchmark.kinds.concepts import coherence
from benchmark.kinds.concepts.coherence import pair_similarity, pooled_similarity, top_concepts, upper_group

MEANINGS = np.array([[1, 0], [0.6, 0.8], [0, 1], [0.8, 0.6]])
SAMPLE = np.ones((1, 4))


def sentence_similarity(top, meanings, weights):
    return coherence.sentence_similarity(top, meanings, weights, torch.device("cpu"))


def random_meanings(count, seed):
    vectors = np.random.default_rng(seed).normal(0.1, 1, size=(count, 64))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_natural_breaks_by_hand():
    assert upper_group(np.array([0, 0, 0, 0.1, 0.9, 1])).tolist() == [0, 0, 0, 0, 1, 1]
    assert upper_group(np.array([0, 0, 1, 2, 10.0])).tolist() == [0, 0, 0, 0, 1]
    assert not upper_group(np.full(5, 0.3)).any()


@pytest.mark.parametrize("seed", range(10))
def test_natural_breaks_equal_a_search_over_all_cuts(seed):
    values = np.random.default_rng(seed).normal(size=60).astype(np.float32).round(1).clip(min=-0.5)

    def error(upper):
        return values[upper].var() * upper.sum() + values[~upper].var() * (~upper).sum()

    assert error(upper_group(values)) == pytest.approx(min(error(values > cut) for cut in np.unique(values)[:-1]))


def test_concept_sim_by_hand():
    sets = np.array([[1, 1, 1, 0], [0, 1, 0, 1], [1, 0, 0, 0]], dtype=bool).T
    per_concept = ratio(*pair_similarity(sets, MEANINGS, SAMPLE))[0]
    np.testing.assert_allclose(per_concept, [0.46667, 0.96, np.nan], atol=1e-5)
    assert np.nanmean(per_concept) == pytest.approx(0.71333, abs=1e-5)
    assert pooled_similarity(sets, MEANINGS, SAMPLE)[0] == pytest.approx(0.59)
    assert pooled_similarity(np.ones((4, 1), dtype=bool), MEANINGS, SAMPLE)[0] == pytest.approx(0.62667, abs=1e-5)


def test_sentence_sim_by_hand():
    top = np.array([[1, 1, 0], [1, 1, 0], [0, 1, 1], [0, 0, 1]], dtype=bool)
    found = sentence_similarity(top, MEANINGS, SAMPLE)
    np.testing.assert_allclose([found[k][0][0] for k in (1, 2, 3)], [0.46667, 0.6, np.nan], atol=1e-5)
    assert [found[k][1] for k in (1, 2, 3)] == [4, 2, 0]


def test_top_concepts_are_the_non_zero_ones_of_the_five_largest():
    codes = np.array([[1, 2, 3, 4, 5, 6, -9], [0, 0, 3, 0, -1, -2, -3]])
    assert top_concepts(codes).tolist() == [[0, 1, 1, 1, 1, 1, 0], [0, 0, 1, 0, 1, 0, 0]]


def test_each_resample_equals_loops_that_leave_out_pairs_of_one_original_row(monkeypatch):
    monkeypatch.setattr(coherence, "ROWS_PER_BLOCK", 7)
    monkeypatch.setattr(coherence, "ENTRIES_PER_BLOCK", 120)
    meanings, weights = random_meanings(40, 0), bootstrap_weights(40, 3)
    sets = np.random.default_rng(0).random((40, 8)) < 0.5
    concept_sim, sentence_sim = pooled_similarity(sets, meanings, weights), sentence_similarity(sets, meanings, weights)
    for draw, counts in enumerate(weights):
        rows, cosine = np.repeat(np.arange(40), counts.astype(int)), meanings @ meanings.T
        pairs = [cosine[i, j] for own in sets.T for i, j in permutations(rows[own[rows]], 2) if i != j]
        assert concept_sim[draw] == pytest.approx(np.mean(pairs))
        for k in range(1, 5):
            partners = [[cosine[i, j] for j in rows if j != i and (sets[i] & sets[j]).sum() == k] for i in rows]
            assert sentence_sim[k][0][draw] == pytest.approx(
                np.mean([np.mean(own) for own in partners if own]), abs=1e-6
            )


def test_the_intervals_hold_their_values_where_a_plain_bootstrap_misses():
    meanings, weights = random_meanings(200, 1), bootstrap_weights(200, 200)
    sets = np.arange(200)[:, None] % 20 == np.arange(20)
    for draws in (pooled_similarity(sets, meanings, weights), sentence_similarity(sets, meanings, weights)[1][0]):
        metric = estimate("concept_sim", draws, 200)
        assert metric.low < metric.value < metric.high
    copies = (np.repeat(np.arange(200), counts.astype(int)) for counts in weights[1:])
    plain = [pooled_similarity(sets[rows], meanings[rows], weights[:1])[0] for rows in copies]
    assert np.quantile(plain, 0.025) > metric.high


@pytest.mark.parametrize("rate", [0.15, 1.0])
def test_the_linear_form_gives_the_same_value_and_nearly_the_same_resamples(rate):
    generator, meanings, weights = np.random.default_rng(0), random_meanings(600, 0), bootstrap_weights(600, 100)
    top = top_concepts(generator.random((600, 12)) * (generator.random((600, 12)) < rate))
    meanings = meanings + 0.2 * top @ random_meanings(12, 1)
    plain, linear = (
        sentence_similarity(top, meanings, weights),
        coherence.linear_sentence_similarity(top, meanings, weights),
    )
    for k in range(1, 5):
        assert (linear[k][0][0], linear[k][1]) == pytest.approx((plain[k][0][0], plain[k][1]), abs=1e-6, nan_ok=True)
    assert np.corrcoef(linear[1][0], plain[1][0])[0, 1] > 0.95
    assert linear[1][0].std() == pytest.approx(plain[1][0].std(), rel=0.1)
