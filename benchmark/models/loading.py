"""Load a checkpoint as a hooked model, with any LoRA adapter, on one device or spread over several GPUs."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch
from accelerate.hooks import AlignDevicesHook, add_hook_to_module, remove_hook_from_module
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification, modeling_utils

from benchmark.errors import InapplicableError, NotEnoughMemoryError, describe, is_out_of_memory
from benchmark.models.checking import TOLERANCE, advice_for
from benchmark.models.classifier_config import NO_TRUST, Trust
from benchmark.models.heads import PRETRAINING
from benchmark.models.hooked import HookedModel
from benchmark.models.lora import Lora, merge_adapters, untie_output_layer
from benchmark.models.pretrained import reading_checkpoint
from benchmark.runtime.contexts import tf32
from benchmark.storage.hub import source_of

# Left over from pre-training, or computed from the config: no classifier reads these.
IDLE_WEIGHTS = re.compile(
    r"^(cls|lm_head|embed_out|lm_predictions|mask_predictions)\.|\bpooler\.|deberta\.embeddings\.position_emb"
    r"|position_ids|token_type_ids|inv_freq|(attn|attention)\.((masked_)?bias|causal_mask)$|_float_tensor$|coder\.version$"
)


class Loaded(NamedTuple):
    """A loaded model, and how it differs from its checkpoint."""

    backbone: HookedModel
    fresh: set[str]
    """The weights that the checkpoint lacked, and that are therefore random."""
    dropped: list[str]
    """The checkpoint's weights that the model has no place for, apart from `IDLE_WEIGHTS`."""
    merged: bool
    """Whether a LoRA adapter was merged into the weights."""
    saved_by: list[str]
    """The classes that the checkpoint and its adapter name."""


def load_model(
    path: str,
    dtype: torch.dtype,
    device: torch.device,
    *,
    prompted: bool,
    commit: str | None = None,
    classes: int | None = None,
    trust: Trust = NO_TRUST,
    lora: Lora | None = None,
    merge_inputs: Sequence[dict[str, Tensor]] = (),
    gpus: Sequence[int] | None = None,
) -> Loaded:
    """Load a model with frozen weights, straight to its device.

    Args:
        path: A folder or a hub id.
        dtype: The weights' precision.
        device: Where the model goes. If it is spread, all but its blocks go here.
        prompted: Whether to load it as a language model, and not as a classifier.
        commit: A hub model's commit.
        classes: The size of the head, which starts at random if the checkpoint's has another. None keeps that.
        trust: Which code the checkpoint may run.
        lora: An adapter to apply. It is merged only in float32, since half precision would round its changes away.
        merge_inputs: Encoded texts. If merging changes their logits, the adapter stays unmerged.
        gpus: The GPU of each block, to spread the model over several.
    """
    read = partial(_read_checkpoint, path, commit, dtype, device, prompted, classes, trust, gpus)
    model, report = read()
    fresh = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    saved_by = list(model.config.architectures or ())
    # A pre-trained model of another class, such as one that also sees images, has parts that this one never runs.
    is_converted = any(name.endswith(PRETRAINING) and name != type(model).__name__ for name in saved_by)
    unused = [] if is_converted else list(report["unexpected_keys"])

    merged = False
    if lora:
        attached = lora.attach_to(model)
        fresh -= attached.replaced
        unused += attached.dropped
        if attached.trained_on:
            saved_by.append(attached.trained_on)
        untie_output_layer(model)
        if dtype == torch.float32:
            merged = _merge_and_compare(attached.wrapped, model, merge_inputs)
            if not merged:  # the weights have changed, so start again
                del attached, model
                model, _ = read()
                lora.attach_to(model)
                untie_output_layer(model)
        if prompted:  # a few of its rows are kept, so it must be a plain layer
            model.set_output_embeddings(merge_adapters(model.get_output_embeddings()))

    try:
        backbone = HookedModel(model).requires_grad_(False).eval()
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise InapplicableError(
            f"{type(model).__name__} does not run on token ids alone ({describe(error):.200}). {advice_for(dtype)}"
        ) from error
    return Loaded(backbone, fresh, sorted(name for name in unused if not IDLE_WEIGHTS.search(name)), merged, saved_by)


