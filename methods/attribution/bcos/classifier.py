"""A B-cos text classifier. Its stored form holds all that it needs: weights, config and tokenizer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification

from benchmark.errors import require, require_choice
from benchmark.methods.attribution.bcos.conversion import convert
from benchmark.methods.attribution.gradients import gradient_scores
from benchmark.methods.storing import WEIGHTS
from benchmark.models.assembly import plain_template
from benchmark.models.classifier import Classifier
from benchmark.models.classifier_config import ClassifierConfig
from benchmark.models.hooked import HookedModel
from benchmark.models.pretrained import load_tokenizer, reading_checkpoint
from benchmark.models.removal import Engine
from benchmark.models.shapes import DECODERS
from benchmark.models.texts import Text, join_pairs
from benchmark.models.words import words_of
from benchmark.runtime.contexts import seeded
from benchmark.storage.files import read_stored, write_json

CONFIG = "bcos.json"
TOKENIZER = "tokenizer"


@dataclass(frozen=True)
class ExplainedText:
    """One text's explanation. `scores` add up to `logit`; `word_scores` leave out the special tokens' part."""

    label: str
    logit: float
    tokens: list[str]
    scores: list[float]
    words: list[str]
    word_scores: list[float]


class BcosClassifier(Classifier):
    """A classifier whose `backbone` is converted to B-cos layers, in place.

    `b` is the exponent B, and `block_b` may give each block its own. A decoder gets no prompt, as the new head reads
    the text's last token.
    """

    def __init__(
        self,
        backbone: HookedModel,
        tokenizer: Any,
        config: ClassifierConfig,
        b: float,
        block_b: Sequence[float] | None = None,
    ) -> None:
        require(not config.prompt_length, "A classifier with a soft prompt cannot be converted.")
        with seeded(config.seed):
            mode = convert(backbone.float(), len(config.class_names), b, block_b)
        super().__init__(config, plain_template(config, backbone, tokenizer), backbone)
        self.mode = mode
        self.b, self.block_b = b, block_b
        self.dtype = torch.float32
        self.requires_grad_(True).eval()

    @classmethod
    def random(
        cls, architecture: Any, tokenizer: Any, config: ClassifierConfig, device: torch.device, **settings: Any
    ) -> "BcosClassifier":
        """Return a model with random weights. `architecture` is transformers' config, and `settings` give B."""
        architecture.num_labels = len(config.class_names)
        auto_class: Any = AutoModelForCausalLM if config.family in DECODERS else AutoModelForSequenceClassification
        with seeded(config.seed):
            model = auto_class.from_config(architecture, dtype=torch.float32)
        return cls(HookedModel(model.to(device).eval()), tokenizer, config, **settings)

    def tuned_modules(self) -> list[nn.Module]:
        return [self.backbone]

    @contextmanager
    def explanation_mode(self, on: bool = True) -> Iterator[None]:
        """Hold the input-dependent factors constant in gradients, so that input × gradient adds up to the logit."""
        before = self.mode.explaining
        self.mode.explaining = on
        try:
            yield
        finally:
            self.mode.explaining = before

    def explain(self, texts: Sequence[Text], label: str | None = None, batch_tokens: int = 4096) -> list[ExplainedText]:
        """Explain the class named `label`, or else each text's predicted class, in batches of `batch_tokens`."""
        names = self.config.class_names
        inputs = Engine(self, batch_tokens).inputs(texts)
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
        for row, (text, scores, target) in enumerate(zip(join_pairs(texts), all_scores, targets.tolist(), strict=True)):
            words = words_of(text, inputs.texts.spans[row], inputs.texts.content[row].numpy())
            tokens = self.tokenizer.convert_ids_to_tokens(inputs.texts.ids[row].tolist())
            logit = float(logits[row, target])
            word_scores = words.sum(scores.numpy()).tolist()
            explained.append(ExplainedText(names[target], logit, tokens, scores.tolist(), words.words, word_scores))
        return explained

    def save(self, folder: str | Path) -> None:
        """Write the config, all weights and the tokenizer."""
        folder = Path(folder)
        stored = {
            "format": 1,
            "blueprint": asdict(self.config),
            "b": self.b,
            "block_b": self.block_b,
            "backbone": self.backbone.model.config.to_diff_dict(),
        }
        write_json(folder / CONFIG, stored)
        weights = {name: weight.detach().cpu().contiguous() for name, weight in self.named_parameters()}
        save_file(weights, folder / WEIGHTS)
        self.tokenizer.save_pretrained(folder / TOKENIZER)

    @classmethod
    def load(cls, folder: str | Path, device: torch.device | str = "cpu") -> "BcosClassifier":  # type: ignore[override]
        """Open what `save` wrote. The base model is not needed."""
        folder = Path(folder)
        stored = read_stored(folder / CONFIG)
        model = cls.random(
            AutoConfig.for_model(**stored["backbone"]),
            load_tokenizer(str(folder / TOKENIZER), None),
            ClassifierConfig(**stored["blueprint"]),
            torch.device(device),
            b=stored["b"],
            block_b=stored["block_b"],
        )
        with reading_checkpoint(str(folder)):
            weights = load_file(folder / WEIGHTS)
        require(weights.keys() == dict(model.named_parameters()).keys(), f"{folder / WEIGHTS} does not fit {CONFIG}.")
        model.load_state_dict(weights, strict=False)  # a decoder's final norm has two names, and is stored once
        model.require(["removal"])
        return model
