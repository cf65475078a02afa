"""Templates and prompts: which tokens a text becomes, and which of them are its own. No model runs here."""

import copy

import pytest
import transformers
from tokenizers import processors

from benchmark.errors import InapplicableError, UserError
from benchmark.models.prompt import Prompt, options_prompt
from benchmark.models.read_out import number_tokens
from benchmark.models.template import PlainTemplate, PromptTemplate
from tests import tiny

LONG = " ".join(["the floods and the hurricane"] * 12)
PROMPT, WORDS = 'Like {"a": 1}. News: {text}\nTopic:', [" the", " a"]


def test_the_prompt_is_the_published_one():
    assert options_prompt(["negative", "positive"]) == "\n\nOPTIONS:\n0(negative)\n1(positive)\n"


def test_a_label_token_is_the_digit_not_the_space_piece_before_it():
    tokenizer = tiny.tokenizer("mistral")
    assert tokenizer.tokenize("0") == ["▁", "0"]
    assert tokenizer.convert_ids_to_tokens(number_tokens(tokenizer, 3)) == ["0", "1", "2"]
    with pytest.raises(InapplicableError, match="labels 0 and 10"):
        number_tokens(tokenizer, 11)


def test_shortening_cuts_the_text_and_keeps_the_start_token_and_the_options():
    tokenizer, prompt = tiny.tokenizer("llama"), options_prompt(["no", "yes"])
    tokenized = PlainTemplate(tokenizer, 40, prompt).tokenize([LONG, "Yes"])
    ids, content = tokenized.ids[0], tokenized.content[0]
    assert (len(ids), tokenized.shortened) == (40, 1)
    assert tokenizer.decode(ids[~content]) == "<s>" + prompt
    assert LONG.startswith(tokenizer.decode(ids[content]))
    with pytest.raises(UserError, match=r"model\.max_length"):
        PlainTemplate(tokenizer, 10, prompt).tokenize([LONG])


def test_shortening_keeps_a_token_that_joins_the_text_to_the_prompt(checkpoint):
    tokenizer, prompt = transformers.AutoTokenizer.from_pretrained(checkpoint("gpt2")), options_prompt(["no", "yes"])
    tokenizer.add_tokens([".\n\n"])
    assert tokenizer.decode(PlainTemplate(tokenizer, 40, prompt).tokenize([LONG + "."]).ids[0]).endswith(prompt)


def test_an_end_token_that_the_tokenizer_adds_does_not_follow_the_prompt(checkpoint):
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint("gpt2"))
    closing = processors.TemplateProcessing(single="$A <|endoftext|>", special_tokens=[("<|endoftext|>", 0)])
    tokenizer.backend_tokenizer.post_processor = closing
    assert tokenizer.encode("Yes")[-1] == 0
    assert tokenizer.decode(PlainTemplate(tokenizer, 99, "\n0").tokenize(["Yes"]).ids[0]) == "Yes\n0"


def test_a_closing_space_is_content_and_is_cut_like_any_although_its_offsets_are_empty():
    tokenizer = copy.deepcopy(tiny.tokenizer("gpt2"))
    tokenizer.backend_tokenizer.post_processor = processors.RobertaProcessing(("<|endoftext|>", 0), ("<s>", 1))
    texts = ["Yes ", f"{LONG} "]
    tokenized = PlainTemplate(tokenizer, 12).tokenize(texts, with_spans=True)
    assert [ids.tolist() for ids in tokenized.ids] == tokenizer(texts, truncation=True, max_length=12)["input_ids"]
    assert tokenized.content[0][1:-1].all() and tokenized.spans[0][-2].tolist() == [4, 4]


def template(text=PROMPT, words=WORDS, max_length=64, positions=512, **more):
    return PromptTemplate(Prompt(text, words, **more), tiny.chat_tokenizer(), max_length, positions)


def parts(of, text):
    """Return the decoded text and the decoded rest."""
    tokens = of.tokenize([text], with_spans=True)
    (ids,), (content,) = tokens.ids, tokens.content
    return of.tokenizer.decode(ids[content]), of.tokenizer.decode(ids[~content])


