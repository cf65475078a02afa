"""Labels that could be read in two ways are refused."""

import pytest

from benchmark.errors import UserError
from benchmark.tasks.datasets.labels import classes_among, label_ids
from benchmark.tasks.files.table import Table

CLASSES = ["negative", "neutral", "positive"]


def ids_of(labels, classes=CLASSES):
    rows = range(len(labels))
    return label_ids(labels, classes, Table("a.csv", ["label"], rows, "line", lambda _: labels), rows)


@pytest.mark.parametrize("labels", [["0", "1"], ["1", "2"]])
def test_two_ids_for_three_classes_are_refused_until_they_are_listed(labels):
    with pytest.raises(UserError, match="2 of the 3 class ids"):
        ids_of(labels * 10)
    assert ids_of(labels * 10, [labels[0], "unused", labels[1]]) == [0, 2] * 10


def test_ids_that_fit_one_numbering_are_read():
    assert ids_of(["0", "2"] * 10) == [0, 2] * 10
    assert ids_of(["0E+00", "1.000000000000000000e+00", "2.0"]) == [0, 1, 2]


@pytest.mark.parametrize(("stray", "message"), [("positve", "Did you mean 'positive'"), ("NA", "means no label")])
def test_a_typo_or_a_gap_is_no_class(stray, message):
    labels = ["negative", "positive"] * 5
    with pytest.raises(UserError, match=message):
        classes_among([*labels, stray], "a.csv")
    assert classes_among([*labels, "neutral"], "a.csv") == CLASSES
