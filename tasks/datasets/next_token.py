"""Datasets of next tokens: a user's file, and BLiMP.

Each row has a prefix, a target and a foil. What is explained is why a language model continues the prefix with the
target, and not with the foil.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.errors import InapplicableError, UnavailableError, require, require_choice
from benchmark.models.prompt import TARGET_CLASS, choice_label
from benchmark.progress import warn
from benchmark.runtime.device import Runtime
from benchmark.storage.files import digest
from benchmark.tasks.datasets import copies
from benchmark.tasks.datasets.corpus import CHARACTERS_PER_TOKEN, NONE, Corpus, SampleSettings, stratified_order
from benchmark.tasks.files.reader import existing_file, find_file, read_table

if TYPE_CHECKING:
    import pandas as pd

    from benchmark.models.template import PromptTemplate

VERSION = 2
CLASSES = ["foil", "target"]
COLUMNS = ["example_id", "text", "label", "target", "foil"]

BLIMP_REPOSITORY = "https://github.com/mt-upc/logit-explanations"
BLIMP_FOLDER = "data/blimp_with_targets"
# Our columns in the published files. There the evidence is named `target`, and is NA where the parser found none.
BLIMP_PUBLISHED = {
    "text": "one_prefix_prefix",
    "target": "one_prefix_word_good",
    "foil": "one_prefix_word_bad",
    "evidence": "target",
}
# Our columns in one table of all paradigms.
BLIMP_JOINED = {"paradigm": "paradigm", "text": "prefix", "target": "target", "foil": "foil", "evidence": "evidence"}


@dataclass
class NextTokenSettings(SampleSettings):
    """The `dataset.*` settings of a file of next tokens."""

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
    """A user's file of next tokens. All rows are test rows, and their label is the target."""

    origin = "dataset.path"
    is_next_token = True
    class_names = CLASSES
    settings_class = NextTokenSettings

    def __init__(self, name: str, runtime: Runtime, **settings: Any) -> None:
        self.name = name
        self.runtime = runtime
        self.settings = self.settings_class(**settings)
        self.settings.check()
        require(not self.settings.shortcut, "dataset.shortcut is for classes, and this dataset has next tokens.")
        require(self.settings.evaluate_on == "test", "This dataset has only test rows. Set dataset.evaluate_on=test.")

    @property
    def longest(self) -> int:  # type: ignore[override]
        """Estimate the tokens of the longest row: its prefix, and up to 8 for the special tokens and the target."""
        return 8 + max(map(len, self._sample["text"])) // CHARACTERS_PER_TOKEN

    def recipe(self, split: str) -> dict[str, Any]:
        return {"version": VERSION, "split": split, "next_tokens": self._digest}

    def require_labels(self, purpose: str) -> None:
        raise InapplicableError(f"{purpose} takes training rows with classes, and this dataset has next tokens.")

    def expected_rows(self, split: str) -> int:
        return len(self.load(split))

    def load(self, split: str) -> pd.DataFrame:
        if split == "test":
            return self._sample.copy()
        no_rows = self._sample.iloc[:0].copy()
        no_rows.attrs = {"dropped": 0}
        return no_rows

    def read(self) -> pd.DataFrame:
        """Return `text`, `target` and `foil` of every row, and perhaps `paradigm` and the spans of `evidence`."""
        import pandas as pd

        from benchmark.tasks.datasets.rationales import read_rationales

        settings = self.settings
        require(settings.path, "Name your file of prefix, target and foil: dataset.path=<file>.")
        file = existing_file(str(settings.path), "dataset.path")
        names = {"prefix": settings.prefix, "target": settings.target, "foil": settings.foil}
        table = read_table(file, names.values(), encoding=settings.encoding, sheet=settings.sheet)
        prefix, target, foil = (table.require(name, f"dataset.{key}") for key, name in names.items())

        texts = [text.rstrip(" ") for text in table.texts(prefix)]  # a word's first token brings its space
        rows = pd.DataFrame({"text": texts, "target": table.column(target), "foil": table.column(foil)})
        if paradigm := table.optional(settings.paradigm, "dataset.paradigm", usual="paradigm"):
            rows["paradigm"] = table.column(paradigm)
        if evidence := table.optional(settings.rationale, "dataset.rationale", usual="evidence"):
            rationales = read_rationales(table, evidence, [prefix], range(len(rows)))
            rows["evidence"] = [list(map(list, spans)) for spans in rationales]
        return rows

    @cached_property
    def _sample(self) -> pd.DataFrame:
        """The test rows, shuffled so that every prefix of them keeps the shares of the paradigms."""
        import numpy as np

        rows = self.read()
        rows = rows.assign(example_id=[f"test-{row}" for row in range(len(rows))], label=TARGET_CLASS)
        is_whole = (rows[["text", "target", "foil"]] != "").all(axis=1)
        require(is_whole.any(), f"No row of {self.settings.path or self.name} has a prefix, a target and a foil.")
        if not is_whole.all():
            first = rows["example_id"][~is_whole].iloc[0]
            warn(f"rows with no prefix, target or foil are left out: {(~is_whole).sum()}. {first} is the first.")
        rows = rows[is_whole][[*COLUMNS, *(name for name in rows if name not in COLUMNS)]]
        rows["choice"] = list(map(choice_label, rows["target"], rows["foil"]))
        rows = copies.index_by_text(rows)
        texts = copies.distinct(rows)
        groups = texts["paradigm"].to_numpy(dtype=object) if "paradigm" in texts else np.zeros(len(texts))
        sample = rows.loc[texts.index[stratified_order(groups, self.settings.seed)[: self.settings.test_size]]]
        sample = sample.reset_index(drop=True)
        sample.attrs = {"dropped": int((~is_whole).sum())}
        return sample

    @cached_property
    def _digest(self) -> str:
        return digest([self._sample.to_dict("list"), self._sample.attrs])


