"""A backbone with its tokenizer as a text classifier, and its stored form: the base model's name and what changed."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import AutoTokenizer

from benchmark.core.errors import InapplicableError, UnavailableError, require
from benchmark.core.files import read_stored, write_json
from benchmark.core.hub import is_unchanged
from benchmark.core.runtime import seeded
from benchmark.tasks.backbones.decoders import Decoder
from benchmark.tasks.backbones.loading import load_backbone, reading_checkpoint
from benchmark.tasks.backbones.lora import Lora
from benchmark.tasks.backbones.opaque import Opaque
from benchmark.tasks.backbones.shapes import DECODERS
from benchmark.tasks.classification.base import Blueprint, TextClassifier
from benchmark.tasks.classification.corpus import PAIR
from benchmark.tasks.classification.settings import NO_TRUST, Trust
from benchmark.tasks.classification.tokens import label_tokens, options_prompt

CONFIG, WEIGHTS = "classifier.json", "changed.safetensors"


class Classifier(TextClassifier):
    """Only the weights that `blueprint.tuning` changes require gradients; they and the head are float32."""

    def __init__(self, blueprint: Blueprint, device: torch.device, trust: Trust = NO_TRUST) -> None:
        super().__init__()
        self.blueprint, self.device, self.dtype = blueprint, device, getattr(torch, blueprint.precision)
        classes, lora = len(blueprint.class_names), Lora(**blueprint.lora) if blueprint.lora else None
        is_prompted = blueprint.family in DECODERS and not blueprint.with_head
        self.tokenizer = tokenizer_of(blueprint, trust)
        self.prompt = options_prompt(blueprint.class_names) if is_prompted else ""
        self.label_tokens = label_tokens(self.tokenizer, classes) if is_prompted else []
        options: dict[str, Any] = {} if is_prompted else {"num_labels": classes, "ignore_mismatched_sizes": True}
        options |= {"revision": blueprint.commit, "with_head": blueprint.with_head, "lora": lora}
        options |= {"trust_remote_code": trust.remote_code, "weights_only": not trust.pickles}
        with seeded(blueprint.seed):
            self.backbone, fresh = load_backbone(blueprint.family, blueprint.path, self.dtype, device, **options)
            prompt = torch.randn(blueprint.prompt_length, self.backbone.model.get_input_embeddings().embedding_dim)
        self.soft_prompt = nn.Parameter(prompt.to(device)) if blueprint.prompt_length else None
        self._require_trained(fresh)
        if isinstance(self.backbone, Decoder) and is_prompted:
            self.backbone.keep_label_rows(self.label_tokens)
        self.backbone.head.float().requires_grad_(False)
        for module in self.tuned_modules():
            module.float().requires_grad_(True)
        self.eval()
        if isinstance(self.backbone, Opaque):
            self._require_as_stock()
            if getattr(config := self.backbone.model.config, "pad_token_id", None) is None:
                config.pad_token_id = 0  # or a decoder refuses batches. It is never given ids, nor padding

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
        cls,
        folder: str | Path,
        device: torch.device | str = "cpu",
        *,
        path: str | None = None,
        verify: bool = True,
        lora_path: str | None = None,
        trust: Trust = NO_TRUST,
    ) -> "Classifier":
        """Load a stored classifier. If its base model was a folder, give `path` where that has moved.

        `lora_path` does the same for an adapter.
        `verify` reads such a folder through to check that it is still the one that was tuned.
        """
        stored = read_stored(Path(folder) / CONFIG)
        blueprint = replace(Blueprint(**stored), path=path or stored["path"])
        if verify:
            require(
                is_unchanged(blueprint.path, blueprint.commit, blueprint.fingerprint),
                f"The base model in {blueprint.path} has changed or moved since {folder} was tuned from it. "
                "Pass path= a copy of the original.",
            )
        if blueprint.lora and lora_path:
            blueprint = replace(blueprint, lora=blueprint.lora | {"path": lora_path})
        if verify and blueprint.lora:
            Lora(**blueprint.lora).require_unchanged()
        classifier = cls(blueprint, torch.device(device), trust)
        changed = load_file(Path(folder) / WEIGHTS)
        require(changed.keys() == classifier.tuned_parameters().keys(), f"{folder} does not fit its base model.")
        classifier.load_state_dict(changed, strict=False)
        return classifier

    def _require_trained(self, fresh: set[str]) -> None:
        """Refuse weights that are random and will stay so; only a classification head may start afresh."""
        backbone, blueprint = self.backbone, self.blueprint
        head = set() if self.prompt else set(backbone.head.parameters())
        body = {name for name, value in backbone.model.named_parameters() if name in fresh and value not in head}
        require(not body, f"{blueprint.path} lacks weights that its config calls for, such as {min(body, default='')}.")
        require(
            not fresh or blueprint.tuning != "none",
            f"{blueprint.path} has no trained head for {len(blueprint.class_names)} classes, so model.tuning=none "
            "would give random predictions. Use model.tuning=top_layers, or a fine-tuned checkpoint.",
        )

    @torch.no_grad()
    def _require_as_stock(self) -> None:
        """We run an unknown family on embeddings. Check on one text that this is what it does with ids."""
        text = ["A first text.", "And its pair."][: 1 + self.blueprint.paired]
        family, model = self.blueprint.family, self.backbone.model
        try:
            stock = model(**self.tokenizer(*text, return_tensors="pt").to(self.device)).logits.float()
            ours = self.predict([PAIR.join(text)])
        except (TypeError, ValueError, NotImplementedError) as error:
            raise InapplicableError(
                f"A {family} model cannot be run on embeddings, so no method works: {error}"
            ) from None
        if not torch.allclose(ours, stock, atol=1e-3 if self.dtype == torch.float32 else 0.1, rtol=0.01):
            raise InapplicableError(
                f"A {family} model gives other logits from embeddings than from ids, so no method works."
            )


def tokenizer_of(blueprint: Blueprint, trust: Trust = NO_TRUST) -> Any:
    lora = blueprint.lora
    path, commit = (
        (lora["path"], lora["commit"]) if lora and lora["has_tokenizer"] else (blueprint.path, blueprint.commit)
    )
    return load_tokenizer(path, commit, trust)


def load_tokenizer(path: str, commit: str | None, trust: Trust = NO_TRUST) -> Any:
    with reading_checkpoint(path):
        tokenizer: Any = AutoTokenizer.from_pretrained(path, revision=commit, trust_remote_code=trust.remote_code)
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # with no files, transformers makes an empty one
        raise UnavailableError(f"{path} holds no tokenizer. Save one there with tokenizer.save_pretrained().")
    return tokenizer
