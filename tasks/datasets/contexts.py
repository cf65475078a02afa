"""Datasets of questions about contexts: a user's file, and XQuAD.

What is explained is which of a context's sources made a language model give its response. A *document* is a group of
rows that are not independent, such as the questions on one article. Intervals resample documents, and none is split
between training and test rows.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any

from benchmark.errors import InapplicableError, UnavailableError, UserError, describe, require, require_positive
from benchmark.models.sentences import SplitText
from benchmark.progress import warn
from benchmark.runtime.device import Runtime
from benchmark.storage import hub
from benchmark.storage.files import digest, read_json
from benchmark.tasks.datasets.corpus import CHARACTERS_PER_TOKEN, SPLITS, Corpus, SampleSettings
from benchmark.tasks.datasets.questions import Question, QuestionColumns, read_questions
from benchmark.tasks.files import published
from benchmark.tasks.files.reader import existing_file

if TYPE_CHECKING:
    import pandas as pd

VERSION = 1
XQUAD = "google/xquad"
PARAGRAPHS_PER_ARTICLE = 5  # in XQuAD, whose copy on the hub has its order but not its titles


@dataclass
class ContextSettings(QuestionColumns, SampleSettings):
    """The `dataset.*` settings of questions about contexts."""

    path: str | None = None
    """Your file. All its rows are test rows, unless there is a `test_path` or a `train_share`."""
    test_path: str | None = None
    """A file of test rows. Those of `path` are then for a method that learns, such as AT2."""
    train_share: float = 0.0
    """The share of one file's documents that is set aside for such a method."""
    max_new_tokens: int = 128
    """The longest response that the model writes. Those that it cuts off are counted."""


class Contexts(Corpus):
    """A user's file of contexts and questions."""

    origin = "dataset.path"
    has_contexts = True
    class_names = ["response"]  # noqa: RUF012  (the model has one output: a statement's log-probability)
    settings_class = ContextSettings

    def __init__(self, name: str, runtime: Runtime, **settings: Any) -> None:
        self.name = name
        self.runtime = runtime
        self.settings = given = self.settings_class(**settings)
        given.check()
        require_positive("dataset", max_new_tokens=given.max_new_tokens)
        require(0 <= given.train_share < 1, f"dataset.train_share must be from 0 to below 1, not {given.train_share}.")
        require(not given.shortcut, "dataset.shortcut is for classes. For contexts, use method.extras=[planted].")
        require(given.evaluate_on == "test", "This dataset has no validation rows. Set dataset.evaluate_on=test.")

    @property
    def is_paired(self) -> bool:
        return True

    @property
    def longest(self) -> int:  # type: ignore[override]
        def tokens(row: Question) -> int:
            written = len(row.context.text + row.question + (row.response or "")) // CHARACTERS_PER_TOKEN
            return written + (0 if row.response else self.settings.max_new_tokens)

        return max(map(tokens, self.questions["test"]))

    def recipe(self, split: str) -> dict[str, Any]:
        return self._recipes[split]

    def require_labels(self, purpose: str) -> None:
        raise InapplicableError(f"{purpose} takes rows with classes, and this dataset has contexts. Use it untuned.")

    def expected_rows(self, split: str) -> int:
        return len(self.questions[split])

    def load(self, split: str) -> pd.DataFrame:
        """Return no rows: a model is not tuned on these, and its subject takes `questions`."""
        import pandas as pd

        return pd.DataFrame(columns=["example_id", "text", "label"])

    def read(self) -> dict[str, list[Question]]:
        """Return all rows of the `test` file, and those of any `train` file."""
        settings = self.settings
        require(settings.path or settings.test_path, "Name your file of contexts and questions: dataset.path=<file>.")
        keys = {"test": "test_path", "train": "path"} if settings.test_path else {"test": "path"}
        return {
            split: read_questions(existing_file(name, f"dataset.{key}"), settings, split)
            for split, key in keys.items()
            if (name := getattr(settings, key))
        }

    @cached_property
    def usable(self) -> tuple[dict[str, list[Question]], dict[str, int]]:
        """The rows of each split that can be explained, and the number of other test rows by their cause."""
        import numpy as np

        read = self.read()
        test, left_out = without_faults(read["test"], _faults(read["test"]), "rows")
        if "train" in read:
            train, _ = without_faults(read["train"], _faults(read["train"]), "training rows")
        else:
            documents = np.random.default_rng(self.settings.seed).permutation(sorted({row.document for row in test}))
            held_out = set(documents[: min(round(self.settings.train_share * len(documents)), len(documents) - 1)])
            train = [row for row in test if row.document in held_out]
            test = [row for row in test if row.document not in held_out]
        seen = {key for row in test for key in (row.document, row.context.text)}
        apart = [row for row in train if seen.isdisjoint([row.document, row.context.text])]
        if len(apart) < len(train):
            warn(
                f"{len(train) - len(apart):,} of the {len(train):,} training rows are left out, as a test row has "
                "their document or their context. If different documents have the same name, rename them."
            )
        return {"train": apart, "test": test}, left_out

    @cached_property
    def questions(self) -> dict[str, list[Question]]:
        """The sampled rows of each split, in the file's order."""
        settings = self.settings
        test_size = min(filter(None, [settings.test_size, settings.explain_size]), default=None)
        sizes = {"train": settings.train_size, "test": test_size}
        return {split: _sample(self.usable[0][split], sizes[split], settings.seed) for split in SPLITS}

    @cached_property
    def _recipes(self) -> dict[str, dict[str, Any]]:
        shared = {"version": VERSION, "language": self.settings.language, "tokens": self.settings.max_new_tokens}
        return {split: shared | {"rows": digest([row.record() for row in self.questions[split]])} for split in SPLITS}


