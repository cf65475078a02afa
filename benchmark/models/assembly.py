"""Build a classifier's parts from its config, and refuse a checkpoint that they would not run as it was trained."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import transformers
from torch import nn

from benchmark.errors import InapplicableError, require
from benchmark.models.checking import Check
from benchmark.models.classifier_config import NO_TRUST, ClassifierConfig, Trust
from benchmark.models.hooked import HookedModel
from benchmark.models.loading import Loaded, load_model
from benchmark.models.lora import Lora
from benchmark.models.pretrained import differs_from_its_file, drop_unembedded_tokens, load_tokenizer
from benchmark.models.prompt import Prompt, options_prompt
from benchmark.models.read_out import ReadOut, keep_output_rows, mix_outputs, number_tokens
from benchmark.models.shapes import Shape
from benchmark.models.template import PlainTemplate, PromptTemplate, Template
from benchmark.models.texts import PAIR, SAMPLE_TEXTS
from benchmark.models.tokens import Tokenizer, require_embedded
from benchmark.runtime.contexts import seeded, tf32

MERGE_CHECK_TOKENS = 64  # of each text on which the merging of a LoRA adapter is checked
IN_BLOCK = re.compile(r"\b(layers?|h|blocks?)\.\d+\.")


class Parts(NamedTuple):
    """What a `Classifier` is made of."""

    template: Template
    backbone: HookedModel
    read_out: ReadOut
    soft_prompt: nn.Parameter | None
    check: Check
    """What loading has already shown about the model's fast paths and what it offers."""


def assemble(
    config: ClassifierConfig, device: torch.device, trust: Trust, texts: Sequence[str], gpus: Sequence[int] | None
) -> Parts:
    """Load the base model with frozen weights and a float32 head, and make its output the config's classes.

    The merging of an adapter is checked on a few of `texts`. `gpus` has each block's GPU, if the model is spread.
    """
    tokenizer = tokenizer_of(config, trust)
    has_built_in_prompt = config.is_prompted and not config.prompt
    # Before the weights are read, since it refuses too many classes.
    label_tokens = number_tokens(tokenizer, len(config.class_names)) if has_built_in_prompt else []

    soft_prompt = None
    with seeded(config.seed):
        loaded = _load(config, tokenizer, device, trust, texts, gpus)
        backbone = loaded.backbone
        if config.prompt_length:
            width = backbone.model.get_input_embeddings().weight.shape[1]
            soft_prompt = nn.Parameter(torch.randn(config.prompt_length, width).to(device))
    drop_unembedded_tokens(tokenizer, backbone.vocabulary)
    _require_own_code(loaded, config)
    if not config.stock_class:
        _require_own_class(loaded, config)
    _require_all_weights(loaded, config)

    check = Check()
    if loaded.merged:
        check.shortcuts.append("merged_lora")
    elif config.lora and config.precision == "float32":
        check.switched_off["merged_lora"] = "merging changes the logits"
    if gpus:
        for name in sorted(backbone.fast_paths & {"packing", "tail"}):
            backbone.fast_paths.remove(name)
            check.switched_off[name] = "the model is spread over several GPUs"

    template: Template
    if config.prompt:
        positions = Shape.of(backbone.model.config.to_dict()).positions - config.prompt_length
        template = PromptTemplate(Prompt(**config.prompt), tokenizer, config.max_length, positions)
        read_out = _read_label_words(template, backbone, check)
    elif has_built_in_prompt:
        template = plain_template(config, backbone, tokenizer, options_prompt(config.class_names))
        read_out = ReadOut(label_tokens)
        keep_output_rows(backbone.model, label_tokens)
    else:
        template = plain_template(config, backbone, tokenizer)
        read_out = ReadOut()
        if config.output is not None or config.class_order:
            _arrange_outputs(config, template, backbone)
    backbone.head.float().requires_grad_(False)
    return Parts(template, backbone, read_out, soft_prompt, check)


def tokenizer_of(config: ClassifierConfig, trust: Trust = NO_TRUST) -> Any:
    """Load the tokenizer of a classifier, without its model."""
    return load_tokenizer(*config.tokenizer_source, trust)


