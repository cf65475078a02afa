"""Checks that only a simulator of CUDA can make. `test_gpu.py` names some; `every_method` takes minutes.

python <simulator> -m tests.on_cuda DIR CHECK ...
"""

import sys
import traceback
from pathlib import Path

import pretend_gpu
import torch

from benchmark import export_scores
from benchmark.models.activations import Activations
from benchmark.storage.files import write_json
from tests import plain_saved_sae, synthetic
from tests.gpu import __main__ as command
from tests.gpu import families
from tests.gpu.bench import Bench
from tests.speed.setup import COMPOSER


def all_steps(bench, *names):
    assert command.main([*names, "--tiny", "--minutes", "60", "--json", str(bench.folder / "gpu.json")]) == 0


def main_steps(bench):
    all_steps(bench, "families", "full_size/classifsae")


def waits(_):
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


def tf32(bench):
    overrides = ["method=saliency", *families.classified(bench), *families.SMALL, "dataset.explain_size=2"]
    exact, quick = (bench.job(*overrides, f"tf32={on}") for on in (False, True))
    assert exact.folder != quick.folder
    seen, fit = [], quick._fit
    quick._fit = lambda *arguments: seen.append(torch.backends.cuda.matmul.fp32_precision) or fit(*arguments)
    assert quick.run().provenance["hardware"]["tf32"]
    assert seen == ["tf32"] != [torch.backends.cuda.matmul.fp32_precision]


def every_method(bench):
    inputs = {
        "classification": [*families.classified(bench), bench.sentence_encoder],
        "source_scores": [*families.answering(bench), bench.sentence_encoder],
        "translation": families.translated(bench),
        "parentheses": families.population(bench),
    }

    def run(method, *overrides):
        own = COMPOSER.settings([f"method={method}"])["method"]
        given = inputs.get(own["kind"]) or inputs[own["task"].split(",")[0]]
        return bench.job(f"method={method}", *given, *families.SMALL, *overrides).run()

    scores = export_scores(run("saliency"), bench.folder / "scores.jsonl")
    paths = {"from_file": scores, "pretrained_sae": plain_saved_sae.rebuilding(bench.folder / "layers.1")}
    failures, methods = {}, [name for name in COMPOSER.choices("method") if name != "function"]
    for method in methods:
        try:
            run(method, *[f"method.path={paths.get(method)}"] * (method in paths))
        except Exception:
            failures[method] = traceback.format_exc()
    print(f"{len(methods) - len(failures)} of {len(methods)} methods finished.")
    assert not failures, "\n".join(f"{method}: {trace}" for method, trace in failures.items())


def main(folder, *names):
    """Write how each check ended to `outcomes.json`. One that fails does not hide the others."""
    bench, outcomes = Bench("cuda", Path(folder), is_tiny=True), {}
    for name in names:
        try:
            globals()[name](bench)
            outcomes[name] = "ok"
        except Exception:
            outcomes[name] = traceback.format_exc()
    write_json(bench.folder / "outcomes.json", outcomes)
    print(*(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
