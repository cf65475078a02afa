"""Read the tables of `dataset=custom`: find the file of each split, and in it the columns of texts and labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchmark.errors import UnavailableError, UserError, require
from benchmark.models.texts import PAIR
from benchmark.progress import warn
from benchmark.runtime.device import Runtime
from benchmark.storage import hub
from benchmark.tasks.datasets.answers import AnswerSettings
from benchmark.tasks.datasets.copies import text_key
from benchmark.tasks.datasets.corpus import HOLD_OUT_ADVICE, NO_LABEL, NONE, SPLITS, ModelClasses
from benchmark.tasks.datasets.labels import read_labels, read_multi_labels
from benchmark.tasks.files import published
from benchmark.tasks.files.reader import STEMS, existing_file, find_file, is_hub_id, read_table
from benchmark.tasks.files.table import Table, fold

# The usual names of columns. The first of a list wins over the others. Two of the others in one file are an ambiguity.
TEXTS = ["text", "sentence", "review", "content", "document", "comment", "message", "tweet", "post", "body", "input"]
TEXTS += ["texts", "sentences", "reviews", "review_text", "comment_text", "utterance", "question", "headline"]
LABELS = ["label", "labels", "class", "category", "sentiment", "target", "y", "gold_label", "intent", "topic", "rating"]
PAIRS = [("text", "text_pair"), ("text_a", "text_b"), ("text1", "text2"), ("sentence1", "sentence2")]
PAIRS += [("premise", "hypothesis"), ("question1", "question2"), ("question", "sentence")]


@dataclass
class CustomSettings(AnswerSettings):
    """The `dataset.*` settings of a user's own texts."""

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

    def check(self) -> None:
        """Raise if no data is named, or the settings contradict one another."""
        super().check()
        require(
            self.path or self.test_path,
            "Name your data: dataset.path=<file, folder or hub id>, or dataset.test_path.",
        )
        require(
            not (self.explain_label and self.class_names),
            "With dataset.explain_label the classes are that label and its absence. Remove dataset.class_names.",
        )
        require(0 < self.test_share < 1, f"dataset.test_share must lie between 0 and 1, not {self.test_share}.")


class Columns(NamedTuple):
    """The names that a table has for its texts and labels."""

    texts: list[str]
    """One column, or two for pairs."""
    label: str | None


class Source(NamedTuple):
    """The usable rows of one table: those with a text and, if the table has labels, a label."""

    table: Table
    name: str
    """The split that the table is named after, or `row` for one file that is to be split. It starts each row's id."""
    columns: Columns
    rows: list[int]
    texts: list[str]
    labels: list[str] | None
    class_names: list[str] | None
    """The names that the file records for its label ids, as those of the `datasets` library do."""


