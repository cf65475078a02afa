"""The translation task: what decides a teacher and its pairs, and what its maps will take."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from benchmark.errors import InapplicableError, UnavailableError, require
from benchmark.runtime.device import FLOAT32, Runtime
from benchmark.storage.cache import Entry
from benchmark.storage.files import digest
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.base import Stage
from benchmark.tasks.translation.corpus import ParallelCorpus
from benchmark.tasks.translation.settings import MapSettings, Schedule, TeacherSettings, TinySettings

if TYPE_CHECKING:
    from benchmark.tasks.translation.subject import TranslationSubject

# Raise one when a change to that stage alters its output.
TRAINING_VERSION = 2
MAPS_VERSION = 1
FAMILIES = ("t5", "marian", "mbart")
TYPICAL_TOKENS = 30  # of one side, for estimates only


class TranslationTask(ABC):
    translates = True
    prefix: str | None = None
    validates = False
    """The method chooses its checkpoint on the validation pairs."""

    def __init__(self, corpus: ParallelCorpus, runtime: Runtime) -> None:
        self.corpus, self.runtime, self.guidance = corpus, runtime, MapSettings()

    @abstractmethod
    def teacher_recipe(self) -> dict[str, Any]: ...

    @abstractmethod
    def teacher(self) -> tuple[Checkpoint, Entry | None]:
        """Return the teacher's files, and the cache entry if they were trained here."""

    @abstractmethod
    def size(self) -> tuple[int, int, int]:
        """Return the teacher's width, its blocks on one side and its vocabulary."""

    def serving(self, method: dict[str, Any]) -> Self:
        self.guidance = MapSettings.among(method)
        trained = {"method": method}
        if self.guidance.protocol == "attributor":
            trained["method.attributor"] = method.get("attributor", {})
        for section, config in trained.items():
            if config.get("training", {}).get("patience"):
                self.validates = True
                require(
                    self.corpus.settings.evaluate_on == "test",
                    "With dataset.evaluate_on=validation, the pairs that are scored would choose the checkpoint too. "
                    f"Set {section}.training.patience=null.",
                )
        if self.guidance.needs_translations and not self.translates:
            raise InapplicableError(
                "This teacher was not trained to translate (model.translates=false), and the method needs its "
                "translations. Use method.protocol=oracle, train_only or attributor, or a teacher that translates."
            )
        return self

    def sample(self, split: str) -> dict[str, Any]:
        """Return what decides the pairs that are used of a split."""
        settings = self.corpus.settings
        source = settings.evaluate_on if split == "test" else split
        size = None if source == "test" and settings.test_path else getattr(settings, f"{split}_size")
        return {"rows": self.corpus.recipe(source), "size": size, "max_tokens": settings.max_tokens}

    def recipe(self) -> dict[str, Any]:
        splits = {split: self.sample(split) for split in ("train", "validation", "test")}
        return {"teacher": self.teacher_recipe(), "maps": MAPS_VERSION, **splits}

    def plan(self) -> list[Stage]:
        settings, (hidden, layers, vocabulary) = self.corpus.settings, self.size()
        weights = self._weight_bytes()
        # For each token of a batch: logits and their gradient, what the backward pass keeps, and a Jacobian's row.
        token = 2 * vocabulary + 30 * hidden * layers + 2 * settings.max_tokens * hidden
        pairs = (settings.train_size or settings.pool_size or 0) + 2 * (settings.test_size or 1000)
        disk = FLOAT32 * pairs * TYPICAL_TOKENS**2 * (self.guidance.attribution is not None)
        memory = weights + FLOAT32 * token * self.runtime.batch_tokens // 2
        return [Stage("maps", False, memory, disk, "a lower batch_tokens")]

    def check(self) -> None:
        self.corpus.splits  # noqa: B018  (reading it is the check)

    def subject(self) -> TranslationSubject:
        from benchmark.tasks.translation.subject import TranslationSubject

        return TranslationSubject(self)

    def _weight_bytes(self) -> int:
        hidden, layers, vocabulary = self.size()
        return FLOAT32 * hidden * (vocabulary + 28 * hidden * layers)


