"""What the student and the Attributor share: vocabularies that come from the training pairs, and storage."""

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmark.methods.base import Method
from benchmark.methods.distillation.vocabulary import Batch, Vocabulary, stack
from benchmark.methods.storing import CONFIG, description, load_weights, save_weights
from benchmark.runtime.batching import Rows
from benchmark.runtime.device import seeded
from benchmark.storage.files import read_stored, write_json
from benchmark.tasks.translation.codec import Pairs
from benchmark.tasks.translation.learning import Learner, TrainingData
from benchmark.tasks.translation.scaling import Map
from benchmark.tasks.translation.settings import MapSettings, Schedule
from benchmark.tasks.translation.subject import TranslationSubject


class MapLearner(Learner, Method):
    """Its networks exist once it has been fitted or loaded, as only then are the vocabularies known."""

    guidance: MapSettings
    shares_vocabulary: bool
    title: str
    batch_tokens = 1024

    def __init__(self, schedule: Schedule, section: str) -> None:
        super().__init__(schedule, section)
        del self.hparams["schedule"], self.hparams["section"]  # they are made from the settings

    @abstractmethod
    def build(self, sizes: dict[str, Any]) -> None:
        """Make the networks for `self.source` and `self.target`."""

    def start(self, sizes: dict[str, Any]) -> None:
        self.sizes, self.source, self.target = sizes, Vocabulary(sizes["source"]), Vocabulary(sizes["target"])
        with seeded(self.seed):
            self.build(sizes)

    def sizes_for(self, subject: TranslationSubject) -> dict[str, Any]:
        pairs, tokenizer = subject.pairs("train", self.guidance.train_target), subject.codec.tokenizer
        special = tokenizer.pad_token_id, tokenizer.unk_token_id, tokenizer.eos_token_id
        sides = {"source": pairs.sources, "target": pairs.targets}
        if self.shares_vocabulary:
            sides = dict.fromkeys(sides, pairs.sources + pairs.targets)
        tokens = {side: Vocabulary.of(sentences, special).tokens for side, sentences in sides.items()}
        return {**tokens, "max_tokens": subject.task.corpus.settings.max_tokens}

    def learn_from(self, subject: TranslationSubject, maps_of: Callable[[str, Pairs], list[Map] | None]) -> None:
        def lessons(split: str) -> TrainingData:
            pairs = subject.pairs(split, self.guidance.train_target)
            maps = maps_of(split, pairs)
            return TrainingData(pairs.targets, lambda rows: self.batch(pairs, maps, rows))

        self.learn(lessons("train"), lambda: lessons("validation"), self.seed, subject.device, self.title)

    def batch(self, pairs: Pairs, maps: list[Map] | None, rows: Rows) -> Batch:
        chosen = pairs.select(rows.tolist())
        stacked = stack([maps[row] for row in rows]).to(self.device) if maps else None
        source, target = self.source.encode(chosen.sources), self.target.encode(chosen.targets)
        return Batch(source.to(self.device), target.to(self.device), stacked)

    @abstractmethod
    def explain(self, inputs: Any, targets: Any = None) -> Any: ...

    def save(self, folder: Path) -> None:
        write_json(folder / CONFIG, description(self) | {"sizes": self.sizes})
        save_weights(self, folder)

    def restore(self, folder: Path, device: torch.device) -> None:
        self.start(read_stored(folder / CONFIG)["sizes"])
        load_weights(self, folder, device)
