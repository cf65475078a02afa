import numpy as np
import pytest

from benchmark.models.terms import Terms, deleted, inserted, occurrences, spans_of, term_of
from benchmark.models.texts import PAIR


def test_words_keep_what_belongs_to_them():
    words = [term for term, _ in occurrences("Don't tell @Ann, (AP) bit.ly/x 喜欢!!") if " " not in term]
    assert words == ["don't", "tell", "@ann", ",", "(", "ap", ")", "bit.ly/x", "喜", "欢", "!!"]
    assert term_of("(AP)") == "( ap )"


def test_no_phrase_joins_the_texts_of_a_pair():
    assert [term for term, _ in occurrences(f"a b{PAIR}c")] == ["a", "a b", "b", "c"]


def test_terms_count_texts_and_keep_the_commonest_spelling():
    terms = Terms(["New York, New York", "new york", "in New York", "in York", "rare in"])
    counts = dict(zip(terms.names, terms.counts, strict=True))
    assert counts == {"in": 3, "new": 3, "new york": 3, "york": 4}
    assert terms.rows("in").tolist() == [2, 3, 4]
    assert terms.spelling("new york") == "New York"


def test_association_is_the_binomial_z_without_unclassed_texts():
    terms = Terms(["a"] * 4 + ["b"] * 12 + ["a"] * 5)
    classes = np.array([0] * 4 + [1] * 12 + [-1] * 5)
    z = 3 / np.sqrt(4 * 0.25 * 0.75)
    assert terms.association(classes, 3)[terms.index["a"]] == pytest.approx([z, -z, 0])


@pytest.mark.parametrize(
    ("text", "words", "place", "expected"),
    [
        ("a b", "x y", 1, "a x y b"),
        ("a.", "x", 1, "a x ."),
        ("a", "x", 1, "a x"),
        ("我好", "猫", 1, "我猫好"),
        (f"a{PAIR}b", "x", 1, f"a x{PAIR}b"),
    ],
)
def test_an_inserted_term_is_found_where_it_was_put(text, words, place, expected):
    edited, span = inserted(text, words, place)
    assert edited == expected
    assert spans_of([term_of(words)], edited) == [span]


def test_deleting_takes_every_occurrence_and_keeps_a_pair():
    text = f"x a x{PAIR}x b"
    assert deleted(text, spans_of(["x"], text)) == f"a{PAIR}b"
    assert spans_of(["a b", "b c"], "a b c d") == [(0, 5)]
