"""The translation tasks, for a teacher that is already trained and for one that is trained here."""

from __future__ import annotations

from abc import abstractmethod
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.errors import InapplicableError, UnavailableError, require
from benchmark.runtime.device import FLOAT32, Runtime
from benchmark.runtime.memory import Stage
from benchmark.storage.cache import Entry
from benchmark.storage.files import digest
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.base import MethodNeeds, Task
from benchmark.tasks.translation.corpus import ParallelCorpus
from benchmark.tasks.translation.settings import (
    MAPS_VERSION,
    MapSettings,
    TeacherSettings,
    TinySettings,
    TranslationTraining,
)

if TYPE_CHECKING:
    from benchmark.tasks.translation.subject import TranslationSubject

TRAINING_VERSION = 2  # raise it when a change alters the teacher that is trained here
FAMILIES = ("t5", "marian", "mbart")
TYPICAL_TOKENS = 30  # of one side, for estimates only


class TranslationTask(Task):
    """Supplies a `TranslationSubject`, and says what decides it and how much memory its maps will need."""

    translates = True
    """Whether the teacher has translations, or only maps."""
    prefix: str | None = None
    """The task prefix that the user gave."""
    validates = False
    """Whether the method chooses its checkpoint on the validation pairs."""

    def __init__(self, corpus: ParallelCorpus, runtime: Runtime) -> None:
        self.corpus = corpus
        self.runtime = runtime
        self.map_settings = MapSettings()

    @abstractmethod
    def teacher_recipe(self) -> dict[str, Any]:
        """Return everything that decides the teacher."""

    @abstractmethod
    def teacher(self) -> tuple[Checkpoint, Entry | None]:
        """Return the teacher's files, and the cache entry if they were trained here."""

    @abstractmethod
    def size(self) -> tuple[int, int, int]:
        """Return the teacher's width, its blocks on one side and its vocabulary."""

    def _apply_method(self, method: dict[str, Any]) -> None:
        """Read which maps and splits the method's config asks for, and raise if they cannot be had."""
        self.map_settings = MapSettings.among(method)
        trained = {"method": method}
        if self.map_settings.protocol == "attributor":
            trained["method.attributor"] = method.get("attributor", {})
        for section, config in trained.items():
            if config.get("training", {}).get("patience"):
                self.validates = True
                require(
                    self.corpus.settings.evaluate_on == "test",
                    "With dataset.evaluate_on=validation, the pairs that are scored would choose the checkpoint too. "
                    f"Set {section}.training.patience=null.",
                )
        if self.map_settings.needs_translations and not self.translates:
            raise InapplicableError(
                "This teacher was not trained to translate (model.translates=false), and the method needs its "
                "translations. Use method.protocol=oracle, train_only or attributor, or a teacher that translates."
            )

    def sample(self, split: str) -> dict[str, Any]:
        """Return what decides the pairs that are used of a split."""
        settings = self.corpus.settings
        source = settings.evaluate_on if split == "test" else split
        size = None if source == "test" and settings.test_path else getattr(settings, f"{split}_size")
        return {"rows": self.corpus.recipe(source), "size": size, "max_tokens": settings.max_tokens}

    def recipe(self) -> dict[str, Any]:
        """Return everything that decides the teacher, its maps and each split's pairs."""
        splits = {split: self.sample(split) for split in ("train", "validation", "test")}
        return {"teacher": self.teacher_recipe(), "maps": MAPS_VERSION, **splits}

    def plan(self) -> list[Stage]:
        """Return each stage, with whether it is cached and the bytes that it needs."""
        settings = self.corpus.settings
        hidden, layers, vocabulary = self.size()
        weights = self._weight_bytes()
        # For each token of a batch: logits and their gradient, what the backward pass keeps, and a Jacobian's row.
        token = 2 * vocabulary + 30 * hidden * layers + 2 * settings.max_tokens * hidden
        pairs = (settings.train_size or settings.pool_size or 0) + 2 * (settings.test_size or 1000)
        disk = FLOAT32 * pairs * TYPICAL_TOKENS**2 if self.map_settings.attribution else 0
        memory = weights + FLOAT32 * token * self.runtime.batch_tokens // 2
        return [Stage("maps", False, memory, disk, "a lower batch_tokens")]

    def check(self) -> None:
        """Raise if the corpus cannot be read and split."""
        self.corpus.splits  # noqa: B018  (reading it is the check)

    def subject(self) -> TranslationSubject:
        from benchmark.tasks.translation.subject import TranslationSubject

        checkpoint, trained = self.teacher()
        return TranslationSubject(
            self.corpus,
            checkpoint,
            trained,
            self.runtime,
            self.recipe(),
            prefix=self.prefix,
            translates=self.translates,
            map_settings=self.map_settings,
            validates=self.validates,
        )

    def _weight_bytes(self) -> int:
        hidden, layers, vocabulary = self.size()
        return FLOAT32 * hidden * (vocabulary + 28 * hidden * layers)


