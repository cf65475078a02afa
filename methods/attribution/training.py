"""Methods that fine-tune a classifier of their own, and the conventional twin that they are measured against."""

import math
from abc import abstractmethod
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.cost import Cost
from benchmark.errors import InapplicableError, require
from benchmark.methods.attribution.base import TokenMethod
from benchmark.methods.attribution.settings import FineTuningSettings
from benchmark.models.classifier import ClassifierConfig, TextClassifier
from benchmark.runtime.device import release_memory
from benchmark.runtime.trainer import History
from benchmark.storage.cache import Entry
from benchmark.storage.files import digest
from benchmark.tasks.classification.classifier import Classifier
from benchmark.tasks.classification.settings import Training
from benchmark.tasks.classification.subject import ClassifierSubject
from benchmark.tasks.classification.task import ClassificationTask
from benchmark.tasks.classification.tuning import Objective, TuningOptions, cross_entropy, tune

TWIN_VERSION = 3


class FineTuning(TokenMethod, settings=FineTuningSettings):
    """All weights are tuned, in float32 and with no clipping. `validation_size` train rows pick the checkpoint."""

    classifier: Any

    def __post_init__(self, training: dict[str, Any]) -> None:
        self.schedule = Training(**training)
        self.schedule.check("method.training")

    @abstractmethod
    def learn(self, subject: ClassifierSubject) -> History:
        """Set `self.classifier` and train it."""

    def check_task(self, task: ClassificationTask) -> None:
        task.corpus.require_labels(type(self).__name__)
        if rows := task.corpus.most_rows("train"):
            self._require_rows(rows)

    def fit(self, subject: ClassifierSubject) -> None:
        subject.release()
        self.history = self.learn(subject)
        self.effort = {"steps": self.history[-1]["step"]}

    def own_subject(self, shared: ClassifierSubject, fingerprint: str) -> ClassifierSubject:
        shared.release()
        entry = self._twin(shared)
        twin = shared.with_classifier(partial(shared.task.load, entry.path, ()), digest(entry.digests))
        twin.release()
        tuned = shared.with_classifier(lambda: self.classifier, fingerprint)
        tuned.twin = twin
        tuned.cost = Cost.total({"predictions": tuned.cost, "twin": entry.cost, "twin_predictions": twin.cost})
        return tuned

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.classifier.save(folder)

    def blueprint(self, subject: ClassifierSubject) -> ClassifierConfig:
        changes: dict[str, Any] = {"tuning": "full", "precision": "float32", "top_layers": 0, "prompt_length": 0}
        if subject.task.output:  # a multi-label head gives way to a new one, for the label and its absence
            changes |= {"output": None, "class_order": None}
        return replace(subject.task.blueprint, seed=self.seed, **changes)

    def pretrained(self, subject: ClassifierSubject) -> Classifier:
        task, texts = subject.task, subject.tables["train"]["text"].tolist()
        blueprint = self.blueprint(subject)
        classifier = Classifier.class_for(blueprint)(blueprint, task.runtime.device, task.settings.trust, texts)
        classifier.require(task.model_needs)
        return classifier

    def fine_tuned(self, subject: ClassifierSubject) -> Classifier:
        return subject.task.load(self._twin(subject).path)

    def fine_tune(
        self, classifier: TextClassifier, subject: ClassifierSubject, objective: Objective, title: str
    ) -> History:
        if subject.task.prompt and not classifier.prompt:
            raise InapplicableError(f"{type(self).__name__} trains a model that would ignore model.prompt. Remove it.")
        table = subject.tables["train"]
        self._require_rows(len(table))
        train, held_out = table.iloc[: len(table) - self.validation_size], table.tail(self.validation_size)

        def accuracy() -> float:
            logits = classifier.eval().predict(held_out["text"].tolist(), subject.task.runtime.batch_tokens)
            classifier.train()
            return float(np.mean(logits.argmax(dim=1).cpu().numpy() == held_out["label"].to_numpy()))

        judge = accuracy if self.validation_size else None
        regimen = TuningOptions(objective, math.inf, judge, self.validate_every, title, "method.training")
        texts, labels, ids = (train[column].tolist() for column in ("text", "label", "example_id"))
        return tune(classifier, texts, labels, ids, self.schedule, regimen)

    def _require_rows(self, rows: int) -> None:
        size = self.validation_size
        require(size < rows, f"method.validation_size={size} leaves none of the {rows} training rows.")

    def _twin(self, subject: ClassifierSubject) -> Entry:
        """The stock model under the same recipe, with cross-entropy. Every B, and Saloss, share it."""

        def build(folder: Path) -> None:
            classifier = self.pretrained(subject)
            self.fine_tune(classifier, subject, cross_entropy, "Tuning the conventional model")
            classifier.save(folder)

        lora = subject.task.lora
        model = asdict(self.blueprint(subject)) | {"path": None, "lora": lora and lora.fingerprint}
        recipe = [asdict(self.schedule), self.validation_size, self.validate_every]
        entry = subject.task.runtime.cache.get(
            "twin", [TWIN_VERSION, model, recipe, subject.recipe["data"]["train"]], build
        )
        release_memory()
        return entry
