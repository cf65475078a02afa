"""Find the texts and the labels among a table's columns, and match the labels with classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from benchmark.core.errors import UserError, require, suggest
from benchmark.core.progress import warn
from benchmark.tasks.files import Table

# The first of each wins over the others. Two of the others in one file are an ambiguity.
TEXTS = ["text", "sentence", "review", "content", "document", "comment", "message", "tweet", "post", "body", "input"]
TEXTS += ["texts", "sentences", "reviews", "review_text", "comment_text", "utterance", "question", "headline"]
LABELS = ["label", "labels", "class", "category", "sentiment", "target", "y", "gold_label", "intent", "topic", "rating"]
PAIRS = [("text", "text_pair"), ("text_a", "text_b"), ("text1", "text2"), ("sentence1", "sentence2")]
PAIRS += [("premise", "hypothesis"), ("question1", "question2"), ("question", "sentence")]
NONE = "none"  # as a setting: use no such column
GAP_MARKS = ("", "na", "n/a", "#n/a", "nan", "null", "-", "?")
MOST_CLASSES = 10_000


class Columns(NamedTuple):
    text: str | None
    text_pair: str | None
    label: str | None

    @property
    def known(self) -> list[str]:
        """The names by which the header is found: those that were chosen, and else the usual ones."""
        texts = [self.text] if self.text else [*TEXTS, *(name for pair in PAIRS for name in pair)]
        return [*texts, *filter(None, [self.text_pair]), *([self.label] if self.label else LABELS)]

    def found_in(self, table: Table) -> "Columns":
        """Return the table's own names, with None for a column that it lacks."""
        text, second, label = (
            table.require(name, f"dataset.{key}") if name and name != NONE else None
            for key, name in self._asdict().items()
        )
        if self.text_pair is None:
            pairs = ((table.find(one), table.find(other)) for one, other in PAIRS)
            text, second = next((pair for pair in pairs if all(pair) and text in (None, pair[0])), (text, None))
        text = text or _usual(table, TEXTS, "dataset.text", taken=(second, label))
        require(
            text,
            f"No column of {table.where} has a usual name for texts, such as text. {table.offer('dataset.text')}"
            " If that is a row of data, add a header above it.",
        )
        if self.label is None:
            label = _usual(table, LABELS, "dataset.label", taken=(text, second))
        return Columns(text, second, label)


def _usual(table: Table, names: list[str], setting: str, taken: Sequence[str | None]) -> str | None:
    if (best := table.find(names[0])) and best not in taken:
        return best
    found = [own for name in names[1:] if (own := table.find(name)) and own not in taken]
    require(len(found) < 2, f"{table.where} has the columns {' and '.join(found)}. Choose one with {setting}.")
    return found[0] if found else None


def label_key(label: str) -> str | int:
    """Two labels are one class if they differ only in case, spaces, a full stop, or how a whole number is written."""
    text = " ".join(unicodedata.normalize("NFKC", label).replace("−", "-").split()).casefold()
    text = text.rstrip(".") or text
    return int(number[1]) if (number := re.fullmatch(r"([+-]?[0-9]{1,18})([.,]00?)?", text)) else text


def without_gap_marks(labels: list[str]) -> list[str]:
    """Among numbers, NA and the like mean no label. Among names they may be a class."""
    keys = {label: label_key(label) for label in set(labels)}
    marks = {label for label, key in keys.items() if key in GAP_MARKS}
    if all(isinstance(key, int) for label, key in keys.items() if label not in marks):
        return ["" if label in marks else label for label in labels]
    return labels


def classes_among(labels: Iterable[str], where: str) -> list[str]:
    """Return each class by its commonest spelling: numbers in their order, then names in the alphabet's."""
    spellings: dict[str | int, str] = {}
    counts = Counter(labels)
    for label, _ in counts.most_common():
        spellings.setdefault(label_key(label), label)
    require(
        len(spellings) <= MOST_CLASSES,
        f"{where} has {len(spellings):,} different labels, over the limit of {MOST_CLASSES:,} classes. "
        "Check dataset.label.",
    )
    require(
        len(spellings) <= max(2, counts.total() // 2),
        f"{where} has {len(spellings):,} different labels in {counts.total():,} rows, which is too few rows for each "
        "class. Check dataset.label: scores and ids are not classes.",
    )
    require(len(spellings) > 1, f"{where} has only the label '{next(iter(counts), '')}'. Tuning needs two classes.")
    return [spellings[key] for key in sorted(spellings, key=lambda key: (isinstance(key, str), key))]


def label_ids(labels: Sequence[str], classes: Sequence[str], table: Table, rows: Sequence[int]) -> list[int]:
    """Match labels with classes by name or, if no label is a name, as ids. `rows` are the labels' rows in `table`."""
    keys = {label: label_key(label) for label in dict.fromkeys(labels)}
    ids = {label_key(name): index for index, name in enumerate(classes)}
    found = set(keys.values())
    if are_ids := all(isinstance(key, str) for key in ids) and not ids.keys() & found:
        require(
            0 in found or not all(isinstance(key, int) for key in found) or not classes[0][:1].isdigit(),
            f"The labels of {table.where} could be ids from 0, or the numbers in the classes "
            f"{', '.join(classes[:20])}. List the labels in their order, as in dataset.class_names=[1,2,3].",
        )
        ids = {index: index for index in range(len(classes))}
    for label, key in keys.items():
        if key not in ids:
            shown = ", ".join(classes[:20]) + "…" * (len(classes) > 20)
            raise UserError(
                f"{table.place(rows[labels.index(label)])} has the label '{label[:60]}', but the classes are {shown} "
                f"(or their ids, 0 to {len(classes) - 1}).{suggest(label, classes)} If the file names them otherwise, "
                "list its labels in the order of the ids, as in dataset.class_names=[bad,good]. "
                f"To ignore the labels, set dataset.label={NONE}."
            )
    if are_ids and found and found != ids.keys():
        read = ", ".join(f"{key} as {classes[ids[key]]}" for key in sorted(found)[:20])
        warn(f"{table.where} lacks some of the {len(classes)} class ids. Reading {read}; see dataset.class_names.")
    return [ids[keys[label]] for label in labels]


def warn_of_lone_labels(ids: Sequence[int], classes: Sequence[str], table: Table, rows: Sequence[int]) -> None:
    if lone := [label for label, count in Counter(ids).items() if count == 1]:
        place = table.place(rows[ids.index(lone[0])])
        warn(f"{place} is the only row with the label '{classes[lone[0]]}', which counts as a class of its own.")
