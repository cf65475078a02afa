"""The one tuned classifier of a model and a dataset, which all families of methods share through the cache."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from benchmark.core.activations import Indices
from benchmark.core.errors import require
from benchmark.core.files import digest, read_json, write_json
from benchmark.tasks.classification.base import Blueprint
from benchmark.tasks.classification.classifier import CONFIG, WEIGHTS, Classifier
from benchmark.tasks.classification.corpus import NO_LABEL, SPLITS
from benchmark.tasks.classification.task import ClassificationTask
from benchmark.tasks.classification.tuning import tune


class TunedClassifier:
    """Making one tunes the classifier on `train`, unless it is cached."""

    def __init__(self, task: ClassificationTask, train: pd.DataFrame) -> None:
        self.task = task
        self.entry = task.runtime.cache.get("classifier", task.classifier_key(), partial(self._tune, train))
        self.fingerprint = digest(task.tuned_key(self.entry))
        self.history = read_json(self.entry.path / "history.json")

    def load(self) -> Classifier:
        # From the stored weights even right after tuning, so that a first run and a later one compute alike.
        return load_cached(self.entry.path, self.task)

    def store(self, directory: Path) -> Path:
        return self.task.runtime.cache.export(self.entry, (CONFIG, WEIGHTS), directory / self.fingerprint)

    def provenance(self, tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
        task = self.task
        return {
            "subject": self.fingerprint,
            "model_revision": task.checkpoint.fingerprint,
            "tuning": task.settings.tuning,
            "max_length": task.max_length,
            "class_names": task.corpus.class_names,
            "data_origin": task.corpus.origin,
            "data_fingerprint": digest(task.classifier_recipe()["data"]),
            "rows": {split: len(tables[split]) for split in SPLITS},
            "rows_dropped": {split: tables[split].attrs["dropped"] for split in SPLITS},
        }

    def _tune(self, table: pd.DataFrame, folder: Path) -> None:
        task, settings, history = self.task, self.task.settings, []
        seen = set(table["label"])
        unseen = [name for label, name in enumerate(task.corpus.class_names) if label not in seen]
        require(
            not unseen or settings.tuning == "none",
            f"The {len(table)} training rows hold no example of {', '.join(unseen)}. "
            "Raise dataset.train_size, or check dataset.class_names.",
        )
        classifier = Classifier(blueprint_of(task), task.runtime.device, settings.trust)
        if settings.tuning != "none":
            texts, labels, ids = (table[column].tolist() for column in ("text", "label", "example_id"))
            history = tune(classifier, texts, labels, ids, settings.training)
        classifier.save(folder)
        write_json(folder / "history.json", history)


def blueprint_of(task: ClassificationTask) -> Blueprint:
    settings = task.settings
    return Blueprint(
        path=task.checkpoint.path,
        commit=task.checkpoint.commit,
        fingerprint=task.checkpoint.fingerprint,
        family=task.shape.family,
        class_names=task.corpus.class_names,
        precision=settings.precision,
        max_length=task.max_length,
        tuning=settings.tuning,
        top_layers=settings.training.top_layers,
        prompt_length=settings.prompt_length,
        seed=settings.seed,
        with_head=task.with_head,
        paired=task.corpus.is_paired,
        lora=asdict(task.lora) if task.lora else None,
    )


def load_cached(folder: Path, task: ClassificationTask) -> Classifier:
    """The cache's key vouches for the base model's content, so only its place may have changed."""
    places: dict[str, Any] = {"path": task.checkpoint.path, "lora_path": task.lora and task.lora.path}
    return Classifier.load(folder, task.runtime.device, verify=False, trust=task.settings.trust, **places)


def named_examples(table: pd.DataFrame, predicted: Indices, class_names: list[str]) -> pd.DataFrame:
    labels = [None if label == NO_LABEL else class_names[label] for label in table["label"]]
    return table.assign(label=labels, prediction=[class_names[own] for own in predicted.tolist()])


def examples_digest(examples: pd.DataFrame) -> str:
    return digest([examples[column].tolist() for column in ("text", "label")])
