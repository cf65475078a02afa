"""The races of `tests.speed` against Captum and the dense SAE step, on random weights of their models' sizes."""

from dataclasses import dataclass
from functools import partial
from importlib import import_module
from statistics import median
from typing import Any

from benchmark.models.shapes import Shape
from tests.gpu.bench import SkipError
from tests.gpu.families import BERT, LLAMA
from tests.speed import race
from tests.speed.__main__ import BENCHMARKS
from tests.speed.setup import Setup

RACES = ("occlusion", "integrated_gradients", "prompted_occlusion", "sae_step")
DISTILBERT = Shape("distilbert", 768, 6, 3072, 12, 768, 30522, 512)
SMOLLM2 = Shape("llama", 576, 30, 1536, 9, 192, 49152, 8192, tied=True)


@dataclass(frozen=True)
class RandomSetup(Setup):
    """Gives a race random weights and generated texts, in place of those that it names."""

    bench: Any = None

    def batch_sizes(self, *on_a_cpu):
        return self.bench.pick(super().batch_sizes(*on_a_cpu), on_a_cpu[-1:])

    def job(self, *overrides):
        bench = self.bench
        if "model=smollm2_instruct" in overrides:
            folder = bench.language_model(bench.pick(SMOLLM2, LLAMA))
        else:
            folder = bench.classifier(bench.pick(DISTILBERT, BERT))
        others = [override for override in overrides if not override.startswith(("dataset=", "dataset.train_size="))]
        short = bench.pick([], ["model.max_length=8", *["method.batch_size=16"] * ("method=classifsae" in overrides)])
        return bench.job(*others, f"model.path={folder}", *bench.reviews(rows=bench.pick(2500, 200)), *short)


def steps(bench):
    return {name: partial(run, RandomSetup(bench.device, bench.folder, bench=bench), name) for name in RACES}


def run(setup, name, record):
    """Record the peer's time over ours. Outputs that disagree fail the step, and no ratio does."""
    module, record["target_on_a_cpu"] = BENCHMARKS[name]
    cases = record["cases"] = {}
    try:
        for case in getattr(import_module(f"tests.speed.{module}"), name)(setup):
            outcome = race.run(case, rounds=setup.bench.pick(3, 1))
            seconds = {"our_seconds": median(outcome.ours), "peer_seconds": median(outcome.peer)}
            cases[outcome.case] = {"ratio": outcome.ratio, **seconds, "peer_batch_size": outcome.batch_size}
    except race.AbsentError as error:
        raise SkipError(f"{error}.") from None
    record["summary"] = f"{', '.join(format(case['ratio'], '.2f') for case in cases.values())} times the peer's speed"
