"""Read the labels of a user's table, find the classes among them, and turn them into class ids.

A multi-label table is read for one of its labels, as the two classes "not toxic" and "toxic".
"""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from benchmark.errors import UserError, listed, require, shortened, suggest
from benchmark.progress import warn
from benchmark.tasks.datasets.corpus import NONE
from benchmark.tasks.files.table import ERROR_CELLS, Table, as_text

LabelKey = str | int
GAP_MARKS = ("", "na", "n/a", "#n/a", "nan", "null", "-", "?")  # how a missing value may be written
YES_OR_NO = {1: True, "true": True, "yes": True, 0: False, "false": False, "no": False}
KEEP_ONE = f"Keep one a row, choose one with dataset.explain_label, or ignore the labels with dataset.label={NONE}."
MOST_CLASSES = 10_000
ROWS_A_CLASS = 5  # with so many, a class is not missing by chance


def label_key(label: str) -> LabelKey:
    """Return what all spellings of a label share: they may differ in case, spaces, a full stop or a number's form."""
    text = " ".join(unicodedata.normalize("NFKC", label).replace("−", "-").split()).casefold()
    text = text.rstrip(".") or text
    if re.fullmatch(r"[+-]?[0-9](\.[0-9]+)?e\+[01][0-9]", text) and float(text).is_integer():  # as numpy.savetxt writes
        return int(float(text))
    whole_number = re.fullmatch(r"([+-]?[0-9]{1,18})([.,]00?)?", text)
    return int(whole_number[1]) if whole_number else text


def commonest_spellings(labels: Iterable[str]) -> dict[LabelKey, str]:
    """Return the commonest spelling of each `label_key`."""
    commonest: dict[LabelKey, str] = {}
    for label, _ in Counter(labels).most_common():
        commonest.setdefault(label_key(label), label)
    return commonest


def read_labels(table: Table, column: str) -> list[str]:
    """Return each row's label, with "" for none."""
    for row, cell in enumerate(table.values(table.names.index(column))):
        if isinstance(cell, list | tuple):
            raise UserError(f"{table.place(row)}: '{column}' holds a list, and a text can have one label. {KEEP_ONE}")
    return without_gap_marks(table.column(column))


def without_gap_marks(labels: list[str]) -> list[str]:
    """Replace NA and the like with "", if all other labels are numbers. Among names they may be a class."""
    keys = {label: label_key(label) for label in set(labels)}
    marks = {label for label, key in keys.items() if key in GAP_MARKS}
    if all(isinstance(key, int) for label, key in keys.items() if label not in marks):
        return ["" if label in marks else label for label in labels]
    return labels


def require_one_label_a_row(labels: Sequence[str], classes: Sequence[str], table: Table, rows: Sequence[int]) -> None:
    """Refuse a label that is a list: one in brackets, three numbers, or several of what are labels by themselves.

    A label that is among `classes` passes. `rows` are the labels' rows in `table`.
    """
    distinct = dict.fromkeys(labels)
    class_keys = set(map(label_key, classes))
    single_labels = class_keys | set(range(len(classes))) | set(map(label_key, distinct))
    for label in distinct:
        is_in_brackets = label.startswith("[") and label.endswith("]")
        are_numbers = re.fullmatch(r"[\[(]?[0-9\s,;|]+[\])]?", label)
        separator = r"[\s,;|]+" if are_numbers else r"""[,;|]|(?<=['"])\s+(?=['"])"""
        parts = [label_key(part) for part in re.split(separator, label.strip("[]()")) if part.strip()]
        is_list = is_in_brackets or (are_numbers and len(parts) > 2) or set(parts) <= single_labels
        is_rating = re.fullmatch("[0-9]+,[05]0?", label)  # with a decimal comma
        if len(parts) > 1 and is_list and not is_rating and label_key(label) not in class_keys:
            raise UserError(
                f"{table.place(rows[labels.index(label)])} has several labels, '{shortened(label)}', and a text can "
                f"have only one. {KEEP_ONE} If that is one class, list all classes in dataset.class_names."
            )


