"""A backbone with its tokenizer as a text classifier, and its stored form: the base model's name and what changed."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import AutoTokenizer

from benchmark.core.errors import UnavailableError, require
from benchmark.core.files import read_stored, write_json
from benchmark.core.hub import folder_fingerprint
from benchmark.core.runtime import seeded
from benchmark.tasks.backbones.decoders import Decoder
from benchmark.tasks.backbones.loading import load_backbone, reading_checkpoint
from benchmark.tasks.backbones.shapes import DECODERS
from benchmark.tasks.classification.base import Blueprint, TextClassifier
from benchmark.tasks.classification.tokens import label_tokens, options_prompt

CONFIG, WEIGHTS = "classifier.json", "changed.safetensors"


class Classifier(TextClassifier):
    """Only the weights that `blueprint.tuning` changes require gradients; they and the head are float32."""

    def __init__(self, blueprint: Blueprint, device: torch.device) -> None:
        super().__init__()
        self.blueprint, self.device, self.dtype = blueprint, device, getattr(torch, blueprint.precision)
        path, classes, causal = blueprint.path, len(blueprint.class_names), blueprint.family in DECODERS
        self.tokenizer = load_tokenizer(path, blueprint.commit)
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
        stored = read_stored(Path(folder) / CONFIG)
        blueprint = replace(Blueprint(**stored), path=path or stored["path"])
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


def load_tokenizer(path: str, commit: str | None) -> Any:
    with reading_checkpoint(path):
        tokenizer: Any = AutoTokenizer.from_pretrained(path, revision=commit)
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # with no files, transformers makes an empty one
        raise UnavailableError(f"{path} holds no tokenizer. Save one there with tokenizer.save_pretrained().")
    return tokenizer
