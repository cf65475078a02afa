import numpy as np
import pytest
import torch

from benchmark.errors import NotEnoughMemoryError, UserError
from benchmark.models.removal import Engine
from benchmark.models.tokens import Batch, replacement_id
from benchmark.models.words import overlapping, words_of
from tests import additive, tiny


@pytest.mark.parametrize("family", ["roberta", "gpt2"])
@pytest.mark.parametrize("replacement", [0, 7, None])
def test_packed_variants_equal_one_pass_each(checkpoint, family, replacement):
    classifier, generator = tiny.classifier(checkpoint(family)), np.random.default_rng(0)
    inputs = Engine(classifier, batch_tokens=150).inputs(["Rain.", *tiny.topics()["text"][:3]])
    removals = [(generator.random((5, len(own))) < 0.4) & own.numpy() for own in inputs.texts.content]
    for ids, removed, logits in zip(inputs.texts.ids, removals, inputs.perturbed(removals, replacement), strict=True):
        for gone, own in zip(torch.from_numpy(removed), logits, strict=True):
            edited = (ids[~gone] if replacement is None else ids.masked_fill(gone, replacement))[None]
            plain = classifier(Batch(edited, torch.ones_like(edited, dtype=torch.bool), None))[0]
            torch.testing.assert_close(own, plain, atol=1e-4, rtol=1e-4)


def test_equal_variants_run_once_even_across_rounds():
    inputs = additive.inputs([1, 2, 3], texts=[[1, 2, 3]] * 40, batch_tokens=1)
    removed = np.array([[0, 1, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0]], dtype=bool)
    assert all(own[:, 1].tolist() == [5, 4, 5] for own in inputs.perturbed([removed] * 40, additive.BLANK))
    assert inputs.engine.forward_passes == 2


def test_removals_are_read_only_a_little_ahead():
    inputs, asked = additive.inputs([1, 2], texts=[[1, 2]] * 5000, batch_tokens=6), []
    results = inputs.perturbed((asked.append(row) or np.zeros((1, 3), dtype=bool) for row in range(5000)), 0)
    next(results)
    assert len(asked) < 200


def test_lack_of_memory_names_the_setting_and_overflow_names_the_text(monkeypatch):
    with pytest.raises(UserError, match=r"logits of text 1 are not finite.*model\.precision"):
        additive.inputs([1, np.inf], texts=[[1], [1, 2]]).logits()
    monkeypatch.setattr(additive.Additive, "forward", lambda *_: (_ for _ in ()).throw(torch.OutOfMemoryError()))
    with pytest.raises(NotEnoughMemoryError, match=r"model\.max_length"):
        additive.inputs([1, 2]).logits()


def test_a_stand_in_is_the_named_token_or_else_none():
    bert, gpt2 = tiny.tokenizer("bert"), tiny.tokenizer("gpt2")
    assert [replacement_id(bert, name) for name in ("mask", "pad", "delete")] == [bert.mask_token_id, 1, None]
    assert replacement_id(bert, "violin") == bert.vocab["violin"]
    assert replacement_id(gpt2, "mask") is None
    for tokenizer in (bert, gpt2):
        with pytest.raises(UserError, match="Cannot replace tokens by 'msak'"):
            replacement_id(tokenizer, "msak")


@pytest.mark.parametrize("family", ["bert", "gpt2", "mistral"])
def test_pieces_join_into_words_and_keep_their_total(checkpoint, family):
    """Pitfall: WordPiece, byte-level BPE and SentencePiece each mark pieces in another way."""
    text = "the  violining storms, on Monday"
    texts = tiny.classifier(checkpoint(family)).tokenize([text], with_spans=True)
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


def test_words_end_where_a_shortened_text_does_and_unspaced_scripts_split(checkpoint):
    text = "the storm on Monday"
    texts = tiny.classifier(checkpoint("bert"), max_length=4).tokenize([text], with_spans=True)
    assert words_of(text, texts.spans[0], texts.content[0].numpy()).words == ["the", "storm"]
    words = words_of("天気 ok", np.array([[0, 1], [1, 2], [3, 5]]), np.ones(3, dtype=bool))
    assert words.words == ["天", "気", "ok"]
    assert overlapping(words.spans, [[1, 3]]).tolist() == [False, True, False]