def plain_template(
    config: ClassifierConfig, backbone: HookedModel, tokenizer: Tokenizer, suffix: str = ""
) -> PlainTemplate:
    """Return the template that fits texts into this model, each followed by the prompt `suffix` if there is one."""
    limit = min(config.max_length, backbone.positions or config.max_length) - config.prompt_length
    # A decoder's stock head reads the last token that is not padding, even if the text itself ends in padding.
    has_stock_head = backbone.own_head is None and (config.with_head or not suffix)
    skipped_id = getattr(backbone.config, "pad_token_id", None) if backbone.causal and has_stock_head else None
    return PlainTemplate(tokenizer, limit, suffix, skipped_id)


def require_own_tokenizer(tokenizer: Tokenizer, config: ClassifierConfig, texts: Sequence[str]) -> None:
    """Raise if the tokenizer splits `texts` otherwise than the checkpoint's tokenizer.json does."""
    path, commit = config.tokenizer_source
    require(
        not differs_from_its_file(tokenizer, commit, list({*texts, *SAMPLE_TEXTS})),
        f"transformers loads the tokenizer of {path} as {type(tokenizer).__name__}, which splits texts "
        "otherwise than its tokenizer.json. If the model was trained with that class, set model.stock_class=true. "
        "Else correct tokenizer_class in its tokenizer_config.json.",
    )


def _load(
    config: ClassifierConfig,
    tokenizer: Tokenizer,
    device: torch.device,
    trust: Trust,
    texts: Sequence[str],
    gpus: Sequence[int] | None,
) -> Loaded:
    keeps_outputs = config.is_prompted or config.output is not None
    lora, merge_inputs = None, []
    if config.lora:
        lora = Lora(**config.lora)
        short = PlainTemplate(tokenizer, min(config.max_length, MERGE_CHECK_TOKENS))
        merge_inputs = [short.call_tokenizer(text, device) for text in texts[:3]]
    return load_model(
        config.path,
        getattr(torch, config.precision),
        device,
        prompted=config.is_prompted,
        commit=config.commit,
        classes=None if keeps_outputs else len(config.class_names),
        trust=trust,
        lora=lora,
        merge_inputs=merge_inputs,
        gpus=gpus,
    )


def _read_label_words(template: PromptTemplate, backbone: HookedModel, check: Check) -> ReadOut:
    """Return the read-out of a user's prompt, and fit the model's output layer to it. Note its limits in `check`."""
    words, labels = template.prompt.label_words, template.label_ids
    merging = next(filter(template.merges_with_prompt, words), None)
    if merging:
        check.notes.append(
            f"the label word {merging!r} is scored as a token of its own, though it usually shares one with the "
            "prompt's end. If the prompt ends in a space, move that into the label words."
        )
    whole = backbone.model.get_output_embeddings()
    if labels and max(map(len, labels)) == 1:
        weights = {name: weight.cpu() for name, weight in whole.state_dict().items()}
        read_out = ReadOut([token for (token,) in labels], weights)
    else:
        read_out = ReadOut(long_labels=labels)
    if read_out.long_labels:
        word, tokens = max(zip(words, labels, strict=True), key=lambda pair: len(pair[1]))
        check.lacking["activations"] = (
            f"no single vector decides a label word of several tokens: {word!r} is "
            f"{template.tokenizer.convert_ids_to_tokens(list(tokens))}. Choose model.label_words of one token each"
        )
    # Even the whole layer is copied: it is about to become float32, and may be tied to the embeddings.
    keep_output_rows(backbone.model, read_out.label_tokens or range(whole.out_features))
    return read_out


