"""`dataset=custom`: the classes of a user's own tables, and how their rows are split and sampled."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

from benchmark.errors import require
from benchmark.runtime.device import Runtime
from benchmark.storage.files import digest
from benchmark.tasks.datasets import answers, copies
from benchmark.tasks.datasets.class_matching import match_classes
from benchmark.tasks.datasets.corpus import CHARACTERS_PER_TOKEN, HOLD_OUT_ADVICE, NO_LABEL, Corpus, stratified_order
from benchmark.tasks.datasets.labels import (
    classes_among,
    label_ids,
    label_key,
    require_one_label_a_row,
    two_classes,
    warn_of_lone_labels,
)
from benchmark.tasks.datasets.sources import CustomSettings, Source, Sources

if TYPE_CHECKING:
    import pandas as pd

VERSION = 2


class CustomTexts(Corpus):
    """A user's own file, folder of split files, or hub dataset.

    Its recipe follows the rows as they were read, so saving a file in another form does not run a cell again.
    """

    origin = "dataset.path"
    takes_model_classes = True

    def __init__(self, name: str, runtime: Runtime, **settings: Any) -> None:
        self.runtime = runtime
        self.settings = CustomSettings(**settings)
        self.settings.check()

    @cached_property
    def class_names(self) -> list[str]:  # type: ignore[override]
        """The first that there are of: `dataset.class_names`, the model's classes, and the classes in the file."""
        given, model_names = self.settings.class_names, self.model_classes.names
        if given is not None:
            require(len(set(map(label_key, given))) == len(given) > 1, "dataset.class_names needs 2+ distinct names.")
            return given
        if self.settings.explain_label and not model_names:
            return two_classes(self.settings.explain_label)

        sources = list(self._sources.by_split.values())
        recorded = next((source.class_names for source in sources if source.class_names), [])
        if model_names:  # a model with no names of its own takes those that the file records for the same ids
            is_unnamed = model_names == [f"LABEL_{index}" for index in range(len(model_names))]
            return recorded if is_unnamed and len(recorded) == len(model_names) else model_names
        words = [word.strip() for word in self.model_classes.label_words]
        if words and not recorded:  # a prompt's label words name the classes if the labels are those or their ids
            found = {label_key(label) for source in sources for label in source.labels or ()}
            if found <= set(map(label_key, words)) or found <= set(range(len(words))):
                return words

        first = sources[0]
        labels = first.labels or []
        require(
            labels,
            f"{first.table.where} has no labels, and the model is no trained classifier. Name the column with "
            "dataset.label, or use +model=custom with a classifier.",
        )
        require_one_label_a_row(labels, recorded, first.table, first.rows)
        names = recorded or classes_among(labels, first.table.where)
        of_head = list(self.model_classes.tuned_from)
        keeps_head = not recorded and sorted(map(str.lower, of_head)) == sorted(map(str.lower, names))
        return of_head if keeps_head else names

    @property
    def is_paired(self) -> bool:
        counts = {len(source.columns.texts) for source in self._sources.by_split.values()}
        require(len(counts) == 1, "One of the files has pairs of texts and the other has not. Set dataset.text_pair.")
        return counts == {2}

    @property
    def is_shuffled(self) -> bool:
        return not self.settings.test_path or self.settings.evaluate_on == "validation_file"

    @property
    def longest(self) -> int:  # type: ignore[override]
        return 8 + max(len(text) for rows in self._splits.values() for text in rows["text"]) // CHARACTERS_PER_TOKEN

    def require_labels(self, purpose: str) -> None:
        require("train" in self._sources.by_split, f"{purpose} takes training rows. Set dataset.path.")
        source = self._sources.by_split["train"]
        require(source.labels, f"{purpose} takes labels, and {source.table.where} has none. Set dataset.label.")

    def recipe(self, split: str) -> dict[str, Any]:
        return {"version": VERSION, "split": split, "rows": self._digests[split], "class_names": self.class_names}

    def answers_recipe(self) -> dict[str, Any]:
        return {name: digest(column.tolist()) for name, column in self._answers.items()}

    def expected_rows(self, split: str) -> int:
        return len(self._splits[split])

    def most_rows(self, split: str) -> int | None:
        """Return a split's rows, or None if every training text is a test text: the subject then names that cause."""
        rows = self.expected_rows(split)
        return None if not rows and "train" in self._sources.by_split else rows

    def load(self, split: str) -> pd.DataFrame:
        rows = self._splits[split]
        if split == "test":
            return rows.assign(**self._answers)
        if self.holds_out_test_rows and "group" in self.settings.answer_columns:  # a ready model is audited on all
            groups = defaultdict(set)
            for text, names in zip(self._sources.by_split["train"].texts, self._all_answers["groups"], strict=True):
                groups[copies.text_key(text)].update(names)
            return rows.assign(groups=[sorted(groups[copies.text_key(text)]) for text in rows["text"]])
        return rows.copy()

    def place_of(self, example_id: str) -> str:
        """Return where a row stands in the user's files, as in "Line 3 of reviews.csv"."""
        name, _, row = example_id.rpartition("-")
        return next(own for own in self._sources.by_split.values() if own.name == name).table.place(int(row))

    @cached_property
    def _sources(self) -> Sources:
        return Sources(self.settings, self.model_classes, self.runtime)

    @cached_property
    def _digests(self) -> dict[str, str]:
        return {split: digest([rows.to_dict("list"), rows.attrs]) for split, rows in self._splits.items()}

    @cached_property
    def _all_answers(self) -> pd.DataFrame:
        """The known answers of all rows of the test rows' table, so that no fault waits for another sample."""
        source = self._sources.by_split["train" if self.holds_out_test_rows else "test"]
        columns = source.columns
        answers.hint_at_answers(self.settings, source.table, taken=[*columns.texts, columns.label])
        return answers.read_answers(self.settings, source.table, columns.texts, source.rows)

    @cached_property
    def _answers(self) -> dict[str, pd.Series]:
        """The known answers of the test rows."""
        test_rows = [int(example_id.rpartition("-")[2]) for example_id in self._splits["test"]["example_id"]]
        scored = self._all_answers.loc[test_rows].reset_index(drop=True)
        answers.warn_of_empty_answers(scored)
        return {name: scored[name] for name in scored.columns}

    @property
    def holds_out_test_rows(self) -> bool:
        """Whether the rows that are scored come from the training table."""
        return "test" not in self._sources.by_split or self.settings.evaluate_on == "validation"

    @cached_property
    def _splits(self) -> dict[str, pd.DataFrame]:
        """Both splits. Distinct texts are split and sampled, and the test split then gets all the rows of its texts."""
        settings, sources = self.settings, self._sources.by_split
        rows = {split: copies.index_by_text(self._frame(source)) for split, source in sources.items()}
        if "train" in rows:
            training_rows = rows["train"]
            texts = copies.distinct(training_rows)
            trainable = texts[~texts.index.isin(self._sources.text_keys("test"))]
        else:
            training_rows = trainable = rows["test"].iloc[:0]

        train = self._shuffled(trainable)
        if "test" not in rows:
            train, held_out = self._hold_out(train)
        if settings.evaluate_on == "validation":
            require(
                len(train),
                "dataset.evaluate_on=validation holds out training rows, so it needs dataset.path, with texts that are "
                "no test texts.",
            )
            train, held_out = self._hold_out(train)
        if self.holds_out_test_rows:
            test = training_rows.loc[held_out.index[: settings.test_size]]
        else:
            test = self._sample_test(rows["test"]) if self.is_shuffled else rows["test"]
        train = copies.with_other_spellings(self._sample_train(train), training_rows)

        dropped = {split: len(source.table.places) - len(source.rows) for split, source in sources.items()}
        splits = {"train": train.reset_index(drop=True), "test": test.reset_index(drop=True)}
        splits["test"].attrs = {"dropped": dropped.get("test", 0)}
        splits["train"].attrs = {
            "dropped": dropped.get("train", 0),
            "copies": copies.count(training_rows, train),
            "shared": training_rows.index.nunique() - len(trainable),
        }
        return splits

    def _shuffled(self, texts: pd.DataFrame) -> pd.DataFrame:
        return texts.iloc[stratified_order(texts["label"].to_numpy(), self.settings.seed)]

    def _hold_out(self, texts: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Split shuffled texts into those to keep, and `dataset.test_share` of them to hold out."""
        import numpy as np

        where = self._sources.by_split["train"].table.where
        require(len(texts) > 1, f"{where} has one text. Pass it as dataset.test_path.")
        size = min(max(1, round(self.settings.test_share * len(texts))), len(texts) - 1)
        is_held_out = np.zeros(len(texts), dtype=bool)
        # From the end, and never a class's first row, so that tuning sees every class.
        is_held_out[np.flatnonzero(texts["label"].duplicated())[-size:]] = True
        require(is_held_out.any(), f"{where} has too few texts to split. Use dataset.test_path.")
        return texts[~is_held_out], texts[is_held_out]

    def _sample_train(self, texts: pd.DataFrame) -> pd.DataFrame:
        """Return `dataset.train_size` of the shuffled texts: the first of each class, and then the first others."""
        import numpy as np

        size = self.settings.train_size
        if size is None or len(texts) <= size:
            return texts
        has_seen_class = texts["label"].duplicated().to_numpy()
        return texts.iloc[np.sort(np.argsort(has_seen_class, kind="stable")[:size])]

    def _sample_test(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return all rows of `dataset.test_size` distinct texts. A validation file loses those of the other splits."""
        sources = self._sources
        texts = copies.distinct(rows)
        if self.settings.evaluate_on == "validation_file":
            texts = texts[~texts.index.isin(sources.text_keys("train") | sources.text_keys("test"))]
            where = sources.by_split["test"].table.where
            require(len(texts), f"Every text of {where} is also a training or a test text. {HOLD_OUT_ADVICE}")
        return rows.loc[self._shuffled(texts).index[: self.settings.test_size]]

    def _frame(self, source: Source) -> pd.DataFrame:
        """Return a source's rows as a table of `example_id`, `text` and `label`, which is now a class's id."""
        import pandas as pd

        labels = [NO_LABEL] * len(source.rows)
        if source.labels is not None:
            labels = label_ids(self._by_recorded_names(source), self.class_names, source.table, source.rows)
            are_classes_given = self.model_classes.names or self.settings.class_names
            if not are_classes_given and source.name != "test":
                warn_of_lone_labels(labels, self.class_names, source.table, source.rows)
        ids = [f"{source.name}-{row}" for row in source.rows]
        return pd.DataFrame({"example_id": ids, "text": source.texts, "label": labels})

    def _by_recorded_names(self, source: Source) -> list[str]:
        """Return the labels with ids replaced by the names that the file records, if those name our classes.

        A file may number its classes otherwise than the model does.
        """
        labels = source.labels or []
        recorded = source.class_names or []
        if recorded and self.model_classes.names and not self.settings.class_names:
            recorded = [self.class_names[output] for output in match_classes(recorded, self.class_names)]
        if not set(map(label_key, recorded)) <= set(map(label_key, self.class_names)):
            return labels
        names = {str(index): name for index, name in enumerate(recorded)}
        return [names.get(label, label) for label in labels]
