"""Reading JSON and JSON Lines as a table, with a row for each object and a column for each field."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from benchmark.errors import UserError, require
from benchmark.storage.files import flatten
from benchmark.tasks.files.table import Numeral, Table, fold, from_rows

DEEPEST_NESTING = 100
NEXT_DOCUMENT = re.compile(r"[^\s\ufeff]")


def read_json(text: str, where: str, known: Collection[str] = (), *, is_lines: bool = False) -> Table:
    """Read objects one after another, a list of them (also inside one object), or any of pandas' orients.

    Args:
        text: The file's content.
        where: Names the file in errors.
        known: The column names that the caller looks for, after `fold`. They tell a row from a whole table.
        is_lines: Whether the file's name says that it is JSON Lines, so that a lone object is rather one row.
    """
    documents = list(_documents(text, where))
    unit = "line"
    numbered = documents
    records = _records(documents[0][1], known) if len(documents) == 1 else None
    if records is not None and not _is_row(documents[0][1], records, known, is_lines):
        unit = "record"
        numbered = list(enumerate(records, 1))
    require(numbered, f"{where} is empty.")
    if all(isinstance(record, list) for _, record in numbered):
        return replace(from_rows(numbered, known, where, unit), is_exact=True)
    rows: list[dict[str, Any]] = []
    spellings: dict[str, str] = {}
    for place, record in numbered:
        require(isinstance(record, dict), f"{unit.capitalize()} {place} of {where} is not an object with named fields.")
        row: dict[str, Any] = {}
        fields = flatten(record)
        for key, value in fields.items():
            name = spellings.setdefault(key.strip().casefold(), key)  # rows may spell one name differently
            if name != key and name in fields:  # but here they are two fields
                name = spellings.setdefault(f" {key}", key)
            row[name] = value
        rows.append(row)
    names = list(spellings.values())
    places = [place for place, _ in numbered]
    return Table(where, names, places, unit, lambda at: (row.get(names[at]) for row in rows), is_exact=True)


def _is_row(document: Any, records: list[Any], known: Collection[str], is_lines: bool) -> bool:
    """Return whether a lone object is itself the one row, and its list of `records` just a field, such as entities."""

    def known_cells(record: Any) -> int:
        fields = record.items() if isinstance(record, dict) else ()
        return sum(fold(key) in known and not isinstance(value, dict | list) for key, value in fields)

    return known_cells(document) >= max(1, known_cells(records[0]) if records and not is_lines else 0)


def _documents(text: str, where: str) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value of the text, with the number of the line on which it starts."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            [(twice, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise UserError(f"An object from line {line} of {where} has the field '{twice}' twice.")
        return fields

    # Numbers stay as they were typed.
    decoder = json.JSONDecoder(object_pairs_hook=unique, parse_int=Numeral, parse_float=Numeral, strict=False)
    start = end = 0
    line = 1
    while found := NEXT_DOCUMENT.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        too_deep = f"Line {line} of {where} is nested deeper than the limit of {DEEPEST_NESTING} levels."
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UserError(
                f"Line {error.lineno} of {where} is not valid JSON: {error.msg} at column {error.colno}."
            ) from None
        except RecursionError:
            raise UserError(too_deep) from None
        require(_depth(document) <= DEEPEST_NESTING, too_deep)
        yield line, document


def _depth(value: Any) -> int:
    """Return how deeply lists and objects are nested, without recursion."""
    depth = 0
    level = [value]
    while level := [node for node in level if isinstance(node, dict | list)]:
        depth += 1
        level = [part for node in level for part in (node.values() if isinstance(node, dict) else node)]
    return depth


def _records(document: Any, known: Collection[str]) -> list[Any] | None:
    """Return the rows of a document that holds a whole table, or None if it is one row."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    values = list(document.values())
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list):  # pandas' orient "split"
        return [dict(zip(map(str, names), row, strict=False)) if isinstance(row, list) else row for row in rows]
    lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) == 1:
        return lists[0]
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if values and all(isinstance(value, dict) for value in values):
        outer, inner = (sum(fold(key) in known for key in keys) for keys in (document, values[0]))
        if outer > inner or all(key.isdigit() for key in values[0]):  # by column, and then by the row's id
            ids = dict.fromkeys(key for column in values for key in column)
            return [{name: column.get(key) for name, column in document.items()} for key in ids]
        return values  # rows under their ids
    return None
