"""`dataset=custom`: the user's own file, folder of split files, or hub dataset."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from benchmark.errors import UnavailableError, UserError, require
from benchmark.models import PAIR
from benchmark.progress import warn
from benchmark.runtime.device import Runtime
from benchmark.storage import hub
from benchmark.storage.files import digest
from benchmark.tasks.datasets import answers, columns, copies, multi_label
from benchmark.tasks.datasets.class_matching import match_classes
from benchmark.tasks.datasets.corpus import CHARACTERS_PER_TOKEN, HOLD_OUT, NO_LABEL, SPLITS, Corpus, stratified_order
from benchmark.tasks.files import STEMS, Table, existing, find_file, is_hub_id, published, read_table

if TYPE_CHECKING:
    import pandas as pd

VERSION = 2


@dataclass
class CustomSettings(answers.AnswerSettings):
    path: str | None = None
    """A file, which is split; a folder of split files; or a hub id."""
    test_path: str | None = None
    """A file whose rows are the test split, all of them and in their order."""
    test_share: float = 0.2
    """The share of one file's distinct texts that is held out, class by class."""
    text: str | None = None
    """The column of texts. None looks for `text`, and then for `sentence`, `review`, `content`, `tweet` and the like.
    """
    text_pair: str | None = None
    """The column of second texts. None looks for `hypothesis`, `sentence2`, `text_b` and the like; `none` reads no
    pair.
    """
    label: str | None = None
    """The column of labels. None looks for `label`, and then for `class`, `sentiment` and the like; `none` ignores
    them.
    """
    class_names: list[str] | None = None
    """In the order of the ids. None takes a ready classifier's, or else those in the file."""
    encoding: str | None = None
    """The file's encoding, if it is not Unicode: `cp1252`, `cp1251`, `shift_jis`."""
    sheet: str | None = None
    """The sheet of a workbook that has several tables."""
    hub_config: str | None = None
    """The name of the hub dataset's configuration."""
    revision: str | None = None
    """A commit, branch or tag on the hub. None keeps the commit that was downloaded."""


class Source(NamedTuple):
    """The usable rows of one table."""

    table: Table
    name: str
    rows: list[int]
    texts: list[str]
    labels: list[str] | None
    class_names: list[str] | None
    is_paired: bool


