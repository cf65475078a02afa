"""The two cached stages of a stack. Each stack has entries of its own, so a larger population reuses a smaller one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors.torch import save_file

from benchmark.cost import Cost, measure
from benchmark.progress import say
from benchmark.storage.cache import Entry
from benchmark.storage.files import write_json
from benchmark.tasks.parentheses.members import read_weights
from benchmark.tasks.parentheses.probing import probe
from benchmark.tasks.parentheses.settings import StackSettings
from benchmark.tasks.parentheses.task import WEIGHTS, PopulationTask
from benchmark.tasks.parentheses.training import StackTraining

HISTORY, PROBES = "history.json", "probes.npz"


def trained_and_probed(task: PopulationTask, stack: StackSettings) -> tuple[Entry, Entry]:
    runtime = task.runtime

    def train(folder: Path) -> Cost:
        module, strings = StackTraining(stack), task.data.load().train
        with _measure_cpu() as cost:
            write_json(folder / HISTORY, module.learn(strings, runtime.device))
        save_file({"weights": module.weights.detach().cpu()}, folder / WEIGHTS)
        return cost

    def ablate(folder: Path) -> Cost:
        say(f"Scoring and ablating the heads of {stack.name}")
        weights = read_weights(trained.path / WEIGHTS, runtime.device)
        with _measure_cpu() as cost:
            np.savez(folder / PROBES, **probe(stack, weights, task.data.load(), runtime.batch_tokens)._asdict())
        return cost

    trained = runtime.cache.get("stack", task.stack_key(stack), train)
    return trained, runtime.cache.get("probes", task.probing_key(stack, trained.digests[WEIGHTS]), ablate)


@contextmanager
def _measure_cpu() -> Iterator[Cost]:
    start = time.process_time()
    with measure() as cost:
        yield cost
    cost.details["cpu_seconds"] = time.process_time() - start
