"""The classifier under study with its data. Its model, predictions and activations load when they are asked for."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from safetensors.torch import load_file, save_file

from benchmark.cost import Cost
from benchmark.errors import InapplicableError, require
from benchmark.models import checking
from benchmark.models.activations import Activations, Indices, Logits
from benchmark.models.checking import Check
from benchmark.models.classifier import TextClassifier
from benchmark.models.needs import require_offered
from benchmark.models.removal import Engine, Inputs
from benchmark.progress import warn
from benchmark.runtime.batching import Rows
from benchmark.runtime.device import release_memory
from benchmark.runtime.onednn import prefers_onednn
from benchmark.storage.cache import Entry
from benchmark.storage.files import digest, read_json, write_json
from benchmark.tasks.classification import cautions
from benchmark.tasks.classification.cases import Case, text_cases
from benchmark.tasks.classification.classifier import CONFIG, WEIGHTS
from benchmark.tasks.classification.layer import Layer
from benchmark.tasks.classification.task import ClassificationTask
from benchmark.tasks.datasets import copies
from benchmark.tasks.datasets.corpus import NO_LABEL, SPLITS, stratified_order
from benchmark.tasks.datasets.next_token import answerable
from benchmark.tasks.datasets.shortcuts import Planted

Load = Callable[[], TextClassifier]
TEXTS_FOR_LABEL_PROBABILITY = 50


class ClassifierSubject:
    """Making one tunes the classifier, checks it and predicts the test rows, as far as the cache lacks these.

    It holds one row for each distinct test text. `logits` and `predicted` are on the CPU, and cover all of these.
    """

    def __init__(self, task: ClassificationTask) -> None:
        self.task, self.recipe, self.class_names = task, task.recipe(), task.class_names
        self.tables = {"train": self._training_table(), "test": self._test_table()}
        if isinstance(task.corpus, Planted) and task.by_text:
            task.corpus.require_single_tokens(task.tokenizer)
        self.labels = self.tables["test"]["label"].to_numpy(dtype=np.int64, copy=True)
        self._tuned = task.tuned(self.tables["train"])
        release_memory()
        self.history = read_json(self._tuned.path / "history.json")
        self._weights = digest(task.tuned_key(self._tuned))
        self.twin: ClassifierSubject | None = None
        """For a classifier that a method has trained: the conventional model under the same recipe."""

        # From the stored weights even right after tuning, so that a first run and a later one compute alike.
        cost = self._study(partial(task.load, self._tuned.path, self._texts), self._weights)
        self.cost = Cost.total({"tuning": self._tuned.cost, "predictions" if task.by_text else "activations": cost})
        unscored = {key: part for key, part in self.recipe.items() if key != "answers"}
        self.fit_fingerprint = (
            digest([self._weights, self.recipe["data"]["train"]]) if task.by_text else self._with_activations(unscored)
        )
        """What a method's fit can depend on. Other answers cost no second fit, nor other test rows a token method."""
        rows = {"explained": digest(self.explained.tolist())} if task.by_text else {"tail": task.settings.tail}
        require_offered(task.needs, self.lacking)
        self.protocol = {"examples": examples_digest(self.examples), **rows}

    @property
    def tokenizer(self) -> Any:
        return self.task.tokenizer

    @property
    def lacking(self) -> dict[str, str]:
        """Why each need that is not offered is not."""
        data = {} if "evidence" in self.tables["test"] else {"rationales": "the dataset has no rationales"}
        return self.task.lacking | self.check.lacking | data

    def why_not(self, need: str) -> str | None:
        """Return why a metric's need is not offered, or None if it is. One that the method lacks is checked now."""
        if need in self.lacking or need in ("removal", "rationales", *self.task.model_needs):
            return self.lacking.get(need)
        try:
            self.classifier.require([need], self.task.layer if need == "activations" else None)
        except InapplicableError:
            return "; ".join(self.classifier.check.lacking.values())
        return None

    @cached_property
    def classifier(self) -> TextClassifier:
        classifier = self._load()
        if "check" in vars(self):
            classifier.adopt(copy.deepcopy(self.check))
        return classifier

    @cached_property
    def check(self) -> Check:
        """The classifier against its reference on the test texts, in all that the method needs."""

        def build(folder: Path) -> None:
            self.classifier.check_on(self._texts)
            self.classifier.require(task.model_needs, layer)
            write_json(folder / "check.json", asdict(self.classifier.check))

        task, device = self.task, self.task.runtime.device
        layer = task.layer if "activations" in task.model_needs else None
        machine: list[Any] = [
            device.type,
            prefers_onednn(device),
            torch.__version__,
            transformers.__version__,
        ]
        machine += task.runtime.block_cards or []
        key = [checking.VERSION, self._identity, self.recipe["data"]["test"], task.model_needs, layer, machine]
        return Check(**read_json(task.runtime.cache.get("check", key, build).path / "check.json"))

    @property
    def engine(self) -> Engine:
        return Engine(self.classifier, self.task.runtime.batch_tokens)

    @cached_property
    def explained(self) -> Rows:
        """The test rows that are explained text by text."""
        rows, table, corpus = np.arange(len(self.labels)), self.tables["test"], self.task.corpus
        if isinstance(corpus, Planted):  # those on which the shortcut has overruled the text
            rows = rows[(self.labels != table["natural_label"].to_numpy()) & (self.labels == self.predicted.numpy())]
            require(len(rows), "The classifier never follows the planted words. Train it longer, or on more rows.")
        if not corpus.is_shuffled:  # a user's file may be sorted by class
            return np.sort(stratified_order(self.labels, corpus.sample.seed)[: corpus.sample.explain_size])
        return rows[: corpus.sample.explain_size]

    @cached_property
    def layer(self) -> Layer:
        require(self._identity == self._weights, "Activations are read from the shared classifier alone.")
        if self.task.by_text:  # its check has not covered them
            return ClassifierSubject(self.task.serving(None)).layer
        return Layer(self, self._tuned)

    @property
    def train(self) -> Activations:
        return self.layer.train

    @property
    def test(self) -> Activations:
        return self.layer.test

    def inputs(self) -> tuple[Inputs, Indices]:
        """Return the rows to explain, and for each its class: the one predicted on the intact text, or its target."""
        rows = self.examples.iloc[self.explained]
        inputs = self._inputs(rows)
        return inputs.titled("Explaining"), inputs.explained_classes(self.logits[self.explained])

    def cases(self) -> list[Case]:
        return text_cases(self.inputs()[0], self.logits[self.explained])

    def cautions(self) -> Iterator[str]:
        """Yield a sentence for each weakness that the classifier's predictions show."""
        if not self.task.has_classes:
            return
        yield from cautions.of_predictions(self.examples, self.class_names)
        if self.task.prompt and self._identity == self._weights:
            yield from cautions.of_prompt(self.examples, self.provenance.get("label_probability"))

    def with_copies(self, scored: pd.DataFrame) -> pd.DataFrame:
        """Return a table of `examples` and further columns with a row for every test row, copies included."""
        return copies.spread(scored, with_named_labels(self._test_rows, self.class_names))

    def with_classifier(self, load: Load, fingerprint: str) -> "ClassifierSubject":
        """Return the same data and rows with another classifier, which `fingerprint` tells from all others."""
        self.release()
        other = copy.copy(self)
        for name in ("check", "layer"):
            vars(other).pop(name, None)
        other.cost = other._study(load, fingerprint)
        other.provenance["own_subject"] = fingerprint
        return other

    def release(self) -> None:
        """Free the device. The classifier is loaded again if it is needed."""
        if vars(self).pop("classifier", None) is not None:
            release_memory()

    def store(self, directory: Path) -> Path:
        return store_classifier(self.task, self._tuned, directory)

    @property
    def _texts(self) -> list[str]:
        return self.tables["test"]["text"].tolist()

    def _training_table(self) -> pd.DataFrame:
        task, train = self.task, self.task.corpus.load("train")
        learns = task.settings.tuning != "none" or task.method is None or task.method.get("training")
        require(
            len(train) or not (learns and train.attrs.get("shared")),
            "Every training text is also a test text, so none is left to learn from. Give other test texts, or give "
            "one file alone, as dataset.path with no dataset.test_path, and it is split.",
        )
        return train

    def _test_table(self) -> pd.DataFrame:
        """Return the distinct test texts, and keep all rows for `with_copies`."""
        task, rows = self.task, self.task.corpus.load("test")
        if task.is_scored and not task.corpus.is_next_token:
            rows = rows.assign(label=NO_LABEL)
        self._test_rows = copies.keyed(rows, lambda text: task.tokenizer.tokenize(text))
        test = copies.distinct(self._test_rows).reset_index(drop=True)
        test.attrs = rows.attrs | {"copies": rows.attrs.get("copies", 0) + len(rows) - len(test)}
        return answerable(test, task.template) if task.corpus.is_next_token else test

    def _study(self, load: Load, identity: str) -> Cost:
        """Check a classifier and predict with it: for concepts while reading activations, else in a pass of its own."""
        self._load, self._identity, task = load, identity, self.task
        for note in (
            *self.check.notes,
            *(f"{name} is off, as {why}." for name, why in self.check.switched_off.items()),
        ):
            warn(note)
        self.provenance: dict[str, Any] = task.provenance(self.tables)
        self.provenance |= {"subject": self._weights, "check": asdict(self.check)}
        for name in ("copies", "shared"):
            self.provenance[f"rows_{name}"] = {split: self.tables[split].attrs.get(name, 0) for split in SPLITS}
        if task.prompt and task.has_classes and identity == self._weights and not task.settings.tunes_head:
            self.provenance["label_probability"] = self._label_probability()
        cost = self._predict() if task.by_text else self._predict_by_reading()
        self.predicted: Indices = self.logits.argmax(dim=1)
        predictions = [self.class_names[index] for index in self.predicted.tolist()]
        self.examples = with_named_labels(self.tables["test"], self.class_names).assign(prediction=predictions)
        return cost

    def _inputs(self, rows: pd.DataFrame) -> Inputs:
        columns = ["text", "target", "foil"] if self.task.corpus.is_next_token else "text"
        return self.engine.inputs(rows[columns].to_numpy().tolist(), rows["example_id"].tolist())

    def _label_probability(self) -> float:
        """Return the mean probability that the label words hold together, on some of the test texts."""

        def build(folder: Path) -> None:
            rows = stratified_order(self.labels, 0)[:TEXTS_FOR_LABEL_PROBABILITY]
            classifier: Any = self.classifier
            held = classifier.label_probability([self._texts[row] for row in rows], self.task.runtime.batch_tokens)
            write_json(folder / "probability.json", float(held.mean()))

        entry = self.task.runtime.cache.get("label_words", [self._identity, self.recipe["data"]["test"]], build)
        return float(read_json(entry.path / "probability.json"))

    def _predict(self) -> Cost:
        def build(folder: Path) -> None:
            inputs = self._inputs(self.tables["test"])
            save_file({"logits": inputs.titled("Predicting").logits()}, folder / "logits.safetensors")
            write_json(folder / "shortened.json", inputs.texts.shortened)

        key = [self.recipe["explaining"]["version"], self._identity, self.recipe["data"]["test"]]
        entry = self.task.runtime.cache.get("predictions", key, build)
        self.logits: Logits = load_file(entry.path / "logits.safetensors")["logits"]
        self.fingerprint = digest([self.recipe, self._identity, entry.digests])
        self.provenance["rows_shortened"] = {"test": read_json(entry.path / "shortened.json")}
        return entry.cost

    def _with_activations(self, recipe: dict[str, Any]) -> str:
        return digest([recipe, [entry.digests for entry in self.layer.entries.values()]])

    def _predict_by_reading(self) -> Cost:
        entries, stored = self.layer.entries, self.layer.stored
        self.logits = stored["test"].logits
        self.fingerprint = self._with_activations(self.recipe)
        self.provenance |= {key: stored["test"].facts[key] for key in ("padding_token", "label_tokens")} | {
            "layer": self.task.layer,
            "mean_hidden_norm": float(self.train.hidden.norm(dim=1).mean()),
            "rows_shortened": {split: stored[split].facts["shortened"] for split in SPLITS},
        }
        return Cost.total({name: entry.cost for name, entry in entries.items()})


def store_classifier(task: ClassificationTask, tuned: Entry, directory: Path) -> Path:
    """Copy a tuned classifier out of the cache, whose config may name a place that the base model has left."""
    folder, config = directory / digest(task.tuned_key(tuned)), {"format": 1, **asdict(task.blueprint)}
    return task.runtime.cache.gather({WEIGHTS: (tuned, WEIGHTS)}, folder, {CONFIG: config})


def with_named_labels(table: pd.DataFrame, class_names: list[str]) -> pd.DataFrame:
    return table.assign(label=[None if label == NO_LABEL else class_names[label] for label in table["label"]])


def examples_digest(examples: pd.DataFrame) -> str:
    return digest([examples[column].tolist() for column in ("text", "label")])
