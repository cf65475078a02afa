import numpy as np
import pytest

from benchmark.methods.forecast.baselines import statistics
from benchmark.tasks.parentheses.heads import Head, depth_shares
from benchmark.tasks.parentheses.strings import parse

WORKED = {
    "()))": [0.05, 0.10, 0.30, 0.40],
    ")(((": [0.05, 0.20, 0.30, 0.30],
    ")(()((": [0.40, 0.10, 0.10, 0.10, 0.10, 0.10],
    "()))()": [0.20, 0.05, 0.20, 0.15, 0.15, 0.15],
    "(())": [0.1, 0.2, 0.3, 0.1],
    "))()": [0.1, 0.2, 0.3, 0.1],
}
UNIFORM = np.tri(42) / np.arange(1, 43)[:, None]


def head_of(rows):
    """EOS gives the rest of its attention to itself, and every other query is uniform."""
    attention = np.tile(UNIFORM, (len(rows), 1, 1))
    for own, weights in zip(attention, rows.values(), strict=True):
        own[len(weights) + 1, : len(weights) + 2] = [0, *weights, 1 - sum(weights)]
    return Head(attention, parse(list(rows)))


def test_the_worked_example_of_head_scores():
    assert depth_shares(head_of(WORKED)) == (0.75, 0.5, 0.5)
    without_the_tie = {text: weights for text, weights in WORKED.items() if text != "()))()"}
    assert depth_shares(head_of(without_the_tie)) == pytest.approx((1, 2 / 3, 2 / 3))


def test_uniform_attention_scores_nothing_and_unmixed_strings_give_no_score():
    assert depth_shares(Head(np.tile(UNIFORM, (6, 1, 1)), parse(list(WORKED)))) == (0, 0, 0)
    assert np.isnan(depth_shares(head_of({text: WORKED[text] for text in ("(())", "))()")}))).all()


def test_the_attention_statistics_of_a_worked_head():
    head = head_of({"()" * 5: [0.3, 0, 0, 0, 0, 0, 0, 0, 0.2, 0.1]})
    on_itself = (sum(1 / (position + 1) for position in range(1, 11)) + 0.4) / 11
    assert statistics(head) == pytest.approx([(0.3 + 0.2 * 9 + 0.1 * 10 + 0.4 * 11) / 11, 0.2, 0.4, 0.4, on_itself])
