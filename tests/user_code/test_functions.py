from functools import partial

import pytest

from benchmark.choices import method_recipe
from benchmark.user_code.functions import function_digest

SOURCE = """
import re
from numpy import ndarray
POWER, seen, PATTERN = 2, {}, re.compile("[a-z]")
class Weights:
    BASE = 10
    @staticmethod
    def of(word): return Weights.BASE + bool(PATTERN.match(word))
def helper(word): return len(word) ** POWER * Weights.of(word)
def explain(text, scale=1):
    seen[text] = isinstance(text, ndarray)
    return [scale * helper(word) for word in text.split() if word not in {"a", "the"}]
"""


def defined(source):
    names = {"__name__": "notebook"}
    exec(source, names)
    return names


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= 2,", "= 3,"),
        ("len(", "hash("),
        ("scale=1", "scale=2"),
        ('"the"', '"an"'),
        ("a-z", "0-9"),
        ("= 10", "= 5"),
        ("BASE +", "BASE -"),
    ],
)
def test_an_edit_to_code_constants_or_helpers_changes_the_digest(old, new):
    first, moved, edited = (
        defined(source)["explain"] for source in (SOURCE, f"\n# a\n{SOURCE}", SOURCE.replace(old, new))
    )
    assert function_digest(first) == function_digest(moved) != function_digest(edited)


def test_filling_a_cache_is_no_edit_and_rebinding_a_value_is():
    names = defined(SOURCE)
    before = function_digest(explain := names["explain"])
    explain("a text")
    assert function_digest(explain) == before
    names["POWER"] = 3
    assert function_digest(explain) != before
    assert function_digest(partial(explain, scale=2)) != function_digest(partial(explain, scale=3))


@pytest.mark.parametrize("key", ["lexicon", "weights_path"])
def test_a_file_that_a_method_names_is_in_its_recipe(tmp_path, key):
    def recipe(content):
        (file := tmp_path / "words.txt").write_text(content)
        place = str(tmp_path if key.endswith("path") else file)
        return method_recipe({"_target_": "mine.Mine", "version": 1, "baseline": ".", "more": {key: place}})

    assert recipe("good") == recipe("good") != recipe("bad")
    assert recipe("good")["baseline"] == "."
