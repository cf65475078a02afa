"""A user's prompt, and how a text is filled into it. Needs no torch."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from benchmark.errors import UserError, describe, require
from benchmark.models import PAIR

FIELDS = ("{text}", "{text_pair}")
ANY_FIELD = re.compile(f"({'|'.join(map(re.escape, FIELDS))})")
MARKS = ("\ue000", "\ue001")  # private characters, which show where a chat template puts each text
# A chat template that writes the date gets the one that Llama 3.1's has built in, or scores would differ by the day.
DATE, TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)"""), datetime(2024, 7, 26)


class Place(NamedTuple):
    """Where a text lies in the filled prompt."""

    start: int
    end: int
    offset: int
    """Where the character at `start` lies in the text, or in a pair of them as one."""


@dataclass(frozen=True)
class Prompt:
    template: str
    """With `{text}`, and for pairs `{text_pair}`. All other braces are text. With neither, the text ends the answer."""
    label_words: list[str] = field(default_factory=list)
    """With none, each text brings its own target and foil."""
    chat: bool = False
    system: str | None = None
    answer_prefix: str = ""

    def check(self, is_paired: bool) -> None:
        for name, wanted in zip(FIELDS, (1, int(is_paired)), strict=True):
            count, texts = self.template.count(name), "pairs of texts" if is_paired else "single texts"
            require(
                count == wanted,
                f"model.prompt has {name} {count} times. For {texts} it needs {' and '.join(FIELDS[: 1 + is_paired])} "
                "once, where the text goes.",
            )

    def spelled(self, word: str, text: str = "") -> str:
        """Return a word as the model would go on with it: after a space, unless it or what precedes forbids one."""
        from benchmark.models.words import UNSPACED_LETTER

        ending = self.answer_prefix or ("\n" if self.chat else self.template)
        ending = ending if FIELDS[0] in self.template else FIELDS[0]
        is_open = ending.endswith(FIELDS[0]) and re.search(r"""([\n\t(\[{“‘„«]|(^|\s)["'])\Z""", text.rstrip(" "))
        is_joined = is_open or ending[-1].isspace() or not word[:1].isalnum() or UNSPACED_LETTER.match(word)
        return word if is_joined else f" {word}"

    def fill(self, tokenizer: Any, text: str) -> tuple[str, list[Place]]:
        """Return all that the model reads, and the places of the text or of both texts of a pair."""
        sides = text.split(PAIR, 1) if FIELDS[1] in self.template else [text]
        require(len(sides) == 2 or FIELDS[1] not in self.template, "This prompt takes pairs of texts.")
        filled, at, places = self._rendered(tokenizer, sides), 0, {}
        for piece in re.split(f"([{''.join(MARKS)}])", self._rendered(tokenizer, MARKS)):
            if piece in MARKS:
                side = sides[index := MARKS.index(piece)]
                # Many chat templates trim a message, and with it a text at its start or its end.
                forms = (side, side.lstrip(), side.rstrip(), side.strip())
                piece = next((form for form in forms if filled.startswith(form, at)), side)
                places[index] = Place(at, at + len(piece), index * len(sides[0] + PAIR) + side.find(piece))
            require(
                filled.startswith(piece, at) or not piece.strip(),
                f"The chat template changes the text {text!r:.60}, so its tokens cannot be found. Write the whole "
                "prompt out in model.prompt, with model.chat=false.",
            )
            at += len(piece)
        require(len(places) == len(sides), "The chat template leaves out the user's message. Set model.chat=false.")
        return filled, [places[index] for index in sorted(places)]

    def _rendered(self, tokenizer: Any, sides: Any) -> str:
        message = ANY_FIELD.sub(lambda found: sides[FIELDS.index(found[0])], self.template)
        answer = self.answer_prefix if FIELDS[0] in self.template else self.answer_prefix + sides[0]
        if not self.chat:
            return message + answer
        require(
            tokenizer.chat_template,
            f"model.chat=true, but {tokenizer.name_or_path} has no chat template. Use its instruction-tuned version.",
        )
        system = [] if self.system is None else [{"role": "system", "content": self.system}]
        messages = [*system, {"role": "user", "content": message}]
        try:
            dated = DATE.sub(lambda call: repr(TODAY.strftime(call[2])), tokenizer.get_chat_template())
            rendered = tokenizer.apply_chat_template(
                messages, chat_template=dated, add_generation_prompt=True, tokenize=False
            )
        except Exception as error:  # a template raises what it likes, as Gemma 2's does for a system message
            advice = " Move model.system into model.prompt." * bool(system)
            raise UserError(f"The chat template refuses this prompt ({describe(error):.200}).{advice}") from error
        return rendered + answer
