"""The classifier under study, with its data and predictions. Its model and its activations load on demand."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from safetensors.torch import load_file, save_file

from benchmark.cost import Cost
from benchmark.errors import InapplicableError, require
from benchmark.models.activations import Activations, Indices, Logits
from benchmark.models.classifier import Classifier
from benchmark.models.classifier_config import CONFIG, WEIGHTS
from benchmark.models.needs import require_offered
from benchmark.models.removal import Engine, Inputs
from benchmark.runtime.batching import Rows
from benchmark.runtime.device import release_memory
from benchmark.storage.files import digest, read_json, write_json
from benchmark.tasks.base import Classified
from benchmark.tasks.classification import cautions
from benchmark.tasks.classification.cases import Case, text_cases
from benchmark.tasks.classification.loader import ClassifierLoader, Layer
from benchmark.tasks.classification.spec import EXPLAINING_VERSION, ClassifierSpec
from benchmark.tasks.datasets import copies
from benchmark.tasks.datasets.corpus import NO_LABEL, SPLITS, stratified_order
from benchmark.tasks.datasets.next_token import answerable
from benchmark.tasks.datasets.shortcuts import Planted

TEXTS_FOR_LABEL_PROBABILITY = 50


class ClassifierSubject(Classified):
    """A classifier with its data. Making one tunes it, checks it and predicts the test rows, unless those are cached.

    A method takes texts from `inputs` or `cases`, and activations from `train` and `test`.
    """

    tables: dict[str, pd.DataFrame]
    """The `train` and `test` rows, with one row for each distinct text. Their labels are class ids."""
    labels: np.ndarray
    """The class id of each test row."""
    logits: Logits
    """Those of each test row, on the CPU."""
    predicted: Indices
    """The class id that is predicted for each test row, on the CPU."""
    twin: "ClassifierSubject | None" = None
    """For a classifier that a method has trained: the conventional model under the same recipe."""

    def __init__(self, task: ClassifierSpec) -> None:
        self.task = task
        self.recipe = task.recipe()
        self.class_names = task.class_names
        self._load_tables()
        if isinstance(task.corpus, Planted) and task.by_text:
            task.corpus.require_single_tokens(task.tokenizer)

        self._tuned = task.tuned(self.tables["train"])
        self._tuned_fingerprint = digest(task.tuned_key(self._tuned))
        release_memory()
        self.history = read_json(self._tuned.path / "history.json")

        # From the stored weights even right after tuning, so that a first run and a later one compute alike.
        texts = self.tables["test"]["text"].tolist()
        load = partial(task.load, self._tuned.path, texts)
        self._loader = ClassifierLoader(task, load, self._tuned_fingerprint, texts, task.model_needs)
        cost = self._check_and_predict()
        self.cost = Cost.total({"tuning": self._tuned.cost, "predictions" if task.by_text else "activations": cost})

        self.protocol = {"examples": digest([self.examples[column].tolist() for column in ("text", "label")])}
        if task.by_text:
            self.protocol["explained"] = digest(self.explained.tolist())
        else:
            self.protocol["tail"] = task.settings.tail
        require_offered(task.needs, self._lacking)

    @property
    def classifier(self) -> Classifier:
        """The whole model, which is loaded on first use."""
        return self._loader.classifier

    @property
    def tokenizer(self) -> Any:
        """The model's tokenizer, which needs no weights."""
        return self.task.tokenizer

    @property
    def engine(self) -> Engine:
        """Runs the classifier on texts, intact or with tokens removed."""
        return Engine(self.classifier, self.task.runtime.batch_tokens)

    @cached_property
    def explained(self) -> Rows:
        """The test rows that are explained text by text."""
        corpus = self.task.corpus
        size = corpus.sample.explain_size
        if not corpus.is_shuffled:  # a user's file may be sorted by class
            return np.sort(stratified_order(self.labels, corpus.sample.seed)[:size])
        rows = np.arange(len(self.labels))
        if corpus.sample.shortcut and not corpus.sample.has_flaws:  # those on which the shortcut has overruled the text
            is_relabelled = self.labels != self.tables["test"]["natural_label"].to_numpy()
            rows = rows[is_relabelled & (self.labels == self.predicted.numpy())]
            require(len(rows), "The classifier never follows the planted words. Train it longer, or on more rows.")
        return rows[:size]

    def inputs(self) -> tuple[Inputs, Indices]:
        """Return the rows to explain, and for each its class: the one predicted on the intact text, or its target."""
        inputs = self._tokenized(self.examples.iloc[self.explained])
        return inputs.titled("Explaining"), inputs.explained_classes(self.logits[self.explained])

    def cases(self) -> list[Case]:
        """Return the rows to explain one by one, as the searches for token sets take them."""
        inputs, _ = self.inputs()
        return text_cases(inputs, self.logits[self.explained])

    @property
    def train(self) -> Activations:
        return self._layer.train

    @property
    def test(self) -> Activations:
        return self._layer.test

    @property
    def training_logits(self) -> Logits:
        """Those of each training row, from the pass that reads the activations."""
        return self._layer.stored["train"].logits

    @cached_property
    def fit_fingerprint(self) -> str:
        """What a fit can depend on. It leaves out the known answers, and for a method of texts all test rows."""
        if self.task.by_text:
            reading = [self.recipe["reading"]] if "reading" in self.recipe else []
            return digest([self._tuned_fingerprint, self.recipe["data"]["train"], *reading])
        return self._activations_fingerprint({key: part for key, part in self.recipe.items() if key != "answers"})

    def why_not(self, need: str) -> str | None:
        """Return why a metric's need is not offered, or None if it is. One that the method lacks is checked now."""
        if need in self._lacking or need in ("removal", "rationales", *self.task.model_needs):
            return self._lacking.get(need)
        try:
            self.classifier.require([need], self.task.layer if need == "activations" else None)
        except InapplicableError:
            return "; ".join(self.classifier.check.lacking.values())
        return None

    def cautions(self) -> Iterator[str]:
        if self.task.has_classes:
            yield from cautions.of_predictions(self.examples, self.class_names)
            if self.task.prompt and self._has_shared_classifier:
                yield from cautions.of_prompt(self.examples, self.provenance.get("label_probability"))

    def with_copies(self, scored: pd.DataFrame) -> pd.DataFrame:
        return copies.expand(scored, self._with_named_labels(self._all_test_rows))

    def with_classifier(self, load: Callable[[], Classifier], fingerprint: str) -> Self:
        """Return a subject with the same data and rows to explain, and with the classifier that `load` returns.

        `fingerprint` tells that classifier from all others.
        """
        self.release()
        other = copy.copy(self)
        vars(other).pop("_layer", None)
        other._loader = replace(self._loader, load=load, fingerprint=fingerprint)
        other.cost = other._check_and_predict()
        other.provenance["own_subject"] = fingerprint
        return other

    def release(self) -> None:
        """Free the device. The classifier is loaded again if it is needed."""
        self._loader.release()

    def store(self, directory: Path) -> Path:
        # The config is written afresh, since the cached one may name a place that the base model has left.
        config = {"format": 1, **asdict(self.task.classifier_config)}
        folder = directory / self._tuned_fingerprint
        return self.task.runtime.cache.gather({WEIGHTS: (self._tuned, WEIGHTS)}, folder, {CONFIG: config})

    @property
    def _has_shared_classifier(self) -> bool:
        """Whether the classifier is the one that all methods share, and not one that a method has trained."""
        return self._loader.fingerprint == self._tuned_fingerprint

    @property
    def _lacking(self) -> dict[str, str]:
        """The reason for each need that the model or the data does not offer."""
        of_data = {} if "evidence" in self.tables["test"] else {"rationales": "the dataset has no rationales"}
        return self.task.lacking | self._loader.check.lacking | of_data

    @cached_property
    def _layer(self) -> Layer:
        require(self._has_shared_classifier, "Activations are read from the shared classifier alone.")
        loader = self._loader
        if self.task.by_text:  # reading destroys the model, which the method may still hold, so load another
            require_offered(["activations"], self.task.lacking)
            self.task.require_classes("Reading activations")
            self._require_training_rows()
            loader = replace(loader, needs=["activations"])
        return loader.read_layer(self._tuned, self.tables)

    def _load_tables(self) -> None:
        """Read both splits. The test table keeps one row for each text that the model can tell from the others."""
        task = self.task
        self.tables = {"train": task.corpus.load("train")}
        if task.settings.tuning != "none" or not task.by_text or task.own_training:
            self._require_training_rows()

        rows = task.corpus.load("test")
        if task.is_scored and not task.corpus.is_next_token:
            rows = rows.assign(label=NO_LABEL)
        # The tokenizer is loaded only if some text has several spellings.
        self._all_test_rows = copies.index_by_text(rows, lambda text: task.tokenizer.tokenize(text))
        test = copies.distinct(self._all_test_rows).reset_index(drop=True)
        test.attrs = rows.attrs | {"copies": rows.attrs.get("copies", 0) + len(rows) - len(test)}
        self.tables["test"] = answerable(test, task.template) if task.corpus.is_next_token else test
        self.labels = self.tables["test"]["label"].to_numpy(dtype=np.int64, copy=True)

    def _require_training_rows(self) -> None:
        train = self.tables["train"]
        require(
            len(train) or not train.attrs.get("shared"),
            "Every training text is also a test text, so none is left to learn from. Give other test texts, or give "
            "one file alone, as dataset.path with no dataset.test_path, and it is split.",
        )

    def _check_and_predict(self) -> Cost:
        """Set all that depends on the classifier: `provenance`, the predictions, `examples` and `fingerprint`.

        Return what predicting took.
        """
        self.provenance = self._describe()
        cost = self._predict() if self.task.by_text else self._predict_from_layer()
        self.predicted = self.logits.argmax(dim=1)
        predictions = [self.class_names[index] for index in self.predicted.tolist()]
        self.examples = self._with_named_labels(self.tables["test"]).assign(prediction=predictions)
        return cost

    def _describe(self) -> dict[str, Any]:
        """Return what a result records about the model, its check and the data."""
        task = self.task
        answers = {"answers": self.recipe["answers"]} if "answers" in self.recipe else {}
        provenance = {
            "model_revision": task.checkpoint.fingerprint,
            "tuning": task.settings.tuning,
            "max_length": task.max_length,
            "class_names": self.class_names,
            "subject": self._tuned_fingerprint,
            "check": asdict(self._loader.check),
            "data_origin": task.corpus.origin,
            "data_fingerprint": digest(self.recipe["data"] | answers),
            "rows": {split: len(self.tables[split]) for split in SPLITS},
        }
        for cause in ("dropped", "copies", "shared"):
            provenance[f"rows_{cause}"] = {split: self.tables[split].attrs.get(cause, 0) for split in SPLITS}
        if task.corpus.is_next_token:
            provenance["rows_skipped"] = self.tables["test"].attrs["skipped"]
        if task.prompt and task.has_classes and self._has_shared_classifier and not task.settings.tunes_head:
            provenance["label_probability"] = self._label_probability()
        return provenance

    def _label_probability(self) -> float:
        """Return the mean probability that the label words hold together, on some of the test texts."""

        def build(folder: Path) -> None:
            rows = stratified_order(self.labels, 0)[:TEXTS_FOR_LABEL_PROBABILITY]
            texts = self.tables["test"]["text"].iloc[rows].tolist()
            prompted: Any = self.classifier
            probabilities = prompted.label_probability(texts, self.task.runtime.batch_tokens)
            write_json(folder / "probability.json", float(probabilities.mean()))

        key = [self._loader.fingerprint, self.recipe["data"]["test"]]
        return float(read_json(self.task.runtime.cache.get("label_words", key, build).path / "probability.json"))

    def _predict(self) -> Cost:
        """Run the whole model on the test texts."""

        def build(folder: Path) -> None:
            inputs = self._tokenized(self.tables["test"])
            save_file({"logits": inputs.titled("Predicting").logits()}, folder / "logits.safetensors")
            write_json(folder / "shortened.json", inputs.texts.shortened)

        key = [EXPLAINING_VERSION, self._loader.fingerprint, self.recipe["data"]["test"]]
        entry = self.task.runtime.cache.get("predictions", key, build)
        self.logits = load_file(entry.path / "logits.safetensors")["logits"]
        self.fingerprint = digest([self.recipe, self._loader.fingerprint, entry.digests])
        self.provenance["rows_shortened"] = {"test": read_json(entry.path / "shortened.json")}
        return entry.cost

    def _predict_from_layer(self) -> Cost:
        """Take the logits from the pass that reads the activations, which the method needs anyway."""
        stored = self._layer.stored
        self.logits = stored["test"].logits
        self.fingerprint = self._activations_fingerprint(self.recipe)
        self.provenance |= {
            "padding_token": stored["test"].facts["padding_token"],
            "label_tokens": stored["test"].facts["label_tokens"],
            "layer": self.task.layer,
            "mean_hidden_norm": float(self.train.hidden.norm(dim=1).mean()),
            "rows_shortened": {split: stored[split].facts["shortened"] for split in SPLITS},
        }
        return Cost.total({name: entry.cost for name, entry in self._layer.entries.items()})

    def _activations_fingerprint(self, recipe: dict[str, Any]) -> str:
        return digest([recipe, [entry.digests for entry in self._layer.entries.values()]])

    def _tokenized(self, rows: pd.DataFrame) -> Inputs:
        columns = ["text", "target", "foil"] if self.task.corpus.is_next_token else "text"
        return self.engine.inputs(rows[columns].to_numpy().tolist(), rows["example_id"].tolist())

    def _with_named_labels(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(label=[None if label == NO_LABEL else self.class_names[label] for label in rows["label"]])