def classes_among(labels: Iterable[str], where: str) -> list[str]:
    """Return each class by its commonest spelling: numbers in their order, then names in the alphabet's.

    `where` names the table in messages.
    """
    counts = Counter(labels)
    classes = commonest_spellings(counts.elements())
    require(
        len(classes) <= MOST_CLASSES,
        f"{where} has {len(classes):,} different labels, over the limit of {MOST_CLASSES:,} classes. "
        "Check dataset.label.",
    )
    require(
        len(classes) <= max(2, counts.total() // 2),
        f"{where} has {len(classes):,} different labels in {counts.total():,} rows, which is too few rows for each "
        "class. Check dataset.label: scores and ids are not classes.",
    )
    require(len(classes) > 1, f"{where} has only the label '{listed([*counts][:1])}'. Tuning needs two classes.")
    _require_no_stray_class(counts, classes, where)
    return [classes[key] for key in sorted(classes, key=lambda key: (isinstance(key, str), key))]


def _require_no_stray_class(counts: Counter[str], classes: dict[LabelKey, str], where: str) -> None:
    """Refuse a mark for "no label" beside two classes or more, and a label of one row that nearly spells another."""
    cure = "If it is a class, list all classes in dataset.class_names."
    rows = Counter(label_key(label) for label in counts.elements())
    words = [key for key in classes if isinstance(key, str) and not re.search(r"\d", key)]
    common = [word for word in words if rows[word] > 1]
    for word in words:
        label = shortened(classes[word])
        require(
            word not in GAP_MARKS or len(classes) < 3 or "+" in classes,  # beside "+", "-" is a class
            f"{where} has the label '{label}'. If that means no label, empty those cells. {cure}",
        )
        if rows[word] == 1 and (close := difflib.get_close_matches(word, common, n=1, cutoff=0.8)):
            raise UserError(f"One row of {where} has the label '{label}'. Did you mean '{classes[close[0]]}'? {cure}")


def label_ids(labels: Sequence[str], classes: Sequence[str], table: Table, rows: Sequence[int]) -> list[int]:
    """Return each label's place among `classes`: by name or, if no label is a name, as the id that it spells.

    `rows` are the labels' rows in `table`.
    """
    require_one_label_a_row(labels, classes, table, rows)
    keys = {label: label_key(label) for label in dict.fromkeys(labels)}
    found = set(keys.values())
    ids = {label_key(name): index for index, name in enumerate(classes)}
    are_ids = all(isinstance(key, str) for key in ids) and not ids.keys() & found
    if are_ids:
        require(
            0 in found or not all(isinstance(key, int) for key in found) or not classes[0][:1].isdigit(),
            f"The labels of {table.where} could be ids from 0, or the numbers in the classes "
            f"{listed(classes)}. List the labels in their order, as in dataset.class_names=[1,2,3].",
        )
        ids = {index: index for index in range(len(classes))}
    for label, key in keys.items():
        if key not in ids:
            raise UserError(
                f"{table.place(rows[labels.index(label)])} has the label '{shortened(label)}', but the classes are "
                f"{listed(classes)} (or their ids, 0 to {len(classes) - 1}).{suggest(label, classes)} "
                "If the file names them otherwise, list its labels in the order of the ids, as in "
                f"dataset.class_names=[bad,good]. To ignore the labels, set dataset.label={NONE}."
            )
    if are_ids and found and found != ids.keys():
        _check_missing_ids({ids[key] for key in found}, classes, len(labels), table.where)
    return [ids[keys[label]] for label in labels]


def _check_missing_ids(found: set[int], classes: Sequence[str], rows: int, where: str) -> None:
    """Warn that only some class ids occur. Refuse them if they look like another numbering, as 0 and 1 of 3 do."""
    reading = listed([f"{label} as {classes[label]}" for label in sorted(found)])
    is_other_numbering = len(found) > 1 and any(found == set(range(low, low + len(found))) for low in (0, 1))
    require(
        not is_other_numbering or rows < ROWS_A_CLASS * len(classes),
        f"{where} has {len(found)} of the {len(classes)} class ids, so it may number its classes otherwise: "
        f"this would read {reading}. Write the classes' names as labels, or list the file's number for each class "
        f"in turn, as in dataset.class_names=[0,unused,1]. To ignore the labels, set dataset.label={NONE}.",
    )
    warn(f"{where} has only some of the {len(classes)} class ids. Reading {reading}.")


def warn_of_lone_labels(ids: Sequence[int], classes: Sequence[str], table: Table, rows: Sequence[int]) -> None:
    """Warn if some class has just one row. `rows` are the rows of the class `ids` in `table`."""
    lone = [label for label, count in Counter(ids).items() if count == 1]
    if lone:
        place = table.place(rows[ids.index(lone[0])])
        name = shortened(classes[lone[0]])
        warn(f"{place} is the only row with the label '{name}', which counts as a class of its own.")


def two_classes(label: str) -> list[str]:
    """Return the classes as which one label of a multi-label task is explained: its absence, and itself."""
    return [f"not {label}", label]


def read_multi_labels(table: Table, column: str | None, label: str, names: Sequence[str] | None) -> list[str]:
    """Return each row's class among `two_classes(label)`, with "" if it is unknown.

    The table has a column named after the label, or `column` lists each row's labels: by name, by id among `names`,
    or as a 0 or 1 for each of those.
    """
    own_column = table.find(label)
    if own_column is not None:
        present = [_yes_or_no(table, own_column, row, cell) for row, cell in enumerate(table.column(own_column))]
    elif column is not None:
        present = list(_is_listed(table, column, label, table.class_names.get(column) or names or []))
    else:
        return []
    class_of = {None: "", False: two_classes(label)[0], True: label}
    return [class_of[is_present] for is_present in present]


def _yes_or_no(table: Table, column: str, row: int, cell: str) -> bool | None:
    key = label_key(cell)
    if key in (*GAP_MARKS, -1):
        return None
    if key not in YES_OR_NO:
        raise UserError(f"{table.place(row)}: '{column}' holds '{shortened(cell)}'. Write 0 or 1, or true or false.")
    return YES_OR_NO[key]


def _is_listed(table: Table, column: str, label: str, names: Sequence[str]) -> list[bool]:
    """Return whether each row's list of labels in `column` has `label`. `names` are all labels, if they are known."""
    keys = [label_key(name) for name in names]
    wanted = label_key(label)
    cells = list(table.values(table.names.index(column)))
    for row, cell in enumerate(map(as_text, cells)):
        require(cell not in ERROR_CELLS, f"{table.place(row)}: '{column}' holds the spreadsheet's error {cell}.")
    rows = [list(map(label_key, split_list(cell, keys))) for cell in cells]
    found = {item for items in rows for item in items}
    if found and all(isinstance(item, int) for item in found) and not isinstance(wanted, int):
        require(
            wanted in keys,
            f"'{column}' of {table.where} holds numbers, and nothing says which of them is '{label}'. Write the "
            f"labels' names, or add a 0/1 column named '{label}'.",
        )
        wanted = keys.index(wanted)
        keys = list(range(len(keys)))
        has_one_for_each_label = all(len(items) == len(keys) for items in rows if items)
        has_repeats = any(len(set(items)) < len(items) for items in rows)  # as no list of ids has
        if found <= {0, 1} and (has_one_for_each_label or has_repeats):
            for row, items in enumerate(rows):
                marks = f"{len(items)} marks of 0 or 1, for {len(keys)} labels"
                require(len(items) in (0, len(keys)), f"{table.place(row)} has {marks}.")
            return [bool(items) and items[wanted] == 1 for items in rows]
    require(keys or wanted in found, f"dataset.explain_label: no row of {table.where} has the label '{label}'.")
    for row, items in enumerate(rows):
        for item in items:
            if keys and item not in keys:
                raise UserError(
                    f"{table.place(row)} has the label '{shortened(str(item))}', but the labels are {listed(names)} "
                    f"(or their ids, 0 to {len(keys) - 1})."
                )
    return [wanted in items for items in rows]


def split_list(cell: Any, known: Sequence[LabelKey] = ()) -> list[str]:
    """Return the labels in a list, or in one that was written as text. A `known` label may itself hold a comma."""
    if isinstance(cell, list | tuple):
        parts = list(map(as_text, cell))
    else:
        text = as_text(cell)
        quoted = re.findall(r"""(['"])(.*?)\1""", text) if text.startswith(("[", "(")) else []
        if label_key(text) in known:
            parts = [text]
        elif quoted:
            parts = [name for _, name in quoted]
        else:
            is_numeric = re.fullmatch(r"[\[(]?[\d.\s,;|]*[\])]?", text)
            parts = re.split(r"[\s,;|]+" if is_numeric else r"[,;|]", text.strip("[]()"))
    return [part.strip() for part in parts if part.strip()]
