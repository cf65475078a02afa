"""`MapLearner`, the base of the student and the Attributor: networks that learn from a teacher's attribution maps."""

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmark.methods.base import Method
from benchmark.methods.distillation.settings import AttributorSettings, DistillSettings
from benchmark.methods.distillation.vocabulary import Batch, Vocabulary, stack
from benchmark.methods.storing import CONFIG, load_weights, method_config, save_weights
from benchmark.runtime.batching import Rows
from benchmark.runtime.contexts import seeded
from benchmark.storage.files import read_stored, write_json
from benchmark.tasks.translation.codec import Pairs
from benchmark.tasks.translation.learning import Learner, TrainingData
from benchmark.tasks.translation.scaling import Map
from benchmark.tasks.translation.settings import MapSettings
from benchmark.tasks.translation.subject import TranslationSubject


class MapLearner(Learner, Method):
    """Makes vocabularies from the training pairs, trains on batches of pairs with their maps, and stores the weights.

    Its networks exist once it has been fitted or loaded, as only then are the vocabularies known.
    """

    settings: AttributorSettings | DistillSettings
    guidance: MapSettings
    """Which maps it learns from."""
    shares_vocabulary: bool
    """Whether source and target have one vocabulary."""
    title: str
    """The label of its progress bar."""
    batch_tokens = 1024

    def __init__(self, seed: int = 0, section: str = "method", **settings: Any) -> None:
        """`section` is where the settings stand in the config, for errors to name."""
        Method.__init__(self, seed, **settings)  # not `Learner`'s, which needs the schedule from these settings
        self.set_training(self.settings.training, f"{section}.training")

    @abstractmethod
    def build(self, sizes: dict[str, Any]) -> None:
        """Make the networks for `self.source` and `self.target`."""

    def create_networks(self, sizes: dict[str, Any]) -> None:
        """Make the vocabularies and the untrained networks, from what `sizes_for` returns."""
        self.sizes = sizes
        self.source, self.target = Vocabulary(sizes["source"]), Vocabulary(sizes["target"])
        with seeded(self.seed):
            self.build(sizes)

    def sizes_for(self, subject: TranslationSubject) -> dict[str, Any]:
        """Return the teacher's token ids that training shows on the `source` and `target` sides, and `max_tokens`."""
        pairs = subject.pairs("train", self.guidance.train_target)
        tokenizer = subject.codec.tokenizer
        special = tokenizer.pad_token_id, tokenizer.unk_token_id, tokenizer.eos_token_id
        sides = {"source": pairs.sources, "target": pairs.targets}
        if self.shares_vocabulary:
            sides = dict.fromkeys(sides, pairs.sources + pairs.targets)
        tokens = {side: Vocabulary.of(sentences, special).tokens for side, sentences in sides.items()}
        return {**tokens, "max_tokens": subject.corpus.settings.max_tokens}

    def learn_from(self, subject: TranslationSubject, maps_of: Callable[[str, Pairs], list[Map] | None]) -> None:
        """Train on the subject's pairs. `maps_of(split, pairs)` returns their maps, or None to use none."""

        def training_data(split: str) -> TrainingData:
            pairs = subject.pairs(split, self.guidance.train_target)
            maps = maps_of(split, pairs)
            return TrainingData(pairs.targets, lambda rows: self.batch(pairs, maps, rows))

        self.learn(training_data("train"), lambda: training_data("validation"), self.seed, subject.device, self.title)

    def batch(self, pairs: Pairs, maps: list[Map] | None, rows: Rows) -> Batch:
        """Return some `rows` of the pairs and their maps, padded and on the device."""
        chosen = pairs.select(rows.tolist())
        stacked = stack([maps[row] for row in rows]).to(self.device) if maps else None
        source, target = self.source.encode(chosen.sources), self.target.encode(chosen.targets)
        return Batch(source.to(self.device), target.to(self.device), stacked)

    @abstractmethod
    def explain(self, inputs: Any, targets: Any = None) -> Any: ...

    def save(self, folder: Path) -> None:
        write_json(folder / CONFIG, method_config(self) | {"sizes": self.sizes})
        save_weights(self, folder)

    def restore(self, folder: Path, device: torch.device) -> None:
        self.create_networks(read_stored(folder / CONFIG)["sizes"])
        load_weights(self, folder, device)
