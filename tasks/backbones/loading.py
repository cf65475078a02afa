"""Load a checkpoint into its family's adapter."""

import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoModelForSequenceClassification, modeling_utils

from benchmark.core.errors import UnavailableError
from benchmark.tasks.backbones.base import Backbone, quiet
from benchmark.tasks.backbones.decoders import Gpt2, GptJ, GptNeoX, Llama
from benchmark.tasks.backbones.encoders import Bert, Deberta, DistilBert, Roberta
from benchmark.tasks.backbones.lora import Lora
from benchmark.tasks.backbones.opaque import Opaque

ADAPTERS: dict[str, type[Backbone]] = {
    "bert": Bert,
    "deberta-v2": Deberta,
    "distilbert": DistilBert,
    "roberta": Roberta,
    "gpt2": Gpt2,
    "gpt_neox": GptNeoX,
    "gptj": GptJ,
    "llama": Llama,
    "mistral": Llama,
}


def load_backbone(
    family: str,
    path: str,
    dtype: torch.dtype,
    device: torch.device,
    *,
    with_head: bool = False,
    lora: Lora | None = None,
    **options: Any,
) -> tuple[Backbone, set[str]]:
    """Load frozen weights straight to the device. Also return the names of those that the checkpoint lacked.

    `with_head` gives a decoder a classification head instead of its output matrix.
    """
    # Or, for a hub model with only .bin files, a thread downloads a second, converted copy that we never use.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    adapter = ADAPTERS.get(family, Opaque)
    auto_class = AutoModelForSequenceClassification if with_head else adapter.auto_class
    options.setdefault("trust_remote_code", False)  # left unset, transformers would ask
    with reading_checkpoint(path), nullcontext() if options.get("weights_only", True) else _running_pickles():
        model, report = auto_class.from_pretrained(
            path, dtype=dtype, device_map=device, output_loading_info=True, **options
        )
    fresh = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    if lora:
        model, replaced = lora.merge_into(model)
        fresh -= replaced
    return adapter(model).requires_grad_(False).eval(), fresh


@contextmanager
def _running_pickles() -> Iterator[None]:
    """transformers takes `weights_only=False`, but does not pass it on to where it reads the weights."""
    module: Any = modeling_utils
    module.load_state_dict = partial(careful := module.load_state_dict, weights_only=False)
    try:
        yield
    finally:
        module.load_state_dict = careful


@contextmanager
def reading_checkpoint(path: str) -> Iterator[None]:
    """Name the checkpoint if it cannot be read."""
    try:
        with quiet():
            yield
    except pickle.UnpicklingError:
        raise UnavailableError(
            f"The weights in {path} are a pickle that holds more than tensors, or a damaged one. Loading it could run "
            "code. If you trust it, set model.allow_pickle=true."
        ) from None
    except (OSError, ValueError, SafetensorError) as error:
        if "trust_remote_code" in str(error):
            raise UnavailableError(
                f"{path} needs code of its own to load. If you trust it, set model.trust_remote_code=true."
            ) from None
        raise UnavailableError(f"Could not load {path}: {error}") from error
