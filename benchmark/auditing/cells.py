"""Run an audit's methods as ordinary cells, and gather the model, its rows and what the methods propose."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from jaxtyping import Int

from benchmark.auditing.audited import Audited, Probabilities
from benchmark.errors import UserError, require
from benchmark.kinds.concepts.coherence import Embeddings, Sets, upper_group
from benchmark.kinds.concepts.scorer import sentence_embeddings
from benchmark.methods.concepts.base import ConceptMethod
from benchmark.models.words import words_of
from benchmark.progress import collecting_warnings, say
from benchmark.results.record import SUBJECTS, Result
from benchmark.runner import Cell, Job, _on_device
from benchmark.runtime.device import release_memory
from benchmark.storage.files import digest, require_writable
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.classification.subject import ClassifierSubject
from benchmark.tasks.classification.task import ClassificationTask
from benchmark.tasks.datasets.corpus import NO_LABEL
from benchmark.tasks.datasets.custom import CustomTexts

KINDS = ("concepts", "token_scores")
TOKENS_TO_SPARE = 8  # at the end of a text that fills the model, so that an inserted cue is still read


@dataclass
class Leads:
    """What the cells have found."""

    results: list[Result] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """A sentence for each method that could not run."""
    concepts: list[Sets] = field(default_factory=list)
    """For each concept method, the training rows and then the test rows that show each concept."""
    training_logits: torch.Tensor | None = None

    @property
    def explained(self) -> Iterator[pd.DataFrame]:
        """For each token method, its texts with their `prediction`, `words` and `word_scores`."""
        for result in self.results:
            if result.kind == "token_scores":
                yield result.distinct_examples.dropna(subset="word_scores")


class AuditJob(Job):
    """A job that loads and checks a classifier as a cell does, and then lends it to an audit."""

    task: ClassificationTask
    subject: ClassifierSubject
    stored: Path
    """The folder in which the classifier is kept with the results."""

    def check(self, cells: Sequence[Cell]) -> None:
        """Refuse a model, data or methods that cannot be audited, before any long work."""
        require(
            type(self.task) is ClassificationTask and self.task.has_classes,
            "An audit needs a model that chooses among classes. For the sources of an answer, see benchmark.cite.",
        )
        for method in (cell.config["method"] for cell in cells):
            require(
                method["kind"] in KINDS and not (method["kind"] == "token_scores" and method.get("training")),
                f"An audit takes methods of concepts or token scores that explain your model, so not {method['name']}.",
            )
        self.recipe  # noqa: B018  (it reads the data)
        self.task.check()
        self._check_memory()
        require_writable(self.output_dir, "output_dir")
        self.encoder.require_weights("evaluator.sentence_encoder")

    @property
    def encoder(self) -> Checkpoint:
        """The model whose embeddings stand for meaning."""
        name = self.config["evaluator"]["sentence_encoder"]
        return Checkpoint.find(name, None, self.runtime.cache, "evaluator.sentence_encoder")

    def run_cells(self, cells: Sequence[Cell]) -> Leads:
        """Run the cells. One that cannot apply, or that is refused, is noted and left out."""
        leads = Leads()
        for number, cell in enumerate(cells, 1):
            name = cell.config["method"]["name"]
            say(f"[{number}/{len(cells) + 1}] {name}", "bold")
            try:
                job = Job(cell)
                require(job.kind.by_text or self.task.corpus.expected_rows("train"), "There are no training rows.")
                with collecting_warnings([], muted=True):  # they are about the method's scores, and stand on its page
                    leads.results.append(job.run())
                    if not job.kind.by_text:
                        _add_concepts(leads, job)
            except UserError as error:
                leads.missing.append(f"The method {name} did not run. {error}")
            release_memory()
        return leads

    @contextmanager
    def audited(self, leads: Leads) -> Iterator[Audited]:
        """Yield the classifier with its training rows, and then its test rows."""
        try:
            with _on_device(self.runtime):
                self.subject = subject = self.task.subject()
                self.stored = subject.store(self.output_dir / SUBJECTS)
                train, test = subject.tables["train"], subject.tables["test"]
                if leads.training_logits is None:
                    of_train = self.predict(train["text"].tolist(), "Predicting the training rows")
                else:
                    of_train = _probabilities(leads.training_logits)
                probabilities = np.concatenate([of_train, _probabilities(subject.logits)])
                parts = [train.assign(is_held_out=self.is_one_table), test.assign(is_held_out=True)]
                rows = pd.concat(parts, ignore_index=True).assign(prediction=probabilities.argmax(axis=1))
                rows["label"] = rows["label"].fillna(NO_LABEL).astype(int)
                yield Audited(subject.class_names, rows, probabilities, self.predict, partial(places, subject))
        finally:
            self.attempt.cache.discard_attempt()

    @property
    def is_one_table(self) -> bool:
        """Whether the split is ours and means nothing, since the model came trained and its data came as one table."""
        corpus = self.task.corpus
        return self.task.settings.tuning == "none" and isinstance(corpus, CustomTexts) and corpus.holds_out_test_rows

    def place_of(self, example_id: str) -> str:
        """Return a row's line in the user's file, or else its id."""
        return self.task.corpus.place_of(example_id) if isinstance(self.task.corpus, CustomTexts) else example_id

    def predict(self, texts: Sequence[str], title: str) -> Probabilities:
        """Return the model's probabilities for any texts. Equal ones run once."""
        if not texts:
            return np.zeros((0, len(self.subject.class_names)))
        distinct, of_text = np.unique(np.array(texts, dtype=object), return_inverse=True)

        def compute() -> Probabilities:
            return _probabilities(self.subject.engine.inputs(distinct.tolist()).titled(title).logits())

        return self._cached([self.subject.fingerprint, digest(distinct.tolist())], compute)[of_text]

    def embed(self, texts: Sequence[str]) -> Embeddings:
        """Return the unit sentence embedding of each text."""
        compute = partial(sentence_embeddings, list(texts), self.encoder, self.runtime)
        return self._cached([self.encoder.fingerprint, digest(texts)], compute)

    def _cached(self, key: Any, compute: Callable[[], np.ndarray]) -> np.ndarray:
        def build(folder: Path) -> None:
            np.save(folder / "values.npy", compute())

        return np.load(self.runtime.cache.get("audit", key, build).path / "values.npy").astype(np.float64)