@dataclass
class XquadSettings(ContextSettings):
    """The `dataset.*` settings of XQuAD."""

    distractors: int = 2
    """How many other paragraphs of the same article stand round the question's own, in a seeded order: 0 to 4."""
    revision: str | None = None
    """A commit, branch or tag on the hub. None keeps the commit that was downloaded."""


class Xquad(Contexts):
    """XQuAD (Artetxe et al., 2020), in the `language`. A document is an article, and the evidence holds the answer.

    It is read from the publisher's `xquad.<language>.json` in `<data_dir>/xquad`, or else from the hub.
    """

    settings: XquadSettings
    settings_class = XquadSettings

    def __init__(self, name: str, runtime: Runtime, **settings: Any) -> None:
        super().__init__(name, runtime, **settings)
        given = self.settings
        require(not (given.path or given.test_path), "For a file of your own, use +dataset=custom_context.")
        require(0 <= given.distractors < PARAGRAPHS_PER_ARTICLE, "dataset.distractors must be from 0 to 4.")
        self.file = runtime.data_dir / name / f"xquad.{given.language}.json" if runtime.data_dir else None
        self.origin = "data_dir" if self.file and self.file.is_file() else f"hub: {XQUAD}"

    def read(self) -> dict[str, list[Question]]:
        import numpy as np

        settings = self.settings
        records = list(self._from_file() if self.origin == "data_dir" else self._from_hub())
        paragraphs = list(dict.fromkeys(paragraph for paragraph, *_ in records))
        rows = []
        for row, (paragraph, question, answer, start) in enumerate(records):
            generator = np.random.default_rng([settings.seed, row])
            article = paragraphs.index(paragraph) // PARAGRAPHS_PER_ARTICLE
            others = paragraphs[article * PARAGRAPHS_PER_ARTICLE :][:PARAGRAPHS_PER_ARTICLE]
            others.remove(paragraph)
            chosen = [others[at] for at in generator.permutation(len(others))[: settings.distractors]]
            place = generator.integers(len(chosen) + 1)
            start += sum(len(own) + 2 for own in chosen[:place])
            text = "\n\n".join([*chosen[:place], paragraph, *chosen[place:]])
            context = SplitText.of_sentences(text, settings.language)
            evidence = [int(first < start + len(answer) and last > start) for first, last in context.spans]
            rows.append(Question(f"test-{row}", f"article-{article}", context, question, None, [answer], evidence))
        return {"test": rows}

    def _from_file(self) -> Iterator[tuple[str, str, str, int]]:
        """Yield each question's paragraph, its text, its answer, and where that starts."""
        assert self.file
        try:
            for paragraph in chain.from_iterable(article["paragraphs"] for article in read_json(self.file)["data"]):
                for asked in paragraph["qas"]:
                    answer = asked["answers"][0]
                    yield paragraph["context"], asked["question"], answer["text"], answer["answer_start"]
        except (ValueError, LookupError, TypeError) as error:
            raise UserError(f"{self.file} is not XQuAD as it is published ({describe(error)}).") from None

    def _from_hub(self) -> Iterator[tuple[str, str, str, int]]:
        import pyarrow.parquet as pq

        config = f"xquad.{self.settings.language}"
        try:
            commit = published.commit_of(XQUAD, self.settings.revision)
            file = published.split_file(self.runtime.cache, XQUAD, config, commit, "validation")
        except hub.HubError as error:
            raise UnavailableError(
                f"Cannot get the dataset {self.name}: {error} To use a file, set data_dir (or GLASSBENCH_DATA) to a "
                f"folder that holds {self.name}/{config}.json."
            ) from None
        for row in pq.ParquetFile(file).read().to_pylist():
            yield row["context"], row["question"], row["answers"]["text"][0], row["answers"]["answer_start"][0]


def without_faults(rows: list[Any], faults: list[str | None], what: str) -> tuple[list[Any], dict[str, int]]:
    """Return the rows that have no fault, and how many have each. Warn of those, and raise if no row is left.

    A row has a `name`, and messages call the rows `what`.
    """
    counts = Counter(filter(None, faults))
    why = "; ".join(f"{count:,} {fault} (first: {rows[faults.index(fault)].name})" for fault, count in counts.items())
    if len(rows) == 1:
        require(not faults[0], f"Cannot explain a row {faults[0]}.")
    require(None in faults, f"None of the {len(rows):,} {what} can be explained: {why or 'there are none'}.")
    if counts:
        warn(f"{counts.total():,} of the {len(rows):,} {what} are left out: {why}.")
    return [row for row, fault in zip(rows, faults, strict=True) if not fault], dict(counts)


def _faults(rows: list[Question]) -> list[str | None]:
    """Return why each row cannot be explained by any model, or None."""
    faults: list[str | None] = []
    seen = set()
    for row in rows:
        sources = sum(bool(source.strip()) for source in row.context.parts)
        key = (*row.context.parts, row.question, row.response)
        found = {
            "with no context or no question": not sources or not row.question,
            "with a single source": sources == 1,
            "with an empty response": row.response is not None and not row.response.strip(),
            "that repeat another": key in seen,
        }
        faults.append(next((fault for fault, applies in found.items() if applies), None))
        seen.add(key)
    return faults


def _sample(rows: list[Question], size: int | None, seed: int) -> list[Question]:
    """Return `size` rows, which the documents give in turns. A larger sample holds every smaller one."""
    import numpy as np

    by_document: dict[str, list[int]] = {}
    generator = np.random.default_rng(seed)
    for at in generator.permutation(len(rows)).tolist():
        by_document.setdefault(rows[at].document, []).append(at)
    turns = [at for at in chain.from_iterable(zip_longest(*by_document.values())) if at is not None]
    return [rows[at] for at in sorted(turns[:size])]
