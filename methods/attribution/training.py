"""The base of B-cos and Saloss, which fine-tune a classifier of their own and then explain that.

Each is measured against its twin: the stock model, tuned with cross-entropy under the same settings.
"""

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
from benchmark.models.classifier import Classifier
from benchmark.models.classifier_config import ClassifierConfig
from benchmark.runtime.device import release_memory
from benchmark.runtime.trainer import History
from benchmark.storage.cache import Entry
from benchmark.storage.files import digest
from benchmark.tasks.classification.settings import Training
from benchmark.tasks.classification.subject import ClassifierSubject
from benchmark.tasks.classification.task import ClassificationTask
from benchmark.tasks.classification.tuning import Objective, TuningOptions, cross_entropy, tune

TWIN_VERSION = 3


class FineTuning(TokenMethod):
    """Tunes all weights, in float32 and with no clipping. `validation_size` training rows pick the checkpoint."""

    settings: FineTuningSettings
    trains_own_model = True
    classifier: Any

    def __init__(self, seed: int = 0, **settings: Any) -> None:
        super().__init__(seed, **settings)
        self.schedule = Training(**asdict(self.settings.training))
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
        release_memory()  # the optimiser's state
        self.effort = {"steps": self.history[-1]["step"]}

    def own_subject(self, shared: ClassifierSubject, fingerprint: str) -> ClassifierSubject:
        """Return the subject with the tuned classifier in it, and with the twin's subject as its `twin`."""
        shared.release()
        release_memory()  # the classifier that was fitted, of which this method is the stored copy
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

    def tuned_config(self, subject: ClassifierSubject) -> ClassifierConfig:
        """Return the config of the classifier to tune: the task's, with every weight trainable."""
        changes: dict[str, Any] = {"tuning": "full", "precision": "float32", "top_layers": 0, "prompt_length": 0}
        if subject.task.output:  # a multi-label head gives way to a new one, for the label and its absence
            changes |= {"output": None, "class_order": None}
        return replace(subject.task.classifier_config, seed=self.seed, **changes)

    def pretrained(self, subject: ClassifierSubject) -> Classifier:
        """Return a new classifier with the checkpoint's weights, before any tuning."""
        task = subject.task
        config = self.tuned_config(subject)
        texts = subject.tables["train"]["text"].tolist()
        classifier = Classifier.from_config(config, task.runtime.device, task.settings.trust, texts)
        classifier.require(task.model_needs)
        return classifier

    def fine_tuned(self, subject: ClassifierSubject) -> Classifier:
        """Return the twin's classifier."""
        return subject.task.load(self._twin(subject).path)

    def fine_tune(
        self, classifier: Classifier, subject: ClassifierSubject, objective: Objective, title: str
    ) -> History:
        """Tune `classifier` in place on the subject's training rows. `title` labels the progress bar."""
        if subject.task.prompt and not classifier.prompt:
            raise InapplicableError(f"{type(self).__name__} trains a model that would ignore model.prompt. Remove it.")
        table = subject.tables["train"]
        self._require_rows(len(table))
        held_out = table.tail(self.settings.validation_size)
        train = table.iloc[: len(table) - len(held_out)]

        def accuracy() -> float:
            logits = classifier.eval().predict(held_out["text"].tolist(), subject.task.runtime.batch_tokens)
            classifier.train()
            return float(np.mean(logits.argmax(dim=1).cpu().numpy() == held_out["label"].to_numpy()))

        validate = accuracy if self.settings.validation_size else None
        options = TuningOptions(objective, math.inf, validate, self.settings.validate_every, title, "method.training")
        texts, labels, ids = (train[column].tolist() for column in ("text", "label", "example_id"))
        return tune(classifier, texts, labels, ids, self.schedule, options)

    def _require_rows(self, rows: int) -> None:
        size = self.settings.validation_size
        require(size < rows, f"method.validation_size={size} leaves none of the {rows} training rows.")

    def _twin(self, subject: ClassifierSubject) -> Entry:
        """Return the twin's cache entry, and tune it if there is none. B-cos at every B, and Saloss, share it."""

        def build(folder: Path) -> None:
            classifier = self.pretrained(subject)
            self.fine_tune(classifier, subject, cross_entropy, "Tuning the conventional model")
            classifier.save(folder)

        lora = subject.task.lora
        model = asdict(self.tuned_config(subject)) | {"path": None, "lora": lora and lora.fingerprint}
        recipe = [asdict(self.schedule), self.settings.validation_size, self.settings.validate_every]
        entry = subject.task.runtime.cache.get(
            "twin", [TWIN_VERSION, model, recipe, subject.recipe["data"]["train"]], build
        )
        release_memory()
        return entry