class ReadyTeacherTask(TranslationTask):
    def __init__(self, corpus: ParallelCorpus, runtime: Runtime, **settings: Any) -> None:
        super().__init__(corpus, runtime)
        self.settings = given = TeacherSettings(**settings)
        self.translates, self.prefix = given.translates, given.prefix
        require(given.path, "Name your teacher: model.path=<folder or hub id>.")

    @cached_property
    def checkpoint(self) -> Checkpoint:
        path, (source, target) = self.settings.path, self.corpus.languages
        if "{source}" in path or "{target}" in path:
            require(source and target, f"{path} needs dataset.source_language and dataset.target_language.")
            path = path.replace("{source}", source or "").replace("{target}", target or "")
        checkpoint = Checkpoint.find(path, self.settings.revision, self.runtime.cache, "model.path")
        if (family := checkpoint.config.get("model_type")) not in FAMILIES:
            raise InapplicableError(f"{path} is of the family {family}. A teacher is one of: {', '.join(FAMILIES)}.")
        return checkpoint

    def teacher_recipe(self) -> dict[str, Any]:
        facts = {"prefix": self.prefix, "translates": self.translates, "languages": self.corpus.languages}
        return {"weights": self.checkpoint.fingerprint, **facts}

    def require_weights(self) -> None:
        self.checkpoint.require_weights("model.path")

    def download(self) -> None:
        self.checkpoint.download("model.path")
        self.corpus.download()

    def teacher(self) -> tuple[Checkpoint, None]:
        return self.checkpoint, None

    def size(self) -> tuple[int, int, int]:
        config = self.checkpoint.config
        return config["d_model"], config.get("decoder_layers") or config["num_layers"], config["vocab_size"]

    def check(self) -> None:
        from benchmark.tasks.translation.codec import Codec

        super().check()
        prefix = Codec.load(self.checkpoint, self.corpus.languages, self.prefix).prefix
        if (positions := self.checkpoint.config.get("max_position_embeddings")) is not None:
            room = positions - len(prefix)
            require(self.corpus.settings.max_tokens <= room, f"This teacher needs dataset.max_tokens={room} or less.")
        self.require_weights()


class TinyTeacherTask(TranslationTask):
    def __init__(self, corpus: ParallelCorpus, runtime: Runtime, training: dict[str, Any], **settings: Any) -> None:
        super().__init__(corpus, runtime)
        self.settings = TinySettings(training=Schedule(**training), **settings)
        self.settings.check("model")

    def teacher_recipe(self) -> dict[str, Any]:
        rows = {"rows": self.corpus.recipe("train"), "max_tokens": self.corpus.settings.max_tokens}
        return {"version": TRAINING_VERSION, "languages": self.corpus.languages, **rows, **asdict(self.settings)}

    def require_weights(self) -> None:
        """It is trained here."""

    def download(self) -> None:
        self.corpus.download()

    def teacher(self) -> tuple[Checkpoint, Entry]:
        def build(folder: Path) -> None:
            from benchmark.tasks.translation.tiny import train_tiny

            train_tiny(folder, self.corpus, self.settings, self.runtime.device)

        entry = self.runtime.cache.get("teacher", self.teacher_recipe(), build)
        found = Checkpoint.find(str(entry.path), None, self.runtime.cache, "cache_dir")
        return replace(found, fingerprint=digest(entry.digests)), entry  # the folder also holds the time it took

    def size(self) -> tuple[int, int, int]:
        return self.settings.hidden, self.settings.layers, self.settings.vocabulary

    def plan(self) -> list[Stage]:
        (hidden, layers, vocabulary), is_trained = self.size(), False
        with suppress(UnavailableError):
            is_trained = self.runtime.cache.find("teacher", self.teacher_recipe()) is not None
        weights = self._weight_bytes()
        tokens = self.settings.training.batch_size * self.corpus.settings.max_tokens
        memory = 4 * weights + FLOAT32 * tokens * (3 * vocabulary + 60 * hidden * layers)
        return [Stage("training", is_trained, memory, weights, "a lower model.training.batch_size"), *super().plan()]
