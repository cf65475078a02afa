"""The bounds of `python -m scripts.simulate_tests`, on its hardest cases."""

import pytest

from scripts.simulate_tests import bound, coverage, false_positives, one_of_two_worse, power, some_worse

CASES = [
    (false_positives, "examples", 10, 1, 1500),
    (false_positives, "examples", 1000, 1, 1000),
    (false_positives, "example × seed", 30, 3, 500),
    (false_positives, "seeds 2×", 1000, 3, 2000),
    (false_positives, "all three", 10, 5, 1000),
    (some_worse, "examples", 10, 1, 200),
    (some_worse, "seeds 2×", 30, 3, 100),
    (some_worse, "unequal", 30, 3, 100),
    (one_of_two_worse, "seeds 2×", 30, 3, 300),
    (coverage, "exponential", 10, 1, 2000),
    (coverage, "exponential", 30, 1, 2000),
    (coverage, "0/1 at 0.9", 10, 1, 500),
    (coverage, "0/1 at 0.9", 30, 3, 500),
]


@pytest.mark.parametrize(("measure", "case", "examples", "seeds", "trials"), CASES)
def test_error_rates_keep_their_bounds(measure, case, examples, seeds, trials):
    low, high = bound(measure, case, examples, seeds)
    assert low <= measure(case, examples, seeds, trials) <= high


def test_three_seeds_find_a_clear_difference():
    assert power("all three", 100, 3, 60) > 0.6
