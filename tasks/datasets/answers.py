"""Read the known answers in a user's table: gold words as `evidence`, true sub-groups as `subtopic`, and `groups`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from benchmark.errors import require
from benchmark.models.texts import PAIR
from benchmark.progress import warn
from benchmark.tasks.datasets.copies import Spans
from benchmark.tasks.datasets.corpus import NO_LABEL, NONE, SampleSettings
from benchmark.tasks.datasets.labels import GAP_MARKS, commonest_spellings, label_key, split_list, without_gap_marks
from benchmark.tasks.files.table import ERROR_CELLS, Table, as_text, fold

if TYPE_CHECKING:
    import pandas as pd

VERSION = 1
# The usual names of such columns.
RATIONALES = ["rationale", "rationales", "rationale_mask", "rationale_spans", "gold_rationale", "human_rationale"]
RATIONALES += ["evidence", "evidences", "highlight", "highlights", "gold_words"]
SUBTOPICS = ["subtopic", "subtopics", "subclass", "subgroup", "subcategory", "fine_label"]
FEW_SUBTOPICS = 100  # up to so many are taken, however few rows each has


@dataclass
class AnswerSettings(SampleSettings):
    """The settings that name columns of known answers.

    Only the rows that are scored need these columns. `none` is no column, and silences the hint at one.
    """

    rationale: str | None = field(default=None, kw_only=True)
    """The column of gold words: a 0/1 list over whitespace-separated words, character spans or phrases."""
    rationale_pair: str | None = field(default=None, kw_only=True)
    """That of the second text of a pair. Once it is set, `rationale` is of the first text alone."""
    subtopic: str | None = field(default=None, kw_only=True)
    """The column of true sub-groups."""
    group: str | None = field(default=None, kw_only=True)
    """The column that names each row's group, for the audit and the group AUCs. A cell may be blank, or a list."""
    group_terms: Any = field(default=None, kw_only=True)
    """Sets of terms that the audit swaps, as in `[[he,she],[Paris,Lagos,Lima]]`. None takes a short English list."""

    def check(self) -> None:
        """Raise if a setting is out of range, or `group_terms` is malformed."""
        super().check()
        sets = self.group_terms
        require(
            sets is None or (isinstance(sets, list) and sets and all(map(_is_term_set, sets))),
            "dataset.group_terms takes sets of two or more different terms, as in [[he,she],[Paris,Lagos,Lima]]. "
            "Put a number in quotes.",
        )

    @property
    def answer_columns(self) -> dict[str, str]:
        """The column that each of these settings names, for those that name one."""
        chosen = {"rationale": self.rationale, "rationale_pair": self.rationale_pair, "subtopic": self.subtopic}
        chosen["group"] = self.group
        return {key: column for key, column in chosen.items() if column and column != NONE}


def read_answers(
    settings: AnswerSettings, table: Table, text_columns: Sequence[str], rows: Sequence[int]
) -> pd.DataFrame:
    """Return the chosen answers of `rows`, indexed by those. `text_columns` has one name, or two for pairs."""
    import pandas as pd

    chosen = settings.answer_columns
    answers = {}
    if "rationale" in chosen or "rationale_pair" in chosen:
        answers["evidence"] = pd.Series(_read_evidence(settings, table, text_columns, rows), rows, object)
    if "subtopic" in chosen:
        column = table.require(chosen["subtopic"], "dataset.subtopic")
        answers["subtopic"] = pd.Series(_read_subtopics(table, column, rows), rows, object)
    if "group" in chosen:
        column = table.require(chosen["group"], "dataset.group")
        answers["groups"] = pd.Series(_read_groups(table, column, rows), rows, object)
    return pd.DataFrame(answers, index=rows)


def warn_of_empty_answers(test: pd.DataFrame) -> None:
    """Warn if the `test` rows have a column of known answers that gives its metrics nothing to measure."""
    if "evidence" in test and not any(test["evidence"]):
        warn(f"dataset.rationale marks no word in any of the {len(test):,} texts that are scored.")
    if "subtopic" in test and test["subtopic"].nunique() < 2:
        warn(f"dataset.subtopic names fewer than two sub-groups among the {len(test):,} texts that are scored.")
    if "groups" in test and not any(test["groups"]):
        warn(f"dataset.group names no group among the {len(test):,} texts that are scored.")


def hint_at_answers(settings: AnswerSettings, table: Table, taken: Sequence[str | None]) -> None:
    """Warn of a column that is named like known answers, unless it is `taken` for another use.

    It is not used unasked, since such a name may mean anything.
    """
    fields = (name.partition(".")[0] for name in table.names)
    unused = {fold(name): name for name in fields if name not in taken}
    for key, usual, gives in (("rationale", RATIONALES, "the rationale metrics"), ("subtopic", SUBTOPICS, "Recovery")):
        found = [unused[name] for name in map(fold, usual) if name in unused]
        if found and getattr(settings, key) is None and not settings.shortcut:
            warn(
                f"the column '{found[0]}' of {table.where} is not used. For {gives}, set dataset.{key} to its name; "
                f"dataset.{key}={NONE} silences this."
            )


