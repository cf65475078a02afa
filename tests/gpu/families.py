"""A tiny cell of every kind of explanation, on the device and on the CPU; and one on two GPUs and on one."""

from functools import partial
from unittest.mock import patch

import torch

from benchmark.models.pretrained import quiet
from benchmark.models.shapes import Shape
from tests import answers, movielens
from tests.gpu.bench import PROMPT, SkipError
from tests.teachers import save_teacher, write_corpus

TOLERANCE = 0.01  # in a metric, or that share of one above 1
SMALL = ["scale=smoke", "method.controls=[]", "method.extras=[]", "evaluator.resamples=20"]
BERT, MODERN_BERT = (Shape(family, 32, 2, 48, 4, 32, 1300, 512) for family in ("bert", "modernbert"))
LLAMA = Shape("llama", 32, 3, 48, 4, 16, 1300, 512)
WIDE_LLAMA = Shape("llama", 64, 4, 2048, 4, 32, 1300, 512)


def classified(bench, shape=BERT):
    return ["model=custom", f"model.path={bench.classifier(shape)}", *bench.reviews(), "model.max_length=12"]


def flawed(bench):
    model = ["model=custom", f"model.path={bench.classifier(BERT)}"]
    return [*model, "dataset=topics", "dataset.shortcut=flaws"]


def prompted(bench):
    model = ["model=smollm2_instruct", f"model.path={bench.language_model(LLAMA)}", *PROMPT]
    return [*model, *bench.reviews(), "model.max_length=12"]


def answering(bench):
    file = answers.write_rows(bench.folder / "questions.jsonl", answers.rows(4))
    data = ["dataset=custom_context", f"dataset.path={file}", "dataset.train_share=0.5", "dataset.max_new_tokens=4"]
    model = ["model=smollm2_instruct", f"model.path={bench.language_model(LLAMA)}"]
    return [*model, *data, "evaluator.held_out_masks=8"]


def translated(bench):
    teacher, corpus = bench.folder / "t5", bench.folder / "pairs"
    if not corpus.exists():
        with quiet():
            save_teacher(teacher, "t5")
        write_corpus(corpus, train=32, validation=8, test=12)
    pairs = ["dataset=custom", f"dataset.path={corpus}", "dataset.source=en", "dataset.target=de"]
    return [f"model.path={teacher}", *pairs, "dataset.max_tokens=16"]


def recommended(bench):
    folder = bench.folder / "films"
    ratings = folder if folder.exists() else movielens.write(folder)
    return ["model=bert4rec", "dataset=movielens_small", f"dataset.path={ratings}"]


def population(_):
    models = ["model.layers=[1,2]", "model.heads=[2]", "model.width=8", "model.training.examples=[64]"]
    return [*models, "dataset.train_size=64", "dataset.test_size=20"]


# Each step's overrides. A new kind of explanation gets a line here, and `test_gpu.py` fails until it has one.
CELLS = {
    "concepts": lambda bench: ["method=classifsae", *classified(bench), bench.sentence_encoder],
    "token_scores": lambda bench: ["method=integrated_gradients", *classified(bench, MODERN_BERT)],
    "token_scores_prompted": lambda bench: ["method=attn_lrp", *prompted(bench)],
    "source_scores": lambda bench: ["method=at2", *answering(bench)],
    "cues": lambda bench: ["method=saliency", *flawed(bench)],
    "token_sets": lambda bench: ["method=abcd", *classified(bench), "evaluator.stability_inputs=1"],
    "token_sets_recommended": lambda bench: ["method=abcd", *recommended(bench), "evaluator.stability_inputs=1"],
    "translations": lambda bench: ["method=distill", *translated(bench), "method.student.dropout=0"],
    "predicted_maps": lambda bench: ["method=attributor", *translated(bench)],
    "forecasts": lambda bench: ["method=head_forecast", *population(bench)],
}


def steps(bench):
    cells = {name: partial(beside_the_cpu, bench, overrides) for name, overrides in CELLS.items()}
    return cells | {"two_gpus": partial(on_two_gpus, bench)}


def beside_the_cpu(bench, overrides_for, record):
    overrides = [*overrides_for(bench), *SMALL]
    result = bench.job(*overrides).run()
    record["kind"] = result.kind
    assert result.provenance["hardware"]["device"] == str(bench.device), "The cell ran on another device."
    if bench.device.type == "cpu":
        record["metrics"] = {name: {"cpu": metric.value} for name, metric in result.metrics.items()}
        record["summary"] = f"{result.method} ran; there is no second device to compare with"
        return
    assert any(cost.peak_vram_mb for cost in result.cost.values()), "The cell put nothing on the GPU."
    compare({"gpu": result, "cpu": bench.job(*overrides, "device=cpu", place="cpu").run()}, record)


def compare(results, record):
    """Record each metric of two `results` side by side, and raise unless they agree."""
    first, second = results.values()
    record["metrics"] = {
        name: {side: result.metrics[name].value for side, result in results.items()}
        for name in first.metrics | second.metrics
    }
    gaps = {name: _gap(*values.values()) for name, values in record["metrics"].items()}
    worst = max(gaps, key=gaps.get)
    record["summary"] = f"{first.method}: {len(gaps)} metrics agree within {gaps[worst]:.1g}"
    assert gaps[worst] <= TOLERANCE, f"{worst} differs: {record['metrics'][worst]}"


def _gap(first, second):
    if first is None or second is None:
        return 0 if first is second else torch.inf
    return abs(first - second) / max(1, abs(second))


def on_two_gpus(bench, record):
    """Each GPU is made to report too little free memory for the model, which must then be spread over two."""
    if str(bench.device) != "cuda:0" or torch.cuda.device_count() < 2:
        raise SkipError("It needs two GPUs, and --device cuda.")
    model = ["model=custom", f"model.path={bench.classifier(WIDE_LLAMA)}", "model.max_length=8", *bench.reviews()]
    for method in (
        ["method=saliency"],
        ["method=rollout"],
        ["method=pca", "method.concepts=2", bench.sentence_encoder],
    ):
        overrides = [*method, *model, *SMALL, "dataset.explain_size=2", "dataset.train_size=20", "dataset.test_size=10"]
        whole = bench.job(*overrides, place="one").run()
        with patch("benchmark.runtime.device._free_on", lambda _: int(0.9 * 4 * WIDE_LLAMA.parameters)):
            spread = bench.job(*overrides, "device=auto", place="two").run()
        assert spread.provenance["hardware"]["cards"] == 2, "The model was not spread over two GPUs."
        compare({"two": spread, "one": whole}, record.setdefault(whole.method, {}))
    record["summary"] = "saliency, rollout and pca give the numbers of one GPU"