class CustomTexts(Corpus):
    """The id follows the rows as they were read, so saving a file in another form does not run a cell again."""

    origin = "dataset.path"

    def __init__(self, name: str, runtime: Runtime, **settings: Any) -> None:
        self.runtime = runtime
        self.settings = given = CustomSettings(**settings)
        given.check()
        require(
            given.path or given.test_path,
            "Name your data: dataset.path=<file, folder or hub id>, or dataset.test_path.",
        )
        require(
            not (given.explain_label and given.class_names),
            "With dataset.explain_label the classes are that label and its absence. Remove dataset.class_names.",
        )
        require(0 < given.test_share < 1, f"dataset.test_share must lie between 0 and 1, not {given.test_share}.")
        self.columns = columns.Columns(given.text, given.text_pair, given.label)

    @cached_property
    def class_names(self) -> list[str]:  # type: ignore[override]
        if (given := self.settings.class_names) is not None:
            distinct = {columns.label_key(name) for name in given}
            require(len(distinct) == len(given) > 1, "dataset.class_names needs 2+ distinct names.")
            return given
        if (label := self.settings.explain_label) and not self.model_classes():
            return multi_label.two_classes(label)
        sources, of_model = self._sources.values(), self.model_classes()
        recorded = next((source.class_names for source in sources if source.class_names), None)
        if of_model:  # a model with no names of its own takes those that the file records for the same ids
            is_unnamed = of_model == [f"LABEL_{index}" for index in range(len(of_model))]
            return recorded if is_unnamed and recorded and len(recorded) == len(of_model) else of_model
        first, words = next(iter(sources)), [word.strip() for word in self.label_words]
        found = {columns.label_key(label) for source in sources for label in source.labels or ()}
        if (
            words
            and not recorded
            and any(found <= set(keys) for keys in (map(columns.label_key, words), range(len(words))))
        ):
            return words
        require(
            first.labels,
            f"{first.table.where} has no labels, and the model is no trained classifier. Name the column with "
            "dataset.label, or use +model=custom with a classifier.",
        )
        columns.require_one_label_a_row(first.labels or (), recorded or (), first.table, first.rows)
        return recorded or columns.classes_among(first.labels or (), first.table.where)

    @property
    def is_paired(self) -> bool:
        kinds = {source.is_paired for source in self._sources.values()}
        require(len(kinds) == 1, "One of the files has pairs of texts and the other has not. Set dataset.text_pair.")
        return kinds.pop()

    @property
    def is_shuffled(self) -> bool:
        return not self.settings.test_path or self.settings.evaluate_on == "validation_file"

    @property
    def longest(self) -> int:  # type: ignore[override]
        return 8 + max(len(text) for rows in self._splits.values() for text in rows["text"]) // CHARACTERS_PER_TOKEN

    def require_labels(self, purpose: str) -> None:
        require("train" in self._sources, f"{purpose} takes training rows. Set dataset.path.")
        source = self._sources["train"]
        require(source.labels, f"{purpose} takes labels, and {source.table.where} has none. Set dataset.label.")

    def recipe(self, split: str) -> dict[str, Any]:
        return {"version": VERSION, "split": split, "rows": self._digests[split], "class_names": self.class_names}

    def expected_rows(self, split: str) -> int:
        return len(self._splits[split])

    def most_rows(self, split: str) -> int | None:
        """None where every training text is a test text, for the subject to refuse with that cause."""
        return self.expected_rows(split) or (None if "train" in self._sources else 0)

    def load(self, split: str) -> pd.DataFrame:
        return self._splits[split].assign(**(self._answers if split == "test" else {}))

    def answers_recipe(self) -> dict[str, Any]:
        return {name: digest(column.tolist()) for name, column in self._answers.items()}

    @cached_property
    def _answers(self) -> dict[str, pd.Series]:
        """Those of the test rows. All rows of their table are checked, so that no fault waits for another sample."""
        settings, sources = self.settings, self._sources
        source = sources["test" if "test" in sources and settings.evaluate_on != "validation" else "train"]
        found = self._columns_of(source.table)
        answers.hint_at_answers(settings, source.table, found)
        texts = [column for column in (found.text, found.text_pair) if column]
        rows = [int(name.rpartition("-")[2]) for name in self._splits["test"]["example_id"]]
        scored = answers.read_answers(settings, source.table, texts, source.rows).loc[rows].reset_index(drop=True)
        answers.warn_of_empty_answers(scored)
        return {name: scored[name] for name in scored.columns}

    @cached_property
    def _digests(self) -> dict[str, str]:
        return {split: digest([rows.to_dict("list"), rows.attrs]) for split, rows in self._splits.items()}

    @cached_property
    def _rows(self) -> dict[str, pd.DataFrame]:
        """All usable rows of each source, keyed by their texts."""
        return {split: copies.keyed(self._frame(source)) for split, source in self._sources.items()}

    @cached_property
    def _trainable(self) -> pd.DataFrame:
        """The distinct texts of the training source that are no test texts."""
        if "train" not in self._rows:
            return self._rows["test"].iloc[:0]
        texts = copies.distinct(self._rows["train"])
        return texts[~texts.index.isin(self._keys("test"))]

    def _keys(self, split: str) -> set[str]:
        return set(map(copies.text_key, self._given[split].texts)) if split in self._given else set()

    @cached_property
    def _splits(self) -> dict[str, pd.DataFrame]:
        """Distinct texts are split and sampled. The test split then gets all the rows of its texts."""
        import numpy as np

        settings, rows = self.settings, self._rows
        dropped = {split: len(source.table.places) - len(source.rows) for split, source in self._sources.items()}

        def shuffled(frame: pd.DataFrame) -> pd.DataFrame:
            return frame.iloc[stratified_order(frame["label"].to_numpy(), settings.seed)]

        def hold_out(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
            require(len(frame) > 1, f"{self._sources['train'].table.where} has one text. Pass it as dataset.test_path.")
            size = min(max(1, round(settings.test_share * len(frame))), len(frame) - 1)
            held = np.zeros(len(frame), dtype=bool)
            # From the end, and never a class's first row, so that tuning sees every class.
            held[np.flatnonzero(frame["label"].duplicated())[-size:]] = True
            require(
                held.any(), f"{self._sources['train'].table.where} has too few texts to split. Use dataset.test_path."
            )
            return frame[~held], frame[held]

        train, training_rows = shuffled(self._trainable), rows.get("train", self._trainable)
        if "test" not in rows:
            train, held = hold_out(train)
        if settings.evaluate_on == "validation":
            require(
                len(train),
                "dataset.evaluate_on=validation holds out training rows, so it needs dataset.path, with texts that are "
                "no test texts.",
            )
            train, held = hold_out(train)
        if "test" not in rows or settings.evaluate_on == "validation":
            test = training_rows.loc[held.index[: settings.test_size]]
        elif self.is_shuffled:
            texts = copies.distinct(rows["test"])
            if settings.evaluate_on == "validation_file":
                texts = texts[~texts.index.isin(self._keys("train") | self._keys("test"))]
                where = self._sources["test"].table.where
                require(len(texts), f"Every text of {where} is also a training or a test text. {HOLD_OUT}")
            test = rows["test"].loc[shuffled(texts).index[: settings.test_size]]
        else:
            test = rows["test"]
        if settings.train_size is not None and len(train) > settings.train_size:
            is_first = ~train["label"].duplicated().to_numpy()
            train = train.iloc[np.sort(np.argsort(~is_first, kind="stable")[: settings.train_size])]
        train = copies.with_other_spellings(train, training_rows)
        splits = {"train": train.reset_index(drop=True), "test": test.reset_index(drop=True)}
        for split, frame in splits.items():
            frame.attrs = {"dropped": dropped.get(split, 0)}
        shared = training_rows.index.nunique() - len(self._trainable)
        splits["train"].attrs |= {"copies": copies.count(training_rows, train), "shared": shared}
        return splits

    def _frame(self, source: Source) -> pd.DataFrame:
        import pandas as pd

        labels = [NO_LABEL] * len(source.rows)
        if source.labels is not None:
            named = self._by_recorded_names(source)
            labels = columns.label_ids(named, self.class_names, source.table, source.rows)
            if not self.model_classes() and not self.settings.class_names and source.name != "test":
                columns.warn_of_lone_labels(labels, self.class_names, source.table, source.rows)
        ids = [f"{source.name}-{row}" for row in source.rows]
        return pd.DataFrame({"example_id": ids, "text": source.texts, "label": labels})

    def _by_recorded_names(self, source: Source) -> list[str]:
        """A file may number its classes otherwise than the model does. Where both name them alike, names decide."""
        labels, recorded = source.labels or [], source.class_names or []
        if recorded and self.model_classes() and not self.settings.class_names:
            recorded = [self.class_names[output] for output in match_classes(recorded, self.class_names)]
        if not recorded or not set(map(columns.label_key, recorded)) <= set(map(columns.label_key, self.class_names)):
            return labels
        names = {str(index): name for index, name in enumerate(recorded)}
        return [names.get(label, label) for label in labels]

    @cached_property
    def _given(self) -> dict[str, Source]:
        """Under `train`, `validation` and `test`, as far as there are tables for them."""
        settings = self.settings
        tables = self._tables(settings.path) if settings.path else {}
        if settings.test_path:
            if settings.evaluate_on != "validation_file":
                tables.pop("validation", None)
            tables["test"] = self._read(existing(settings.test_path, "dataset.test_path"))
        sources = {name: self._source(table, name) for name, table in tables.items()}
        tests = [sources[name] for name in ("test", "validation") if name in sources][: 1 if settings.test_path else 2]
        # A published test split often has no labels.
        test = next((source for source in tests if source.labels), tests[0] if tests else None)
        given = {"train": sources.get("train") or sources.get("row"), "validation": sources.get("validation")}
        return {split: source for split, source in (given | {"test": test}).items() if source}

    @cached_property
    def _sources(self) -> dict[str, Source]:
        """Under `train` the rows to learn from and under `test` those to score, as far as they are given."""
        sources = {split: self._given[split] for split in SPLITS if split in self._given}
        return sources | {"test": self._validation()} if self.settings.evaluate_on == "validation_file" else sources

    def _validation(self) -> Source:
        """Return the validation rows, unless they are missing or are the test rows."""
        if (validation := self._given.get("validation")) is None:
            raise UserError(
                "dataset.evaluate_on=validation_file needs dataset.path to be a folder or a hub dataset with a split "
                f"named {' or '.join(STEMS['validation'])}, and {self.settings.path or 'it'} is not. {HOLD_OUT}"
            )
        test = self._given["test"]
        why = "as there is no other with labels" if validation is test else f"as {test.table.where} has the same texts"
        require(
            self._keys("validation") != self._keys("test"),
            f"dataset.evaluate_on=validation_file: {validation.table.where} is the test split, {why}, so settings "
            f"would be chosen on test rows. {HOLD_OUT}",
        )
        return validation

    def _tables(self, name: str) -> dict[str, Table]:
        path = Path(name).expanduser()
        if path.is_dir():
            files = {split: file for split, stems in STEMS.items() if (file := find_file(path, stems))}
            require(files, f"{path} holds no file named train, test or validation. Set dataset.path to one file.")
            return {split: self._read(file) for split, file in files.items()}
        if not is_hub_id(name):
            return {"row": self._read(existing(name, "dataset.path"))}
        return self._from_hub(name)

    def _read(self, file: Path) -> Table:
        return read_table(file, self.columns.known, encoding=self.settings.encoding, sheet=self.settings.sheet)

    def _from_hub(self, repo: str) -> dict[str, Table]:
        try:
            commit = published.commit_of(repo, self.settings.revision)
            splits = published.split_files(self.runtime.cache, repo, self.settings.hub_config, commit)
        except hub.HubError as error:
            raise UnavailableError(f"dataset.path: there is no file {repo}, and on the hub: {error}") from None
        names = published.split_names(splits)
        require(names, f"{repo} has no train, test or validation split, only {', '.join(splits)}.")
        return {split: published.as_table(splits[name], name, repo) for split, name in names.items()}

    def _columns_of(self, table: Table) -> columns.Columns:
        require(
            self.columns.text or not (table.find("prefix") and table.find("foil")),
            f"{table.where} has the columns of next tokens. Use +dataset=custom_next_token, or set dataset.text.",
        )
        return self.columns.found_in(table, self.settings.answer_columns.values())

    @property
    def _is_scored(self) -> bool:
        """Whether the model gives one score, so that labels, which may be any numbers, are not read."""
        return len(self.model_classes() or ()) == 1

    def _labels(self, table: Table, column: str | None) -> list[str]:
        if self._is_scored or self.columns.label == columns.NONE:
            return []
        if label := self.settings.explain_label:
            return multi_label.labels_of(table, column, label, self.model_outputs())
        return columns.labels_in(table, column) if column else []

    def _source(self, table: Table, name: str) -> Source:
        found = self._columns_of(table)
        assert found.text
        parts = [table.texts(column) for column in (found.text, found.text_pair) if column]
        labels = self._labels(table, found.label)
        if name == "test" and set(labels) == {str(NO_LABEL)}:  # as GLUE's hidden labels are exported
            labels = []
        has_more = len({column.partition(".")[0] for column in table.names}) > len(parts) + len(
            self.settings.answer_columns
        )
        if not found.label and not labels and self.columns.label is None and has_more and not self._is_scored:
            warn(f"no column of {table.where} has a usual name for labels. {table.offer('dataset.label')}")
        needed = [*parts, labels] if any(labels) else parts
        is_usable = list(map(all, zip(*needed, strict=True)))
        rows = [row for row, usable in enumerate(is_usable) if usable]
        require(rows, f"No row of {table.where} has {'both a text and a label' if any(labels) else 'a text'}.")
        if len(rows) < len(is_usable):
            first = table.place(is_usable.index(False))
            warn(f"rows with no text or no label are left out: {len(is_usable) - len(rows)}. {first} is the first.")
        texts = [PAIR.join(part[row] for part in parts) for row in rows]
        kept = [labels[row] for row in rows] if any(labels) else None
        recorded = None if self.settings.explain_label else table.class_names.get(found.label or "")
        return Source(table, name, rows, texts, kept, recorded, len(parts) > 1)
