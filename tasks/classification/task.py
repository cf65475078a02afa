"""The classification task, as the runner calls it: plan the work, check it, fetch its files and make the subject."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from benchmark.errors import UnavailableError, require
from benchmark.models import heads
from benchmark.runtime.memory import Stage
from benchmark.storage import hub
from benchmark.tasks.base import Task
from benchmark.tasks.classification.memory import Footprint
from benchmark.tasks.classification.spec import ClassifierSpec
from benchmark.tasks.datasets.corpus import SPLITS
from benchmark.tasks.datasets.labels import two_classes

if TYPE_CHECKING:
    from benchmark.tasks.classification.subject import ClassifierSubject


class ClassificationTask(ClassifierSpec, Task):
    """Supplies a text classifier with its data. `ClassifierSpec` has the constructor and the recipe."""

    def plan(self) -> list[Stage]:
        """Return the stages: tuning, and then explaining, or reading activations and scoring them."""
        shape = self.known_shape
        try:
            is_tuned, is_read = self._find_cached()
        except UnavailableError:  # what cannot be had is not cached either
            is_tuned = is_read = False
        return self._stages(self.footprint(shape), is_tuned, is_read)

    def spread(self, memories: list[int]) -> list[int] | None:
        """Return the GPU of each block, for an even share on as few GPUs as suffice, or else None.

        The top blocks stay on the first GPU with the head, and only those can be tuned.
        """
        settings, blocks = self.settings, self.shape.blocks
        if settings.tuning == "full" or self.own_training or self.shape.has_decoder:
            return None
        whole = self.footprint(self.shape)
        for gpus in range(2, min(len(memories), blocks) + 1):
            share = math.ceil(blocks / gpus)
            top = replace(whole, shape=replace(whole.shape, blocks=share), layer=max(0, whole.layer - blocks + share))
            is_tunable = settings.tuning != "top_layers" or settings.training.top_layers <= share
            if is_tunable and max(stage.memory for stage in self._stages(top)) <= min(memories[:gpus]):
                return [(blocks - 1 - block) // share for block in range(blocks)]
        return None

    def require_weights(self) -> None:
        self.checkpoint.require_weights("model.path")

    def download(self) -> None:
        self.checkpoint.download("model.path")
        if self.lora:
            hub.download(self.lora.path, self.lora.commit)
        self.corpus.download()

    def check(self) -> None:
        """Refuse settings of classes that do not apply, data that cannot tune the model, and missing weights."""
        names, label = self.class_names, self.sample.explain_label
        if label and not self.is_scored:
            require(
                names == two_classes(label) or (self.output and len(names) == 2),
                "dataset.explain_label needs +dataset=custom, or a multi-label model and a dataset of two classes.",
            )
        if self.settings.tuning != "none":
            self.corpus.require_labels("Tuning the model")
        require(
            self.given.class_names is None or self.model_classes.names,
            "model.class_names names the outputs of a trained classifier that is used as it is. Here the classes are "
            "the dataset's: set dataset.class_names, or under a prompt model.label_words.",
        )
        if self.given.tuning == "auto" and self.settings.tuning != "none":
            heads.require_no_separate_head(self.checkpoint)
        if self.by_text or not all(self._find_cached()):  # cached activations and a cached tail need no weights
            self.require_weights()

    def subject(self) -> ClassifierSubject:
        from benchmark.tasks.classification.subject import ClassifierSubject

        return ClassifierSubject(self)

    def has_activations(self) -> bool:
        """Return whether the cache has the classifier's activations, as a fast path or the plain one reads them."""
        cache = self.runtime.cache
        tuned = cache.find("classifier", self.classifier_key())
        keys = [self.activations_key(tuned, split) for split in SPLITS] if tuned else []
        return bool(keys) and all(
            cache.find("activations", key) or cache.find("activations", key | {"plain": True}) for key in keys
        )

    def _stages(self, footprint: Footprint, is_tuned: bool = False, is_read: bool = False) -> list[Stage]:
        batch_tokens = self.runtime.batch_tokens
        tuning = footprint.tuning_stage(is_tuned)
        stages = [tuning]
        if self.by_text:
            stages += footprint.explaining_stages(self.own_training, batch_tokens, self.needs)
        if "activations" in self.needs:
            rows = sum(self.corpus.expected_rows(split) for split in SPLITS)
            stages += footprint.reading_stages(is_read, rows, batch_tokens)
        return stages

    def _find_cached(self) -> tuple[bool, bool]:
        """Return whether the cache has the tuned classifier, and whether it has its activations and tail too."""
        cache = self.runtime.cache
        tuned = cache.find("classifier", self.classifier_key())
        if not tuned:
            return False, False
        activations = [cache.find("activations", self.activations_key(tuned, split)) for split in SPLITS]
        return True, all([*activations, cache.find("tail", self.tail_key(tuned))])
