"""Load a checkpoint into its family's adapter."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from safetensors import SafetensorError

from benchmark.core.errors import UnavailableError
from benchmark.tasks.backbones.base import Backbone, quiet
from benchmark.tasks.backbones.decoders import Gpt2, GptJ, GptNeoX, Llama
from benchmark.tasks.backbones.encoders import Bert, Deberta, DistilBert, Roberta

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
    family: str, path: str, dtype: torch.dtype, device: torch.device, **options: Any
) -> tuple[Backbone, set[str]]:
    """Load frozen weights straight to the device. Also return the names of those that the checkpoint lacked."""
    # Or, for a hub model with only .bin files, a thread downloads a second, converted copy that we never use.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    adapter = ADAPTERS[family]
    with reading_checkpoint(path):
        model, report = adapter.auto_class.from_pretrained(
            path, dtype=dtype, device_map=device, output_loading_info=True, **options
        )
    fresh = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    return adapter(model).requires_grad_(False).eval(), fresh


@contextmanager
def reading_checkpoint(path: str) -> Iterator[None]:
    """Name the checkpoint if it cannot be read."""
    try:
        with quiet():
            yield
    except (OSError, ValueError, SafetensorError) as error:
        raise UnavailableError(f"Could not load {path}: {error}") from error