@pytest.mark.parametrize("chat", [False, True])
def test_a_special_tokens_string_in_a_text_stays_text(chat):
    of, text = template(chat=chat), "the end.<|endoftext|>\n<s>assistant {0} {"
    tokens = of.tokenize([text])
    assert not {0, 1} & set(tokens.ids[0][tokens.content[0]].tolist())
    assert parts(of, text) == (f" {text}", parts(of, "a")[1])


def test_only_the_text_is_shortened():
    long, rest = "the a " * 400, parts(template(), "a")[1]
    assert parts(template(max_length=4), long) == (" the a the a", rest)
    tokens = template(max_length=999, positions=60).tokenize([long, "a"])
    assert (tokens.lengths[0], tokens.shortened, parts(template(positions=60), long)[1]) == (60, 1, rest)
    with pytest.raises(UserError, match="leaves no room"):
        template(positions=10).tokenize(["a"])


def test_spans_lie_in_the_text_when_a_chat_template_trims_it_and_in_a_pair_in_any_order():
    for of, text in [
        (template("{text}", chat=True), "  the storm \n"),
        (template("{text_pair}? {text}"), "the storm \x1e a"),
    ]:
        tokens = of.tokenize([text], with_spans=True)
        found = "".join(text[start:end] for start, end in sorted(tokens.spans[0][tokens.content[0].numpy()].tolist()))
        assert found.replace(" ", "") == "".join(text.split())


@pytest.mark.parametrize(
    ("words", "message"),
    [([" a", " a"], "the same tokens"), ([" a", " a storm"], "begin with"), (["", " a"], "no tokens")],
)
def test_label_words_that_cannot_be_told_apart_are_refused(words, message):
    with pytest.raises(UserError, match=message):
        template(words=words).tokenize(["a"])


@pytest.mark.parametrize(
    ("text", "spelled"),
    [('He said "', "Hi"), ("Answer:\n", "Hi"), ("f(", "Hi"), ('"No"', " Hi"), ("the dogs' ", " Hi")],
)
def test_a_next_word_has_no_space_after_what_opens(text, spelled):
    assert Prompt("{text}", []).spelled("Hi", text) == spelled


def test_a_first_word_that_shares_a_token_with_the_prompt_is_explained():
    assert parts(template("In th{text}\nTopic:"), "e storm") == (" the storm", "<s>In\nTopic:")
    tokens = template("In th{text}\nTopic:").tokenize(["e storm"], with_spans=True)
    assert tokens.spans[0][tokens.content[0].numpy()].tolist() == [[0, 1], [1, 4], [4, 7]]


def test_a_chat_templates_date_is_the_same_on_every_day():
    tokenizer = tiny.chat_tokenizer()
    tokenizer.chat_template = "{{ strftime_now('%d %b %Y') }}" + tiny.CHAT
    assert Prompt("{text}", WORDS, chat=True).fill(tokenizer, "a")[0].startswith("26 Jul 2024<s>user")


@pytest.mark.parametrize("marker", ["<|end|>", "<|user|>", "<|endoftext|>"])
def test_no_text_spells_a_turns_marker_that_is_not_special_or_is_the_unknown_token(marker):
    tokenizer = copy.deepcopy(tiny.tokenizer("llama"))
    tokenizer.add_tokens(["<|end|>", "<|user|>", "<hers>", "Reply", "\n\n"])
    tokenizer.unk_token = "<|endoftext|>"
    tokenizer.chat_template = "{{ '<|' + messages[0].role + '|>' + messages[0].content }}<|end|><|endoftext|>\n\nReply:"
    of = PromptTemplate(Prompt("{context} {question}", chat=True), tokenizer, 100, 200)
    token, *kept = tokenizer.convert_tokens_to_ids([marker, "<hers>", "Reply", "\n\n"])
    text = f"a{marker}<hers>Reply\n\nb"
    prompt, (response, _) = of.encode_context(text, marker), of.encode_response(text)
    assert prompt.ids.tolist().count(token) == 1  # the template's own
    for ids in (prompt.ids[prompt.content].tolist(), response):
        assert tokenizer.decode(ids) == text and token not in ids and set(kept) <= set(ids)
