"""A backbone with its tokenizer as a text classifier, and its stored form: the base model's name and what changed."""

import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import nn

from benchmark.errors import InapplicableError, require
from benchmark.models import NO_TRUST, PAIR, Trust
from benchmark.models.classifier import SAMPLE_TEXTS, ClassifierConfig, TextClassifier
from benchmark.models.loading import Loaded, differs_from_its_file, load, load_tokenizer, without_unembedded
from benchmark.models.lora import Lora
from benchmark.models.read_out import label_tokens
from benchmark.models.shapes import DECODERS
from benchmark.models.template import options_prompt
from benchmark.runtime.cards import tf32
from benchmark.runtime.device import seeded
from benchmark.storage.files import INPUTS, read_stored, write_json
from benchmark.storage.hub import is_unchanged

CONFIG, WEIGHTS = "classifier.json", "changed.safetensors"
MERGE_CHECK_TOKENS = 64
IN_BLOCK = re.compile(r"\b(layers?|h|blocks?)\.\d+\.")
OWN_CLASS = (
    "If it predicts just as that class does, set model.stock_class=true. To run its own code, give the class a module "
    "of its own, save the model after register_for_auto_class('{auto_class}'), and set model.trust_remote_code=true."
)


class Classifier(TextClassifier):
    """Only the weights that `blueprint.tuning` changes require gradients; they and the head are float32.

    It is held against its reference at once, on texts of our own. Given `texts`, that is left to `require`.
    """

    def __init__(
        self,
        blueprint: ClassifierConfig,
        device: torch.device,
        trust: Trust = NO_TRUST,
        texts: Sequence[str] | None = None,
        *,
        cards: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        self.blueprint, self.device, self.dtype = blueprint, device, getattr(torch, blueprint.precision)
        classes = len(blueprint.class_names)
        is_prompted = blueprint.prompted or (blueprint.family in DECODERS and not blueprint.with_head)
        self.tokenizer = tokenizer_of(blueprint, trust)
        self.prompt, self.label_tokens = "", []
        if is_prompted:
            self._set_prompt()
        keeps_head = is_prompted or blueprint.output is not None
        options: dict[str, Any] = {} if keeps_head else {"num_labels": classes, "ignore_mismatched_sizes": True}
        options |= {"revision": blueprint.commit, "trust_remote_code": trust.remote_code, "cards": cards}
        if blueprint.lora:
            limit = {"truncation": True, "max_length": min(blueprint.max_length, MERGE_CHECK_TOKENS)}
            sides = (text.split(PAIR, 1) for text in (texts or SAMPLE_TEXTS)[:3])
            inputs = [self.tokenizer(*text, **limit, return_tensors="pt").to(device) for text in sides]
            options |= {"lora": Lora(**blueprint.lora), "inputs": inputs}
        with seeded(blueprint.seed):
            loaded = load(
                blueprint.path, self.dtype, device, prompted=is_prompted, weights_only=not trust.pickles, **options
            )
            self.backbone, self.soft_prompt = loaded.backbone, None
            if length := blueprint.prompt_length:
                width = self.backbone.model.get_input_embeddings().weight.shape[1]
                self.soft_prompt = nn.Parameter(torch.randn(length, width).to(device))
        without_unembedded(self.tokenizer, getattr(self.backbone.config, "vocab_size", 0))
        self._require_whole(loaded)
        if loaded.merged:
            self.check.shortcuts.append("merged_lora")
        elif blueprint.lora and self.dtype == torch.float32:
            self.check.switched_off["merged_lora"] = "merging changes the logits"
        for shortcut in sorted(self.backbone.shortcuts & {"packing", "tail"}) if cards else ():
            self.backbone.shortcuts.remove(shortcut)
            self.check.switched_off[shortcut] = "the model is spread over several cards"
        if is_prompted:
            self._set_answers()
        elif blueprint.output is not None or blueprint.class_order:
            self._arrange_outputs()
        self.backbone.head.float().requires_grad_(False)
        for module in self.tuned_modules():
            module.float().requires_grad_(True)
        self.eval()
        self.check_on(texts or ())
        if blueprint.tuning == "none" and not blueprint.stock_class:
            self._require_its_tokenizer()
        if texts is None:
            self.require(["gradients"] if blueprint.prompt_length else [])

    @staticmethod
    def class_for(blueprint: ClassifierConfig) -> type["Classifier"]:
        from benchmark.tasks.classification.prompted import PromptedClassifier

        return PromptedClassifier if blueprint.prompt else Classifier

    def tuned_modules(self) -> list[nn.Module]:
        blocks = self.backbone.blocks
        if self.blueprint.tuning == "top_layers":
            if not len(blocks):
                raise InapplicableError(
                    f"{type(self.backbone.model).__name__} has no one list of blocks whose top could be tuned. "
                    "Set model.tuning=full."
                )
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
        texts: Sequence[str] | None = None,
        cards: Sequence[int] | None = None,
    ) -> "Classifier":
        """Load a stored classifier. If its base model was a folder, give `path` where that has moved.

        `lora_path` does the same for an adapter. `cards` spreads a large model: it has the card of each block.
        `verify` reads such a folder through to check that it is still the one that was tuned.
        """
        stored = read_stored(Path(folder) / CONFIG)
        blueprint = replace(ClassifierConfig(**stored), path=path or _base_of(Path(folder), stored["path"]))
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
        classifier = (cls.class_for(blueprint) if blueprint.prompt else cls)(
            blueprint, torch.device(device), trust, texts or (), **({"cards": cards} if cards else {})
        )
        changed = load_file(Path(folder) / WEIGHTS)
        require(changed.keys() == classifier.tuned_parameters().keys(), f"{folder} does not fit its base model.")
        classifier.load_state_dict(changed, strict=False)
        if texts is None:
            classifier.require(["removal"])
        return classifier

    @property
    def _auto_class(self) -> str:
        return "AutoModelForCausalLM" if self.prompt else "AutoModelForSequenceClassification"

    def _set_prompt(self) -> None:
        self.prompt = options_prompt(self.blueprint.class_names)
        self.label_tokens = label_tokens(self.tokenizer, len(self.blueprint.class_names))

    def _set_answers(self) -> None:
        self.backbone.keep_label_rows(self.label_tokens)

    @torch.no_grad()
    @tf32(False)
    def _arrange_outputs(self) -> None:
        """Make the head give the blueprint's classes, and make sure that the model's `forward` still does.

        One output z that is kept as two classes becomes (−z/2, z/2), whose softmax is its sigmoid.
        """
        self.backbone.head.float()
        blueprint = self.blueprint
        inputs = self.encode(PAIR.join(SAMPLE_TEXTS[1 : 2 + blueprint.paired]))
        outputs = self.reference(inputs)[0]
        mixing = torch.eye(len(outputs), device=outputs.device)
        if blueprint.output is not None:
            factors = [1.0] if len(blueprint.class_names) == 1 else [-0.5, 0.5]
            mixing = torch.outer(mixing.new_tensor(factors), mixing[blueprint.output])
        if blueprint.class_order:
            mixing = mixing[blueprint.class_order]
        self.backbone.mix_outputs(mixing, blueprint.class_names)
        if not torch.allclose(self.reference(inputs)[0], mixing @ outputs, 1e-4, 1e-4):
            raise InapplicableError(
                f"{type(self.backbone.model).__name__} changes its outputs after its last linear layer, so they "
                "cannot be chosen among or reordered. Have its forward return that layer's logits."
            )

    def _require_whole(self, loaded: Loaded) -> None:
        """Refuse a model that is not the checkpoint's. Only a head that is to be tuned may start afresh."""
        model, blueprint = self.backbone.model, self.blueprint
        ours, code = type(model).__name__, getattr(model.config, "auto_map", {}).get(self._auto_class)
        if code and type(model).__module__.startswith("transformers."):
            is_namesake = code.endswith(f".{ours}")
            require(
                blueprint.stock_class and (is_namesake or blueprint.tuning != "none"),
                f"{blueprint.path} has code of its own, {code}. If you trust it, set model.trust_remote_code=true, or "
                "open its result with trust=True."
                + f" If it predicts just as transformers' {ours} does, set model.stock_class=true."
                * is_namesake,
            )
        if not blueprint.stock_class:
            self._require_its_class(loaded)
        head = set() if self.prompt else set(self.backbone.head.parameters())
        body = {name for name, value in model.named_parameters() if name in loaded.fresh and value not in head}
        require(not body, f"{blueprint.path} lacks weights that its config calls for, such as {min(body, default='')}.")
        require(
            not loaded.fresh or blueprint.tuning != "none",
            f"{blueprint.path} has no trained head for {len(blueprint.class_names)} classes, so model.tuning=none "
            "would give random predictions. Use model.tuning=top_layers, or a fine-tuned checkpoint.",
        )

    def _require_its_tokenizer(self) -> None:
        path, commit = _tokenizer_home(self.blueprint)
        require(
            not differs_from_its_file(self.tokenizer, commit, [*{*self.texts, *SAMPLE_TEXTS}]),
            f"transformers loads the tokenizer of {path} as {type(self.tokenizer).__name__}, which splits texts "
            "otherwise than its tokenizer.json. If the model was trained with that class, set model.stock_class=true. "
            "Else correct tokenizer_class in its tokenizer_config.json.",
        )

    def _require_its_class(self, loaded: Loaded) -> None:
        """Refuse a checkpoint of another class than the one that runs it: weights do not hold a `forward`."""
        model, path, is_tuned = self.backbone.model, self.blueprint.path, self.blueprint.tuning != "none"
        ours, cure = type(model).__name__, OWN_CLASS.format(auto_class=self._auto_class)
        stock = {name.casefold() for name in dir(transformers)}
        if not type(model).__module__.startswith("transformers."):
            stock |= {
                str(code).rpartition(".")[2].casefold() for code in getattr(model.config, "auto_map", {}).values()
            }
        others = [name for name in loaded.saved_by if name.casefold() not in stock]
        if not (is_tuned or self.blueprint.lora):  # its config must come from the class that was trained
            has_head = any(name.endswith("ForSequenceClassification") or name == ours for name in loaded.saved_by)
            if not (loaded.saved_by if self.prompt else has_head or loaded.fresh):
                others.append("a class that it does not name")
        # A tuned model gets a new head, so it needs only what lies in the blocks.
        dropped = [name for name in loaded.dropped if not is_tuned or IN_BLOCK.search(name)]
        saved = next(iter([*others, *loaded.saved_by]), ours)
        require(
            not dropped,
            f"{path} was saved by {saved}, and {ours} has no place for {len(dropped)} of its weights, such as "
            f"{min(dropped, default='')}. {cure}",
        )
        require(
            not others, f"{path} was saved by {saved}, whose forward it does not hold, and would run as {ours}. {cure}"
        )


def tokenizer_of(blueprint: ClassifierConfig, trust: Trust = NO_TRUST) -> Any:
    return load_tokenizer(*_tokenizer_home(blueprint), trust)


def _tokenizer_home(blueprint: ClassifierConfig) -> tuple[str, str | None]:
    lora = blueprint.lora
    return (lora["path"], lora["commit"]) if lora and lora["has_tokenizer"] else (blueprint.path, blueprint.commit)


def _base_of(folder: Path, stored: str) -> str:
    """A model that was given in memory lies beside the results, and moves with them."""
    if (base := Path(stored)).parent.name == INPUTS:
        copies = (home / INPUTS / base.name for home in folder.absolute().parents)
        return str(next(filter(Path.is_dir, copies), base))
    return stored
