"""Scores by class, the same text under every method, and rank agreement, on made-up results."""

import re

import numpy as np
import pytest
from scipy.stats import spearmanr

from benchmark.kinds.token_scores.report import rank_correlations, supplement
from benchmark.report.class_scores import ClassScores
from benchmark.report.coloured import coloured_words
from benchmark.report.folder import write_report
from benchmark.results.compare import compare
from benchmark.results.folders import find_results
from tests import fabricated

CLASSES = ["体育", "<b>", "never"]
RISING, FALLING = [1.0, 2, 3, 4, 5, 6], [6.0, 5, 4, 3, 2, 1]
TEXTS = {
    "example_id": ["agreed", "left out", "disputed", "wrong"],
    "text": ["a b c d e f", "g", "足球比赛精彩", "<i> b c d e f"],
    "label": ["体育", "never", "体育", "never"],
    "prediction": ["体育", "<b>", "体育", "<b>"],
    "word_spans": [
        [[2 * word, 2 * word + 1] for word in range(6)],
        None,
        [[word, word + 1] for word in range(6)],
        [[0, 3], *([2 * word, 2 * word + 1] for word in range(2, 7))],
    ],
    "random_tokens/comprehensiveness": [0.1, None, 0.1, 0.0],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two methods on one classifier, and a third on its own, which predicts otherwise on the last text."""
    folder = tmp_path_factory.mktemp("views")
    apart = {"prediction": ["体育", "<b>", "体育", "never"]}
    for method, level, scores, columns, facts in [
        ("first", 0.6, [RISING, None, RISING, RISING], {}, {}),
        ("second", 0.5, [RISING, None, FALLING, RISING], {}, {}),
        ("trained", 0.9, [FALLING, None, FALLING, RISING], apart, {"own_subject": "weights"}),
    ]:
        examples = TEXTS | columns | {"word_scores": scores, "comprehensiveness": [level, None, 0.2, 0.3]}
        stored = {"controls": ["random_tokens"], "facts": facts | {"class_names": CLASSES}, "examples": examples}
        fabricated.store(folder, "token_scores", level, method=method, **stored)
    return folder


def test_rank_correlations_are_scipys_with_ties():
    generator = np.random.default_rng(0)
    lengths = generator.integers(3, 12, 30)
    methods = [[generator.permutation(size) // 2 - 1.0 for size in lengths] for _ in range(3)]
    found = rank_correlations(methods, [["x"] * 30] * 3, lengths)
    expected = [[[spearmanr(a, b)[0] for a, b in zip(one, other, strict=True)] for other in methods] for one in methods]
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_no_correlation_is_given_where_it_would_mean_nothing():
    scores = np.array([1.0, 2, 3])
    first = [scores, scores, scores, scores, scores[:2], scores[:0], scores]
    second = [scores, np.ones(3), None, scores[:2], scores[:2], scores[:0], -scores]
    found = rank_correlations([first, second], [list("xxxxxxx"), list("yxxxxxx")], np.array([3, 3, 3, 3, 2, 0, 3]))
    np.testing.assert_allclose(found[0, 1], [np.nan] * 6 + [-1])


def test_methods_are_set_against_each_other_only_where_they_explain_one_class(folder):
    same = supplement(compare(folder)[0])
    assert list(same.agreement) == ["first", "second", "trained"]
    assert same.agreement["first"][1:] == [(pytest.approx(1 / 3), 3), (pytest.approx(-1), 2)]
    assert same.agreement_by_text == pytest.approx([1, -1, 1])  # the other classifier has no say in this
    groups = {title: [text["example_id"] for text in texts] for title, texts in same.groups()}
    assert groups["Texts on which the methods disagree most"][0] == "disputed"
    assert groups["Texts that the classifier gets wrong (1 of 3)"] == ["wrong"]


def test_scores_are_grouped_by_the_class_that_each_method_explained(folder):
    classes = ClassScores.of_table(compare(folder)[0])
    assert [(mean.value, mean.n) for mean in classes.recall] == [(1, 2), (None, 0), (0, 2)]
    assert [mean.value for mean in classes.precision] == [1, 0, None]
    assert classes.predicted == [2, 2, 0]
    assert {label: [mean.value for mean in means] for label, means in classes.scores["comprehensiveness"].items()} == {
        "first": [pytest.approx(0.4), 0.3, None],
        "second": [pytest.approx(0.35), 0.3, None],
        "trained": [pytest.approx(0.55), None, 0.3],
        "random_tokens": [0.1, 0, None],
    }


def test_the_report_shows_the_views_with_a_users_text_as_text(folder, tmp_path):
    write_report(tmp_path, find_results(folder), compare(folder))
    page = (tmp_path / "index.html").read_text("utf-8")
    assert all(title in page for title in ("under every method", "Rank agreement", "Scores by class (3)"))
    assert "explains <bdi>never</bdi>" in page
    assert re.sub("<[^>]*>", "", page).count("足球比赛精彩") == 3
    assert "<bdi>&lt;b&gt;</bdi>" in page
    assert ">&lt;i&gt;</span>" in page


def test_coloured_words_keep_the_texts_spacing_and_leave_out_what_the_model_did_not_see():
    text = "足球 ok\n\n" + "go " + "unseen " * 9 + "\x1e end"
    coloured = coloured_words(text, [[0, 1], [1, 2], [3, 5], [7, 9], [len(text) - 3, len(text)]], [1, -2, 0, 0, 1])
    assert re.sub("<[^>]*>", "", coloured) == "足球 ok go … end"
