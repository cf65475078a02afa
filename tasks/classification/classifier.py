"""A backbone with its tokenizer as a text classifier, and its stored form: the base model's name and what changed."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import AutoTokenizer

from benchmark.core.activations import Hidden, Logits
from benchmark.core.batching import Rows, in_token_batches
from benchmark.core.errors import UnavailableError, require
from benchmark.core.files import read_json, write_json
from benchmark.core.hub import folder_fingerprint
from benchmark.core.runtime import seeded
from benchmark.tasks.backbones.base import Mask, Reading, States
from benchmark.tasks.backbones.decoders import Decoder
from benchmark.tasks.backbones.loading import load_backbone, reading_checkpoint
from benchmark.tasks.backbones.shapes import DECODERS
from benchmark.tasks.classification.tokens import Batch, Tokenized, label_tokens, options_prompt, tokenize

CONFIG, WEIGHTS = "classifier.json", "changed.safetensors"


@dataclass(frozen=True)
class Blueprint:
    """Everything but the tuned weights."""

    path: str
    commit: str | None
    fingerprint: str
    family: str
    class_names: list[str]
    precision: str
    max_length: int
    tuning: str
    top_layers: int
    prompt_length: int
    seed: int


class Classifier(nn.Module):
    """Only the weights that `blueprint.tuning` changes require gradients; they and the head are float32."""

    def __init__(self, blueprint: Blueprint, device: torch.device) -> None:
        super().__init__()
        self.blueprint, self.device, self.dtype = blueprint, device, getattr(torch, blueprint.precision)
        path, classes, causal = blueprint.path, len(blueprint.class_names), blueprint.family in DECODERS
        self.tokenizer = _load_tokenizer(path, blueprint.commit)
        self.prompt = options_prompt(blueprint.class_names) if causal else ""
        self.label_tokens = label_tokens(self.tokenizer, classes) if causal else []
        options = {} if causal else {"num_labels": classes, "ignore_mismatched_sizes": True}
        with seeded(blueprint.seed):
            self.backbone, fresh = load_backbone(
                blueprint.family, path, self.dtype, device, revision=blueprint.commit, **options
            )
            prompt = torch.randn(blueprint.prompt_length, self.backbone.model.config.hidden_size)
        self.soft_prompt = nn.Parameter(prompt.to(device)) if blueprint.prompt_length else None
        self._require_trained(fresh)
        if isinstance(self.backbone, Decoder):
            self.backbone.keep_label_rows(self.label_tokens)
        self.backbone.head.float().requires_grad_(False)
        for module in self.tuned_modules():
            module.float().requires_grad_(True)
        self.eval()

    def tuned_modules(self) -> list[nn.Module]:
        blocks = self.backbone.blocks
        if self.blueprint.tuning == "top_layers":
            return [blocks[max(0, len(blocks) - self.blueprint.top_layers) :], self.backbone.head]
        return [self.backbone] if self.blueprint.tuning == "full" else []

    def tuned_parameters(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def tokenize(self, texts: Sequence[str]) -> Tokenized:
        return tokenize(self.tokenizer, texts, self.prompt, self.blueprint.max_length - self.blueprint.prompt_length)

    def embed(self, batch: Batch) -> States:
        return self.backbone.model.get_input_embeddings()(batch.ids)

    def read(self, embeddings: States, mask: Mask, layer: int, *, with_context: bool = False) -> Reading:
        if self.soft_prompt is not None:
            prompt = self.soft_prompt.to(embeddings.dtype).expand(len(embeddings), -1, -1)
            embeddings, mask = torch.cat([prompt, embeddings], dim=1), F.pad(mask, (prompt.shape[1], 0), value=True)
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            return self.backbone.read(embeddings, mask, layer, with_context=with_context)

    def forward(self, batch: Batch) -> Logits:
        return self.read(self.embed(batch), batch.mask, len(self.backbone.blocks)).logits

    def predict(self, texts: Sequence[str], batch_tokens: int = 4096) -> Logits:
        """Return the class logits of new texts."""
        return self._read_texts(texts, len(self.backbone.blocks), batch_tokens).logits

    def hidden(self, texts: Sequence[str], layer: int, batch_tokens: int = 4096) -> Hidden:
        """Return the vectors of new texts after `layer` blocks, as a concept method encodes them."""
        return self._read_texts(texts, layer, batch_tokens).hidden

    def save(self, folder: Path) -> None:
        write_json(folder / CONFIG, {"format": 1, **asdict(self.blueprint)})
        changed = {name: value.detach().cpu().contiguous() for name, value in self.tuned_parameters().items()}
        save_file(changed, folder / WEIGHTS)

    @classmethod
    def load(
        cls, folder: str | Path, device: torch.device | str = "cpu", *, path: str | None = None, verify: bool = True
    ) -> "Classifier":
        """Load a stored classifier. If its base model was a folder, give `path` where that has moved.

        `verify` reads such a folder through to check that it is still the one that was tuned.
        """
        stored = read_json(Path(folder) / CONFIG)
        require(stored.pop("format") == 1, f"{folder} was stored by a newer glassbench. Upgrade to open it.")
        blueprint = Blueprint(**stored | ({"path": path} if path else {}))
        if verify and blueprint.commit is None:
            require(
                Path(blueprint.path).is_dir() and folder_fingerprint(Path(blueprint.path)) == blueprint.fingerprint,
                f"The base model in {blueprint.path} has changed or moved since {folder} was tuned from it. "
                "Pass path= a copy of the original.",
            )
        classifier = cls(blueprint, torch.device(device))
        changed = load_file(Path(folder) / WEIGHTS)
        require(changed.keys() == classifier.tuned_parameters().keys(), f"{folder} does not fit its base model.")
        classifier.load_state_dict(changed, strict=False)
        return classifier

    @torch.no_grad()
    def _read_texts(self, texts: Sequence[str], layer: int, batch_tokens: int) -> Reading:
        require(not isinstance(texts, str), "Pass a list of texts, not one string.")
        require(1 <= layer <= len(self.backbone.blocks), f"layer must be from 1 to {len(self.backbone.blocks)}.")
        tokenized = self.tokenize(list(texts))
        hidden = torch.empty(len(texts), self.backbone.model.config.hidden_size, device=self.device)
        logits = hidden.new_empty(len(texts), len(self.blueprint.class_names))

        def process(rows: Rows) -> None:
            batch = tokenized.batch(rows, self.device)
            reading = self.read(self.embed(batch), batch.mask, layer)
            hidden[rows], logits[rows] = reading.hidden.float(), reading.logits

        in_token_batches(tokenized.lengths, batch_tokens, process)
        return Reading(hidden, logits, None)

    def _require_trained(self, fresh: set[str]) -> None:
        """Refuse weights that are random and will stay so; only an encoder's head may start afresh."""
        backbone, blueprint = self.backbone, self.blueprint
        head = set() if isinstance(backbone, Decoder) else set(backbone.head.parameters())
        body = {name for name, value in backbone.model.named_parameters() if name in fresh and value not in head}
        require(not body, f"{blueprint.path} lacks weights that its config calls for, such as {min(body, default='')}.")
        require(
            not fresh or blueprint.tuning != "none",
            f"{blueprint.path} has no trained head for {len(blueprint.class_names)} classes, so model.tuning=none "
            "would give random predictions. Use model.tuning=top_layers, or a fine-tuned checkpoint.",
        )


def _load_tokenizer(path: str, commit: str | None) -> Any:
    with reading_checkpoint(path):
        tokenizer: Any = AutoTokenizer.from_pretrained(path, revision=commit)
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # with no files, transformers makes an empty one
        raise UnavailableError(f"{path} holds no tokenizer. Save one there with tokenizer.save_pretrained().")
    return tokenizer
