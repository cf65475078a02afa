"""A user's prompt for a language model, and how a text is filled into it. Needs no torch."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from benchmark.errors import UserError, describe, require
from benchmark.models.texts import PAIR

if TYPE_CHECKING:
    from benchmark.models.tokens import Tokenizer

TEXT_FIELD, PAIR_FIELD = FIELDS = ("{text}", "{text_pair}")
CONTEXT_FIELDS = ("{context}", "{question}")  # a context with its question is filled in as a pair
MARKS = ("\ue000", "\ue001")  # private-use characters, which show where a chat template puts each text
OPENING = re.compile(r"""([\n\t(\[{“‘„«]|(^|\s)["'])\Z""")  # ends in a bracket, an opening quote or a line break
# A chat template that writes the date gets the one that Llama 3.1's has built in, or scores would differ by the day.
DATE_CALL = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
FIXED_DATE = datetime(2024, 7, 26)
# With no label words, a text has two classes of its own: the foil (a rival next word), and then the target word.
TARGET_CLASS = 1


class Place(NamedTuple):
    """Where a text lies in the characters of the filled prompt."""

    start: int
    end: int
    offset: int
    """Where the character at `start` lies in the text, or in the joined pair."""


@dataclass(frozen=True)
class Prompt:
    """The words around a text, and the words with which the model may answer."""

    template: str
    """With `{text}`, and for pairs `{text_pair}`; or with `{context}` and `{question}`. All other braces are text.

    With none, the text follows `answer_prefix`, as the start of the model's answer.
    """
    label_words: list[str] = field(default_factory=list)
    """One for each class. With none, each text brings its own target and foil."""
    chat: bool = False
    """Whether the filled template is the user's message in the tokenizer's chat template."""
    system: str | None = None
    """The chat's system message."""
    answer_prefix: str = ""
    """The start of the model's answer, which a label word continues."""

    @property
    def takes_context(self) -> bool:
        """Whether the model responds to a question about a context, and so chooses among no words."""
        return TEXT_FIELD not in self.template and all(name in self.template for name in CONTEXT_FIELDS)

    @property
    def takes_pairs(self) -> bool:
        return self.takes_context or PAIR_FIELD in self.template

    def check(self, is_paired: bool) -> None:
        """Raise unless the template has exactly the fields that single texts, or pairs, need."""
        needed = FIELDS if is_paired else (TEXT_FIELD,)
        inputs = "pairs of texts" if is_paired else "single texts"
        for name in FIELDS:
            count = self.template.count(name)
            require(
                count == needed.count(name),
                f"model.prompt has {name} {count} times. For {inputs} it needs {' and '.join(needed)} "
                "once, where the text goes.",
            )

    def spelled(self, word: str, text: str = "") -> str:
        """Return `word` as the model would write it after the prompt that is filled with `text`.

        It gets a leading space, unless it is punctuation or of a script without spaces, or follows a space or an
        opening mark.
        """
        from benchmark.models.words import UNSPACED_LETTER  # which imports numpy

        if TEXT_FIELD in self.template:
            ending = self.answer_prefix or ("\n" if self.chat else self.template)
        else:
            ending = TEXT_FIELD
        follows_opening = ending.endswith(TEXT_FIELD) and OPENING.search(text.rstrip(" "))
        is_joined = follows_opening or ending[-1].isspace() or not word[:1].isalnum() or UNSPACED_LETTER.match(word)
        return word if is_joined else f" {word}"

    def fill(self, tokenizer: Tokenizer, text: str) -> tuple[str, list[Place]]:
        """Return all that the model reads for `text`, and the place in it of the text, or of both texts of a pair."""
        sides = text.split(PAIR, 1) if self.takes_pairs else [text]
        require(len(sides) == 2 or not self.takes_pairs, "This prompt takes pairs of texts.")
        filled = self._render(tokenizer, sides)

        # Walk through the filled prompt beside one that has a mark in place of each text.
        position = 0
        places = {}
        for piece in re.split(f"([{''.join(MARKS)}])", self._render(tokenizer, MARKS)):
            if piece in MARKS:
                index = MARKS.index(piece)
                side = sides[index]
                # Many chat templates trim a message, and with it a text at its start or its end.
                forms = (side, side.lstrip(), side.rstrip(), side.strip())
                piece = next((form for form in forms if filled.startswith(form, position)), side)
                side_start = len(sides[0] + PAIR) if index else 0
                places[index] = Place(position, position + len(piece), side_start + side.find(piece))
            elif not filled.startswith(piece, position) and not sides[0].strip():  # trimmed beside an empty context
                forms = (piece, piece.lstrip(), piece.rstrip(), piece.strip())
                piece = next((form for form in forms if filled.startswith(form, position)), piece)
            require(
                filled.startswith(piece, position) or not piece.strip(),
                f"The chat template changes the text {text!r:.60}, so its tokens cannot be found. Write the whole "
                "prompt out in model.prompt, with model.chat=false.",
            )
            position += len(piece)
        require(len(places) == len(sides), "The chat template leaves out the user's message. Set model.chat=false.")
        return filled, [places[index] for index in sorted(places)]

    def _render(self, tokenizer: Tokenizer, sides: Sequence[str]) -> str:
        """Return the prompt with `sides` in its fields, wrapped as a chat if it is one, and the answer's start."""
        fields = CONTEXT_FIELDS if self.takes_context else FIELDS
        message = re.sub("|".join(map(re.escape, fields)), lambda found: sides[fields.index(found[0])], self.template)
        answer = self.answer_prefix if fields[0] in self.template else self.answer_prefix + sides[0]
        if not self.chat:
            return message + answer
        require(
            tokenizer.chat_template,
            f"model.chat=true, but {tokenizer.name_or_path} has no chat template. Use its instruction-tuned version.",
        )
        system = [] if self.system is None else [{"role": "system", "content": self.system}]
        messages = [*system, {"role": "user", "content": message}]
        try:
            dated = DATE_CALL.sub(lambda call: repr(FIXED_DATE.strftime(call[2])), tokenizer.get_chat_template())
            chat = tokenizer.apply_chat_template(
                messages, chat_template=dated, add_generation_prompt=True, tokenize=False
            )
        except Exception as error:  # a template raises what it likes, as Gemma 2's does for a system message
            advice = " Move model.system into model.prompt." if system else ""
            raise UserError(f"The chat template refuses this prompt ({describe(error):.200}).{advice}") from error
        return f"{chat}{answer}"


def options_prompt(class_names: Sequence[str]) -> str:
    """Return the built-in prompt, which follows the text. A decoder answers it with a class's number."""
    return "\n\nOPTIONS:\n" + "".join(f"{index}({name})\n" for index, name in enumerate(class_names))


def choice_label(target: str, foil: str) -> str:
    """Return the name under which a choice between two next words is shown."""
    return f"{target}, not {foil}"