def _read_checkpoint(
    path: str,
    commit: str | None,
    dtype: torch.dtype,
    device: torch.device,
    prompted: bool,
    classes: int | None,
    trust: Trust,
    gpus: Sequence[int] | None,
) -> tuple[Any, dict[str, Any]]:
    """Return the Hugging Face model, and transformers' report on the weights that did not match."""
    # Or, for a hub model with only .bin files, a thread downloads a second, converted copy that we never use.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    auto_class: Any = AutoModelForCausalLM if prompted else AutoModelForSequenceClassification
    source = source_of(path, commit)
    head = {} if classes is None else {"num_labels": classes, "ignore_mismatched_sizes": True}
    with reading_checkpoint(path), _allowing_pickles() if trust.pickles else nullcontext():
        device_map: Any = device
        if gpus:
            config = AutoConfig.from_pretrained(source, revision=commit, trust_remote_code=trust.remote_code)
            with torch.device("meta"):
                empty_model = auto_class.from_config(config, trust_remote_code=trust.remote_code)
            device_map = _spread_blocks(empty_model, gpus, device)
        model, report = auto_class.from_pretrained(
            source,
            revision=commit,
            dtype=dtype,
            device_map=device_map,
            output_loading_info=True,
            trust_remote_code=trust.remote_code,  # left unset, transformers would ask
            weights_only=not trust.pickles,
            use_kernels=False,  # or on CUDA it would fetch other kernels from the hub
            **head,
        )
    if gpus:
        _return_outputs_to(device, model, device_map)
    return model, report


@contextmanager
def _allowing_pickles() -> Iterator[None]:
    """Let transformers unpickle anything. It takes `weights_only=False`, but does not pass it on to its reader."""
    module: Any = modeling_utils
    careful = module.load_state_dict
    module.load_state_dict = partial(careful, weights_only=False)
    try:
        yield
    finally:
        module.load_state_dict = careful


@torch.no_grad()
@tf32(False)
def _merge_and_compare(wrapped: Any, model: Any, inputs: Sequence[dict[str, Tensor]]) -> bool:
    """Merge the adapter in place, and return whether the model still gives the same logits for `inputs`."""
    inputs = [row for row in inputs if row["input_ids"].max() < model.config.get_text_config().vocab_size]
    model.eval()
    before = [model(**row).logits for row in inputs]
    wrapped.merge_and_unload()
    vars(model).pop("peft_config", None)
    pairs = zip(before, (model(**row).logits for row in inputs), strict=True)
    return not any(((old - new).abs() > TOLERANCE[model.dtype] * old.abs().max()).any() for old, new in pairs)


def _spread_blocks(model: nn.Module, gpus: Sequence[int], first: torch.device) -> dict[str, int]:
    """Return a device map with each block on its GPU, and all else on the `first`. The model needs no weights."""
    lists = (name for name, part in model.named_modules() if isinstance(part, nn.ModuleList) and len(part) == len(gpus))
    blocks = next(lists, None)
    if blocks is None:
        raise NotEnoughMemoryError(
            f"{type(model).__name__} does not fit on one GPU, and we cannot find its transformer layers to spread them."
        )
    device_map: dict[str, int] = {}
    steps = blocks.split(".")
    for depth, step in enumerate(steps):  # on the way down to the blocks, place all that lies beside that way
        prefix = ".".join(steps[:depth])
        parent = model.get_submodule(prefix)
        members = [
            *parent.named_children(),
            *parent.named_parameters(recurse=False),
            *parent.named_buffers(recurse=False),
        ]
        device_map |= {f"{prefix}.{name}".lstrip("."): first.index for name, _ in members if name != step}
    return device_map | {f"{blocks}.{block}": gpu for block, gpu in enumerate(gpus)}


def _return_outputs_to(first: torch.device, model: nn.Module, device_map: dict[str, int]) -> None:
    """Have each block on another GPU send its output back to the `first`, so that hooks meet one device only."""
    remove_hook_from_module(model, recurse=True)
    for name, gpu in device_map.items():
        if gpu != first.index:
            add_hook_to_module(model.get_submodule(name), AlignDevicesHook(gpu, io_same_device=True))
