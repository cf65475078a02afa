"""Save a model that was given in memory, and make sure that what was saved is that model."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import AutoModelForSequenceClassification, PreTrainedModel

from benchmark.errors import UserError, listed, require
from benchmark.models.checking import TOLERANCE
from benchmark.models.classifier_config import Trust
from benchmark.models.hooks import evaluating, has_foreign_hook
from benchmark.models.lora import merge_adapters, untie_output_layer
from benchmark.models.pretrained import load_tokenizer, reading_checkpoint
from benchmark.models.read_out import head_logits
from benchmark.models.texts import SAMPLE_TEXTS
from benchmark.storage.files import read_json, write_json

TOKENIZER_SETTINGS = ("truncation_side", "model_input_names", "model_max_length", "split_special_tokens")
HOOKING_LIBRARIES = ("transformers.", "peft.", "accelerate.")
CURE = (
    "Give its class a module of its own and call register_for_auto_class('AutoModelForSequenceClassification') on it, "
    "with model.trust_remote_code=true. For an adapter, pass the folder that its save_pretrained writes."
)


def save_model(model: Any, tokenizer: Any, folder: Path) -> None:
    """Write a checkpoint with any adapter merged, and raise if it loads as another model or tokenizer.

    The model itself stays as it is.
    """
    model = getattr(model, "_orig_mod", model)  # what torch.compile has wrapped
    whole = _with_adapters_merged(model)
    require(
        isinstance(whole, PreTrainedModel),
        f"A {type(model).__name__} is no model of transformers. Make it a subclass of PreTrainedModel. {CURE}",
    )
    before = dict(vars(whole.config))
    try:
        whole.save_pretrained(folder)
    except RuntimeError as error:
        raise UserError(f"The model cannot be saved as a checkpoint ({error!s:.200}). {CURE}") from error
    finally:  # saving writes the architecture and the type into the config
        vars(whole.config).clear()
        vars(whole.config).update(before)
    _save_tokenizer(tokenizer, folder)

    loader = _loadable_class(whole)
    with reading_checkpoint(str(folder)), torch.random.fork_rng(devices=[]):
        saved = loader.from_pretrained(folder, dtype=model.dtype, device_map=whole.device, use_kernels=False)
    expected, found = (_outputs(one, tokenizer) for one in (model, saved))
    allowed = TOLERANCE.get(model.dtype, TOLERANCE[torch.float32]) * expected.abs().max()
    require(
        found.shape == expected.shape and not ((found - expected).abs() > allowed).any(),
        f"This {type(whole).__name__} computes something that its checkpoint does not hold, such as a forward of its "
        f"own, a hook or a head with more layers. Loaded again, it gives other outputs. {CURE}",
    )
    # A few texts cannot show that these change nothing: they may act on other texts, or on gradients.
    lost = sorted((_patched_modules(model) - _patched_modules(saved)) | (_layers(whole) - _layers(saved)))
    require(
        not lost,
        f"This {type(whole).__name__} has a hook, a patched forward or a layer that its checkpoint does not hold, at "
        f"{listed(lost, 3)}. Remove it. If it changes no output and no gradient, pass the folder that save_pretrained "
        f"writes. To keep it, build it in your class's __init__. {CURE}",
    )
    given, loaded = type(whole), type(saved)
    if given is not loaded and (given.forward, given.__call__) == (loaded.forward, loaded.__call__):
        config = folder / "config.json"  # a subclass that predicts as its parent does is saved as that
        write_json(config, read_json(config) | {"architectures": [loaded.__name__]})


def _loadable_class(model: nn.Module) -> Any:
    """Return the nearest of the model's classes that can be loaded: one of transformers, or one saved with its code."""
    nearest = next(
        base
        for base in type(model).__mro__
        if getattr(base, "_auto_class", None) or base.__module__.startswith("transformers.")
    )
    return AutoModelForSequenceClassification if nearest.__name__.endswith("PreTrainedModel") else nearest


def _patched_modules(model: nn.Module) -> set[str]:
    """Return the names of the modules that have a hook or a `forward` of the user's."""

    def is_patched(module: nn.Module) -> bool:
        own = vars(module)  # accelerate keeps the forward that it wraps, for mixed precision and for a device map
        forward = own.get("_old_forward") or own.get("_original_forward") or module.forward
        is_original = getattr(forward, "__func__", None) is type(module).forward
        return not is_original or has_foreign_hook(module, allowed=HOOKING_LIBRARIES)

    return {name or "its top" for name, module in model.named_modules() if is_patched(module)}


def _layers(model: nn.Module) -> set[str]:
    """Return the name and type of each inner module, but for losses and those that do nothing in evaluation."""
    idle = nn.Dropout, nn.Identity, nn.modules.loss._Loss
    inner = ((name, module) for name, module in model.named_modules() if name and not isinstance(module, idle))
    return {f"{name} ({type(module).__name__})" for name, module in inner}


def _save_tokenizer(tokenizer: Any, folder: Path) -> None:
    """Save a tokenizer, with the settings that were assigned after it was made, which `save_pretrained` leaves out."""

    def encodings(one: Any) -> list[dict[str, Any]]:
        calls = (SAMPLE_TEXTS[2:], SAMPLE_TEXTS[1:])  # a text and a pair
        return [dict(one(*texts, truncation=True, max_length=limit)) for texts in calls for limit in (16, 512)]

    tokenizer.save_pretrained(folder)
    load = partial(load_tokenizer, str(folder), None, Trust(remote_code=bool(tokenizer._auto_class)))
    reloaded = load()
    settings = {name: getattr(tokenizer, name) for name in TOKENIZER_SETTINGS}
    lost = {name: value for name, value in settings.items() if value != getattr(reloaded, name)}
    if lost:
        file = folder / "tokenizer_config.json"
        write_json(file, read_json(file) | lost)
        reloaded = load()
    require(
        encodings(reloaded) == encodings(copy.deepcopy(tokenizer)),  # a call leaves its limit in the tokenizer
        f"Saved beside this model, the {type(tokenizer).__name__} loads as a {type(reloaded).__name__} that gives "
        "other ids. Save both with save_pretrained, and mend the files until AutoTokenizer gives the right ones.",
    )


def _with_adapters_merged(model: Any) -> Any:
    """Return the model, or a copy with its adapters merged, whether peft has wrapped it or transformers added them."""
    kinds = [
        config.peft_type.value for config in getattr(model, "peft_config", {}).values() if config.is_prompt_learning
    ]
    require(not kinds, f"This is a {', '.join(kinds)} adapter, which cannot be merged into its model. Train a LoRA.")
    if not getattr(model, "peft_config", None):
        return model
    model = copy.deepcopy(model)
    untie_output_layer(model)
    for module in model.modules():
        if hasattr(module, "get_base_layer"):  # half precision would round the adapter's small changes away
            module.float()
    if hasattr(model, "merge_and_unload"):
        return model.merge_and_unload()
    for name, module in list(model.named_modules()):
        merged = merge_adapters(module)
        if merged is not module:
            model.set_submodule(name, merged)
    del model.peft_config
    model._hf_peft_config_loaded = False
    return model


@torch.no_grad()
def _outputs(model: Any, tokenizer: Any) -> torch.Tensor:
    """Return the logits for a sample text, or the last states of a model with no head."""
    inputs = tokenizer(SAMPLE_TEXTS[1], return_tensors="pt").to(model.device)
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = inputs["input_ids"]
    with evaluating(model):
        output = model(**inputs)
    return (output.last_hidden_state if hasattr(output, "last_hidden_state") else head_logits(output)).float()
