"""From a user's column of rationales to the character spans of each text's gold words."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import regex

from benchmark.errors import UserError, require, shortened
from benchmark.models import PAIR
from benchmark.models.words import UNSPACED_LETTER, WORD
from benchmark.tasks.datasets.rationale_forms import FORMS, Rationale, Span, parse_rationale
from benchmark.tasks.files import Table
from benchmark.tasks.files.text import with_line_feeds

Spans = list[tuple[int, int]]
TWO_LETTERS = regex.compile(r"\w\w")  # unlike that of `re`, its \w takes combining marks
PLAIN_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")
FEW_SPANS = 10
PHRASE_SEPARATORS = (r"[;|\n]", r"[;|\n,]")


class Passage(NamedTuple):
    """One text, or a pair of them as one."""

    text: str
    """As the model reads it."""
    written: str
    """As the file has it: with its outer spaces, and its kind of line ends."""

    def place_in_text(self, offset: int) -> int:
        if self.written == self.text:
            return offset
        return min(len(with_line_feeds(self.written[:offset].lstrip())), len(self.text))


def read_rationales(table: Table, column: str, text_columns: Sequence[str], rows: Sequence[int]) -> list[Spans]:
    """Return, for each of `rows`, the spans of its gold words in the texts of `text_columns`, joined as a pair."""
    cells, parts = table.nested(column), [table.texts(name) for name in text_columns]
    texts = {row: PAIR.join(part[row] for part in parts) for row in rows}

    @contextmanager
    def naming(row: int) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise UserError(f"{table.place(row)}: '{column}' {error}") from None

    rationales = {}
    for row in rows:
        with naming(row):
            rationales[row] = parse_rationale(cells[row], texts[row])
    forms = {rationale.form for rationale in rationales.values()}
    written = texts
    if "spans" in forms and len(parts) == 1:
        as_written = table.as_written(text_columns[0])
        # Spaces that pad every cell, or line ends that were converted, came after the spans were counted.
        readings = {row: as_written[row] for row in rows}, texts
        written = min(readings, key=lambda reading: sum(_misfits(rationales[row], reading[row]) for row in rows))
    marked = {}
    for row in rows:
        with naming(row):
            passage = Passage(texts[row], written[row])
            marked[row] = _marked(_settled(rationales[row], forms), passage, [part[row] for part in parts])
    _require_python_offsets({row: (rationales[row], written[row]) for row in rows}, table, column)
    return [_gold_words(texts[row], marked[row]) for row in rows]


def _require_python_offsets(rows: dict[int, tuple[Rationale, str]], table: Table, column: str) -> None:
    """Refuse a column whose spans mostly cut words, or cut far fewer if they are counted in another way."""
    spans = [
        (row, span, text)
        for row, (rationale, text) in rows.items()
        if rationale.form == "spans"
        for span in rationale.items
        if span.quote is None
    ]
    misfits = [(row, span, text) for row, span, text in spans if not _fits(text, span.start, span.end)]
    if not misfits:
        return
    row, (start, end, _), text = misfits[0]
    found = f"{table.place(row)}: '{column}' has the span [{start}, {end}], which is {shortened(text[start:end])!r}"
    cure = "Count characters as text[start:end] does in Python, or give the phrases."
    for counting, convert in OTHER_COUNTINGS.items():
        left = sum(not _fits(text, *convert(text, span.start, span.end)) for _, span, text in spans)
        require(2 * left >= len(misfits), f"{found}. The column seems to count {counting}. {cure}")
    require(
        len(spans) < FEW_SPANS or 2 * len(misfits) <= len(spans),
        f"{found}, and {len(misfits):,} of its {len(spans):,} spans miss the edges of words. {cure}",
    )


def _in_characters(encoding: str, text: str, *offsets: int) -> list[int]:
    """Convert offsets that count the code units of `encoding`."""
    data, unit = text.encode(encoding, "replace"), len(" ".encode(encoding))
    return [len(data[: offset * unit].decode(encoding, "ignore")) for offset in offsets]


OTHER_COUNTINGS: dict[str, Callable[[str, int, int], Sequence[int]]] = {
    "with the end included": lambda _, start, end: (start, end + 1),
    "from 1": lambda _, start, end: (start - 1, end - 1),
    "from 1 with the end included, as R does": lambda _, start, end: (start - 1, end),
    "an emoji as two characters, as JavaScript does": partial(_in_characters, "utf-16-le"),
    "bytes": partial(_in_characters, "utf-8"),
}


def _settled(rationale: Rationale, forms: Collection[str]) -> Rationale:
    """For a text of two words, [[0, 1]] is what the rest of its column is."""
    if rationale.form != "masks or spans":
        return rationale
    require(
        ("masks" in forms) != ("spans" in forms),
        'holds [[0, 1]], which marks the second word or the first character. Write [0, 1] or {"start": 0, "end": 1}.',
    )
    return Rationale("masks", rationale.items) if "masks" in forms else Rationale("spans", [Span(0, 1)])


def _marked(rationale: Rationale, passage: Passage, parts: list[str]) -> Spans:
    if rationale.form == "masks":
        return _by_majority(rationale.items, passage.text, [len(part.split()) for part in parts])
    if rationale.form == "phrases":
        return [span for phrase in rationale.items for span in _of_phrases(phrase, passage.text)]
    require(
        len(parts) == 1,
        "holds spans, which may be in either text of the pair. Name the second text's column with "
        "dataset.rationale_pair, or set that to none if all spans are in the first.",
    )
    return [_of_span(span, passage) for span in rationale.items]


def _by_majority(masks: list[list[int]], text: str, words_by_part: list[int]) -> Spans:
    """A word is gold if at least half of the masks mark it. A pair may also have one mask for each text."""
    words = [word.span() for word in re.finditer(r"\S+", text)]
    if list(map(len, masks)) == words_by_part:
        masks = [[bit for mask in masks for bit in mask]]
    has = "the text has" if len(words_by_part) == 1 else "the two texts have"
    for mask in masks:
        require(
            len(mask) == len(words),
            f"has a 0/1 list of length {len(mask)}, and {has} {len(words)} whitespace-separated words. {FORMS}",
        )
    return [word for word, *votes in zip(words, *masks, strict=True) if 2 * sum(votes) >= len(votes)]


def _of_span(span: Span, passage: Passage) -> tuple[int, int]:
    start, end, quote = span
    require(
        0 <= start < end <= len(passage.written),
        f"has the span [{start}, {end}], and the text has {len(passage.written)} characters. A span needs "
        "0 <= start < end <= that number.",
    )
    found = passage.written[start:end]
    require(
        quote is None or quote.split() == found.split(),
        f"says that the span [{start}, {end}] is {shortened(quote or '')!r}, but there the text has "
        f"{shortened(found)!r}. Count characters as Python does, or give the phrases alone.",
    )
    return passage.place_in_text(start), passage.place_in_text(end)


def _of_phrases(cell: str, text: str) -> Spans:
    """Find one phrase or, if the text lacks it, the several that it lists."""
    for phrases in ([cell], *(re.split(separator, cell) for separator in PHRASE_SEPARATORS)):
        found = [_occurrences(phrase, text) for phrase in phrases if phrase.strip()]
        if found and all(found):
            return [span for spans in found for span in spans]
    raise UserError(f"has the phrase {shortened(cell)!r}, which its text {shortened(text)!r} lacks. {FORMS}")


def _occurrences(phrase: str, text: str) -> Spans:
    """Return all of the best kind: whole words before parts of words, and then in the same letter case."""
    phrase, text = phrase.translate(PLAIN_PUNCTUATION), text.translate(PLAIN_PUNCTUATION)
    if phrase not in text:  # perhaps only its accents are encoded otherwise
        phrase = unicodedata.normalize("NFC" if unicodedata.is_normalized("NFC", text) else "NFD", phrase)
    pattern = r"[^\S\x1e]+".join(map(re.escape, phrase.split()))  # never from one text of a pair into the other
    found = [match.span(1) for match in re.finditer(f"(?=({pattern}))", text, re.IGNORECASE)]
    found = [span for span in found if not any(_cuts_word(text, edge) for edge in span)] or found
    return [(start, end) for start, end in found if text[start:end].split() == phrase.split()] or found


def _cuts_word(text: str, offset: int) -> bool:
    around = text[max(offset - 1, 0) : offset + 1]
    return bool(TWO_LETTERS.match(around)) and not UNSPACED_LETTER.search(around)


def _fits(text: str, start: int, end: int) -> bool:
    """Return whether a span runs from the start of a word to the end of one."""
    return len(text[start:end].strip()) == end - start and not (_cuts_word(text, start) or _cuts_word(text, end))


def _misfits(rationale: Rationale, text: str) -> int:
    spans = rationale.items if rationale.form == "spans" else []
    return sum(not _fits(text, start, end) for start, end, _ in spans)


def _gold_words(text: str, marked: Spans) -> Spans:
    """Return the words that have a marked character, so that all forms of one rationale give one cell id."""
    is_marked = bytearray(len(text))
    for start, end in marked:
        is_marked[start:end] = b"\x01" * (end - start)
    return [word.span() for word in WORD.finditer(text) if any(is_marked[word.start() : word.end()])] if marked else []
