"""A very long text gets the tokens of the whole text, although the tokenizer reads little of it."""

import copy
import random
from functools import cache

import pytest
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers
from transformers import ByT5Tokenizer, PreTrainedTokenizerFast

from benchmark.models import excerpts
from benchmark.models.prompt import Prompt
from benchmark.models.template import PlainTemplate, PromptTemplate
from benchmark.models.texts import PAIR
from tests import tiny

PROSE = "The floods closed the road on Monday, and a storm followed. "


def texts(size):
    return {
        "prose": PROSE * (size // len(PROSE)),
        "no spaces": PROSE.replace(" ", ",") * (size // len(PROSE)),
        "one letter": "x" * (size + 3),
        "two marks": "=-" * (size // 2 + 1),
        "spaces inside": f"The storm{' ' * (size + 5)}\nand the floods",
        "spaces around": " " * (size // 2 + 1) + PROSE + "\n" * (size // 2 + 3),
        "a number": "".join(random.Random(0).choices("0123456789", k=9001)),
    }


@cache
def tokenizer_of(family):
    if family != "runs":
        return copy.deepcopy(tiny.tokenizer(family))
    # As in Llama 3, long tokens for runs, and digits in threes from the left.
    core = Tokenizer(models.BPE())
    split = pre_tokenizers.Split(Regex(r" ?\p{L}+|\p{N}{1,3}|\s*\n+|\s+(?!\S)|\s+"), "isolated")
    core.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    trainer = trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False)
    core.train_from_iterator([PROSE, "x" * 8, "=-" * 4, " " * 8, "\n" * 4, "1234567890" * 3], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=core, chat_template=tiny.CHAT)


def assert_as_whole(template, text, monkeypatch):
    found = []
    for long_text in (0, 10**9):
        monkeypatch.setattr(excerpts, "LONG_TEXT", long_text)
        tokens = template.tokenize([text], with_spans=True)
        columns = [*tokens.ids, *tokens.content, *tokens.spans, *tokens.types]
        found.append([tokens.shortened, *(column.tolist() for column in columns)])
    assert found[0] == found[1]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("family", ["bert", "runs"])
def test_an_excerpt_has_the_tokens_of_the_whole_text(family, side, monkeypatch):
    tokenizer = tokenizer_of(family)
    tokenizer.truncation_side = side
    prompt = Prompt("{text}", [" the", " a"], chat=family == "runs")
    templates = [PlainTemplate(tokenizer, 40, "\n\nOPTIONS:"), PromptTemplate(prompt, tokenizer, 30, 512)]
    for text in texts(9000).values():
        for template in templates:
            assert_as_whole(template, text, monkeypatch)


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_longer_text_of_a_pair_keeps_the_odd_token(side, monkeypatch):
    tokenizer = tokenizer_of("bert")
    tokenizer.truncation_side = side
    few_tokens, many_tokens = "hurricane " * 300, "a " * 900
    for pair in [(few_tokens, many_tokens), (many_tokens, few_tokens), (many_tokens, "a " * 400), (PROSE, many_tokens)]:
        assert_as_whole(PlainTemplate(tokenizer, 40), PAIR.join(pair), monkeypatch)


def test_a_tokenizer_without_offsets_gets_whole_words(monkeypatch):
    for text in (PROSE * 30, texts(2000)["no spaces"]):
        assert_as_whole(PlainTemplate(ByT5Tokenizer(), 20), text, monkeypatch)


@pytest.mark.parametrize("family", ["bert", "runs"])
def test_an_excerpt_of_a_million_characters_is_short(family):
    for name, text in {**texts(10**6), "a number": "7" * 10**6}.items():
        assert len(excerpts.excerpt_of(text, tokenizer_of(family), 128, "right").text) < 12_000, name