class ReadyTeacherTask(TranslationTask):
    """The task for a teacher that is already trained: a T5, Marian or mBART from the hub or a folder."""

    def __init__(self, corpus: ParallelCorpus, runtime: Runtime, method: MethodNeeds, **settings: Any) -> None:
        super().__init__(corpus, runtime)
        self.settings = TeacherSettings(**settings)
        self.translates = self.settings.translates
        self.prefix = self.settings.prefix
        require(self.settings.path, "Name your teacher: model.path=<folder or hub id>.")
        self._apply_method(method.config)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """The teacher's files, with the corpus's languages filled into `model.path`."""
        path = self.settings.path
        source, target = self.corpus.languages
        if "{source}" in path or "{target}" in path:
            require(source and target, f"{path} needs dataset.source_language and dataset.target_language.")
            path = path.replace("{source}", source or "").replace("{target}", target or "")
        checkpoint = Checkpoint.find(path, self.settings.revision, self.runtime.cache, "model.path")
        family = checkpoint.config.get("model_type")
        if family not in FAMILIES:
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
        """Raise if the corpus or the weights cannot be had, or if the teacher does not suit the pairs."""
        from benchmark.tasks.translation.codec import Codec

        super().check()
        prefix = Codec.load(self.checkpoint, self.corpus.languages, self.prefix).prefix
        positions = self.checkpoint.config.get("max_position_embeddings")
        if positions is not None:
            room = positions - len(prefix)
            require(self.corpus.settings.max_tokens <= room, f"This teacher needs dataset.max_tokens={room} or less.")
        self.require_weights()


class TinyTeacherTask(TranslationTask):
    """The task for `marian_tiny`, a teacher that is trained here on the corpus's training pairs."""

    def __init__(
        self, corpus: ParallelCorpus, runtime: Runtime, training: dict[str, Any], method: MethodNeeds, **settings: Any
    ) -> None:
        super().__init__(corpus, runtime)
        self.settings = TinySettings(training=TranslationTraining(**training), **settings)
        self.settings.check("model")
        self._apply_method(method.config)

    def teacher_recipe(self) -> dict[str, Any]:
        rows = {"rows": self.corpus.recipe("train"), "max_tokens": self.corpus.settings.max_tokens}
        return {"version": TRAINING_VERSION, "languages": self.corpus.languages, **rows, **asdict(self.settings)}

    def download(self) -> None:
        self.corpus.download()

    def teacher(self) -> tuple[Checkpoint, Entry]:
        def build(folder: Path) -> None:
            from benchmark.tasks.translation.tiny import train_tiny

            train_tiny(folder, self.corpus, self.settings, self.runtime.device)

        entry = self.runtime.cache.get("teacher", self.teacher_recipe(), build)
        found = Checkpoint.find(str(entry.path), None, self.runtime.cache, "cache_dir")
        # Not the folder's own fingerprint, which also covers the time that training took.
        return replace(found, fingerprint=digest(entry.digests)), entry

    def size(self) -> tuple[int, int, int]:
        return self.settings.hidden, self.settings.layers, self.settings.vocabulary

    def plan(self) -> list[Stage]:
        hidden, layers, vocabulary = self.size()
        is_trained = False
        with suppress(UnavailableError):
            is_trained = self.runtime.cache.find("teacher", self.teacher_recipe()) is not None
        weights = self._weight_bytes()
        tokens = self.settings.training.batch_size * self.corpus.settings.max_tokens
        memory = 4 * weights + FLOAT32 * tokens * (3 * vocabulary + 60 * hidden * layers)
        return [Stage("training", is_trained, memory, weights, "a lower model.training.batch_size"), *super().plan()]
