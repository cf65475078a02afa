"""Turn a user's column of rationales into the character spans of each text's gold words.

A cell is first parsed as one of three forms: 0/1 lists over words (masks), character spans, or phrases. It is then
located in its text. The private functions raise messages that go on from the cell's place, as in "holds ...".
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Literal, NamedTuple

import regex

from benchmark.errors import UserError, require, shortened
from benchmark.models.texts import PAIR
from benchmark.models.words import UNSPACED_LETTER, WORD
from benchmark.tasks.datasets.corpus import NONE
from benchmark.tasks.datasets.labels import GAP_MARKS
from benchmark.tasks.files.literals import parse_literal
from benchmark.tasks.files.table import Numeral, Table, as_text
from benchmark.tasks.files.text import with_line_feeds

Spans = list[tuple[int, int]]
TWO_LETTERS = regex.compile(r"\w\w")  # unlike that of `re`, its \w takes combining marks
PLAIN_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")
FEW_SPANS = 10  # fewer may well all cut words by intent
PHRASE_SEPARATORS = (r"[;|\n]", r"[;|\n,]")
FORMS = 'Write a 0 or 1 for each word, character spans as in [[0, 4]], or phrases as in ["very good"].'
OFFSET_NAMES = [("start", "end"), ("begin", "end"), ("start_offset", "end_offset"), ("start_char", "end_char")]
BITS = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "false": 0, "true": 1}
OPENS_LITERAL = re.compile(r"""[\[({'"]|[\w.]+\(""")


class Span(NamedTuple):
    """A range of characters, as the file gives it."""

    start: int
    end: int
    quote: str | None = None
    """What the file says that these characters are."""


class Rationale(NamedTuple):
    """One parsed cell: its form, and its masks, spans or phrases."""

    form: Literal["masks", "spans", "masks or spans", "phrases"]
    items: list[Any]


class Passage(NamedTuple):
    """One text, or a pair of them as one."""

    text: str
    """As the model reads it."""
    written: str
    """As the file has it: with its outer spaces, and its kind of line ends."""

    def place_in_text(self, offset: int) -> int:
        """Convert an offset in `written` to one in `text`."""
        if self.written == self.text:
            return offset
        return min(len(with_line_feeds(self.written[:offset].lstrip())), len(self.text))


def read_rationales(table: Table, column: str, text_columns: Sequence[str], rows: Sequence[int]) -> list[Spans]:
    """Return, for each of `rows`, the spans of its gold words in the texts of `text_columns`, joined as a pair."""
    cells = table.nested(column)
    parts = [table.texts(name) for name in text_columns]
    texts = {row: PAIR.join(part[row] for part in parts) for row in rows}

    @contextmanager
    def errors_at(row: int) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise UserError(f"{table.place(row)}: '{column}' {error}") from None

    rationales = {}
    for row in rows:
        with errors_at(row):
            rationales[row] = _parse_rationale(cells[row], texts[row])
    forms = {rationale.form for rationale in rationales.values()}
    written = texts
    if "spans" in forms and len(parts) == 1:
        as_written = table.as_written(text_columns[0])
        # Spaces that pad every cell, or line ends that were converted, came after the spans were counted.
        readings = {row: as_written[row] for row in rows}, texts
        written = min(readings, key=lambda reading: sum(_misfits(rationales[row], reading[row]) for row in rows))
    marked = {}
    for row in rows:
        with errors_at(row):
            passage = Passage(texts[row], written[row])
            marked[row] = _locate(_disambiguate(rationales[row], forms), passage, [part[row] for part in parts])
    _require_python_offsets({row: (rationales[row], written[row]) for row in rows}, table, column)
    return [_gold_words(texts[row], marked[row]) for row in rows]


def _parse_rationale(cell: Any, text: str) -> Rationale:
    """Return the form and the items of one cell, which is the rationale of `text`."""
    value = _with_numbers(cell) if isinstance(cell, list | tuple | dict) else _parse_text_cell(as_text(cell), text)
    if isinstance(value, dict):
        value = _records(value)
    items = value if isinstance(value, list) else [value]
    if items and all(isinstance(item, int | float) for item in items):
        require(_are_bits(items), f"holds {shortened(str(items))}, which is not only 0s and 1s. {FORMS}")
        return Rationale("masks", [items])
    items = [item for item in items if item not in (None, [])]
    if all(isinstance(item, str) for item in items):
        phrases = list(filter(None, map(as_text, items)))
        bits = [BITS.get(phrase.lower()) for phrase in phrases]
        is_mask = None not in bits and (len(bits) == len(text.split()) or not all(map(text.count, phrases)))
        return Rationale("masks", [bits]) if is_mask else Rationale("phrases", phrases)
    if all(isinstance(item, list) and _are_bits(item) for item in items):
        if any(item != [0, 1] for item in items):
            return Rationale("masks", items)
        if len(text.split()) == 2:
            return Rationale("masks or spans", items)
    return Rationale("spans", list(map(_parse_span, items)))


def _parse_text_cell(cell: str, text: str) -> Any:
    """Return the value that a cell spells. One that occurs in the `text` is a phrase, unless it is a list."""
    is_quotation = re.search(rf"(?<!\w){re.escape(cell)}(?!\w)", text) if cell in text else None
    if OPENS_LITERAL.match(cell) and (cell.startswith("[") or not is_quotation):
        with suppress(ValueError):
            return parse_literal(cell)
    if is_quotation:
        return cell
    if cell.lower() in (*GAP_MARKS, NONE, "<na>"):
        return None
    bits = [BITS.get(piece) for piece in re.split(r"[\s,;|]+", cell.lower())]
    return cell if None in bits else bits


def _with_numbers(value: Any) -> Any:
    """Turn the numerals in a nested value, which the readers keep as typed, into numbers."""
    if isinstance(value, dict):
        return {key: _with_numbers(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_numbers, value))
    return parse_literal(value) if isinstance(value, Numeral) else value


def _records(fields: dict[str, Any]) -> list[Any]:
    """Return one span's fields, or those of several that are kept as one list a field, as `datasets` does."""
    columns = [column for column in fields.values() if column is not None]
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        names = [name for name, column in fields.items() if column is not None]
        return [dict(zip(names, record, strict=True)) for record in zip(*columns, strict=True)]
    return [fields]


def _parse_span(item: Any) -> Span:
    """Return the span in a pair of offsets or a record. A third entry, such as a label, is passed over."""
    offsets = []
    quote = None
    if isinstance(item, dict):
        offsets = next(([item[start], item[end]] for start, end in OFFSET_NAMES if start in item and end in item), [])
        quote = item["text"] if isinstance(item.get("text"), str) else None
    elif isinstance(item, list) and (len(item) == 2 or (len(item) == 3 and isinstance(item[2], str))):
        offsets = item[:2]
    if not offsets or not all(re.fullmatch(r"-?[0-9]{1,18}", as_text(offset)) for offset in offsets):
        raise UserError(f"holds {shortened(repr(item))}, which is no list of 0s and 1s, span or phrase. {FORMS}")
    return Span(int(offsets[0]), int(offsets[1]), quote)


def _are_bits(items: list[Any]) -> bool:
    return all(item in (0, 1) for item in items)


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
    """Convert offsets that count the code units of `encoding` into offsets that count characters."""
    data = text.encode(encoding, "replace")
    unit = len(" ".encode(encoding))
    return [len(data[: offset * unit].decode(encoding, "ignore")) for offset in offsets]


OTHER_COUNTINGS: dict[str, Callable[[str, int, int], Sequence[int]]] = {
    "with the end included": lambda _, start, end: (start, end + 1),
    "from 1": lambda _, start, end: (start - 1, end - 1),
    "from 1 with the end included, as R does": lambda _, start, end: (start - 1, end),
    "an emoji as two characters, as JavaScript does": partial(_in_characters, "utf-16-le"),
    "bytes": partial(_in_characters, "utf-8"),
}


def _disambiguate(rationale: Rationale, forms: Collection[str]) -> Rationale:
    """Read [[0, 1]], for a text of two words, as a mask or as a span: as the `forms` of its column are."""
    if rationale.form != "masks or spans":
        return rationale
    require(
        ("masks" in forms) != ("spans" in forms),
        'holds [[0, 1]], which marks the second word or the first character. Write [0, 1] or {"start": 0, "end": 1}.',
    )
    return Rationale("masks", rationale.items) if "masks" in forms else Rationale("spans", [Span(0, 1)])


def _locate(rationale: Rationale, passage: Passage, parts: list[str]) -> Spans:
    """Return the spans that a rationale marks in a passage, whose one or two texts are `parts`."""
    if rationale.form == "masks":
        return _locate_masks(rationale.items, passage.text, [len(part.split()) for part in parts])
    if rationale.form == "phrases":
        return [span for phrase in rationale.items for span in _locate_phrases(phrase, passage.text)]
    require(
        len(parts) == 1,
        "holds spans, which may be in either text of the pair. Name the second text's column with "
        "dataset.rationale_pair, or set that to none if all spans are in the first.",
    )
    return [_locate_span(span, passage) for span in rationale.items]


def _locate_masks(masks: list[list[int]], text: str, words_by_part: list[int]) -> Spans:
    """Return the words that at least half of the masks mark. A pair may also have one mask for each text."""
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


def _locate_span(span: Span, passage: Passage) -> tuple[int, int]:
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


def _locate_phrases(cell: str, text: str) -> Spans:
    """Find one phrase or, if the text lacks it, the several that it lists."""
    for phrases in ([cell], *(re.split(separator, cell) for separator in PHRASE_SEPARATORS)):
        found = [_occurrences(phrase, text) for phrase in phrases if phrase.strip()]
        if found and all(found):
            return [span for spans in found for span in spans]
    raise UserError(f"has the phrase {shortened(cell)!r}, which its text {shortened(text)!r} lacks. {FORMS}")


def _occurrences(phrase: str, text: str) -> Spans:
    """Return where a phrase occurs. Whole words are preferred to parts of words, and then the same letter case."""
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
    """Count the spans that miss the edges of words."""
    spans = rationale.items if rationale.form == "spans" else []
    return sum(not _fits(text, start, end) for start, end, _ in spans)


def _gold_words(text: str, marked: Spans) -> Spans:
    """Return the words that have a marked character, so that all forms of one rationale give one cell id."""
    if not marked:
        return []
    is_marked = bytearray(len(text))
    for start, end in marked:
        is_marked[start:end] = b"\x01" * (end - start)
    return [word.span() for word in WORD.finditer(text) if any(is_marked[word.start() : word.end()])]
