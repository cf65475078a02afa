"""Tell what one cell of a user's rationale column holds: 0/1 lists over words, character spans or phrases."""

import re
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from benchmark.errors import UserError, require, shortened
from benchmark.tasks.datasets.columns import GAP_MARKS, NONE
from benchmark.tasks.files.literals import parse_literal
from benchmark.tasks.files.table import Numeral, as_text

FORMS = 'Write a 0 or 1 for each word, character spans as in [[0, 4]], or phrases as in ["very good"].'
OFFSET_NAMES = [("start", "end"), ("begin", "end"), ("start_offset", "end_offset"), ("start_char", "end_char")]
BITS = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "false": 0, "true": 1}
OPENS_LITERAL = re.compile(r"""[\[({'"]|[\w.]+\(""")


class Span(NamedTuple):
    start: int
    end: int
    quote: str | None = None
    """What the file says that these characters are."""


class Rationale(NamedTuple):
    form: Literal["masks", "spans", "masks or spans", "phrases"]
    items: list[Any]


def parse_rationale(cell: Any, text: str) -> Rationale:
    """Raises a `UserError` whose message goes on from the cell's place."""
    value = _with_numbers(cell) if isinstance(cell, list | tuple | dict) else _spelled(as_text(cell), text)
    items = _records(value) if isinstance(value, dict) else value if isinstance(value, list) else [value]
    if items and all(map(_is_number, items)):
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
    return Rationale("spans", list(map(_span, items)))


def _spelled(cell: str, text: str) -> Any:
    """Return the value that a cell of text stands for. What the text itself contains is a phrase, but for a list."""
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


def _span(item: Any) -> Span:
    """A third entry, such as a label, is passed over."""
    offsets, quote = [], None
    if isinstance(item, dict):
        offsets = next(([item[start], item[end]] for start, end in OFFSET_NAMES if start in item and end in item), [])
        quote = item["text"] if isinstance(item.get("text"), str) else None
    elif isinstance(item, list) and (len(item) == 2 or (len(item) == 3 and isinstance(item[2], str))):
        offsets = item[:2]
    if not offsets or not all(re.fullmatch(r"-?[0-9]{1,18}", as_text(offset)) for offset in offsets):
        raise UserError(f"holds {shortened(repr(item))}, which is no list of 0s and 1s, span or phrase. {FORMS}")
    return Span(int(offsets[0]), int(offsets[1]), quote)


def _is_number(item: Any) -> bool:
    return isinstance(item, int | float)


def _are_bits(items: list[Any]) -> bool:
    return all(item in (0, 1) for item in items)
