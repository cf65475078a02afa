"""Smoke cells in one process that simulates CUDA. `test_simulated_cuda.py` starts it with the names of some checks.

`every_method` takes minutes, and is run by hand: python <simulator> -m tests.on_cuda DIR every_method
"""

import gc
import sys
import traceback
from functools import cache
from pathlib import Path

import pandas as pd
import pretend_gpu
import torch

from benchmark.kinds.token_scores import bias
from benchmark.models.activations import Activations
from benchmark.runner import Job
from benchmark.storage.files import write_json
from tests import architectures, plain_saved_sae, synthetic, tiny
from tests.conftest import COMPOSER, cell
from tests.teachers import save_teacher, write_corpus

CARD = 90 * 2**20  # bytes, where the weights alone take 100 MB
PRODUCTS = ("mm", "addmm", "bmm")
FOLDER = Path(sys.argv[1])
POPULATION = ["model.layers=[1,2]", "model.heads=[2]", "model.width=8", "model.training.examples=[64]"]


@cache
def checkpoint(family):
    return tiny.save_checkpoint(FOLDER / family, family)


@cache
def settings_by_task():
    teacher, corpus = save_teacher(FOLDER / "t5", "t5"), write_corpus(FOLDER / "toy", train=64, validation=8, test=8)
    pairs = ["dataset=custom", f"dataset.path={corpus}", "dataset.source=en", "dataset.target=de"]
    return {
        "classification": [*texts(), "model=minilm", f"model.path={checkpoint('bert')}"],
        "translation": [f"model.path={teacher}", *pairs, "dataset.max_tokens=16"],
        "parentheses": [*POPULATION, "dataset.train_size=64", "dataset.test_size=20"],
    }


def texts():
    return ["dataset=topics", "model.max_length=12", f"evaluator.sentence_encoder={checkpoint('bert')}"]


def job(*overrides, place="out"):
    gc.freeze()
    places = f"output_dir={FOLDER / place}", f"cache_dir={FOLDER / place / 'cache'}"
    return Job(cell("scale=smoke", "evaluator.resamples=20", *places, *overrides))


def products():
    return sum(pretend_gpu.seen.kernels[name] for name in PRODUCTS)


def runs_on_the_card(method, *overrides):
    task = COMPOSER.settings([f"method={method}"])["method"]["task"].split(",")[0]
    before, result = products(), job(f"method={method}", *settings_by_task()[task], *overrides).run()
    assert (result.status, result.provenance["hardware"]["device"]) == ("ok", "cuda:0")
    return products() - before


def families():
    names = dict(enumerate(tiny.CLASSES))
    no_adapter = tiny.save(FOLDER / "modernbert", *architectures.classifier("modernbert", id2label=names))
    assert runs_on_the_card("classifsae")
    assert runs_on_the_card("integrated_gradients", "model=custom", f"model.path={no_adapter}")
    assert runs_on_the_card("abcd", "method.max_queries=40", "evaluator.stability_inputs=1")
    assert runs_on_the_card("distill")
    assert runs_on_the_card("head_forecast")


def every_method():
    from benchmark import export_scores

    scores = export_scores(job("method=saliency", *settings_by_task()["classification"]).run(), FOLDER / "s.jsonl")
    paths = {"from_file": scores, "pretrained_sae": plain_saved_sae.rebuilding(FOLDER / "layers.1")}
    failures, methods = {}, [name for name in COMPOSER.choices("method") if name != "function"]
    for method in methods:
        try:
            runs_on_the_card(method, "method.controls=[]", *[f"method.path={paths.get(method)}"] * (method in paths))
        except Exception:
            failures[method] = traceback.format_exc()
    print(f"{len(methods) - len(failures)} of {len(methods)} methods finished.")
    assert not failures, "\n".join(f"{method}: {trace}" for method, trace in failures.items())


def spreading():
    """The same scores from a model on two cards, each of which is too small for it."""
    folder = tiny.save_checkpoint(
        FOLDER / "wide", "llama", num_hidden_layers=4, intermediate_size=4096, hidden_size=512
    )
    model = ["model=llama8b", f"model.path={folder}", "model.precision=float32", "model.max_length=64"]
    model += ["dataset.explain_size=2", "method.controls=[]", "method.extras=[]"]
    rows = {"text": [f"storm {row}" for row in range(12)], "label": ["a", "b"] * 6}
    pd.DataFrame(rows).to_csv(file := FOLDER / "few.csv", index=False)
    data = "dataset=custom", f"dataset.path={file}", texts()[-1]
    bias.null_texts = lambda: ["!", "?"]  # hundreds of them would take most of this check's time
    tuning = ["model.training.steps=2", "model.training.epochs=null", "model.training.batch_size=1"]
    for method in ("integrated_gradients method.steps=2 method.tolerance=null", "rollout", "pca method.concepts=2"):
        spreads([*data, *model, *f"method={method}".split(), *tuning])


def spreads(overrides):
    whole = job(*overrides, place="one").run()
    gc.unfreeze()
    gc.collect()
    pretend_gpu.set_capacity(CARD)
    try:
        found = (spread := job(*overrides, place="two")).run()
    finally:
        pretend_gpu.set_capacity(pretend_gpu.TOTAL)
    assert (whole.provenance["hardware"]["cards"], found.provenance["hardware"]["cards"]) == (1, 2)
    assert 64 <= spread.runtime.batch_tokens < 8192
    blocks = spread.task.load(found.subject_path).backbone.blocks
    assert [next(block.parameters()).device.index for block in blocks] == [1, 1, 0, 0]
    for name, metric in whole.metrics.items():
        assert abs((metric.value or 0) - (found.metrics[name].value or 0)) < 1e-3, name


def waits():
    """A fit on the card waits for it seldom, and ends where the CPU's does, ghost gradients and all."""
    data, fits = synthetic.clustered().train, {}
    for device in ("cpu", "cuda"):
        moved = Activations(data.hidden.to(device), data.predicted.to(device), 3, synthetic.identity_tail)
        fits[device] = synthetic.method("classifsae", steps=100, dead_after=3, k=2, lr=1e-3)
        pretend_gpu.seen.waits.clear()
        fits[device].fit(type("Subject", (), {"train": moved}))
    assert pretend_gpu.seen.waits.total() <= 10, pretend_gpu.seen.waits
    print(f"A fit of 100 steps waited {pretend_gpu.seen.waits.total()} times.")
    assert max(point["ghost"] for point in fits["cpu"].history) > 0
    torch.testing.assert_close(fits["cuda"].encoder.cpu(), fits["cpu"].encoder, atol=1e-4, rtol=0)


def tf32():
    exact, quick = (
        job("method=classifsae", "method.controls=[]", *settings_by_task()["classification"], f"tf32={on}")
        for on in (False, True)
    )
    assert exact.folder != quick.folder
    seen, fit = [], quick._fit
    quick._fit = lambda *arguments: seen.append(torch.backends.cuda.matmul.fp32_precision) or fit(*arguments)
    assert quick.run().provenance["hardware"]["tf32"]
    assert seen == ["tf32"] != [torch.backends.cuda.matmul.fp32_precision]


def main(names):
    """Write how each check ended to `outcomes.json`. One that fails does not hide the others."""
    Job._write_page = lambda self, result: None  # pages are drawn from stored files, on no device
    outcomes = {}
    for name in names:
        try:
            globals()[name]()
            outcomes[name] = "ok"
        except Exception:
            outcomes[name] = traceback.format_exc()
    write_json(FOLDER / "outcomes.json", outcomes)
    print(*(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")


if __name__ == "__main__":
    main(sys.argv[2:])
