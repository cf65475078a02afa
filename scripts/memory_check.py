"""Compare `plan`'s memory estimates with measurements, on random weights of Llama-8B's width.

    python -m scripts.memory_check --blocks 2 --tokens 512    # tuning and reading, in bfloat16
    python -m scripts.memory_check --methods                  # four methods on a narrower model, in float32

A measurement, not a test. On a GPU it reports VRAM, and --blocks 32 is the whole model (15 GB in the temporary
folder); on a CPU it reports the process's peak RAM above its level before loading.
"""

import argparse
import tempfile
from contextlib import nullcontext
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
import transformers
from torch.profiler import profile
from torch.utils._python_dispatch import TorchDispatchMode

from benchmark.cost import MB, measure
from benchmark.methods.attribution.attention import MeanAttention
from benchmark.methods.attribution.gradients import IntegratedGradients
from benchmark.models.removal import Engine
from benchmark.models.shapes import PUBLISHED, Shape
from benchmark.models.tail import write_activations
from benchmark.runtime.device import GB, release_memory
from benchmark.tasks.classification.memory import Footprint
from benchmark.tasks.classification.settings import ClassifierSettings, Training
from benchmark.tasks.classification.tuning import tune
from tests import tiny

DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
TEXTS = ["the floods " * 2000] * 4
NARROW = Shape("llama", 512, 6, 1792, 8, 128, 2000, 2048, tied=True)


class FasterProducts(TorchDispatchMode):
    """Multiplies bfloat16 matrices in small float32 tiles, which adds no large tensor. Many CPUs else take hours."""

    def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if function is not torch.ops.aten.mm.default or arguments[0].dtype != torch.bfloat16:
            return function(*arguments, **options or {})
        left, right = arguments
        result = left.new_empty(len(left), right.shape[1])
        for rows, target in zip(left.split(256), result.split(256), strict=True):
            rows = rows.float()
            for columns, tile in zip(right.split(256, dim=1), target.split(256, dim=1), strict=True):
                tile.copy_(rows @ columns.float())
        return result


def save_random_model(folder: Path, shape: Shape, dtype: torch.dtype = torch.bfloat16) -> None:
    """Save a Llama of this shape with random weights, and a tiny tokenizer."""
    config = transformers.LlamaConfig(
        hidden_size=shape.width,
        intermediate_size=shape.inner,
        num_hidden_layers=shape.blocks,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.heads * shape.key_value_width // shape.width,
        vocab_size=shape.vocabulary,
        tie_word_embeddings=shape.tied,
    )
    with DEVICE:
        transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).save_pretrained(folder)
    tiny.tokenizer("llama").save_pretrained(folder)


def check_stage(folder: Path, shape: Shape, tokens: int, stage: str, tuning: str, checkpointing: bool) -> None:
    """Print the estimated and the measured peak of one `stage`, `tuning` or `reading`, on texts of so many `tokens`."""
    training = Training(steps=2, batch_size=2, top_layers=1, gradient_checkpointing=checkpointing)
    settings = ClassifierSettings(precision="bfloat16", tuning=tuning, training=training)
    footprint = Footprint(shape, settings, shape.blocks - 1, tokens)
    release_memory()
    before = psutil.Process().memory_info().rss
    options = {"precision": "bfloat16", "tuning": tuning, "prompt_length": settings.prompt_length}
    classifier = tiny.classifier(folder, DEVICE, max_length=tokens, **options)
    for parameter in classifier.parameters():  # on a CPU, weights are mapped from the file until first touched
        parameter.data = parameter.data.clone()
    release_memory()
    with measure() as cost, FasterProducts() if DEVICE.type == "cpu" else nullcontext():
        if stage == "tuning":
            tune(classifier, TEXTS, range(4), TEXTS, training)
        else:
            reading = {"layer": shape.blocks - 1, "with_context": False, "batch_tokens": 4 * tokens}
            write_activations(folder, classifier, TEXTS, TEXTS, title="Reading", **reading)
    measured = cost.peak_vram_mb * MB if DEVICE.type == "cuda" else cost.peak_ram_mb * MB - before
    estimate = footprint.tuning_bytes() if stage == "tuning" else footprint.reading_bytes(4 * tokens)
    print(
        f"{stage:8} {tuning:12} checkpointing={checkpointing!s:5}  weights {footprint.weight_bytes / GB:.2f} GB  "
        f"estimate {estimate / GB:.2f} GB  measured {measured / GB:.2f} GB  {cost.seconds:.0f} s",
        flush=True,
    )


