"""The known answers in a user's table: gold words as `evidence`, and true sub-groups as `subtopic`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from benchmark.errors import require
from benchmark.progress import warn
from benchmark.tasks.datasets.columns import GAP_MARKS, NONE, label_key, spellings, without_gap_marks
from benchmark.tasks.datasets.corpus import NO_LABEL, PAIR, SampleSettings
from benchmark.tasks.files import Table, fold

if TYPE_CHECKING:
    import pandas as pd

VERSION = 1
RATIONALES = ["rationale", "rationales", "rationale_mask", "rationale_spans", "gold_rationale", "human_rationale"]
RATIONALES += ["evidence", "evidences", "highlight", "highlights", "gold_words"]
SUBTOPICS = ["subtopic", "subtopics", "subclass", "subgroup", "subcategory", "fine_label"]
FEW_SUBTOPICS = 100  # up to so many are taken, however few rows each has


@dataclass
class AnswerSettings(SampleSettings):
    """Only the rows that are scored need these columns. `none` is no column, and silences the hint at one."""

    rationale: str | None = field(default=None, kw_only=True)
    """The column of gold words: a 0/1 list over whitespace-separated words, character spans or phrases."""
    rationale_pair: str | None = field(default=None, kw_only=True)
    """That of the second text of a pair. Once it is set, `rationale` is of the first text alone."""
    subtopic: str | None = field(default=None, kw_only=True)
    """The column of true sub-groups."""

    @property
    def answer_columns(self) -> dict[str, str]:
        chosen = {"rationale": self.rationale, "rationale_pair": self.rationale_pair, "subtopic": self.subtopic}
        return {key: column for key, column in chosen.items() if column and column != NONE}


def read_answers(settings: AnswerSettings, table: Table, texts: Sequence[str], rows: Sequence[int]) -> pd.DataFrame:
    """Return the chosen answers of `rows`, indexed by those. `texts` names the column of the text, or of both."""
    import pandas as pd

    chosen, answers = settings.answer_columns, {}
    if chosen.keys() - {"subtopic"}:
        answers["evidence"] = _evidence(settings, table, texts, rows)
    if "subtopic" in chosen:
        answers["subtopic"] = _subtopics(table, table.require(chosen["subtopic"], "dataset.subtopic"), rows)
    return pd.DataFrame({name: pd.Series(cells, rows, object) for name, cells in answers.items()}, index=rows)


def warn_of_empty_answers(test: pd.DataFrame) -> None:
    if "evidence" in test and not any(test["evidence"]):
        warn(f"dataset.rationale marks no word in any of the {len(test):,} texts that are scored.")
    if "subtopic" in test and test["subtopic"].nunique() < 2:
        warn(f"dataset.subtopic names fewer than two sub-groups among the {len(test):,} texts that are scored.")


def hint_at_answers(settings: AnswerSettings, table: Table, taken: Sequence[str | None]) -> None:
    """Name a column that looks like answers. It is not used unasked, since such a name may mean anything."""
    unused = {fold(name): name for name in (name.partition(".")[0] for name in table.names) if name not in taken}
    for key, usual, gives in (("rationale", RATIONALES, "the rationale metrics"), ("subtopic", SUBTOPICS, "Recovery")):
        found = [unused[name] for name in map(fold, usual) if name in unused]
        if found and getattr(settings, key) is None and not settings.shortcut:
            warn(
                f"the column '{found[0]}' of {table.where} is not used. For {gives}, set dataset.{key} to its name; "
                f"dataset.{key}={NONE} silences this."
            )


def _evidence(settings: AnswerSettings, table: Table, texts: Sequence[str], rows: Sequence[int]) -> list[Any]:
    from benchmark.tasks.datasets.rationales import read_rationales

    chosen = settings.answer_columns

    def spans(key: str, of_texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        if key not in chosen:
            return [[]] * len(rows)
        return read_rationales(table, table.require_nested(chosen[key], f"dataset.{key}"), of_texts, rows)

    require(
        len(texts) == 2 or "rationale_pair" not in chosen,
        f"dataset.rationale_pair is for pairs, and {table.where} has single texts. Use dataset.rationale.",
    )
    first_texts, evidence = table.texts(texts[0]), []
    of_first = spans("rationale", texts[:1] if settings.rationale_pair else texts)
    for row, first, second in zip(rows, of_first, spans("rationale_pair", texts[1:]), strict=True):
        shift = len(first_texts[row]) + len(PAIR)
        evidence.append([*map(list, first), *([start + shift, end + shift] for start, end in second)])
    return evidence


def _subtopics(table: Table, column: str, rows: Sequence[int]) -> list[str | None]:
    """Spellings are joined as those of labels are. Marks for a gap, and -1, mean that the sub-group is unknown."""
    cells, names = without_gap_marks(table.column(column)), table.class_names.get(column, [])
    recorded = {str(index): name for index, name in enumerate(names)}
    cells = [recorded.get(cells[row], cells[row]) for row in rows]
    groups = {key: name for key, name in spellings(cells).items() if key == "na" or key not in (*GAP_MARKS, NO_LABEL)}
    require(
        "na" not in groups,
        f"'{groups.get('na')}' in '{column}' of {table.where} is a sub-group or means unknown. Rename it, or empty it.",
    )
    subtopics = [groups.get(label_key(cell)) for cell in cells]
    known = len(subtopics) - subtopics.count(None)
    require(
        len(groups) <= max(FEW_SUBTOPICS, known // 2),
        f"'{column}' of {table.where} has {len(groups):,} different values in {known:,} rows, which is too few rows "
        "for each sub-group. Check dataset.subtopic.",
    )
    return subtopics
