"""The words and short phrases of a set of texts, whatever the model's tokenizer, and how to insert or delete one."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import regex
from jaxtyping import Float, Int
from scipy.sparse import csc_array
from sklearn.preprocessing import MultiLabelBinarizer

from benchmark.models.texts import LONG_TEXT, PAIR
from benchmark.models.words import UNSPACED

Span = tuple[int, int]
_LETTERS = rf"[^\W{UNSPACED}]+"
# A character of a script without spaces, a word such as "don't", "@user" or "bit.ly/x", or a run of other signs.
WORD = regex.compile(rf"(?=[{UNSPACED}])\X|[@#]?{_LETTERS}(?:['\u2019./-]{_LETTERS})*|[^\w\s\x1c-\x1f{UNSPACED}]+")
LONGEST_PHRASE = 3  # words
FEWEST_TEXTS = 3  # that hold a term
SPELLINGS = 7  # texts in which a term's spelling is looked up


def occurrences(text: str) -> Iterator[tuple[str, Span]]:
    """Yield each word and phrase of a text, in lower case and with single spaces, with its characters there."""
    words = list(WORD.finditer(text, endpos=LONG_TEXT))
    lowered = [word[0].lower() for word in words]
    divide = text.find(PAIR)
    for first, word in enumerate(words):
        for last in range(first, min(first + LONGEST_PHRASE, len(words))):
            if not word.start() < divide < words[last].end():
                yield " ".join(lowered[first : last + 1]), (word.start(), words[last].end())


def term_of(words: str) -> str:
    """Return the term that these words spell."""
    return " ".join(WORD.findall(words)).lower()


def spans_of(terms: Iterable[str], text: str) -> list[Span]:
    """Return where any of the terms stand in a text. Spans that overlap are joined."""
    wanted = set(terms)
    spans: list[Span] = []
    for term, (start, end) in occurrences(text):
        if term in wanted and spans and start < spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        elif term in wanted:
            spans.append((start, end))
    return spans


def inserted(text: str, words: str, place: int) -> tuple[str, Span]:
    """Return the text with `words` after its first `place` characters, and their span there.

    They get a space on each side, unless their script has none.
    """
    before, after = text[:place], text[place:]
    if not regex.match(f"[{UNSPACED}]", words):
        before += " " if before and not before[-1].isspace() else ""
        after = f" {after}" if after and not after[0].isspace() else after
    return before + words + after, (len(before), len(before) + len(words))


def deleted(text: str, spans: Sequence[Span]) -> str:
    """Return the text without these spans, which are in order. Each takes one space along, but none of a pair's."""
    for start, end in reversed(spans):
        before, after = text[:start], text[end:]
        if before.endswith(" ") and not before.endswith(PAIR):
            text = before[:-1] + after
        else:
            text = before + (after if after.startswith(PAIR) else after.removeprefix(" "))
    return text


class Terms:
    """Which of some texts hold which term: a word or a phrase that stands in at least three of them.

    Attributes:
        texts: The texts.
        names: The terms, in lower case and in alphabetical order.
        holds: A sparse matrix of texts by terms, with 1 where the text holds the term.
        counts: The number of texts that hold each term.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = list(texts)
        of_texts = [{term for term, _ in occurrences(text)} for text in self.texts]
        counts = Counter(term for terms in of_texts for term in terms)
        common = {term for term, count in counts.items() if count >= FEWEST_TEXTS}
        self.names = sorted(common)
        marker = MultiLabelBinarizer(classes=self.names, sparse_output=True)
        self.holds = csc_array(marker.fit_transform([terms & common for terms in of_texts]))
        self.counts: Int[np.ndarray, "term"] = self.holds.sum(axis=0)
        self._spellings: dict[str, str] = {}

    @cached_property
    def index(self) -> dict[str, int]:
        """Each term's column."""
        return {name: column for column, name in enumerate(self.names)}

    @cached_property
    def lengths(self) -> Int[np.ndarray, "term"]:
        """The words of each term."""
        return np.array([name.count(" ") + 1 for name in self.names], dtype=int)

    def rows(self, term: str) -> Int[np.ndarray, "holder"]:
        """Return the texts that hold a term."""
        column = self.index[term]
        return np.sort(self.holds.indices[self.holds.indptr[column] : self.holds.indptr[column + 1]])

    def spelling(self, term: str) -> str:
        """Return a term as the texts most often write it."""
        if term not in self._spellings:
            texts = [self.texts[row] for row in self.rows(term)[:SPELLINGS]]
            found = Counter(text[slice(*span)] for text in texts for name, span in occurrences(text) if name == term)
            self._spellings[term] = found.most_common(1)[0][0]
        return self._spellings[term]

    def association(self, classes: Int[np.ndarray, "text"], count: int) -> Float[np.ndarray, "term class"]:
        """Return by how many standard errors each term is commoner in each of `count` classes than by chance.

        That is z = (n_wc − n_w p_c) / √(n_w p_c (1 − p_c)). Texts whose class is negative are left out.
        """
        members = (classes[:, None] == np.arange(count)).astype(float)
        together = self.holds.T @ members
        shares = members.sum(axis=0) / max(1, members.sum())
        expected = together.sum(axis=1, keepdims=True) * shares
        return (together - expected) / np.sqrt(expected * (1 - shares)).clip(min=1e-9)
