"""The built-in datasets of labelled texts, such as AG News, as they are read from `data_dir` or the hub."""

from __future__ import annotations

import glob
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.errors import UnavailableError, UserError, listed, require, shortened, suggest
from benchmark.progress import warn
from benchmark.runtime.device import Runtime
from benchmark.storage import hub
from benchmark.tasks.datasets import answers, copies
from benchmark.tasks.datasets.corpus import HOLD_OUT_ADVICE, NO_LABEL, Corpus, stratified_order
from benchmark.tasks.datasets.labels import label_ids
from benchmark.tasks.files import published
from benchmark.tasks.files.reader import find_file, read_table
from benchmark.tasks.files.table import Table

if TYPE_CHECKING:
    import pandas as pd

VERSION = 3


@dataclass
class TextSettings(answers.AnswerSettings):
    """The `dataset.*` settings of a built-in dataset."""

    hub_id: str = "???"
    """The dataset on the hub."""
    hub_config: str | None = None
    """The name of the hub dataset's configuration."""
    revision: str | None = None
    """A commit, branch or tag on the hub. None keeps the commit that was downloaded."""
    text: str = "text"
    """The column of texts."""
    label: str = "label"
    """The column of labels."""
    class_names: list[str] = field(default_factory=list)
    """In the order of the label ids. A decoder sees them in its prompt."""
    test_splits: list[str] = field(default_factory=lambda: ["test"])
    """The splits that are scored."""
    train_rows: int = 0
    """The published size of the train split, for memory estimates only."""
    test_rows: int = 0
    """The same of the test split."""
    longest: int = 512
    """The tokens of the longest text, for memory estimates only."""

    def published_rows(self, split: str) -> int:
        """Return `train_rows` or `test_rows`."""
        return self.train_rows if split == "train" else self.test_rows


