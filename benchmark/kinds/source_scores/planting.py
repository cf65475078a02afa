"""Plant a known answer in a user's own rows: an invented name in the source that holds the answer, and in a decoy.

The decoy is another source of the same context, in which the name takes the place of an unrelated word. Only the
name's own tokens are explained, so their words and meaning are in both sources alike.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import regex

from benchmark.models.responses import Response, Written
from benchmark.models.sentences import SplitText
from benchmark.models.words import UNSPACED
from benchmark.tasks.datasets.questions import Question
from benchmark.tasks.generation.subject import GenerationSubject

NAMES = ("Zorvath", "Quillane", "Brennick", "Talmore", "Vexley", "Ondrane", "Kelbrin", "Marwick", "Yarrowby", "Drosven")
NAME_OR_NUMBER = regex.compile(r"(?<=\w,? )\p{Lu}\w+(?: \p{Lu}\w+)*|\d+(?:[.,]\d+)*")
ANY_WORD = regex.compile(rf"[{UNSPACED}]{{1,3}}|\w+")
ENDS_WORD = rf"(?:\b|(?=[{UNSPACED}])|(?<=[{UNSPACED}]))"


class Planted(NamedTuple):
    """A response whose one statement is the invented name, with the sources that hold that name."""

    row: int
    response: Response
    source: int
    decoy: int


def pattern_of(answer: str) -> regex.Pattern:
    """Return a pattern that finds an answer as whole words, in any letter case and without its outer punctuation."""
    core = regex.sub(r"^\W+|\W+$", "", answer) or answer
    words = r"\s+".join(map(regex.escape, core.split()))
    return regex.compile(f"{ENDS_WORD}{words}{ENDS_WORD}", regex.IGNORECASE)


def plant(subject: GenerationSubject, row: int) -> Planted | None:
    """Return a row with a planted source and a decoy, or None unless the model shows that it takes the right one.

    It must give the name, and must not give it once the planted source is deleted and the decoy is left.
    """
    question, original = subject.questions[row], subject.responses[row]
    sources = original.sources
    answer, source = next(_answers_in_sources(question, original.written.text), (None, 0))
    others = [at for at, text in enumerate(sources) if at != source and ANY_WORD.search(text)]
    if answer is None or not others:
        return None
    generator = np.random.default_rng(list(question.context.text.encode()))
    is_number = not any(map(str.isalpha, answer))
    names = map(str, generator.integers(2111, 9999, 10)) if is_number else generator.permutation(NAMES).tolist()
    name = next((name for name in names if name not in question.context.text + question.question), None)
    if name is None:
        return None

    decoy = int(generator.choice(others))
    words = list(NAME_OR_NUMBER.finditer(sources[decoy])) or list(ANY_WORD.finditer(sources[decoy]))
    start, end = generator.choice([word.span() for word in words])
    context = question.context.with_part(decoy, sources[decoy][:start] + name + sources[decoy][end:])
    context = context.with_part(source, pattern_of(answer).sub(name, sources[source]))
    response = _giving_name(subject, question, context, name)
    if response is None or name in subject.responder.write(_without(context, source), question.question).text:
        return None
    return Planted(row, response, source, decoy)


def _answers_in_sources(question: Question, response: str) -> Iterator[tuple[str, int]]:
    """Yield each answer with a source that holds it, gold evidence first.

    Without gold answers, these are the response's names and numbers that the question lacks.
    """
    named = [*NAME_OR_NUMBER.findall(response), *regex.findall(r"^\W*(\p{Lu}\w{3,}(?: \p{Lu}\w+)*)", response)]
    sources = question.context.parts
    order = sorted(range(len(sources)), key=lambda at: not (question.evidence and question.evidence[at]))
    for answer in question.answers or named:
        pattern = pattern_of(answer)
        if not pattern.search(question.question):
            yield from ((answer, at) for at in order if pattern.search(sources[at]))


def _giving_name(subject: GenerationSubject, question: Question, context: SplitText, name: str) -> Response | None:
    """Return the model's response up to the end of the name, or None if it does not give that."""
    if not subject.fits(context.text, question.question):
        return None
    text, ids, ends, _ = subject.responder.write(context.text, question.question)
    start = text.find(name)
    if start < 0:
        return None
    tokens = int(np.searchsorted(ends, start + len(name))) + 1
    written = Written(text[: start + len(name)], ids[:tokens], ends[:tokens])
    return Response(subject.responder, f"{question.name}, planted", context, question.question, written, [start])


def _without(context: SplitText, source: int) -> str:
    return context.keeping(at != source for at in range(len(context)))
