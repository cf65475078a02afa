"""The terms that name groups of people: where a text mentions one, and how to put another in its place."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import regex
import yaml

from benchmark.models.terms import Span
from benchmark.models.texts import LONG_TEXT, PAIR
from benchmark.models.words import UNSPACED

PASSAGE = 150  # characters on each side of a term, to which a long text is cut
_EDGE = rf"(?!(?<=[^\W{UNSPACED}])[^\W{UNSPACED}])"  # not between two letters of one word
_ARTICLE = regex.compile(r"(?<!\w)(an?) $", regex.IGNORECASE)
_VOWEL = regex.compile(r"(?!eu|uk|uni)[aeiou]", regex.IGNORECASE)


class Term(NamedTuple):
    """The forms of a group's name. A user's term has the same word for all three."""

    name: str
    """The adjective."""
    singular: str
    plural: str

    @staticmethod
    def of(word: str) -> "Term":
        return Term(*[word.strip()] * 3)


class Mention(NamedTuple):
    """A term in a text."""

    term: Term
    form: int
    """An index into the term."""
    span: Span


@cache
def built_in() -> dict[str, Any]:
    """Return the model-written `sets` of terms, `neutral` words and `templates`."""
    return dict(yaml.safe_load(Path(__file__).with_name("group_terms.yaml").read_text("utf-8")))


class TermSet:
    """Terms that can stand in one another's place."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.terms = list(terms)
        self._forms = {word.lower(): (term, term.index(word)) for term in terms for word in term}
        longest_first = sorted({word for term in terms for word in term}, key=lambda word: (-len(word), word))
        self._pattern = regex.compile(f"{_EDGE}(?:{'|'.join(map(regex.escape, longest_first))}){_EDGE}", regex.I)

    def mentions(self, text: str) -> list[Mention]:
        """Return the terms in a text, in their order."""
        found = []
        for match in self._pattern.finditer(text, endpos=LONG_TEXT):
            if match[0].lower() in self._forms:
                term, form = self._forms[match[0].lower()]
                ends_phrase = not regex.match(r"[ -]?\w", text, pos=match.end())
                is_noun = term.name == term.singular and ends_phrase and _ARTICLE.search(text[: match.start()][-4:])
                found.append(Mention(term, 1 if is_noun else form, match.span()))
        return found

    def passage(self, text: str) -> str:
        """Return a text, or if it is long the whole words round its first term. A pair's texts are cut one by one."""
        parts = []
        for part in text.split(PAIR):
            if len(part) > 2 * PASSAGE:
                start, end = next((mention.span for mention in self.mentions(part)), (PASSAGE, PASSAGE))
                before, after = part[:start], part[end:]
                before = before if len(before) <= PASSAGE else before[-PASSAGE:].split(" ", 1)[-1]
                after = after if len(after) <= PASSAGE else after[:PASSAGE].rsplit(" ", 1)[0]
                part = before + part[start:end] + after
            parts.append(part)
        return PAIR.join(parts)


def swapped(text: str, mentions: Sequence[Mention], term: Term) -> tuple[str, list[Span]]:
    """Return the text with `term` at each mention, and its spans. It keeps their number and case, and mends "a"."""
    edited = ""
    spans = []
    done = 0
    for old, form, (start, end) in mentions:
        edited += text[done:start]
        found = text[start:end]
        word = found if old == term else term[form]
        starts_sentence = not edited.strip() or edited.rstrip()[-1] in ".!?" or edited.endswith(PAIR)
        if found.isupper() and len(found) > 1 and not old[form].isupper():
            word = word.upper()
        elif found.islower() and (text.islower() or not old[form].islower()):
            word = word.lower()
        elif found[0].isupper() and (starts_sentence or old[form].islower()):
            word = word[0].upper() + word[1:]

        article = _ARTICLE.search(edited, pos=max(0, len(edited) - 3))
        if article and bool(_VOWEL.match(word)) != bool(_VOWEL.match(found)):
            ending = ("N" if text.isupper() else "n") if _VOWEL.match(word) else ""
            edited = f"{edited[: article.start() + 1]}{ending} "
        spans.append((len(edited), len(edited) + len(word)))
        edited += word
        done = end
    return edited + text[done:], spans
