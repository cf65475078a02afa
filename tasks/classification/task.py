"""The classification task: what decides a classifier and its activations, and what building them will take."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.core.cache import Entry
from benchmark.core.errors import InapplicableError, UnavailableError, require
from benchmark.core.files import digest, file_digest
from benchmark.core.hub import Checkpoint
from benchmark.core.progress import warn
from benchmark.core.protocols import Stage
from benchmark.core.runtime import FLOAT32, Runtime
from benchmark.tasks.backbones.lora import Lora, find_model
from benchmark.tasks.backbones.shapes import DECODERS, PUBLISHED, Shape, unsupported
from benchmark.tasks.classification.columns import label_key
from benchmark.tasks.classification.corpus import SPLITS, Corpus
from benchmark.tasks.classification.memory import Footprint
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
        self.runtime, self._given = runtime, ClassifierSettings(training=Training(**training), **settings)
        self._given.check()
        require(self._given.path, "Name your model: model.path=<folder or hub id>.")
        corpus.model_classes = lambda: self.trained_classes if self.settings.tuning == "none" else None
        self.corpus = Planted(corpus) if corpus.sample.shortcut else corpus

    @cached_property
    def settings(self) -> ClassifierSettings:
        if self._given.tuning != "auto":
            return self._given
        if not (classes := self.trained_classes):
            return replace(self._given, tuning="top_layers")
        problem = self.checkpoint.config.get("problem_type") or ("one score" if len(classes) == 1 else None)
        require(
            problem in (None, "single_label_classification"),
            f"{self._given.path} was trained for {problem}, and the metrics need one class for each text. "
            "Set model.tuning=top_layers to tune it for that.",
        )
        return replace(self._given, tuning="none")

    @cached_property
    def _found(self) -> tuple[Checkpoint, Lora | None]:
        return find_model(self._given.path, self._given.revision, self._given.base, self.runtime.cache)

    @property
    def checkpoint(self) -> Checkpoint:
        """For an adapter, its base."""
        return self._found[0]

    @property
    def lora(self) -> Lora | None:
        return self._found[1]

    @cached_property
    def trained_classes(self) -> list[str] | None:
        """The classes of the checkpoint's own head, if it has one and that is to be used."""
        config = self.checkpoint.config
        is_classifier = any(name.endswith("ForSequenceClassification") for name in config.get("architectures") or ())
        if not is_classifier or (config.get("model_type") in DECODERS and self._given.decoder_head == "prompt"):
            return None
        names = config.get("id2label") or {index: f"LABEL_{index}" for index in range(config.get("num_labels", 2))}
        return [str(names[key]) for key in sorted(names, key=int)]

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(
            self.checkpoint.config, any_family=self.settings.tuning == "none" and bool(self.trained_classes)
        )

    @property
    def with_head(self) -> bool:
        return self.shape.causal and self.settings.decoder_head == "classification"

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
        if not self.shape.is_known:
            raise InapplicableError(unsupported(self.shape.family))
        reading = {"version": READING_VERSION, "layer": self.layer, "tail": self.settings.tail}
        return self.classifier_recipe() | {"reading": reading}

    def classifier_recipe(self) -> dict[str, Any]:
        if self.settings.tuning == "soft_prompt" and (self.with_head or not self.shape.causal):
            raise InapplicableError("model.tuning=soft_prompt is for decoders with a prompt. Use top_layers or full.")
        return {"classifier": self.classifier_key(), "data": {split: self.corpus.recipe(split) for split in SPLITS}}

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
        unusual = {"head": self.with_head, "paired": self.corpus.is_paired, "lora": self.lora and self.lora.fingerprint}
        if settings.trust_remote_code:
            unusual["code"] = digest([file_digest(file) for file in sorted(Path(self.checkpoint.path).glob("*.py"))])
        return key | {name: own for name, own in unusual.items() if own}

    def tuned_key(self, tuned: Entry) -> list[Any]:
        """With the weights' digest: tuning again on another device gives other weights for the same key."""
        return [self.classifier_key(), tuned.digests["changed.safetensors"]]

    def tail_key(self, tuned: Entry) -> dict[str, Any]:
        return {"version": READING_VERSION, "classifier": self.tuned_key(tuned), "layer": self.layer}

    def activations_key(self, tuned: Entry, split: str) -> dict[str, Any]:
        return self.tail_key(tuned) | {"data": self.corpus.recipe(split), "context": self.with_context}

    def plan(self) -> list[Stage]:
        shape, is_tuned, is_read = PUBLISHED.get(self._given.path), False, False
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
        self.require_fitting_data()
        if not all(self._cached()):
            self.checkpoint.require_weights("model.path")

    def require_fitting_data(self) -> None:
        """Refuse data that cannot tune this model, or whose classes are not its own."""
        names = self.corpus.class_names
        if self.settings.tuning != "none":
            self.corpus.require_labels("Tuning the model")
        elif (own := self.trained_classes) and len(own) == len(names):
            ours, theirs = ([label_key(name) for name in listed] for listed in (names, own))
            require(
                ours == theirs or set(ours) != set(theirs),
                f"The model's classes are {', '.join(own)}, and the dataset has them in another order: "
                f"{', '.join(names)}. With +dataset=custom and no dataset.class_names, labels are matched by name.",
            )
            if ours != theirs and not own[0].startswith("LABEL_"):
                read = ", ".join(f"{one} as {other}" for one, other in list(zip(own, names, strict=True))[:20])
                warn(f"the model and the dataset name their classes differently. Reading the model's {read}.")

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
