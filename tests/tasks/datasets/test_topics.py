import pandas as pd
import pytest

from benchmark.errors import UserError
from benchmark.tasks.datasets.topics import SLOTS, Topics

CORPUS = Topics("topics", None, train_size=500, test_size=4000)
TEST = CORPUS.load("test")


def test_place_is_exactly_independent_of_the_subtopic():
    counts = pd.crosstab(TEST["subtopic"], TEST["place"])
    assert counts.shape == (20, 5)
    assert (counts == 40).all(axis=None)
    assert TEST.groupby("label")["subtopic"].nunique().tolist() == [5] * 4


def test_no_text_repeats_in_any_split():
    validation = Topics("topics", None, train_size=500, test_size=4000, evaluate_on="validation").load("test")
    assert pd.concat([TEST, CORPUS.load("train"), validation])["text"].is_unique


def test_the_test_split_depends_on_the_seed_but_not_on_the_train_size():
    assert Topics("topics", None, train_size=100, test_size=4000).load("test").equals(TEST)
    assert not Topics("topics", None, train_size=500, test_size=4000, seed=1).load("test").equals(TEST)


def test_each_subtopic_owns_its_phrases():
    owned = [slots[slot] for _, slots in CORPUS.subtopics.values() for slot in SLOTS]
    assert [len(phrases) for phrases in owned] == [5, 5, 4] * 20
    phrases = [phrase for own in (*owned, *CORPUS.phrases["neutral"].values()) for phrase in own]
    assert not [(a, b) for i, a in enumerate(phrases) for j, b in enumerate(phrases) if i != j and a in b]


def test_evidence_marks_own_words_and_asides_come_from_another_class():
    for row in TEST.itertuples():
        label, slots = CORPUS.subtopics[row.subtopic]
        own = {word.lower() for slot in SLOTS for phrase in slots[slot] for word in phrase.split()}
        words = {row.text[start:end].lower() for start, end in row.evidence}
        assert words
        assert words <= own - set(CORPUS.phrases["function_words"])
        assert label == row.label
        assert pd.isna(row.aside) or CORPUS.subtopics[row.aside][0] != label


def test_the_rates_follow_the_chances():
    assert TEST["aside"].notna().mean() == pytest.approx(0.3, abs=0.025)
    assert TEST["ambiguous"].mean() == pytest.approx(0.3 * 0.35**2 * 0.65 / (1 - 0.35**3), abs=0.008)


@pytest.mark.parametrize("size", [250, None])
def test_sizes_that_would_break_the_balance_are_refused(size):
    with pytest.raises(UserError, match="multiple of 100"):
        Topics("topics", None, train_size=size, test_size=100)