@torch.no_grad()
@tf32(False)
def _arrange_outputs(config: ClassifierConfig, template: PlainTemplate, backbone: HookedModel) -> None:
    """Make the head give the config's classes in their order, and check that the model's `forward` then does too.

    One output z that is kept as two classes becomes (−z/2, z/2), whose softmax is its sigmoid.
    """
    device, dtype = backbone.model.device, getattr(torch, config.precision)
    inputs = template.call_tokenizer(PAIR.join(SAMPLE_TEXTS[1:]) if config.paired else SAMPLE_TEXTS[1], device)
    require_embedded(inputs["input_ids"], template.tokenizer, backbone.vocabulary)

    def outputs() -> torch.Tensor:
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            return backbone.reference(inputs)[0]

    backbone.head.float()
    before = outputs()
    mixing = torch.eye(len(before), device=before.device)
    if config.output is not None:
        factors = [1.0] if len(config.class_names) == 1 else [-0.5, 0.5]
        mixing = torch.outer(mixing.new_tensor(factors), mixing[config.output])
    if config.class_order:
        mixing = mixing[config.class_order]
    mix_outputs(backbone.model, backbone.head[-1], mixing, config.class_names)
    if not torch.allclose(outputs(), mixing @ before, rtol=1e-4, atol=1e-4):
        raise InapplicableError(
            f"{type(backbone.model).__name__} changes its outputs after its last linear layer, so they "
            "cannot be chosen among or reordered. Have its forward return that layer's logits."
        )


def _auto_class_name(config: ClassifierConfig) -> str:
    return "AutoModelForCausalLM" if config.is_prompted else "AutoModelForSequenceClassification"


def _require_own_code(loaded: Loaded, config: ClassifierConfig) -> None:
    """Refuse a checkpoint that names code of its own, if a class of transformers would run in its place unasked."""
    model = loaded.backbone.model
    running = type(model).__name__
    code = getattr(model.config, "auto_map", {}).get(_auto_class_name(config))
    if not code or not type(model).__module__.startswith("transformers."):
        return
    has_same_name = code.endswith(f".{running}")
    hint = f" If it predicts just as transformers' {running} does, set model.stock_class=true." if has_same_name else ""
    require(
        config.stock_class and (has_same_name or config.tuning != "none"),
        f"{config.path} has code of its own, {code}. If you trust it, set model.trust_remote_code=true, or "
        f"open its result with trust=True.{hint}",
    )


def _require_own_class(loaded: Loaded, config: ClassifierConfig) -> None:
    """Refuse a checkpoint that another class saved than the one that runs it: weights do not hold a `forward`."""
    model = loaded.backbone.model
    running = type(model).__name__
    is_tuned = config.tuning != "none"
    known = {name.casefold() for name in vars(transformers)["__all__"]}  # `dir` takes 0.3 s
    if not type(model).__module__.startswith("transformers."):
        known |= {str(code).rpartition(".")[2].casefold() for code in getattr(model.config, "auto_map", {}).values()}
    unknown = [name for name in loaded.saved_by if name.casefold() not in known]
    if not (is_tuned or config.lora):  # its config must come from the class that was trained
        names_head = any(name.endswith("ForSequenceClassification") or name == running for name in loaded.saved_by)
        is_named = loaded.saved_by if config.is_prompted else names_head or loaded.fresh
        if not is_named:
            unknown.append("a class that it does not name")

    # A tuned model gets a new head, so it needs only what lies in the blocks.
    dropped = [name for name in loaded.dropped if not is_tuned or IN_BLOCK.search(name)]
    saver = [*unknown, *loaded.saved_by, running][0]
    cure = (
        "If it predicts just as that class does, set model.stock_class=true. To run its own code, give the class a "
        f"module of its own, save the model after register_for_auto_class('{_auto_class_name(config)}'), and set "
        "model.trust_remote_code=true."
    )
    require(
        not dropped,
        f"{config.path} was saved by {saver}, and {running} has no place for {len(dropped)} of its weights, such as "
        f"{min(dropped, default='')}. {cure}",
    )
    require(
        not unknown,
        f"{config.path} was saved by {saver}, whose forward it does not hold, and would run as {running}. {cure}",
    )


def _require_all_weights(loaded: Loaded, config: ClassifierConfig) -> None:
    """Refuse a model with weights that its checkpoint lacks. Only a head that is to be tuned may start at random."""
    backbone = loaded.backbone
    head = set() if config.is_prompted else set(backbone.head.parameters())
    missing = {name for name, value in backbone.model.named_parameters() if name in loaded.fresh and value not in head}
    require(not missing, f"{config.path} lacks weights that its config calls for, such as {min(missing, default='')}.")
    require(
        not loaded.fresh or config.tuning != "none",
        f"{config.path} has no trained head for {len(config.class_names)} classes, so model.tuning=none "
        "would give random predictions. Use model.tuning=top_layers, or a fine-tuned checkpoint.",
    )
