"""Plant a known answer in a user's own rows: an invented name in the source that holds the answer, and in a decoy.

The decoy is another source of the same context, in which the name takes the place of an unrelated word. The response
stays as it is up to the answer, and then has the name. Only the name's tokens are explained, so their words and their
meaning are in both sources alike.
"""

import math
from collections.abc import Iterator
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
import regex

from benchmark.models.responses import Response
from benchmark.models.words import UNSPACED
from benchmark.tasks.datasets.questions import Question
from benchmark.tasks.generation.subject import GenerationSubject

NAMES = ("Zorvath", "Quillane", "Brennick", "Talmore", "Vexley", "Ondrane", "Kelbrin", "Marwick", "Yarrowby", "Drosven")
TRIES = 4  # for each row, each with another name and decoy
LEAST_DROP = math.log(10)  # of the name's log-probability, without the planted source
NAME_OR_NUMBER = regex.compile(r"(?<=\w[,:]? )\p{Lu}\w+(?: \p{Lu}\w+)*|\d+(?:[.,]\d+)*")
OPENING_NAME = regex.compile(r"^\W*(\p{Lu}\w{3,}(?: \p{Lu}\w+)*)")
ANY_WORD = regex.compile(rf"[{UNSPACED}]{{1,3}}|\w+")
ENDS_WORD = rf"(?:\b|(?=[{UNSPACED}])|(?<=[{UNSPACED}]))"
# Arabic and Hebrew join prepositions and the article to a word's start, and Korean joins particles to its end.
STARTS_ANSWER = rf"(?:{ENDS_WORD}|(?<=\b(?:[وف]?[بكل]?(?:ال)?|[وف]?لل|[ובכלמשה]{{1,3}})))"
ENDS_ANSWER = rf"(?:{ENDS_WORD}|(?=\p{{Hangul}}))"


class Planted(NamedTuple):
    """A response whose one statement is the invented name, with the sources that hold that name."""

    row: int
    response: Response
    source: int
    decoy: int


def pattern_of(answer: str) -> regex.Pattern:
    """Return a pattern that finds an answer as whole words or a whole number, without its outer punctuation.

    Letter case is ignored, except in a short acronym such as US.
    """
    inner = regex.search(r"(?:[-−]?\.?\d|\w)(?:.*\w)?", answer, regex.DOTALL)
    core = inner[0] if inner else answer
    words = r"\s+".join(map(regex.escape, core.split()))
    start, end = STARTS_ANSWER, ENDS_ANSWER
    if number := regex.match(r"([-−]?)\.?\d", core):
        start = rf"(?<![^\W{UNSPACED}]|\d[.,]|(?<![^\W{UNSPACED}])[-−.])"
        words = "[-−]" + words.removeprefix(regex.escape(number[1])) if number[1] else words
    if core[-1].isdigit():
        end += r"(?![.,]\d)"
    words = regex.sub("^ال", "(?:ال|(?<=ل)ل)", words)  # the article loses its alif after this preposition
    is_acronym = core.isupper() and len(core) <= 3 and core not in ("YES", "NO")
    return regex.compile(start + words + end, 0 if is_acronym else regex.IGNORECASE)


def plant(subject: GenerationSubject, row: int) -> Planted | None:
    """Return a row with a planted source and a decoy, or None unless the model shows that it takes the right one."""
    question, original = subject.questions[row], subject.responses[row]
    sources, generator = original.sources, np.random.default_rng(original.ids.tolist())
    for answer, source, start in islice(cycle(_answers(question, original.written.text)), TRIES):
        name = str(generator.choice(NAMES) if any(map(str.isalpha, answer)) else generator.integers(1000, 2000))
        others = [at for at, text in enumerate(sources) if at != source and ANY_WORD.search(text)]
        lead_in = original.written.text[:start]
        if not others or name in question.context.text + question.question + lead_in:
            continue
        decoy = int(generator.choice(others))
        words = list(NAME_OR_NUMBER.finditer(sources[decoy])) or list(ANY_WORD.finditer(sources[decoy]))
        first, last = generator.choice([word.span() for word in words])
        context = question.context.with_part(decoy, sources[decoy][:first] + name + sources[decoy][last:])
        context = context.with_part(source, pattern_of(answer).sub(name, sources[source]))
        written = subject.tokenized(lead_in + name)
        if not subject.fits(context.text, question.question, len(written.ids)):
            continue
        response = Response(
            subject.responder, f"{question.name}, planted", context, question.question, written, [start]
        )
        whole, without = masks = np.arange(len(sources)) != [[-1], [source]]
        if response.is_greedy(whole) and not response.is_greedy(without):
            with_source, with_decoy = response.log_probabilities(masks)[:, 0]
            if with_source - with_decoy > LEAST_DROP:
                return Planted(row, response, source, decoy)
    return None


def _answers(question: Question, response: str) -> Iterator[tuple[str, int, int]]:
    """Yield what the response may have taken from the context: its words, a source that has them, and their start.

    The gold answers come first, and then the response's names and numbers. None is in the question.
    """
    sources = question.context.parts
    order = sorted(range(len(sources)), key=lambda at: not (question.evidence and question.evidence[at]))
    for answer in dict.fromkeys(
        [*question.answers, *NAME_OR_NUMBER.findall(response), *OPENING_NAME.findall(response)]
    ):
        pattern = pattern_of(answer)
        source = next((at for at in order if pattern.search(sources[at])), None)
        found = pattern.search(response)
        if found and source is not None and not pattern.search(question.question):
            yield answer, source, found.start()