@dataclass
class BlimpSettings(NextTokenSettings):
    """The `dataset.*` settings of BLiMP."""

    paradigms: list[str] = field(default_factory=list)
    """The files to read."""


class Blimp(NextTokens):
    """BLiMP's minimal pairs (Warstadt et al., 2020), with the evidence words of Ferrando et al. (2023).

    Its folder has a CSV file for each paradigm, as they are published, or one table named `test`.
    """

    settings: BlimpSettings
    settings_class = BlimpSettings
    origin = "data_dir"

    def read(self) -> pd.DataFrame:
        import pandas as pd

        paradigms = self.settings.paradigms
        folder = self._folder()
        require(paradigms, "dataset.paradigms needs at least one name.")
        if joined := find_file(folder, ["test"]):
            every = _read_blimp_file(joined, BLIMP_JOINED)
            for name in paradigms:
                require_choice("dataset.paradigms entry", name, sorted(set(every["paradigm"])))
            tables = [every[every["paradigm"] == name] for name in paradigms]
        else:
            for name in paradigms:
                require_choice("dataset.paradigms entry", name, sorted(file.stem for file in folder.glob("*.csv")))
            tables = [
                _read_blimp_file(folder / f"{name}.csv", BLIMP_PUBLISHED).assign(paradigm=name) for name in paradigms
            ]
        rows = pd.concat(tables, ignore_index=True)[list(BLIMP_JOINED)]
        if self.settings.rationale == NONE:
            return rows.drop(columns="evidence")
        return rows.assign(evidence=list(map(_word_spans, rows["evidence"], rows["text"])))

    def _folder(self) -> Path:
        """Return the files' folder: `dataset.path`, which may be a clone of their repository, or in `data_dir`."""
        if self.settings.path:
            given: Path | None = Path(self.settings.path).expanduser()
        else:
            given = self.runtime.data_dir / self.name if self.runtime.data_dir else None
        for folder in (given / BLIMP_FOLDER, given) if given else ():
            if folder.is_dir() and (any(folder.glob("*.csv")) or find_file(folder, ["test"])):
                return folder
        cause = f"{given} is no folder of its files" if given else "no folder is named"
        raise UnavailableError(
            f"Cannot get the dataset {self.name}: {cause}, and no hub dataset has its evidence. Run "
            f"`git clone {BLIMP_REPOSITORY}`, and set dataset.path to that clone."
        )


def answerable(rows: pd.DataFrame, template: PromptTemplate) -> pd.DataFrame:
    """Return the rows that pose a question under the template's tokenizer.

    Their `attrs["skipped"]` counts the others by their cause.
    """
    import numpy as np

    from benchmark.models.words import overlapping

    triples = zip(rows["text"], rows["target"], rows["foil"], strict=True)
    first = template.first_token
    start_alike = np.array([first(target, text) == first(foil, text) for text, target, foil in triples], dtype=bool)
    causes = {"target and foil begin with the same token": start_alike}
    if "evidence" in rows:
        texts = template.tokenize(rows["text"].tolist(), with_spans=True)
        columns = zip(texts.spans, texts.content, rows["evidence"], strict=True)
        marks = [overlapping(spans, evidence)[content.numpy()] for spans, content, evidence in columns]
        is_all_or_none = np.array([mark.all() or not mark.any() for mark in marks])
        causes["no token or every token is evidence"] = is_all_or_none & ~start_alike

    skipped = {cause: int(applies.sum()) for cause, applies in causes.items() if applies.any()}
    why = "; ".join(f"in {count:,}, {cause}" for cause, count in skipped.items())
    kept = rows[~np.any(list(causes.values()), axis=0)].reset_index(drop=True)
    require(len(kept), f"None of the {len(rows):,} rows can be explained: {why}.")
    if skipped:
        warn(f"{len(rows) - len(kept):,} of the {len(rows):,} rows are skipped: {why}.")
    kept.attrs = rows.attrs | {"skipped": skipped}
    return kept


def _read_blimp_file(file: Path, names: dict[str, str]) -> pd.DataFrame:
    """Return a file's columns under our names. `names` maps ours to the file's."""
    import pandas as pd

    table = read_table(file, names.values())
    for name in names.values():
        require(name in table.names, f"No column '{name}' in {file}. BLiMP's files have {', '.join(names.values())}.")
    return pd.DataFrame({key: table.column(name) for key, name in names.items()})


def _word_spans(evidence: str, prefix: str) -> list[list[int]]:
    """Return where the evidence stands in the prefix as a whole word."""
    if evidence in ("", "NA"):
        return []
    return [list(found.span()) for found in re.finditer(rf"(?<!\w){re.escape(evidence)}(?!\w)", prefix)]
