"""A ready classifier's classes meet a dataset's by name."""

import pytest

from benchmark.errors import UserError
from benchmark.tasks.datasets.class_matching import match_classes
from tests import tiny

SENTIMENT = ["negative", "positive"]


@pytest.mark.parametrize(
    ("names", "of_model", "outputs"),
    [
        (SENTIMENT, ["POSITIVE", "NEGATIVE"], [1, 0]),
        (["negative", "neutral", "positive"], ["POS", "NEG", "NEU"], [1, 2, 0]),
        (tiny.CLASSES, ["Business", "Sci/Tech", "Sports", "World"], [3, 2, 0, 1]),
        (tiny.CLASSES, ["science & technology", "sport", "world", "business"], [2, 1, 3, 0]),
        (["non-offensive", "offensive"], ["Offensive", "NOT_OFFENSIVE"], [1, 0]),
        (["positive", "very positive"], ["VeryPos", "pos"], [1, 0]),
        (["C", "C++", "-1", "1"], ["c++", "1.0", "c", "-1"], [2, 0, 3, 1]),
        (SENTIMENT, ["positive", "neutral", "negative"], [2, 0]),
        (SENTIMENT, ["LABEL_0", "LABEL_1"], [0, 1]),
        (["a", "b", "c"], ["1", "2", "0"], [2, 0, 1]),
        (["0", "1"], ["POSITIVE", "NEGATIVE"], [0, 1]),
    ],
)
def test_classes_are_matched_by_name_and_placeholders_by_their_number(names, of_model, outputs):
    assert match_classes(names, of_model) == outputs


@pytest.mark.parametrize(
    ("names", "of_model"),
    [
        (SENTIMENT, ["good", "bad"]),
        (SENTIMENT, ["1", "2"]),
        (tiny.CLASSES, ["World", "Sports", "Business", "Politics"]),
        (["harm", "other"], ["harmless", "other"]),
        (["news", "newt"], ["new", "old"]),
    ],
)
def test_names_that_do_not_tell_are_refused_with_the_cure(names, of_model):
    with pytest.raises(UserError, match=r"model\.class_names="):
        match_classes(names, of_model)
