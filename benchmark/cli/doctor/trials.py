"""A tiny cell of each family, on the device and on the CPU. The models are random, and the data is generated."""

import contextlib
import io
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from benchmark.cli.doctor.machine import FAILED, OK, Finding
from benchmark.config.arguments import parse
from benchmark.config.composer import Composer
from benchmark.results import Result
from benchmark.runner import Job
from benchmark.runtime.device import Runtime, seeded

SUBJECTS, VERBS, PLACES = ("cat", "dog", "fox", "owl", "bee"), ("sees", "likes", "fears", "finds"), range(6)
TOLERANCE = 0.01
POPULATION = ["model.layers=[1,2]", "model.heads=[2]", "model.width=8", "model.training.examples=[64]"]


def of_families(composer: Composer, runtime: Runtime, folder: Path) -> dict[str, Callable[[], Finding]]:
    model, texts = folder / "model", folder / "texts.csv"
    own = ["model=custom", f"model.path={model}", "dataset=custom", f"dataset.path={texts}"]
    pairs = ["dataset=custom", f"dataset.path={texts}", "dataset.source=text", "dataset.target=reversed"]
    # With a metric, the two devices must agree on it. Where a model is trained, they draw other random numbers.
    families = {
        "concepts": (
            [*own, "method=classifsae", "method.steps=5", f"evaluator.sentence_encoder={model}"],
            "concept_sim",
        ),
        "token scores": ([*own, "method=integrated_gradients", "method.extras=[]"], "comprehensiveness"),
        "token sets": ([*own, "method=abcd", "method.max_queries=8", "method.extras=[]"], "found"),
        "translation": ([*pairs, "method=distill", "model=marian_tiny", "dataset.max_tokens=24"], None),
        "forecasts": (["method=head_forecast", *POPULATION, "dataset.train_size=64", "dataset.test_size=20"], None),
    }
    write_inputs = cache(partial(_write_inputs, model, texts))

    def run(overrides: list[str], device: str) -> Result:
        places = [f"{key}={folder / device.replace(':', '') / key}" for key in ("output_dir", "cache_dir")]
        small = ["scale=smoke", "method.controls=[]", "evaluator.resamples=20", "wandb.mode=disabled"]
        (lines,) = composer.expand(parse([*overrides, *small, *places, f"device={device}"]))
        with contextlib.redirect_stderr(io.StringIO()):
            return Job(composer.cell(lines)).run()

    def trial(overrides: list[str], metric: str | None) -> Finding:
        write_inputs()
        found = run(overrides, device := str(runtime.device))
        if device == "cpu" or metric is None:
            return Finding(OK, f"{found.method} ran on {device}.")
        gap = abs((found.metrics[metric].value or 0) - (run(overrides, "cpu").metrics[metric].value or 0))
        words = f"{found.method} ran on {device}, and its {metric} is {gap:.1g} from the CPU's."
        return Finding(OK if gap <= TOLERANCE else FAILED, words)

    return {name: partial(trial, *family) for name, family in families.items()}


def _write_inputs(model: Path, table: Path) -> None:
    import pandas as pd
    import transformers

    texts = [f"the {who} {verb} nest {place}" for place in PLACES for who in SUBJECTS for verb in VERBS]
    labels = ["kind" if "likes" in text or "sees" in text else "harsh" for text in texts]
    reversed_texts = [" ".join(text.split()[::-1]) for text in texts]
    pd.DataFrame({"text": texts, "label": labels, "reversed": reversed_texts}).to_csv(table, index=False)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(" ".join(texts).split()))]
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    config: Any = transformers.AutoConfig.for_model(
        "bert", vocab_size=len(words), id2label={0: "harsh", 1: "kind"}, initializer_range=0.3, **sizes
    )
    with seeded(0), contextlib.redirect_stderr(io.StringIO()):
        transformers.BertForSequenceClassification(config).save_pretrained(model)
    transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(model)
