"""Find the texts and the labels among a table's columns, and match the labels with classes."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from benchmark.errors import UserError, listed, require, shortened, suggest
from benchmark.progress import warn
from benchmark.tasks.files import Table, fold

# The first of each wins over the others. Two of the others in one file are an ambiguity.
TEXTS = ["text", "sentence", "review", "content", "document", "comment", "message", "tweet", "post", "body", "input"]
TEXTS += ["texts", "sentences", "reviews", "review_text", "comment_text", "utterance", "question", "headline"]
LABELS = ["label", "labels", "class", "category", "sentiment", "target", "y", "gold_label", "intent", "topic", "rating"]
PAIRS = [("text", "text_pair"), ("text_a", "text_b"), ("text1", "text2"), ("sentence1", "sentence2")]
PAIRS += [("premise", "hypothesis"), ("question1", "question2"), ("question", "sentence")]
NONE = "none"  # as a setting: use no such column
GAP_MARKS = ("", "na", "n/a", "#n/a", "nan", "null", "-", "?")
KEEP_ONE = f"Keep one a row, choose one with dataset.explain_label, or ignore the labels with dataset.label={NONE}."
MOST_CLASSES = 10_000
ROWS_A_CLASS = 5  # with so many, a class is not missing by chance


class Columns(NamedTuple):
    text: str | None
    text_pair: str | None
    label: str | None

    @property
    def known(self) -> list[str]:
        """The names by which the header is found: those that were chosen, and else the usual ones."""
        texts = [self.text] if self.text else [*TEXTS, *(name for pair in PAIRS for name in pair)]
        return [*texts, *filter(None, [self.text_pair]), *([self.label] if self.label else LABELS)]

    def found_in(self, table: Table, answers: Collection[str] = ()) -> "Columns":
        """Return the table's own names, with None for a column that it lacks. `answers` have another use."""
        text, second, label = (
            table.require(name, f"dataset.{key}") if name and name != NONE else None
            for key, name in self._asdict().items()
        )
        if self.text_pair is None:
            pairs = ((table.find(one), table.find(other)) for one, other in PAIRS)
            text, second = next((pair for pair in pairs if all(pair) and text in (None, pair[0])), (text, None))
        text = text or _usual(table, TEXTS, "dataset.text", (second, label), answers)
        require(
            text,
            f"No column of {table.where} has a usual name for texts, such as text. {table.offer('dataset.text')}"
            " If that is a row of data, number the columns from 0, as in dataset.text=0 dataset.label=1.",
        )
        if self.label is None:
            label = _usual(table, LABELS, "dataset.label", (text, second), answers)
        return Columns(text, second, label)


def _usual(
    table: Table, names: list[str], setting: str, taken: Sequence[str | None], answers: Collection[str]
) -> str | None:
    if (best := table.find(names[0])) and best not in taken:
        return best
    others = [name for name in names[1:] if fold(name) not in map(fold, answers)]
    found = [column for name in others if (column := table.find(name)) and column not in taken]
    require(len(found) < 2, f"{table.where} has the columns {' and '.join(found)}. Choose one with {setting}.")
    return found[0] if found else None


def label_key(label: str) -> str | int:
    """Two labels are one class if they differ only in case, spaces, a full stop, or how a whole number is written."""
    text = " ".join(unicodedata.normalize("NFKC", label).replace("−", "-").split()).casefold()
    text = text.rstrip(".") or text
    if re.fullmatch(r"[+-]?[0-9](\.[0-9]+)?e\+[01][0-9]", text) and float(text).is_integer():  # as numpy.savetxt writes
        return int(float(text))
    return int(number[1]) if (number := re.fullmatch(r"([+-]?[0-9]{1,18})([.,]00?)?", text)) else text


def labels_in(table: Table, column: str) -> list[str]:
    """Return each row's label, with "" for none."""
    for row, cell in enumerate(table.values(table.names.index(column))):
        if isinstance(cell, list | tuple):
            raise UserError(f"{table.place(row)}: '{column}' holds a list, and a text can have one label. {KEEP_ONE}")
    return without_gap_marks(table.column(column))


def without_gap_marks(labels: list[str]) -> list[str]:
    """Among numbers, NA and the like mean no label. Among names they may be a class."""
    keys = {label: label_key(label) for label in set(labels)}
    marks = {label for label, key in keys.items() if key in GAP_MARKS}
    if all(isinstance(key, int) for label, key in keys.items() if label not in marks):
        return ["" if label in marks else label for label in labels]
    return labels