class LabelledTexts(Corpus):
    """A published dataset with a column of texts and one of label ids.

    Our two splits, `train` and `test`, are sampled from its published splits, which may have any names.
    """

    settings_class = TextSettings
    pinning_file = "README.md"  # a small file of the hub repository, whose commit pins the data

    def __init__(self, name: str, runtime: Runtime, **settings: Any) -> None:
        self.name = name
        self.runtime = runtime
        self.settings = self.settings_class(**settings)
        self.settings.check()
        self.longest = self.settings.longest
        if not hasattr(type(self), "class_names"):  # a subclass may derive them
            names = self.settings.class_names
            require(len(set(names)) == len(names) > 1, "dataset.class_names needs 2+ distinct names.")
            self.class_names = names
        require(self.settings.test_splits, "dataset.test_splits needs at least one split.")
        require(
            self.settings.evaluate_on != "validation" or self.settings.test_size,
            "dataset.evaluate_on=validation needs dataset.test_size: the number of train rows to hold out.",
        )
        require(
            self.settings.evaluate_on != "validation_file" or "validation" not in self.settings.test_splits,
            f"dataset.evaluate_on=validation_file: the validation split of {name} is among dataset.test_splits, so "
            f"settings would be chosen on test rows. {HOLD_OUT_ADVICE}",
        )
        self.folder = runtime.data_dir / name if runtime.data_dir else None
        self.is_local = self.folder is not None and self.folder.is_dir()
        self.origin = "data_dir" if self.is_local else f"hub: {self.settings.hub_id}"

    def recipe(self, split: str) -> dict[str, Any]:
        settings = self.settings
        names = [*self._sources(split), *self._excluded_sources(split)]
        if self.is_local:
            source = [self.runtime.cache.digest_of(file) for name in names for file in self._files(name)]
        else:
            source = [settings.hub_id, str(settings.hub_config), self._commit, *names]
        unused = {"hub_id", "hub_config", "revision", "test_splits", "train_rows", "test_rows", "longest"}
        if settings.evaluate_on != "validation":
            unused.add("test_size" if split == "train" else "train_size")
        kept = {key: value for key, value in settings.row_settings().items() if key not in unused}
        if split == "train" and settings.evaluate_on == "validation_file":  # the same rows, so the same classifier
            kept["evaluate_on"] = "test"
        return {"version": VERSION, "split": split, "source": source, **kept}

    def answers_recipe(self) -> dict[str, Any]:
        chosen = self.settings.answer_columns  # the test split's recipe pins what they hold
        return {"version": answers.VERSION, **chosen} if chosen else {}

    def download(self) -> None:
        if not self.is_local:
            for split in {"train", *self.settings.test_splits, *self._sources("test")}:
                self._from_hub(split)

    def expected_rows(self, split: str) -> int:
        return self.settings.size_of(split) or self.settings.published_rows(split)

    def load(self, split: str) -> pd.DataFrame:
        import pandas as pd

        settings = self.settings
        tables = [self._read(name) for name in self._sources(split)]
        has_answers = split == "test" and bool(settings.answer_columns)
        if has_answers:
            tables = list(map(self._with_answers, tables, self._sources(split)))
        rows = copies.index_by_text(pd.concat(tables, ignore_index=True))
        texts = copies.distinct(rows)
        table = texts
        for name in self._excluded_sources(split):
            table = table[~table.index.isin(copies.index_by_text(self._read(name)).index)]
        require(len(table) or split == "train", f"Every validation text of {self.name} is in another split too.")
        sample = self._sample(table, split)
        sample.attrs = {
            "dropped": sum(part.attrs["dropped"] for part in tables),
            "copies": copies.count(rows, sample),
            "shared": len(texts) - len(table),
        }
        if has_answers:
            answers.warn_of_empty_answers(sample)
        return sample.reset_index(drop=True)

    def _sample(self, texts: pd.DataFrame, split: str) -> pd.DataFrame:
        """Return a stratified sample. With `evaluate_on=validation`, the two splits share out the same `texts`."""
        settings = self.settings
        order = stratified_order(texts["label"].to_numpy(), settings.seed)
        if settings.evaluate_on == "validation" and (held_out := settings.test_size):
            require(held_out < len(order), f"Cannot hold out {held_out} of {len(order)} rows: lower dataset.test_size.")
            order = order[:-held_out] if split == "train" else order[-held_out:]
        size = settings.size_of(split)
        if size is not None and size > len(order):
            warn(f"dataset.{split}_size={size}, but {self.name} has {len(order)} such rows; using them all.")
        return texts.iloc[order[:size]]

    def _sources(self, split: str) -> list[str]:
        """Return the published splits from which our `train` or `test` rows come."""
        scored = {"test": self.settings.test_splits, "validation": ["train"], "validation_file": ["validation"]}
        return scored[self.settings.evaluate_on] if split == "test" else ["train"]

    def _excluded_sources(self, split: str) -> list[str]:
        """Return the published splits whose texts are left out of our `train` or `test` rows."""
        if split == "train" or self.settings.evaluate_on == "validation":
            return self.settings.test_splits
        return ["train", *self.settings.test_splits] if self.settings.evaluate_on == "validation_file" else []

    def _refuse_missing_validation(self, missing_split: str, where: Path | str) -> None:
        """Raise if the split that is missing is one that only `evaluate_on=validation_file` asks for."""
        if missing_split == "validation" and self.settings.evaluate_on == "validation_file":
            raise UserError(f"dataset.evaluate_on=validation_file: {where} has no validation split. {HOLD_OUT_ADVICE}")

    def _files(self, split: str) -> list[Path]:
        """Return a published split's files under `data_dir`: one file, or all of its shards."""
        assert self.folder is not None
        whole = self.folder / f"{split}.parquet"
        files = [whole] if whole.is_file() else sorted(self.folder.glob(f"{glob.escape(split)}-*-of-*.parquet"))
        if not files and (other := find_file(self.folder, [split])):
            files = [other]
        if not files:
            self._refuse_missing_validation(split, self.folder)
            raise UnavailableError(f"{whole} is missing. Add it, or point data_dir at a complete copy of {self.name}.")
        total = files[0].stem.rpartition("-of-")[2]
        if total.isdigit() and int(total) != len(files):
            raise UnavailableError(
                f"{self.folder}, under data_dir, holds {len(files)} of the {int(total)} files of {split}."
            )
        return files

    @cached_property
    def _commit(self) -> str:
        try:
            return published.commit_of(self.settings.hub_id, self.settings.revision, self.pinning_file)
        except hub.HubError as error:
            raise self._unavailable(str(error)) from None

    def _unavailable(self, cause: str) -> UnavailableError:
        local = f"there is no folder {self.folder}" if self.folder else "data_dir is not set"
        files = " and ".join(f"{self.name}/{split}.parquet" for split in ("train", *self.settings.test_splits))
        return UnavailableError(
            f"Cannot get the dataset {self.name}: {local}, and {cause} "
            f"To use files, set data_dir (or GLASSBENCH_DATA) to a folder that holds {files}."
        )

    def _with_answers(self, rows: pd.DataFrame, split: str) -> pd.DataFrame:
        """Add the user's chosen answers to a split's usable rows, whose index counts through all its files."""
        import pandas as pd

        parts = []
        start = 0
        for table in self._tables(split):
            end = start + len(table.places)
            text = table.require(self.settings.text, "dataset.text")
            usable = [row - start for row in rows.index if start <= row < end]
            parts.append(answers.read_answers(self.settings, table, [text], usable))
            start = end
        return rows.assign(**dict(pd.concat(parts).set_axis(rows.index)))

    def _tables(self, split: str) -> list[Table]:
        """Return a published split with all its columns, as one table for each file."""
        if self.is_local:
            return [read_table(file, [self.settings.text, self.settings.label]) for file in self._files(split)]
        return [published.as_table(self._from_hub(split), split, self.settings.hub_id)]

    def _read(self, split: str) -> pd.DataFrame:
        """Return the usable rows of a published split."""
        import pandas as pd

        if self.is_local:
            table = pd.concat([self._read_file(file) for file in self._files(split)], ignore_index=True)
            return self._tidy(table, split, where=f"the {split} split in {self.folder}")
        return self._tidy(_read_parquet(self._from_hub(split)), split, f"the {split} split of {self.settings.hub_id}")

    def _from_hub(self, split: str) -> Path:
        settings = self.settings
        try:
            return published.split_file(self.runtime.cache, settings.hub_id, settings.hub_config, self._commit, split)
        except hub.HubError as error:
            if "Unknown split" in str(error):
                self._refuse_missing_validation(split, settings.hub_id)
            raise self._unavailable(str(error)) from error

    def _read_file(self, file: Path) -> pd.DataFrame:
        """Read one file. Parquet keeps its types. In other formats a label may be a class's name or its id."""
        import pandas as pd

        if file.suffix == ".parquet":
            return _read_parquet(file)
        text, label = self.settings.text, self.settings.label
        table = read_table(file, [text, label])
        texts = table.texts(table.require(text, "dataset.text"))
        labels = table.column(table.require(label, "dataset.label"))
        rows = [row for row, cell in enumerate(labels) if cell not in ("", str(NO_LABEL))]
        ids = dict(zip(rows, label_ids([labels[row] for row in rows], self.class_names, table, rows), strict=True))
        return pd.DataFrame({text: texts, label: [ids.get(row, NO_LABEL) for row in range(len(texts))]})

    def _tidy(self, raw: pd.DataFrame, split: str, where: str) -> pd.DataFrame:
        """Return `example_id`, `text` and `label` of the rows that have a text and a label. The hub writes -1 for none.

        `where` names the `raw` table in messages.
        """
        import pandas as pd

        columns = [str(column) for column in raw.columns]
        for key in ("text", "label"):
            name = getattr(self.settings, key)
            advice = f"{suggest(name, columns)} Set dataset.{key} to one of: {', '.join(columns)}."
            require(name in columns, f"No column '{name}' in {where}.{advice}")
        texts, labels = raw[self.settings.text].astype(object), raw[self.settings.label].astype(object)
        lists = labels[labels.map(pd.api.types.is_list_like).astype(bool)]
        if len(lists):
            raise UserError(f"Row {lists.index[0]} of {where} has a list of labels, and a text can have only one.")
        blank = texts.isna() | texts.map(lambda text: isinstance(text, str) and not text.strip())
        usable = ~(blank | labels.isna() | (labels == NO_LABEL))
        require(usable.any(), f"No row of {where} has both a text and a label.")
        texts, labels = texts[usable], labels[usable]
        for row, text in texts.items():
            require(isinstance(text, str), f"Row {row} of {where}: '{self.settings.text}' holds no text.")
        unknown = labels[~labels.isin(range(len(self.class_names)))]
        if len(unknown):
            row, label = unknown.index[0], unknown.iloc[0]
            raise UserError(
                f"Row {row} of {where} has the label {shortened(repr(label))}, but labels must be the ids 0 to "
                f"{len(self.class_names) - 1} of dataset.class_names ({listed(self.class_names)})."
            )
        ids = [f"{split}-{row}" for row in texts.index]
        table = pd.DataFrame({"example_id": ids, "text": texts, "label": labels.astype(int)})
        table.attrs = {"dropped": int((~usable).sum())}
        return table


def _read_parquet(file: Path) -> pd.DataFrame:
    import pyarrow.parquet as pq

    try:
        return pq.ParquetFile(file).read().to_pandas(ignore_metadata=True)
    except (OSError, ValueError) as error:
        raise UnavailableError(f"{file}, under data_dir, is not a readable Parquet file: {error}") from None
