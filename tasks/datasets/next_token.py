"""Rows of a prefix, a target and a foil: why does a language model go on with the one, and not with the other?"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from benchmark.errors import InapplicableError, require
from benchmark.progress import warn
from benchmark.runtime.device import Runtime
from benchmark.storage.files import digest
from benchmark.tasks.datasets import copies
from benchmark.tasks.datasets.columns import NONE
from benchmark.tasks.datasets.corpus import CHARACTERS_PER_TOKEN, Corpus, SampleSettings, stratified_order
from benchmark.tasks.files import Table, existing, read_table

if TYPE_CHECKING:
    import pandas as pd

    from benchmark.models.prompt_template import PromptTemplate

VERSION = 2
CLASSES = ["foil", "target"]
TARGET = CLASSES.index("target")
COLUMNS = ["example_id", "text", "label", "target", "foil"]


@dataclass
class NextTokenSettings(SampleSettings):
    path: str | None = None
    """Your file. All its rows are test rows."""
    prefix: str = "prefix"
    """The column of the text so far."""
    target: str = "target"
    """The column of the word whose choice is explained."""
    foil: str = "foil"
    """The column of the word that could have stood in its place."""
    rationale: str | None = None
    """The column of the words that decide the choice, in any form of a rationale. None looks for `evidence`."""
    paradigm: str | None = None
    """The column of groups, which then count equally in every mean. None looks for `paradigm`."""
    encoding: str | None = None
    """The file's encoding, if it is not Unicode: `cp1252`, `cp1251`, `shift_jis`."""
    sheet: str | None = None
    """The sheet of a workbook that has several tables."""


class NextTokens(Corpus):
    """A user's file. All rows are test rows, and their label is the target."""

    origin, is_next_token = "dataset.path", True
    settings_of = NextTokenSettings

    def __init__(self, name: str, runtime: Runtime, **settings: Any) -> None:
        self.name, self.runtime, self.class_names = name, runtime, CLASSES
        self.settings = self.settings_of(**settings)
        self.settings.check()
        require(not self.settings.shortcut, "dataset.shortcut is for classes, and this dataset has next tokens.")
        require(self.settings.evaluate_on == "test", "This dataset has only test rows. Set dataset.evaluate_on=test.")

    @property
    def longest(self) -> int:  # type: ignore[override]
        return 8 + max(map(len, self._sample["text"])) // CHARACTERS_PER_TOKEN

    def recipe(self, split: str) -> dict[str, Any]:
        return {"version": VERSION, "split": split, "next_tokens": self._digest}

    def require_labels(self, purpose: str) -> None:
        raise InapplicableError(f"{purpose} takes training rows with classes, and this dataset has next tokens.")

    def expected_rows(self, split: str) -> int:
        return len(self.load(split))

    def load(self, split: str) -> pd.DataFrame:
        rows = self._sample.iloc[: None if split == "test" else 0].copy()
        rows.attrs = {"dropped": self._sample.attrs["dropped"] if split == "test" else 0}
        return rows

    def read(self) -> pd.DataFrame:
        """Return `text`, `target` and `foil` of every row, and perhaps `paradigm` and the spans of `evidence`."""
        settings = self.settings
        require(settings.path, "Name your file of prefix, target and foil: dataset.path=<file>.")
        names = [settings.prefix, settings.target, settings.foil]
        file = existing(str(settings.path), "dataset.path")
        return self._of_table(read_table(file, names, encoding=settings.encoding, sheet=settings.sheet))

    def _of_table(self, table: Table) -> pd.DataFrame:
        import pandas as pd

        from benchmark.tasks.datasets.rationales import read_rationales

        def optional(key: str, usual: str) -> str | None:
            chosen = getattr(self.settings, key)
            return None if chosen == NONE else table.require(chosen, f"dataset.{key}") if chosen else table.find(usual)

        keys = ("prefix", "target", "foil")
        prefix, target, foil = (table.require(getattr(self.settings, key), f"dataset.{key}") for key in keys)
        texts = [text.rstrip(" ") for text in table.texts(prefix)]  # a word's first token brings its space
        rows = pd.DataFrame({"text": texts, "target": table.column(target), "foil": table.column(foil)})
        if paradigm := optional("paradigm", "paradigm"):
            rows["paradigm"] = table.column(paradigm)
        if evidence := optional("rationale", "evidence"):
            spans = read_rationales(table, evidence, [prefix], range(len(rows)))
            rows["evidence"] = [list(map(list, of_row)) for of_row in spans]
        return rows

    @cached_property
    def _sample(self) -> pd.DataFrame:
        """Shuffled so that every prefix of the rows keeps the shares of the paradigms."""
        import numpy as np

        rows = self.read()
        rows = rows.assign(example_id=[f"test-{row}" for row in range(len(rows))], label=TARGET)
        is_whole = (rows[["text", "target", "foil"]] != "").all(axis=1)
        require(is_whole.any(), f"No row of {self.settings.path or self.name} has a prefix, a target and a foil.")
        if not is_whole.all():
            first = rows["example_id"][~is_whole].iloc[0]
            warn(f"rows with no prefix, target or foil are left out: {(~is_whole).sum()}. {first} is the first.")
        rows = rows[is_whole][[*COLUMNS, *(name for name in rows if name not in COLUMNS)]]
        rows["choice"] = list(map(choice_label, rows["target"], rows["foil"]))
        texts = copies.distinct(rows := copies.keyed(rows))
        groups = texts["paradigm"].to_numpy(dtype=object) if "paradigm" in texts else np.zeros(len(texts))
        sample = rows.loc[texts.index[stratified_order(groups, self.settings.seed)[: self.settings.test_size]]]
        sample = sample.reset_index(drop=True)
        sample.attrs = {"dropped": int((~is_whole).sum())}
        return sample

    @cached_property
    def _digest(self) -> str:
        return digest([self._sample.to_dict("list"), self._sample.attrs])


def choice_label(target: str, foil: str) -> str:
    return f"{target}, not {foil}"


def answerable(rows: pd.DataFrame, template: PromptTemplate) -> pd.DataFrame:
    """Leave out the rows that pose no question under this tokenizer. `attrs["skipped"]` counts them by their cause."""
    import numpy as np

    from benchmark.models.words import overlapping

    first, triples = template.first_token, zip(rows["text"], rows["target"], rows["foil"], strict=True)
    same = np.array([first(target, text) == first(foil, text) for text, target, foil in triples], dtype=bool)
    causes = {"target and foil begin with the same token": same}
    if "evidence" in rows:
        texts = template.tokenize(rows["text"].tolist(), with_spans=True)
        columns = zip(texts.spans, texts.content, rows["evidence"], strict=True)
        marks = [overlapping(spans, evidence)[content.numpy()] for spans, content, evidence in columns]
        causes["no token or every token is evidence"] = (
            np.array([mark.all() or not mark.any() for mark in marks]) & ~same
        )
    skipped = {cause: int(applies.sum()) for cause, applies in causes.items() if applies.any()}
    why = "; ".join(f"in {count:,}, {cause}" for cause, count in skipped.items())
    kept = rows[~np.any(list(causes.values()), axis=0)].reset_index(drop=True)
    require(len(kept), f"None of the {len(rows):,} rows can be explained: {why}.")
    if skipped:
        warn(f"{len(rows) - len(kept):,} of the {len(rows):,} rows are skipped: {why}.")
    kept.attrs = rows.attrs | {"skipped": skipped}
    return kept
