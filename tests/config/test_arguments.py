"""Prompts on the command line are taken as typed, or refused."""

import pytest

from benchmark.config.arguments import as_typed, parse, quoted
from benchmark.errors import UserError
from tests.conftest import COMPOSER

PROMPTS = [
    "Price: ${text}",
    "${text}",
    "Good, bad, or neither: {text}",
    'Reply as {"label": [x,y]}, {text}',
    "It's 'fine','good' (or not) = {text}",
    "${seed} and ${ and \\${text} and \\\\${x}",
    "C:\\temp\\ {text} \\",
    "Two\nlines, with \\n as typed: {text}",
    " ¿Qué? 评论：{text} ??? # ",
]


def swept(key, *arguments):
    cells = COMPOSER.expand(parse(["-m", "method=occlusion", "model=gpt2", *arguments]))
    return [COMPOSER.cell(overrides).config["model"][key] for overrides in cells]


@pytest.mark.parametrize(("key", "form"), [("prompt", "{}"), ("system", "choice({})")])
def test_each_quoted_prompt_of_a_sweep_is_one_cellas_typed(key, form):
    listed = form.format(", ".join(map(quoted, [*PROMPTS, "One\\nline: {text}"])))
    assert swept(key, f"model.{key}={listed}") == [*PROMPTS, "One\nline: {text}"]


def test_an_unquoted_prompt_is_one_cell_and_a_search_prints_it_as_it_is_typed():
    for prompt in PROMPTS:
        assert swept("prompt", f"model.prompt={prompt}") == [prompt]
        overrides = parse([f"model.prompt={prompt}"]).overrides
        assert parse([as_typed(overrides[0])]).overrides == overrides


@pytest.mark.parametrize(
    "typed",
    [
        "model.prompt=A: {text},B: {text}",
        "model.prompt='It's {text}','B: {text}'",
        "model.prompt='A: {text}',B: {text}",
        "model.system='It's a review', 'Be kind'",
        "model.answer_prefix=A,B",
    ],
)
def test_what_could_be_one_prompt_or_several_is_refused(typed):
    with pytest.raises(UserError, match="one text or several"):
        parse(["-m", typed])


def test_lists_of_label_words_can_be_swept():
    assert swept("label_words", "model.label_words=[no,yes],[bad,good]") == [["no", "yes"], ["bad", "good"]]


def test_a_lone_reference_still_names_a_setting(monkeypatch):
    monkeypatch.setenv("PROMPT", "Price: ${text}")
    assert swept("prompt", "model.prompt=${oc.env:PROMPT}") == ["Price: ${text}"]