def check_method(folder: Path, name: str, tokens: int) -> None:
    """Print the estimated and the measured peak of a method, on one full batch or on one text if that is longer."""
    footprint = Footprint(NARROW, ClassifierSettings(tuning="none"), NARROW.blocks - 1, tokens)
    batch_tokens = 1024
    classifier = tiny.classifier(folder, DEVICE, max_length=tokens, tuning="none")
    classifier.require(["activations", "gradients", "attention"], footprint.layer)  # on short texts, and not measured
    texts = [f"{row} {TEXTS[0]}" for row in range(max(1, batch_tokens // tokens))]
    inputs = Engine(classifier, batch_tokens).inputs(texts)
    targets = torch.zeros(len(texts), dtype=torch.long)
    reading = {"layer": footprint.layer, "with_context": False, "batch_tokens": batch_tokens, "title": "Reading"}
    # Every batch of occlusion is like this one.
    one_removed = [np.eye(1, tokens, k=tokens // 2, dtype=bool)] * len(texts)
    work, estimate = {
        "concepts": (
            lambda: write_activations(folder, classifier, texts, texts, **reading),
            footprint.reading_bytes(batch_tokens),
        ),
        "occlusion": (
            lambda: list(inputs.perturbed(one_removed, 0)),
            footprint.explaining_bytes(batch_tokens, ["removal"]),
        ),
        "integrated_gradients": (
            lambda: IntegratedGradients(steps=1, tolerance=None).explain(inputs, targets),
            footprint.explaining_bytes(batch_tokens, ["gradients"]),
        ),
        "attention": (
            lambda: MeanAttention().explain(inputs, targets),
            footprint.explaining_bytes(batch_tokens, ["attention"]),
        ),
    }[name]
    weights = sum(weight.nbytes for weight in classifier.parameters())
    with torch.backends.mkldnn.flags(enabled=False), profile(profile_memory=True) as profiled:
        work()
    events = sorted(profiled.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    sizes = [event.nbytes() for event in events if event.name() == "[memory]" and is_on_device(event)]
    beyond = int(np.cumsum(sizes).max())
    ratio_beyond = beyond / (estimate - footprint.weight_bytes)
    print(
        f"{name:21} {tokens:5} tokens  estimate {estimate / MB:5.0f} MB  measured {(weights + beyond) / MB:5.0f} MB  "
        f"ratio {(weights + beyond) / estimate:.2f}, and {ratio_beyond:.2f} without the weights",
        flush=True,
    )


def is_on_device(event: Any) -> bool:
    """Return whether an allocation that the profiler recorded was on the device that is measured."""
    return event.device_type().name.lower() == DEVICE.type


def main() -> None:
    """Run the measurements that the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=2)
    parser.add_argument("--tokens", type=int, default=512)
    parser.add_argument("--methods", action="store_true")
    arguments = parser.parse_args()
    if arguments.methods:
        with tempfile.TemporaryDirectory() as folder:
            save_random_model(Path(folder), NARROW, torch.float32)
            for name, tokens in product(("concepts", "occlusion", "integrated_gradients", "attention"), (128, 2048)):
                check_method(Path(folder), name, tokens)
        return
    shape = replace(PUBLISHED["meta-llama/Llama-3.1-8B-Instruct"], blocks=arguments.blocks)
    with tempfile.TemporaryDirectory() as folder:
        save_random_model(folder, shape)
        for case in [
            ("reading", "soft_prompt", False),
            ("tuning", "soft_prompt", True),
            ("tuning", "soft_prompt", False),
            ("tuning", "top_layers", True),
        ]:
            check_stage(Path(folder), shape, arguments.tokens, *case)


if __name__ == "__main__":
    main()
