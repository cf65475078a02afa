from collections import Counter
from itertools import accumulate, product

import numpy as np
import pytest
from scipy.stats import chisquare

from benchmark.errors import UserError
from benchmark.tasks.parentheses import strings
from benchmark.tasks.parentheses.data import ParenthesesSettings
from benchmark.tasks.parentheses.strings import is_hard, parse, rule_of, spell


def class_of(text):
    depths = list(accumulate(1 if symbol == "(" else -1 for symbol in text))
    return "unbalanced" if depths[-1] else "misordered" if min(depths) < 0 else "nested"


def every(name, length):
    return [text for text in map("".join, product("()", repeat=length)) if class_of(text) == name]


@pytest.mark.parametrize(("name", "size"), [("nested", 5), ("unbalanced", 44), ("misordered", 15)])
def test_a_sampler_is_uniform_over_its_class_at_each_length(name, size):
    assert len(every(name, 6)) == size
    counts = Counter(spell(getattr(strings, name)(np.tile([2, 6, 8], 5000), np.random.default_rng(0))))
    for length in (2, 6, 8):
        own = [counts[text] for text in every(name, length)]
        assert sum(own) == 5000
        assert len(own) == 1 or chisquare(own).pvalue > 0.001


def test_the_worked_examples():
    steps = parse(["(())()", "())())", "())(()", "()"])
    assert strings.depths_of(steps)[:3, :6].tolist() == [[1, 2, 1, 0, 1, 0], [1, 0, -1, 0, -1, -2], [1, 0, -1, 0, 1, 0]]
    assert strings.is_nested(steps).tolist() == [True, False, False, True]
    assert strings.tokens_of(steps)[3].tolist() == [0, 3, 4, 2] + [1] * 38
    assert strings.tokens_of(parse(["(" * 40]))[0].tolist() == [0] + [3] * 40 + [2]
    assert strings.closing_probability(np.array([0, 4, 1]), np.array([6, 4, 3])).tolist() == [0, 1, 0.5]


def test_the_splits_hold_their_classes_and_share_no_string():
    splits = ParenthesesSettings(train_size=3001).generate()
    train, familiar, ood = map(spell, splits)
    assert Counter(map(class_of, train)) == {"nested": 1500, "unbalanced": 1501}
    assert Counter(map(class_of, familiar)) == {"nested": 500, "unbalanced": 500}
    assert Counter(map(class_of, ood)) == {"misordered": 1000}
    assert len({*train, *familiar, *ood}) == 5001
    lengths = strings.lengths_of(splits.ood)
    assert (lengths.mean(), lengths.std()) == pytest.approx((21, 4.36), abs=0.4)
    assert spell(ParenthesesSettings(train_size=10).generate().ood) == ood
    assert spell(ParenthesesSettings(train_size=10, seed=1).generate().ood) != ood


def test_asking_for_more_distinct_strings_than_exist_is_an_error():
    with pytest.raises(UserError, match=r"Only 5 of 6 distinct nested strings.*dataset\.train_size"):
        strings.distinct(strings.nested, 6, np.random.default_rng(0), set(), lambda count, _: np.full(count, 6))


def test_each_rule_is_named_and_an_unconverged_model_gets_none():
    ood = parse(every("misordered", 6))
    opens, first = ood[:, 0] > 0, np.arange(15).__lt__
    assert (~opens).sum() == 10
    assert spell(ood[is_hard(ood)]) == ["())(()"]
    assert rule_of(0.99, opens, ood) == "FIRST-SYMBOL"
    assert [rule_of(1, first(accepted)[::-1], ood) for accepted in (0, 3, 4, 11, 12, 15)] == [
        *["NESTED"] * 2,
        *["MIXED"] * 2,
        *["EQUAL-COUNT"] * 2,
    ]
    assert rule_of(0.989, first(0), ood) == "UNCONVERGED"
