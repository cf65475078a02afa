"""From the labels of a multi-label table to whether each text has one of them."""

import re
from collections.abc import Sequence
from typing import Any

from benchmark.errors import UserError, listed, require, shortened
from benchmark.tasks.datasets.columns import GAP_MARKS, label_key
from benchmark.tasks.files import Table
from benchmark.tasks.files.table import ERROR_CELLS, as_text

ANSWERS = {1: True, "true": True, "yes": True, 0: False, "false": False, "no": False}


def two_classes(label: str) -> list[str]:
    return [f"not {label}", label]


def labels_of(table: Table, column: str | None, label: str, names: Sequence[str] | None) -> list[str]:
    """Return each row's class among `two_classes(label)`, with "" if it is unknown.

    The table has a column named after the label, or `column` lists each row's labels: by name, by id among `names`,
    or as a 0 or 1 for each of those.
    """
    if (own_column := table.find(label)) is not None:
        present = [_answer(table, own_column, row, cell) for row, cell in enumerate(table.column(own_column))]
    elif column is not None:
        present = _in_lists(table, column, label, table.class_names.get(column) or names)
    else:
        return []
    return ["" if has_it is None else two_classes(label)[has_it] for has_it in present]


def _answer(table: Table, column: str, row: int, cell: str) -> bool | None:
    if (key := label_key(cell)) in (*GAP_MARKS, -1):
        return None
    if key not in ANSWERS:
        raise UserError(f"{table.place(row)}: '{column}' holds '{shortened(cell)}'. Write 0 or 1, or true or false.")
    return ANSWERS[key]


def _in_lists(table: Table, column: str, label: str, names: Sequence[str] | None) -> list[bool | None]:
    keys, wanted = [label_key(name) for name in names or ()], label_key(label)
    cells = list(table.values(table.names.index(column)))
    for row, cell in enumerate(map(as_text, cells)):
        require(cell not in ERROR_CELLS, f"{table.place(row)}: '{column}' holds the spreadsheet's error {cell}.")
    rows = [_items(cell, keys) for cell in cells]
    found = {item for items in rows for item in items}
    if found and all(isinstance(item, int) for item in found) and not isinstance(wanted, int):
        require(
            wanted in keys,
            f"'{column}' of {table.where} holds numbers, and nothing says which of them is '{label}'. Write the "
            f"labels' names, or add a 0/1 column named '{label}'.",
        )
        are_marks = all(len(items) == len(keys) for items in rows if items)
        if found <= {0, 1} and (are_marks or any(len(set(items)) < len(items) for items in rows)):
            for row, items in enumerate(rows):
                marks = f"{len(items)} marks of 0 or 1, for {len(keys)} labels"
                require(len(items) in (0, len(keys)), f"{table.place(row)} has {marks}.")
            return [bool(items) and items[keys.index(wanted)] == 1 for items in rows]
        wanted, keys = keys.index(wanted), list(range(len(keys)))
    for row, items in enumerate(rows):
        for item in items if keys else ():
            require(
                item in keys,
                f"{table.place(row)} has the label '{shortened(str(item))}', but the labels are {listed(names or [])} "
                f"(or their ids, 0 to {len(keys) - 1}).",
            )
    require(keys or wanted in found, f"dataset.explain_label: no row of {table.where} has the label '{label}'.")
    return [wanted in items for items in rows]


def _items(cell: Any, names: Sequence[str | int]) -> list[str | int]:
    """Read a list, or one that was written as text. A name may itself hold a comma."""
    if isinstance(cell, list | tuple):
        parts = list(map(as_text, cell))
    elif label_key(text := as_text(cell)) in names:
        parts = [text]
    elif quoted := re.findall(r"""(['"])(.*?)\1""", text if text.startswith(("[", "(")) else ""):
        parts = [name for _, name in quoted]
    else:
        is_numeric = re.fullmatch(r"[\[(]?[\d.\s,;|]*[\])]?", text)
        parts = re.split(r"[\s,;|]+" if is_numeric else r"[,;|]", text.strip("[]()"))
    return [label_key(part) for part in parts if part.strip()]
