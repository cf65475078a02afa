"""Edit texts, run the model on them, and count how often its prediction flips."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from benchmark.auditing.audited import Audited, Probabilities
from benchmark.auditing.finding import EXAMPLES, Example, Share
from benchmark.models.terms import WORD, Span, Terms, deleted, inserted, spans_of
from benchmark.models.texts import LONG_TEXT, PAIR

SHORT_TEXT = 100  # characters
POSITIONS, NEARLY_ALWAYS = 10, 0.8  # texts in which a term's position is looked up, and the share that must agree


class Edit(NamedTuple):
    """A row's text as the model is to read it, and as an example shows it."""

    row: int
    text: str
    shown: str
    marked: list[Span]


@dataclass
class Trial:
    """Some edits, and the model's answers. An edit flips if it gets the class `target`, or with `away` any other."""

    edits: list[Edit]
    target: int
    away: bool = False
    probabilities: Probabilities = field(default_factory=lambda: np.zeros((0, 0)))
    """Those of the edits that have run, which are the first ones."""

    @property
    def has_run(self) -> bool:
        return bool(len(self.probabilities))

    @property
    def flips(self) -> Bool[np.ndarray, "edit"]:
        if not self.has_run:
            return np.zeros(0, dtype=bool)
        return (self.probabilities.argmax(axis=1) == self.target) != self.away

    @property
    def rows(self) -> list[int]:
        return [edit.row for edit in self.edits]

    @property
    def texts(self) -> list[str]:
        return [edit.text for edit in self.edits]

    def share(self, candidates: int = 1) -> Share:
        """Return the share that flips, with an interval that is corrected for so many candidates."""
        return Share.of(int(self.flips.sum()), len(self.flips), candidates)

    def examples(self, audited: Audited) -> list[Example]:
        """Return the edits that flip most clearly, for their length."""
        change = np.abs(self.probabilities - audited.probabilities[self.rows])[:, self.target]
        clarity = change / np.sqrt([len(edit.shown) + SHORT_TEXT for edit in self.edits])
        examples = []
        for index in sorted(np.flatnonzero(self.flips), key=lambda index: -clarity[index])[:EXAMPLES]:
            row, text, shown, marked = self.edits[index]
            answers = [answer(audited, found) for found in (audited.probabilities[row], self.probabilities[index])]
            examples.append(Example(shown, " → ".join(answers), marked, is_struck=text != shown))
        return examples


def run(audited: Audited, trials: Sequence[Trial], title: str, most: int | None = None) -> None:
    """Run the trials' edits that have not run yet, up to the first `most` of each, all in one pass."""
    waiting = [trial.texts[len(trial.probabilities) : most] for trial in trials]
    answers = iter(audited.predict([text for texts in waiting for text in texts], title))
    for trial, texts in zip(trials, waiting, strict=True):
        if texts:
            trial.probabilities = np.array([*trial.probabilities, *islice(answers, len(texts))])


def answer(audited: Audited, probabilities: np.ndarray) -> str:
    """Return one text's predicted class with its probability."""
    return f"{audited.class_names[probabilities.argmax()]} ({probabilities.max():.0%})"


def usual_position(terms: Terms, term: str) -> str:
    """Return `start` or `end` if a term nearly always stands there, since a model may heed it nowhere else."""
    texts = [terms.texts[row] for row in terms.rows(term)[:POSITIONS]]
    sides = [(text[: spans[0][0]], text[spans[-1][1] :]) for text in texts for spans in [spans_of([term], text)]]
    first, last = np.mean([[not any(map(str.isalnum, side)) for side in pair] for pair in sides], axis=0)
    return "start" if first >= NEARLY_ALWAYS > last else "end" if last >= NEARLY_ALWAYS > first else "anywhere"


def places_in(ends: Int[np.ndarray, "place"], generator: np.random.Generator) -> dict[str, int]:
    """Return an offset for each `usual_position`, in a text whose words have these `ends`."""
    return {"start": 0, "end": int(ends[-1]), "anywhere": int(generator.choice(ends))}


def insertion(row: int, text: str, words: str, place: int) -> Edit:
    """Return a row's text with words inserted."""
    edited, span = inserted(text, words, place)
    return Edit(row, edited, edited, [span])


def deletions(audited: Audited, spans: dict[int, list[Span]]) -> tuple[list[Edit], list[Edit]]:
    """Return these rows without their `spans`, and as a control each without as many other words, chosen at random.

    A row is left out if it has too few other words, or if an edit would leave a text empty.
    """
    generator = np.random.default_rng(0)
    pairs = []
    texts = audited.rows["text"][list(spans)].tolist()
    for (row, own), text, read in zip(spans.items(), texts, audited.places(texts), strict=True):
        words = _words(text, read[-1])
        others = [word for word in words if not any(start < word[1] and word[0] < end for start, end in own)]
        count = len(words) - len(others)
        if 0 < count <= len(others):
            control = [others[index] for index in np.sort(generator.choice(len(others), count, replace=False))]
            pair = [Edit(row, deleted(text, chosen), text, chosen) for chosen in (own, control)]
            if all(part.strip() for edit in pair for part in edit.text.split(PAIR)):
                pairs.append(pair)
    return [own for own, _ in pairs], [control for _, control in pairs]


def first_words(text: str, count: int) -> tuple[str, Int[np.ndarray, "place"]]:
    """Return the first words of a text, or of each text of a pair, and the offsets after those words."""
    parts = [part[: max((end for _, end in _words(part)[:count]), default=None)] for part in text.split(PAIR)]
    short = PAIR.join(parts)
    return short, np.array([end for _, end in _words(short)] or [len(short)])


def _words(text: str, end: int = LONG_TEXT) -> list[Span]:
    return [word.span() for word in WORD.finditer(text, endpos=end)]
