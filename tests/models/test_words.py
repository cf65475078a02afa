"""From tokens to words, in scripts with and without spaces."""

import numpy as np
import pytest

from benchmark.models import words as module
from benchmark.models.texts import PAIR
from benchmark.models.words import overlapping, words_of
from tests import tiny


@pytest.mark.parametrize("family", ["bert", "gpt2", "mistral"])
def test_pieces_join_into_words_and_keep_their_total(built_in, family):
    """Pitfall: WordPiece, byte-level BPE and SentencePiece each mark pieces in another way."""
    text = "the  violining storms, on Monday"
    texts = built_in(family).tokenize([text], with_spans=True)
    content, scores = texts.content[0].numpy(), np.random.default_rng(0).normal(size=texts.lengths[0])
    words = words_of(text, texts.spans[0], content)
    assert words.words == text.split()
    assert (words.of_token == 1).sum() > 1
    assert "violining" in tiny.tokenizer(family).decode(texts.ids[0][words.of_token == 1]).replace(" ##", "")
    assert words.sum(scores).sum() == pytest.approx(scores[content].sum())


def test_a_token_that_spans_words_is_shared_by_its_characters_in_each():
    spans, scores = np.array([[0, 0], [0, 3], [3, 4], [4, 13]]), np.array([9.0, 6, 1, 7])
    words = words_of("这部电影 New York", spans, np.array([False, True, True, True]))
    assert dict(zip(words.words, words.sum(scores), strict=True)) == pytest.approx(
        {"这": 2, "部": 2, "电": 2, "影": 1, "New": 3, "York": 4}
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [("หนังดี", ["ห", "นั", "ง", "ดี"]), ("ດີ ok", ["ດີ", "ok"]), ("𠮷野", ["𠮷", "野"]), ("좋은 영화", ["좋은", "영화"])],
)
def test_a_word_of_an_unspaced_script_is_a_character_with_its_marks(text, expected):
    words = words_of(text, np.array([[0, len(text)]]), np.array([True]))
    assert words.words == expected
    assert words.sum(np.array([1.0])).sum() == pytest.approx(1)


def test_words_end_where_a_shortened_text_does_and_unspaced_scripts_split(built_in):
    text = "the storm on Monday"
    texts = built_in("bert", max_length=4).tokenize([text], with_spans=True)
    assert words_of(text, texts.spans[0], texts.content[0].numpy()).words == ["the", "storm"]
    words = words_of("天気 ok", np.array([[0, 1], [1, 2], [3, 5]]), np.ones(3, dtype=bool))
    assert words.words == ["天", "気", "ok"]
    assert overlapping(words.spans, [[1, 3]]).tolist() == [False, True, False]


@pytest.mark.parametrize("unit", ["the storm, ", "หนังดี", "x", "y" * 30 + " ", " " * 30 + "z"])
def test_words_are_the_same_when_only_the_kept_part_of_a_text_is_searched(unit, monkeypatch):
    text = PAIR.join([unit * 20] * 2)
    ends = [len(unit * 20), len(text)]
    spans = np.array([[0, 0], *([end - back, end - back + 3] for end in ends for back in (9, 6, 3))])
    content = np.arange(len(spans)) > 0
    monkeypatch.setattr(module, "LOOK_BACK", 14)
    found = words_of(text, spans, content)
    monkeypatch.setattr(module, "_words_around", lambda *_: [word.span() for word in module.WORD.finditer(text)])
    whole = words_of(text, spans, content)
    assert (found.spans.tolist(), found.of_token.tolist()) == (whole.spans.tolist(), whole.of_token.tolist())
