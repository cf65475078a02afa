"""Texts coloured word by word, for pages and notebooks, and `Explanation`, which `benchmark.explain` returns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

from markupsafe import Markup

from benchmark.errors import shortened

FOR = "230, 130, 0"  # orange, as RGB
AGAINST = "0, 114, 178"  # blue
LONGEST_GAP = 20  # characters between two words; more is a part of the text that the model did not see
LONGEST_WORD = 500  # characters; the rest of a longer one is not shown
Spans = Sequence[Sequence[int]]


def shade(strength: float) -> str:
    """Return a CSS colour for a strength from -1 to 1, on which dark text stays legible."""
    return f"rgba({FOR if strength > 0 else AGAINST}, {0.7 * abs(strength):.2f})"


def coloured_words(text: str, spans: Spans, scores: Sequence[float], underlined: Spans = ()) -> Markup:
    """Return `text` as HTML, with each word shaded by its score. It keeps its own spaces, or lack of them.

    Args:
        text: Any text, which is escaped.
        spans: The start and end in `text` of each word to show.
        scores: A score for each word. All of them set the scale, even if fewer words are shown.
        underlined: The spans of the known answer. A word that overlaps one is underlined.
    """
    scores = list(map(float, scores))
    largest = max(map(abs, scores), default=0) or 1
    pieces = []
    done = 0
    for (start, end), score in zip(spans, scores, strict=False):
        gap = text[done:start]
        if gap not in ("", " "):
            gap = re.sub(r"\s+", " ", gap.replace("\x1e", "‖"), count=LONGEST_GAP)  # U+001E parts the texts of a pair
            gap = escape(gap) if len(gap) <= LONGEST_GAP else " … "
        is_underlined = any(first < end and last > start for first, last in underlined)
        gold = ' class="gold"' if is_underlined else ""
        style = f"background: {shade(score / largest)}"
        word = escape(shortened(text[start:end], LONGEST_WORD))
        pieces.append(f'{gap}<span{gold} title="{score:.3g}" style="{style}">{word}</span>')
        done = end
    return Markup("".join(pieces))


def known_answer(example: Mapping[str, Any]) -> Spans:
    """Return the spans of an example's rationale and of its planted words."""
    return [span for name in ("evidence", "planted") if example.get(name) is not None for span in example[name]]


@dataclass(frozen=True)
class Explanation:
    """One text with its predicted class and a score for each word that the model saw.

    Args:
        text: The text that was explained.
        label: The name of the predicted class.
        word_scores: A score for each word.
        word_spans: Each word's start and end in `text`.
        caption: What the scores mean, which a notebook shows beside the label.
        details: Anything further that its kind has.
    """

    text: str
    label: str
    word_scores: list[float]
    word_spans: list[list[int]] = field(repr=False)
    """Each word's start and end in `text`."""
    caption: str = ""
    details: dict[str, Any] = field(default_factory=dict, repr=False)
    """What only its kind has, such as `tokens` and their `scores`."""

    @property
    def words(self) -> list[str]:
        """The scored words, as they stand in `text`."""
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
    """A list of explanations, which a notebook shows one below the other."""

    def _repr_html_(self) -> str:
        return "".join(explanation._repr_html_() for explanation in self)
