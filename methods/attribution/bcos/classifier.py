"""A B-cos text classifier. Its stored form holds all that it needs: weights, config and tokenizer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import AutoConfig

from benchmark.errors import require, require_choice
from benchmark.methods.attribution.bcos.conversion import convert
from benchmark.methods.attribution.gradients import gradient_scores
from benchmark.methods.storing import WEIGHTS
from benchmark.models.classifier import ClassifierConfig, TextClassifier
from benchmark.models.hooked import HookedModel
from benchmark.models.loading import ADAPTERS, hooked, load_tokenizer, reading_checkpoint
from benchmark.models.removal import Engine
from benchmark.models.template import Text, joined
from benchmark.models.words import words_of
from benchmark.runtime.device import seeded
from benchmark.storage.files import read_stored, write_json

CONFIG, TOKENIZER = "bcos.json", "tokenizer"


@dataclass(frozen=True)
class Explained:
    """One text's explanation. `scores` add up to `logit`; `word_scores` leave out the special tokens' part."""

    label: str
    logit: float
    tokens: list[str]
    scores: list[float]
    words: list[str]
    word_scores: list[float]


class BcosClassifier(TextClassifier):
    """Converts `backbone` in place. A decoder gets no prompt, as the new head reads the text's last token."""

    def __init__(
        self,
        backbone: HookedModel,
        tokenizer: Any,
        blueprint: ClassifierConfig,
        b: float,
        block_b: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        self.backbone, self.tokenizer, self.blueprint, self.b, self.block_b = backbone, tokenizer, blueprint, b, block_b
        self.prompt, self.soft_prompt, self.device, self.dtype = "", None, backbone.model.device, torch.float32
        require(not blueprint.prompt_length, "A classifier with a soft prompt cannot be converted.")
        with seeded(blueprint.seed):
            self.mode = convert(backbone.float(), len(blueprint.class_names), b, block_b)
        self.requires_grad_(True).eval()

    @classmethod
    def random(
        cls, config: Any, tokenizer: Any, blueprint: ClassifierConfig, device: torch.device, **settings: Any
    ) -> "BcosClassifier":
        """Return a model of the architecture in `config`, with weights drawn afresh."""
        config.num_labels = len(blueprint.class_names)
        auto_class = ADAPTERS.get(blueprint.family, HookedModel).auto_class
        with seeded(blueprint.seed):
            model = auto_class.from_config(config, dtype=torch.float32)
        return cls(hooked(model.to(device).eval()), tokenizer, blueprint, **settings)

    def tuned_modules(self) -> list[nn.Module]:
        return [self.backbone]

    @contextmanager
    def explanation_mode(self, on: bool = True) -> Iterator[None]:
        before, self.mode.explaining = self.mode.explaining, on
        try:
            yield
        finally:
            self.mode.explaining = before

    def explain(self, texts: Sequence[Text], label: str | None = None, batch_tokens: int = 4096) -> list[Explained]:
        """Explain the class named `label`, or else each text's predicted class."""
        names, inputs = self.blueprint.class_names, Engine(self, batch_tokens).inputs(texts)
        if not len(inputs):
            return []
        logits = inputs.logits()
        targets = logits.argmax(dim=1)
        if label is not None:
            require_choice("label", label, names)
            targets.fill_(names.index(label))
        with self.explanation_mode():
            all_scores = gradient_scores(inputs, targets)
        explained = []
        for row, (text, scores, target) in enumerate(zip(joined(texts), all_scores, targets.tolist(), strict=True)):
            words = words_of(text, inputs.texts.spans[row], inputs.texts.content[row].numpy())
            tokens = self.tokenizer.convert_ids_to_tokens(inputs.texts.ids[row].tolist())
            by_word = words.words, words.sum(scores.numpy()).tolist()
            explained.append(Explained(names[target], float(logits[row, target]), tokens, scores.tolist(), *by_word))
        return explained

    def save(self, folder: str | Path) -> None:
        folder, settings = Path(folder), {"b": self.b, "block_b": self.block_b}
        config = self.backbone.model.config.to_diff_dict()
        write_json(folder / CONFIG, {"format": 1, "blueprint": asdict(self.blueprint), **settings, "backbone": config})
        save_file(
            {name: weight.detach().cpu().contiguous() for name, weight in self.named_parameters()}, folder / WEIGHTS
        )
        self.tokenizer.save_pretrained(folder / TOKENIZER)

    @classmethod
    def load(cls, folder: str | Path, device: torch.device | str = "cpu") -> "BcosClassifier":
        folder = Path(folder)
        stored = read_stored(folder / CONFIG)
        config, blueprint = AutoConfig.for_model(**stored["backbone"]), ClassifierConfig(**stored["blueprint"])
        tokenizer = load_tokenizer(str(folder / TOKENIZER), None)
        model = cls.random(config, tokenizer, blueprint, torch.device(device), b=stored["b"], block_b=stored["block_b"])
        with reading_checkpoint(str(folder)):
            weights = load_file(folder / WEIGHTS)
        require(weights.keys() == dict(model.named_parameters()).keys(), f"{folder / WEIGHTS} does not fit {CONFIG}.")
        model.load_state_dict(weights, strict=False)  # a decoder's final norm has two names, and is stored once
        model.require(["removal"])
        return model