def places(subject: ClassifierSubject, texts: Sequence[str]) -> list[Int[np.ndarray, "place"]]:
    """Return, for each text, the ends of those words after which the model would still read an inserted cue."""
    if not texts:
        return []
    tokenized = subject.classifier.tokenize(texts, with_spans=True)
    found = []
    for text, spans, content in zip(texts, tokenized.spans, tokenized.content, strict=True):
        ends = words_of(text, spans, content.numpy()).spans[:, 1] if content.any() else np.array([len(text)])
        is_cut = ends[-1] < len(text.rstrip())
        found.append(ends[: max(1, len(ends) - TOKENS_TO_SPARE)] if is_cut else ends)
    return found


@torch.no_grad()
def _add_concepts(leads: Leads, job: Job) -> None:
    """Add the rows that show each concept of a finished cell, from its cached activations."""
    subject: Any = job.task.subject()
    method = ConceptMethod.load(leads.results[-1].method_path, job.runtime.device)
    parts = [method.explain(split.hidden, split.predicted) for split in (subject.train, subject.test)]
    codes = torch.cat([part.codes for part in parts]).cpu().numpy()
    strongest = torch.cat([part.strengths for part in parts]).argmax(dim=0).tolist()
    groups = [upper_group(column) for column in codes.T]
    shown = [(upper == upper[row]) & upper.any() for upper, row in zip(groups, strongest, strict=True)]
    leads.concepts.append(np.stack(shown, axis=1))
    leads.training_logits = subject.training_logits


def _probabilities(logits: torch.Tensor) -> Probabilities:
    return logits.double().softmax(dim=1).cpu().numpy()
