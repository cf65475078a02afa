"""The classification task: what decides a classifier and all that is read from it, and what that will take."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from benchmark.errors import InapplicableError, UnavailableError, listed, require
from benchmark.models import heads
from benchmark.models.needs import require_offered
from benchmark.models.shapes import Shape
from benchmark.storage import hub
from benchmark.storage.cache import Entry
from benchmark.storage.files import digest, file_digest, write_json
from benchmark.tasks.base import Stage
from benchmark.tasks.classification.choice import ClassifierChoice
from benchmark.tasks.classification.memory import Footprint
from benchmark.tasks.classification.settings import Training
from benchmark.tasks.datasets.corpus import CHARACTERS_PER_TOKEN, SPLITS

if TYPE_CHECKING:
    import pandas as pd

    from benchmark.tasks.classification.classifier import Classifier
    from benchmark.tasks.classification.subject import ClassifierSubject

# Raise one when a change to that stage alters its output.
TUNING_VERSION = 3
READING_VERSION = 1
EXPLAINING_VERSION = 3


class ClassificationTask(ClassifierChoice):
    """As built, it serves concept methods. `serving` gives it the config of a method that explains text by text."""

    method: dict[str, Any] | None = None

    @property
    def task(self) -> Self:
        """The task itself, for methods whose `check_task` reads `task.task`."""
        return self

    @property
    def by_text(self) -> bool:
        return self.method is not None

    @property
    def needs(self) -> list[str]:
        return ["activations"] if self.method is None else list(self.method.get("needs") or ["removal"])

    @property
    def model_needs(self) -> list[str]:
        return [need for need in self.needs if need != "rationales"]

    @property
    def lacking(self) -> dict[str, str]:
        """What the config alone shows that the model cannot offer. Its check may add to this."""
        why = f"{self.shape.family} is an encoder-decoder, which has no one state for each token"
        return (
            dict.fromkeys(("embeddings", "gradients", "relevance", "attention", "activations"), why)
            if self.shape.has_decoder
            else {}
        )

    def serving(self, method: dict[str, Any] | None) -> Self:
        """Of the method's config the task reads `needs`, `model_families` and any `training` of a model of its own."""
        task = copy.copy(self)
        task.method = method
        return task

    def recipe(self) -> dict[str, Any]:
        require_offered(self.needs, self.lacking, (self.method or {}).get("name", "This method"))
        self._require_classes()
        if self.method is None:
            reading = {"version": READING_VERSION, "layer": self.layer, "tail": self.settings.tail}
            return self.classifier_recipe() | {"reading": reading} | self._answers
        if (families := self.method.get("model_families")) and (family := self.shape.family) not in families:
            raise InapplicableError(f"{self.method['name']} works on {', '.join(families)} models, not on {family}.")
        explaining = {"version": EXPLAINING_VERSION, "rows": self.corpus.sample.explain_size}
        return self.classifier_recipe() | {"explaining": explaining} | self._answers

    @property
    def _answers(self) -> dict[str, Any]:
        """Apart from the data, on which the classifier and its predictions depend."""
        return {"answers": answers} if (answers := self.corpus.answers_recipe()) else {}

    def classifier_recipe(self) -> dict[str, Any]:
        if self.settings.tuning == "soft_prompt" and (self.with_head or not self.shape.causal):
            raise InapplicableError("model.tuning=soft_prompt is for decoders with a prompt. Use top_layers or full.")
        return {"classifier": self.classifier_key(), "data": {split: self.corpus.recipe(split) for split in SPLITS}}

    def classifier_key(self) -> dict[str, Any]:
        settings = self.settings
        key = {
            "version": TUNING_VERSION,
            "base": self.checkpoint.fingerprint,
            "classes": self.class_names,
            "precision": settings.precision,
            "max_length": self.max_length,
            "tuning": settings.tuning,
            "head": self.with_head,
            "paired": self.corpus.is_paired,
            "lora": self.lora and self.lora.fingerprint,
            "prompt": self.prompt and asdict(self.prompt),
            "output": self.output and list(self.output),
            "class_order": self.class_order,
            "stock_class": settings.stock_class,
        }
        if settings.tuning != "none":
            key |= {"training": settings.training_recipe(), "seed": settings.seed, "data": self.corpus.recipe("train")}
        if self.prompt:  # a folder's fingerprint, which stored results hold, leaves these out
            key["templates"] = [file_digest(file) for file in sorted(Path(self.checkpoint.path).glob("*.jinja"))]
        if settings.trust_remote_code:
            key["code"] = digest([file_digest(file) for file in sorted(Path(self.checkpoint.path).glob("*.py"))])
        return key

    def tuned_key(self, tuned: Entry) -> list[Any]:
        """With the weights' digest: tuning again on another device gives other weights for the same key."""
        return [self.classifier_key(), tuned.digests["changed.safetensors"]]

    def tail_key(self, tuned: Entry) -> dict[str, Any]:
        return {"version": READING_VERSION, "classifier": self.tuned_key(tuned), "layer": self.layer}

    def activations_key(self, tuned: Entry, split: str) -> dict[str, Any]:
        return self.tail_key(tuned) | {"data": self.corpus.recipe(split), "context": self.with_context}

    def plan(self) -> list[Stage]:
        shape, cached = self.known_shape, (False, False)
        with suppress(UnavailableError):  # what cannot be had is not cached either
            cached = self._cached()
        return self._stages(self.footprint(shape), cached)

    def spread(self, memories: list[int]) -> list[int] | None:
        """The top blocks stay on the first card with the head, and only those can be tuned."""
        whole, blocks, settings = self.footprint(self.shape), self.shape.blocks, self.settings
        if settings.tuning == "full" or (self.method or {}).get("training") or self.shape.has_decoder:
            return None
        for count in range(2, min(len(memories), blocks) + 1):
            each = -(-blocks // count)
            part = replace(whole, shape=replace(whole.shape, blocks=each), layer=max(0, whole.layer - blocks + each))
            is_tunable = settings.tuning != "top_layers" or settings.training.top_layers <= each
            if is_tunable and max(stage.memory for stage in self._stages(part, (False, False))) <= min(
                memories[:count]
            ):
                return [(blocks - 1 - block) // each for block in range(blocks)]
        return None

    def require_weights(self) -> None:
        self.checkpoint.require_weights("model.path")

    def download(self) -> None:
        self.checkpoint.download("model.path")
        if self.lora:
            hub.download(self.lora.path, self.lora.commit)
        self.corpus.download()

    def _stages(self, needs: Footprint, cached: tuple[bool, bool]) -> list[Stage]:
        batch_tokens = self.runtime.batch_tokens
        if self.method is not None:
            explaining = needs.explaining_stages(self.method.get("training"), batch_tokens, self.needs)
            return [needs.tuning_stage(cached[0]), *explaining]
        rows = sum(self.corpus.expected_rows(split) for split in SPLITS)
        return [needs.tuning_stage(cached[0]), *needs.reading_stages(cached[1], rows, batch_tokens)]

    def footprint(self, shape: Shape) -> Footprint:
        if given := self._given.prompt:
            prompt = (len(given) + len(self._given.system or "")) // CHARACTERS_PER_TOKEN + self.settings.prompt_length
            longest = min(self.corpus.longest, self.settings.max_length or shape.positions) + prompt
            return Footprint(shape, self.settings, self._layer(shape), min(longest, shape.positions))
        # A decoder's prompt takes at most about 8 tokens a class.
        longest = self.corpus.longest + self.settings.prompt_length + 8 * len(self.corpus.class_names) * shape.causal
        limit = min(self.settings.max_length or shape.positions, shape.positions)
        return Footprint(shape, self.settings, self._layer(shape), min(longest, limit))

    def check(self) -> None:
        self.require_fitting_data()
        if self._given.tuning == "auto" and self.settings.tuning != "none":
            heads.require_no_separate_head(self.checkpoint)
        if self.by_text or not all(self._cached()):
            self.require_weights()

    def subject(self) -> ClassifierSubject:
        from benchmark.tasks.classification.subject import ClassifierSubject

        return ClassifierSubject(self)

    def tuned(self, train: pd.DataFrame) -> Entry:
        """Return the one tuned classifier of this model and data, which all methods share through the cache."""
        return self.runtime.cache.get("classifier", self.classifier_key(), partial(self._tune, train))

    def load(self, folder: Path, texts: Sequence[str] | None = None) -> Classifier:
        """Load a cached classifier. The cache's key vouches for its base model, of which only the place may differ."""
        from benchmark.tasks.classification.classifier import Classifier

        places: dict[str, Any] = {"path": self.checkpoint.path, "lora_path": self.lora and self.lora.path}
        places["cards"] = self.runtime.block_cards
        return Classifier.load(
            folder, self.runtime.device, verify=False, trust=self.settings.trust, texts=texts, **places
        )

    def provenance(self, tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
        return {
            "model_revision": self.checkpoint.fingerprint,
            "tuning": self.settings.tuning,
            "max_length": self.max_length,
            "class_names": self.class_names,
            "data_origin": self.corpus.origin,
            "data_fingerprint": digest(self.classifier_recipe()["data"] | self._answers),
            "rows": {split: len(tables[split]) for split in SPLITS},
            "rows_dropped": {split: tables[split].attrs["dropped"] for split in SPLITS},
        } | ({"rows_skipped": tables["test"].attrs["skipped"]} if self.corpus.is_next_token else {})

    def _require_classes(self) -> None:
        """Only token scores can be about a number that is no class's, and only those of the model as it is."""
        method = self.method or {}
        if not self.has_classes and (method.get("kind") != "token_scores" or method.get("training")):
            what = "this model gives one score" if self.is_scored else "this dataset has next tokens"
            raise InapplicableError(
                f"{method.get('name', 'A concept method')} needs classes, and {what}. Use a post-hoc method of token "
                "scores, such as occlusion or cp_lrp."
            )

    def _tune(self, table: pd.DataFrame, folder: Path) -> None:
        from benchmark.tasks.classification.classifier import Classifier
        from benchmark.tasks.classification.tuning import tune

        settings, seen, history = self.settings, set(table["label"]), []
        unseen = [name for label, name in enumerate(self.class_names) if label not in seen]
        require(
            not unseen or settings.tuning == "none",
            f"The {len(table)} training rows hold no example of {listed(unseen)}. "
            "Raise dataset.train_size, or check dataset.class_names.",
        )
        texts, labels, ids = (table[column].tolist() for column in ("text", "label", "example_id"))
        kind, cards = Classifier.class_for(self.blueprint), self.runtime.block_cards
        classifier = kind(self.blueprint, self.runtime.device, settings.trust, texts, cards=cards)
        if settings.tuning != "none":
            classifier.require(self.model_needs, None if self.by_text else self.layer)  # before the long work
            history = tune(classifier, texts, labels, ids, self._training())
        classifier.save(folder)
        write_json(folder / "history.json", history)

    def _training(self) -> Training:
        """Settle `gradient_checkpointing=null`: it costs a second forward pass, so only where memory is short."""
        if (training := self.settings.training).gradient_checkpointing is not None:
            return training
        without = replace(training, gradient_checkpointing=False)
        needs = replace(self.footprint(self.shape), settings=replace(self.settings, training=without))
        return replace(training, gradient_checkpointing=needs.tuning() > 0.8 * self.runtime.device_memory())

    def _cached(self) -> tuple[bool, bool]:
        """Return whether the classifier is cached, and whether all that is read from it is."""
        cache = self.runtime.cache
        if not (tuned := cache.find("classifier", self.classifier_key())):
            return False, False
        entries = [cache.find("activations", self.activations_key(tuned, split)) for split in SPLITS]
        return True, all([*entries, cache.find("tail", self.tail_key(tuned))])