def spellings(labels: Iterable[str]) -> dict[str | int, str]:
    """Return the commonest spelling of each `label_key`."""
    commonest: dict[str | int, str] = {}
    for label, _ in Counter(labels).most_common():
        commonest.setdefault(label_key(label), label)
    return commonest


def require_one_label_a_row(labels: Sequence[str], classes: Sequence[str], table: Table, rows: Sequence[int]) -> None:
    """Refuse a list in brackets, three numbers, or a list of what are labels by themselves. `classes` pass."""
    allowed, distinct = set(map(label_key, classes)), dict.fromkeys(labels)
    single = allowed | set(range(len(classes))) | set(map(label_key, distinct))
    for label in distinct:
        is_in_brackets = label.startswith("[") and label.endswith("]")
        are_numbers = re.fullmatch(r"[\[(]?[0-9\s,;|]+[\])]?", label)
        between = r"[\s,;|]+" if are_numbers else r"""[,;|]|(?<=['"])\s+(?=['"])"""
        parts = [label_key(part) for part in re.split(between, label.strip("[]()")) if part.strip()]
        is_list = is_in_brackets or (are_numbers and len(parts) > 2) or set(parts) <= single
        is_half = re.fullmatch("[0-9]+,[05]0?", label)  # a rating with a decimal comma
        if len(parts) > 1 and is_list and not is_half and label_key(label) not in allowed:
            raise UserError(
                f"{table.place(rows[labels.index(label)])} has several labels, '{shortened(label)}', and a text can "
                f"have only one. {KEEP_ONE} If that is one class, list all classes in dataset.class_names."
            )


def classes_among(labels: Iterable[str], where: str) -> list[str]:
    """Return each class by its commonest spelling: numbers in their order, then names in the alphabet's."""
    counts = Counter(labels)
    classes = spellings(counts.elements())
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


def _require_no_stray_class(counts: Counter[str], classes: dict[str | int, str], where: str) -> None:
    """Refuse a mark for "no label" beside two classes or more, and a label of one row that nearly spells another."""
    cure = "If it is a class, list all classes in dataset.class_names."
    rows = Counter(label_key(label) for label in counts.elements())
    words = [key for key in classes if isinstance(key, str) and not re.search(r"\d", key)]
    common = [word for word in words if rows[word] > 1]
    for word in words:
        label = shortened(classes[word])
        require(
            word not in GAP_MARKS or len(classes) < 3 or "+" in classes,
            f"{where} has the label '{label}'. If that means no label, empty those cells. {cure}",
        )
        if rows[word] == 1 and (close := difflib.get_close_matches(word, common, n=1, cutoff=0.8)):
            raise UserError(f"One row of {where} has the label '{label}'. Did you mean '{classes[close[0]]}'? {cure}")


def label_ids(labels: Sequence[str], classes: Sequence[str], table: Table, rows: Sequence[int]) -> list[int]:
    """Match labels with classes by name or, if no label is a name, as ids. `rows` are the labels' rows in `table`."""
    require_one_label_a_row(labels, classes, table, rows)
    keys = {label: label_key(label) for label in dict.fromkeys(labels)}
    ids = {label_key(name): index for index, name in enumerate(classes)}
    found = set(keys.values())
    if are_ids := all(isinstance(key, str) for key in ids) and not ids.keys() & found:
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
        read = listed([f"{key} as {classes[ids[key]]}" for key in sorted(found)])
        is_other_scheme = len(found) > 1 and any(found == set(range(low, low + len(found))) for low in (0, 1))
        require(
            not is_other_scheme or len(labels) < ROWS_A_CLASS * len(classes),
            f"{table.where} has {len(found)} of the {len(classes)} class ids, so it may number its classes otherwise: "
            f"this would read {read}. Write the classes' names as labels, or list the file's number for each class "
            f"in turn, as in dataset.class_names=[0,unused,1]. To ignore the labels, set dataset.label={NONE}.",
        )
        warn(f"{table.where} has only some of the {len(classes)} class ids. Reading {read}.")
    return [ids[keys[label]] for label in labels]


def warn_of_lone_labels(ids: Sequence[int], classes: Sequence[str], table: Table, rows: Sequence[int]) -> None:
    if lone := [label for label, count in Counter(ids).items() if count == 1]:
        place = table.place(rows[ids.index(lone[0])])
        name = shortened(classes[lone[0]])
        warn(f"{place} is the only row with the label '{name}', which counts as a class of its own.")
