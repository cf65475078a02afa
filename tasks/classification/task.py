"""The classification task: what decides a classifier and its activations, and what building them will take."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from benchmark.core.cache import Entry
from benchmark.core.errors import InapplicableError, UnavailableError, require
from benchmark.core.hub import Checkpoint
from benchmark.core.protocols import Stage
from benchmark.core.runtime import Runtime
from benchmark.tasks.backbones.shapes import PUBLISHED, Shape
from benchmark.tasks.classification.data import SPLITS, Corpus
from benchmark.tasks.classification.memory import FLOAT32, Footprint
from benchmark.tasks.classification.settings import ClassifierSettings, Training
from benchmark.tasks.classification.shortcuts import Planted

if TYPE_CHECKING:
    from benchmark.tasks.classification.subject import ClassifierSubject
    from benchmark.tasks.classification.whole import WholeModelTask

# Raise one when a change to that stage alters its output.
TUNING_VERSION = 1
READING_VERSION = 1


class ClassificationTask:
    def __init__(self, corpus: Corpus, runtime: Runtime, training: dict[str, Any], **settings: Any) -> None:
        self.corpus, self.runtime = Planted(corpus) if corpus.sample.shortcut else corpus, runtime
        self.settings = ClassifierSettings(training=Training(**training), **settings)
        self.settings.check()

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint.find(self.settings.path, self.settings.revision, self.runtime.cache, "model.path")

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self.checkpoint.config)

    @cached_property
    def layer(self) -> int:
        return self._layer(self.shape)

    @property
    def max_length(self) -> int:
        return self._max_length(self.shape)

    @property
    def with_context(self) -> bool:
        return self.settings.tail == "context" and self.layer < self.shape.blocks

    def serving(self, method: dict[str, Any]) -> WholeModelTask:
        from benchmark.tasks.classification.whole import WholeModelTask

        return WholeModelTask(self, method)

    def recipe(self) -> dict[str, Any]:
        if self.settings.tuning == "soft_prompt" and not self.shape.causal:
            raise InapplicableError("model.tuning=soft_prompt is for decoders. Use top_layers or full for an encoder.")
        return {
            "classifier": self.classifier_key(),
            "data": {split: self.corpus.recipe(split) for split in SPLITS},
            "reading": {"version": READING_VERSION, "layer": self.layer, "tail": self.settings.tail},
        }

    def classifier_key(self) -> dict[str, Any]:
        settings = self.settings
        key = {
            "version": TUNING_VERSION,
            "base": self.checkpoint.fingerprint,
            "classes": self.corpus.class_names,
            "precision": settings.precision,
            "max_length": self.max_length,
            "tuning": settings.tuning,
        }
        if settings.tuning != "none":
            key |= {"training": settings.training_recipe(), "seed": settings.seed, "data": self.corpus.recipe("train")}
        return key

    def tail_key(self, tuned: Entry) -> dict[str, Any]:
        # The tuned weights' digests too: tuning again on another device gives other weights for the same key.
        classifier = [self.classifier_key(), tuned.digests["changed.safetensors"]]
        return {"version": READING_VERSION, "classifier": classifier, "layer": self.layer}

    def activations_key(self, tuned: Entry, split: str) -> dict[str, Any]:
        return self.tail_key(tuned) | {"data": self.corpus.recipe(split), "context": self.with_context}

    def plan(self) -> list[Stage]:
        shape, is_tuned, is_read = PUBLISHED.get(self.settings.path), False, False
        try:
            shape = self.shape
            is_tuned, is_read = self._cached()
        except UnavailableError:  # what cannot be had is not cached either, but its size may be known
            if shape is None:
                raise
        needs = self.footprint(shape)
        rows = sum(self.corpus.expected_rows(split) for split in SPLITS)
        lighter = "model.precision=bfloat16, " if self.settings.precision == "float32" else ""
        tuning = Stage(
            "tuning",
            is_tuned,
            max(needs.loading(), 0 if self.settings.tuning == "none" else needs.tuning()),
            FLOAT32 * needs.tuned_parameters,
            {"full": "model.tuning=top_layers, "}.get(self.settings.tuning, "") + f"{lighter}a lower model.max_length",
        )
        reading = Stage(
            "activations",
            is_read,
            max(needs.loading(), needs.reading(self.runtime.batch_tokens)),
            needs.activations_on_disk(rows) + needs.tail(),
            f"{lighter}a lower batch_tokens",
        )
        scoring = Stage("scoring", False, needs.scoring(rows), 0, "a later model.layer, a lower dataset.train_size")
        return [tuning, reading, scoring]

    def footprint(self, shape: Shape) -> Footprint:
        # A decoder's prompt takes at most about 8 tokens a class.
        longest = self.corpus.longest + self.settings.prompt_length + 8 * len(self.corpus.class_names) * shape.causal
        return Footprint(shape, self.settings, self._layer(shape), min(longest, self._max_length(shape)))

    def check(self) -> None:
        if not all(self._cached()):
            self.checkpoint.require_weights("model.path")

    def subject(self) -> ClassifierSubject:
        from benchmark.tasks.classification.subject import ClassifierSubject

        return ClassifierSubject(self)

    def _cached(self) -> tuple[bool, bool]:
        """Return whether the classifier is cached, and whether all that is read from it is."""
        cache = self.runtime.cache
        if not (tuned := cache.find("classifier", self.classifier_key())):
            return False, False
        entries = [cache.find("activations", self.activations_key(tuned, split)) for split in SPLITS]
        return True, all([*entries, cache.find("tail", self.tail_key(tuned))])

    def _layer(self, shape: Shape) -> int:
        if (layer := self.settings.layer) is None:
            return shape.blocks - 1 if shape.causal else shape.blocks
        require(
            1 <= layer <= shape.blocks,
            f"model.layer must be from 1 to {shape.blocks} for this model, not {layer}."
            + (" At layer 0 the read-out token is the same for every text." if layer == 0 else ""),
        )
        return layer

    def _max_length(self, shape: Shape) -> int:
        # The model's limit, not the tokenizer's, which many checkpoints leave unset.
        return min(self.settings.max_length or shape.positions, shape.positions)