@dataclass
class Sources:
    """The tables that the settings name. They are read on first use."""

    settings: CustomSettings
    model_classes: ModelClasses
    runtime: Runtime

    @cached_property
    def by_split(self) -> dict[str, Source]:
        """The rows to learn from under `train`, and those to score under `test`, as far as there are tables."""
        sources = {split: self._given[split] for split in SPLITS if split in self._given}
        if self.settings.evaluate_on == "validation_file":
            sources["test"] = self._validation()
        return sources

    def text_keys(self, split: str) -> set[str]:
        """Return the `text_key` of every text in the table that was given for `train`, `validation` or `test`."""
        return set(map(text_key, self._given[split].texts)) if split in self._given else set()

    @cached_property
    def _given(self) -> dict[str, Source]:
        """The sources under `train`, `validation` and `test`, as far as there are tables for them."""
        settings = self.settings
        tables = self._tables(settings.path) if settings.path else {}
        if settings.test_path:
            if settings.evaluate_on != "validation_file":
                tables.pop("validation", None)
            tables["test"] = self._read(existing_file(settings.test_path, "dataset.test_path"))
        sources = {name: self._source(table, name) for name, table in tables.items()}

        test, validation = sources.get("test"), sources.get("validation")
        # A published test split often has no labels. The validation split then stands in for it.
        if validation and not settings.test_path and (not test or (validation.labels and not test.labels)):
            test = validation
        given = {"train": sources.get("train") or sources.get("row"), "validation": validation, "test": test}
        return {split: source for split, source in given.items() if source}

    def _validation(self) -> Source:
        """Return the validation rows. Raise if they are missing, or are the test rows."""
        if "validation" not in self._given:
            raise UserError(
                "dataset.evaluate_on=validation_file needs dataset.path to be a folder or a hub dataset with a split "
                f"named {' or '.join(STEMS['validation'])}, and {self.settings.path or 'it'} is not. {HOLD_OUT_ADVICE}"
            )
        validation, test = self._given["validation"], self._given["test"]
        why = "as there is no other with labels" if validation is test else f"as {test.table.where} has the same texts"
        require(
            self.text_keys("validation") != self.text_keys("test"),
            f"dataset.evaluate_on=validation_file: {validation.table.where} is the test split, {why}, so settings "
            f"would be chosen on test rows. {HOLD_OUT_ADVICE}",
        )
        return validation

    def _tables(self, name: str) -> dict[str, Table]:
        """Read a folder, a hub dataset or one file, and return its tables under their `Source.name`."""
        path = Path(name).expanduser()
        if path.is_dir():
            files = {split: file for split, stems in STEMS.items() if (file := find_file(path, stems))}
            require(files, f"{path} holds no file named train, test or validation. Set dataset.path to one file.")
            return {split: self._read(file) for split, file in files.items()}
        if is_hub_id(name):
            return self._from_hub(name)
        return {"row": self._read(existing_file(name, "dataset.path"))}

    def _read(self, file: Path) -> Table:
        """Read a file. Its header is the row with the columns that the user chose, or else with usual ones."""
        settings = self.settings
        names = [settings.text] if settings.text else [*TEXTS, *(name for pair in PAIRS for name in pair)]
        if settings.text_pair:
            names.append(settings.text_pair)
        names += [settings.label] if settings.label else LABELS
        return read_table(file, names, encoding=settings.encoding, sheet=settings.sheet)

    def _from_hub(self, repo: str) -> dict[str, Table]:
        try:
            commit = published.commit_of(repo, self.settings.revision)
            splits = published.split_files(self.runtime.cache, repo, self.settings.hub_config, commit)
        except hub.HubError as error:
            raise UnavailableError(f"dataset.path: there is no file {repo}, and on the hub: {error}") from None
        names = published.split_names(splits)
        require(names, f"{repo} has no train, test or validation split, only {', '.join(splits)}.")
        return {split: published.as_table(splits[name], name, repo) for split, name in names.items()}

    def _source(self, table: Table, name: str) -> Source:
        columns = _find_columns(table, self.settings)
        parts = [table.texts(column) for column in columns.texts]
        labels = self._labels(table, columns)
        if name == "test" and set(labels) == {str(NO_LABEL)}:  # as GLUE's hidden labels are exported
            labels = []
        has_labels = any(labels)

        needed = [*parts, labels] if has_labels else parts
        is_usable = list(map(all, zip(*needed, strict=True)))
        rows = [row for row, usable in enumerate(is_usable) if usable]
        require(rows, f"No row of {table.where} has {'both a text and a label' if has_labels else 'a text'}.")
        if len(rows) < len(is_usable):
            first = table.place(is_usable.index(False))
            warn(f"rows with no text or no label are left out: {len(is_usable) - len(rows)}. {first} is the first.")
        return Source(
            table,
            name,
            columns,
            rows,
            texts=[PAIR.join(part[row] for part in parts) for row in rows],
            labels=[labels[row] for row in rows] if has_labels else None,
            class_names=None if self.settings.explain_label else table.class_names.get(columns.label or ""),
        )

    def _labels(self, table: Table, columns: Columns) -> list[str]:
        """Return each row's label, with "" for none, or an empty list if the table has no labels to read."""
        settings = self.settings
        gives_one_score = len(self.model_classes.names or ()) == 1  # its labels may then be any numbers
        if gives_one_score or settings.label == NONE:
            return []
        if settings.explain_label:
            labels = read_multi_labels(table, columns.label, settings.explain_label, self.model_classes.outputs)
        else:
            labels = read_labels(table, columns.label) if columns.label else []
        fields = {column.partition(".")[0] for column in table.names}
        has_unused_columns = len(fields) > len(columns.texts) + len(settings.answer_columns)
        if not columns.label and not labels and settings.label is None and has_unused_columns:
            warn(f"no column of {table.where} has a usual name for labels. {table.offer('dataset.label')}")
        return labels


def _find_columns(table: Table, settings: CustomSettings) -> Columns:
    """Return the columns that the settings name and, where they name none, those with a usual name."""

    def chosen(name: str | None, setting: str) -> str | None:
        return table.require(name, setting) if name and name != NONE else None

    require(
        settings.text or not (table.find("prefix") and table.find("foil")),
        f"{table.where} has the columns of next tokens. Use +dataset=custom_next_token, or set dataset.text.",
    )
    text = chosen(settings.text, "dataset.text")
    second = chosen(settings.text_pair, "dataset.text_pair")
    label = chosen(settings.label, "dataset.label")
    answers = settings.answer_columns.values()
    if settings.text_pair is None:
        for names in PAIRS:
            one, other = map(table.find, names)
            if one and other and text in (None, one):
                text, second = one, other
                break
    text = text or _usual_column(table, TEXTS, "dataset.text", (second, label), answers)
    if not text:
        raise UserError(
            f"No column of {table.where} has a usual name for texts, such as text. {table.offer('dataset.text')}"
            " If that is a row of data, number the columns from 0, as in dataset.text=0 dataset.label=1."
        )
    if settings.label is None:
        label = _usual_column(table, LABELS, "dataset.label", (text, second), answers)
    return Columns([text, second] if second else [text], label)


def _usual_column(
    table: Table, names: list[str], setting: str, taken: Sequence[str | None], answers: Collection[str]
) -> str | None:
    """Return the one column that has any of the usual `names`, and is neither `taken` nor holds known `answers`."""
    best = table.find(names[0])
    if best and best not in taken:
        return best
    others = [table.find(name) for name in names[1:] if fold(name) not in map(fold, answers)]
    found = [column for column in others if column and column not in taken]
    require(len(found) < 2, f"{table.where} has the columns {' and '.join(found)}. Choose one with {setting}.")
    return found[0] if found else None
