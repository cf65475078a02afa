"""Texts coloured word by word, for pages and notebooks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

from markupsafe import Markup

FOR, AGAINST = "230, 130, 0", "0, 114, 178"
LONGEST_GAP = 20  # characters between two words; more is a part of the text that the model did not see
Spans = Sequence[Sequence[int]]


def shade(strength: float) -> str:
    """Return the colour of a strength from -1 to 1, on which dark text stays legible."""
    return f"rgba({FOR if strength > 0 else AGAINST}, {0.7 * abs(strength):.2f})"


def coloured_words(text: str, spans: Spans, scores: Sequence[float], underlined: Spans = ()) -> Markup:
    """Colour the words at `spans`, on the scale of all `scores`. The text keeps its own spaces, or lack of them."""
    scores = list(map(float, scores))
    largest, pieces, done = max(map(abs, scores), default=0) or 1, [], 0
    for (start, end), score in zip(spans, scores, strict=False):
        gap = text[done:start]
        if gap not in ("", " "):
            gap = re.sub(r"\s+", " ", gap.replace("\x1e", "‖"))  # which stands between the texts of a pair
            gap = escape(gap) if len(gap) <= LONGEST_GAP else " … "
        gold = ' class="gold"' * any(first < end and last > start for first, last in underlined)
        style = f"background: {shade(score / largest)}"
        pieces.append(f'{gap}<span{gold} title="{score:.3g}" style="{style}">{escape(text[start:end])}</span>')
        done = end
    return Markup("".join(pieces))


def known_answer(example: Mapping[str, Any]) -> Spans:
    """Return the spans of an example's rationale and of its planted words."""
    return [span for name in ("evidence", "planted") if example.get(name) is not None for span in example[name]]


@dataclass(frozen=True)
class Explanation:
    """One text with its predicted class and a score for each word that the model saw."""

    text: str
    label: str
    word_scores: list[float]
    word_spans: list[list[int]] = field(repr=False)
    """Each word's start and end in `text`."""
    caption: str = ""
    """What the scores mean."""
    details: dict[str, Any] = field(default_factory=dict, repr=False)
    """What only its kind has, such as `tokens` and their `scores`."""

    @property
    def words(self) -> list[str]:
        return [self.text[start:end] for start, end in self.word_spans]

    def _repr_html_(self) -> str:
        words = coloured_words(self.text, self.word_spans, self.word_scores)
        heading = f"<b>{escape(self.label)}</b> <small>{escape(self.caption)}</small>"
        # The classes keep a notebook from reading dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="margin: .6em 0">{heading}'
            f'<div dir="auto" style="line-height: 1.8">{words}</div></div>'
        )


class Explanations(list[Explanation]):
    def _repr_html_(self) -> str:
        return "".join(explanation._repr_html_() for explanation in self)