def _read_evidence(
    settings: AnswerSettings, table: Table, text_columns: Sequence[str], rows: Sequence[int]
) -> list[Spans]:
    """Return the character spans of each row's gold words. Those of a pair count through its joined texts."""
    from benchmark.tasks.datasets.rationales import read_rationales

    chosen = settings.answer_columns

    def read(setting: str, columns: Sequence[str]) -> list[list[tuple[int, int]]]:
        if setting not in chosen:
            return [[]] * len(rows)
        return read_rationales(table, table.require_nested(chosen[setting], f"dataset.{setting}"), columns, rows)

    require(
        len(text_columns) == 2 or "rationale_pair" not in chosen,
        f"dataset.rationale_pair is for pairs, and {table.where} has single texts. Use dataset.rationale.",
    )
    first_texts = table.texts(text_columns[0])
    in_first = read("rationale", text_columns[:1] if settings.rationale_pair else text_columns)
    in_second = read("rationale_pair", text_columns[1:])
    evidence = []
    for row, first, second in zip(rows, in_first, in_second, strict=True):
        shift = len(first_texts[row]) + len(PAIR)
        evidence.append([*map(list, first), *([start + shift, end + shift] for start, end in second)])
    return evidence


def _is_term_set(terms: Any) -> bool:
    are_words = isinstance(terms, list) and all(isinstance(term, str) and term.strip() for term in terms)
    return are_words and len({term.strip().lower() for term in terms}) == len(terms) > 1


def _read_subtopics(table: Table, column: str, rows: Sequence[int]) -> list[str | None]:
    """Return each row's sub-group, or None if it is unknown."""
    cells = table.column(column)
    named = _spelled(table, column, [[cell] for cell in cells], rows, "subtopic", "sub-group")
    return [names[0] if names else None for names in named]


def _read_groups(table: Table, column: str, rows: Sequence[int]) -> list[list[str]]:
    """Return each row's groups.

    A cell of text is a list if it is written as one, or if a part of it is a cell too. So "women, men" is two groups
    beside "women", whereas "Paris, France" and "(18, 25]" are one each.
    """
    cells = list(table.values(table.names.index(column)))
    if not any(isinstance(cell, list | tuple) for cell in cells):
        cells = table.column(column)
    alone = {label_key(as_text(cell)) for cell in cells}

    def names_in(row: int, cell: Any) -> list[str]:
        items = cell if isinstance(cell, list | tuple) else [cell]
        require(
            not any(isinstance(item, list | tuple | dict | bytes) for item in items),
            f"{table.place(row)}: '{column}' must hold a group's name, or a list of names. Check dataset.group.",
        )
        text = as_text(cell)
        parts = split_list(cell)
        is_list = re.fullmatch(r"""\[.*\]|\((['"].*)?\)""", text, re.DOTALL) or re.search("[;|]", text)
        return parts if is_list or ("," in text and alone & set(map(label_key, parts))) else [text]

    return _spelled(table, column, [names_in(row, cell) for row, cell in enumerate(cells)], rows, "group", "group")


def _spelled(
    table: Table, column: str, cells: Sequence[list[str]], rows: Sequence[int], setting: str, noun: str
) -> list[list[str]]:
    """Return the names in the `cells` of `rows`, each in its commonest spelling. A mark for a gap, or -1, is none.

    Messages name `dataset.<setting>`, and call what a name stands for `noun`.
    """
    recorded = {str(index): name for index, name in enumerate(table.class_names.get(column, []))}
    written = list({name for cell in cells for name in cell} - ERROR_CELLS)
    meant = {name: recorded.get(kept, kept) for name, kept in zip(written, without_gap_marks(written), strict=True)}
    of_rows = [[meant.get(name, "") for name in cells[row]] for row in rows]
    spellings = commonest_spellings(name for names in of_rows for name in names)
    require(
        "na" not in spellings,
        f"'{spellings.get('na')}' in '{column}' of {table.where} is a {noun} or means unknown. Rename it, or empty it.",
    )
    groups = {key: name for key, name in spellings.items() if key not in (*GAP_MARKS, NO_LABEL)}
    named = [sorted({groups[key] for key in map(label_key, names) if key in groups}) for names in of_rows]
    known = sum(map(bool, named))
    require(
        len(groups) <= max(FEW_SUBTOPICS, known // 2),
        f"'{column}' of {table.where} has {len(groups):,} different values in {known:,} rows, which is too few rows "
        f"for each {noun}. Check dataset.{setting}.",
    )
    return named
