"""The classifier under study, kept whole, with its predictions and the test rows that are to be explained."""

import copy
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from benchmark.core.activations import Indices, Logits
from benchmark.core.batching import Rows
from benchmark.core.cost import Cost
from benchmark.core.errors import require
from benchmark.core.files import digest, read_json, write_json
from benchmark.core.progress import warn
from benchmark.core.runtime import release_memory
from benchmark.tasks.classification.base import TextClassifier
from benchmark.tasks.classification.corpus import SPLITS, stratified_order
from benchmark.tasks.classification.perturbation import Engine, Inputs
from benchmark.tasks.classification.shortcuts import Planted
from benchmark.tasks.classification.task import ClassificationTask
from benchmark.tasks.classification.tuned import TunedClassifier, examples_digest, named_examples


class WholeSubject:
    """The classifier is loaded on first use. `logits` and `predicted` are on the CPU, and cover all test rows."""

    def __init__(self, task: ClassificationTask, recipe: dict[str, Any], tokenizer: Any) -> None:
        self.task, self.recipe, self.class_names = task, recipe, task.corpus.class_names
        self.tokenizer = tokenizer
        self.tables = {split: task.corpus.load(split) for split in SPLITS}
        if isinstance(task.corpus, Planted):
            task.corpus.require_single_tokens(self.tokenizer)
        self.labels = self.tables["test"]["label"].to_numpy(dtype=np.int64, copy=True)
        self._tuned = TunedClassifier(task, self.tables["train"])
        release_memory()
        self.history = self._tuned.history
        self.fit_fingerprint = digest([self._tuned.fingerprint, recipe["data"]["train"]])
        """What a method's fit can depend on. Other test rows, or more explained ones, cost no second fit."""
        self.twin: WholeSubject | None = None
        """For a classifier that a method has trained: the conventional model under the same recipe."""

        predictions = self._study(self._tuned.load, self._tuned.fingerprint)
        self.cost = Cost.total({"tuning": self._tuned.entry.cost, "predictions": predictions})
        self.explained = self._rows_to_explain()
        self.protocol = {"examples": examples_digest(self.examples), "explained": digest(self.explained.tolist())}

    @cached_property
    def classifier(self) -> TextClassifier:
        return self._load()

    @property
    def engine(self) -> Engine:
        return Engine(self.classifier, self.task.runtime.batch_tokens)

    def inputs(self) -> tuple[Inputs, Indices]:
        """Return the rows to explain, and for each the class predicted on the intact text."""
        rows = self.examples.iloc[self.explained]
        inputs = self.engine.inputs(rows["text"].tolist(), rows["example_id"].tolist())
        return inputs.titled("Explaining"), self.predicted[self.explained]

    def with_classifier(self, load: Callable[[], TextClassifier], fingerprint: str) -> "WholeSubject":
        """Return the same data and rows with another classifier, which `fingerprint` tells from all others."""
        self.release()
        other = copy.copy(self)
        other.cost = other._study(load, fingerprint)
        other.provenance["own_subject"] = fingerprint
        return other

    def release(self) -> None:
        """Free the device. The classifier is loaded again if it is needed."""
        if self.__dict__.pop("classifier", None) is not None:
            release_memory()

    def store(self, directory: Path) -> Path:
        return self._tuned.store(directory)

    def _study(self, load: Callable[[], TextClassifier], fingerprint: str) -> Cost:
        table, cache = self.tables["test"], self.task.runtime.cache
        self._load = load

        def predict(folder: Path) -> None:
            inputs = self.engine.inputs(table["text"].tolist(), table["example_id"].tolist())
            save_file({"logits": inputs.titled("Predicting").logits()}, folder / "logits.safetensors")
            write_json(folder / "shortened.json", inputs.texts.shortened)

        key = [self.recipe["explaining"]["version"], fingerprint, self.recipe["data"]["test"]]
        entry = cache.get("predictions", key, predict)
        self.logits: Logits = load_file(entry.path / "logits.safetensors")["logits"]
        self.predicted: Indices = self.logits.argmax(dim=1)
        if len(table) > len(self.class_names) and len(torch.unique(self.predicted)) == 1:
            warn("the classifier gives every test text the same class, so its explanations will say little.")
        self.examples = named_examples(table, self.predicted, self.class_names)
        self.fingerprint = digest([self.recipe, fingerprint, entry.digests])
        shortened = {"test": read_json(entry.path / "shortened.json")}
        self.provenance = self._tuned.provenance(self.tables) | {"rows_shortened": shortened}
        return entry.cost

    def _rows_to_explain(self) -> Rows:
        rows, table = np.arange(len(self.labels)), self.tables["test"]
        if isinstance(self.task.corpus, Planted):  # those on which the shortcut has overruled the text
            rows = rows[(self.labels != table["natural_label"].to_numpy()) & (self.labels == self.predicted.numpy())]
            require(len(rows), "The classifier never follows the planted words. Train it longer, or on more rows.")
        sample = self.task.corpus.sample
        if not self.task.corpus.is_shuffled:  # a user's file may be sorted by class
            return np.sort(stratified_order(self.labels, sample.seed)[: sample.explain_size])
        return rows[: sample.explain_size]
