"""The parentheses task: it trains and probes a population of Transformers, stack by stack, through the cache."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.cost import Cost, measure
from benchmark.progress import say
from benchmark.runtime.device import FLOAT32, Runtime
from benchmark.runtime.memory import Stage
from benchmark.runtime.workers import map_in_processes, worker_count
from benchmark.storage.cache import Entry
from benchmark.storage.files import write_json
from benchmark.tasks.base import MethodNeeds, Task
from benchmark.tasks.parentheses.data import Parentheses
from benchmark.tasks.parentheses.settings import (
    HISTORY,
    PROBES,
    WEIGHTS,
    PopulationSettings,
    PopulationTraining,
    StackSettings,
)

if TYPE_CHECKING:
    from benchmark.tasks.parentheses.subject import Population

# Raise one when a change to that stage alters its output.
TRAINING_VERSION = 1
PROBING_VERSION = 1


class PopulationTask(Task):
    """Supplies a `Population`. Each stack has cache entries of its own, so a larger population reuses a smaller one."""

    def __init__(
        self, data: Parentheses, runtime: Runtime, training: dict[str, Any], method: MethodNeeds, **settings: Any
    ) -> None:
        self.data = data
        self.runtime = runtime
        self.settings = PopulationSettings(training=PopulationTraining(**training), **settings)
        self.settings.check()

    def recipe(self) -> dict[str, Any]:
        """Return everything that decides the population."""
        return {"stacks": [self.stack_key(stack) for stack in self.settings.stacks()], "probing": PROBING_VERSION}

    def stack_key(self, stack: StackSettings) -> dict[str, Any]:
        """Return the cache key of a stack's trained weights."""
        return {"version": TRAINING_VERSION, "data": self.data.recipe(), **asdict(stack)}

    def probing_key(self, stack: StackSettings, weights_digest: str) -> dict[str, Any]:
        """Return the cache key of what probing these weights finds."""
        return {"version": PROBING_VERSION, "stack": self.stack_key(stack), "weights": weights_digest}

    def progress_of(self, stack: StackSettings) -> tuple[bool, bool]:
        """Return whether the cache holds the stack's weights, and its probes."""
        trained = self.runtime.cache.find("stack", self.stack_key(stack))
        if not trained:
            return False, False
        return True, self.runtime.cache.find("probes", self.probing_key(stack, trained.digests[WEIGHTS])) is not None

    def plan(self) -> list[Stage]:
        """Return each stage, with whether it is cached and the bytes that it needs."""
        from benchmark.tasks.parentheses.strings import POSITIONS

        stacks = self.settings.stacks()
        progress = [self.progress_of(stack) for stack in stacks]
        is_trained = all(trained for trained, _ in progress)
        is_probed = all(probed for _, probed in progress)
        largest = max(stacks, key=lambda stack: (stack.layers, stack.heads))
        models = len(largest.members)
        strings = self.data.settings.test_size
        weights = FLOAT32 * sum(len(stack.members) * stack.parameters for stack in stacks)
        # What the backward pass keeps of one token in one layer: states and attention.
        token = FLOAT32 * models * (24 * largest.width + 3 * largest.heads * POSITIONS)
        training = 4 * FLOAT32 * models * largest.parameters + token * largest.layers * POSITIONS * largest.batch_size
        forecasting = weights + FLOAT32 * largest.layers * largest.heads * strings * POSITIONS**2
        probing = forecasting + token * self.runtime.batch_tokens
        return [
            Stage("training", is_trained, training, weights, "fewer model.initialisations and more model.orders"),
            Stage("probing", is_probed, probing, 2 * strings * models * len(stacks), "a lower dataset.test_size"),
            Stage("forecasting", False, forecasting, 0, "a lower dataset.test_size"),
        ]

    def check(self) -> None:
        """Do nothing: all data and weights are generated, so none can be missing."""

    def subject(self) -> Population:
        """Train and probe the stacks that the cache lacks, and return the population.

        A stack's matrices are too small to share among threads, so on a CPU each stack gets a core and a process.
        """
        from benchmark.tasks.parentheses.subject import Population

        strings = self.data.load()  # before the workers start, which all need them
        stacks = self.settings.stacks()
        missing = [stack for stack in stacks if not all(self.progress_of(stack))]
        missing.sort(key=lambda stack: -stack.layers)  # the slowest first, so that the processes end together
        workers = min(worker_count(self.runtime), len(missing))
        if workers > 1:
            say(f"Working on {len(missing)} stacks in {workers} processes")
        made = dict(zip(missing, map_in_processes(self._train_and_probe, missing, workers), strict=True))
        trained, probed = {}, {}
        for stack in stacks:
            trained[stack], probed[stack] = made.get(stack) or self._train_and_probe(stack)
        return Population(trained, probed, strings, self.runtime, self.recipe(), self.data.recipe())

    def _train_and_probe(self, stack: StackSettings) -> tuple[Entry, Entry]:
        """Return the cache entries of a stack's weights and of its probes, and build those that are missing."""
        import numpy as np
        from safetensors.torch import save_file

        from benchmark.tasks.parentheses.members import read_weights
        from benchmark.tasks.parentheses.probing import probe
        from benchmark.tasks.parentheses.training import StackTraining

        runtime = self.runtime

        def build_weights(folder: Path) -> Cost:
            module = StackTraining(stack)
            strings = self.data.load().train
            with _measure_cpu() as cost:
                write_json(folder / HISTORY, module.learn(strings, runtime.device))
            save_file({"weights": module.weights.detach().cpu()}, folder / WEIGHTS)
            return cost

        def build_probes(folder: Path) -> Cost:
            say(f"Scoring and ablating the heads of {stack.name}")
            weights = read_weights(trained.path / WEIGHTS, runtime.device)
            with _measure_cpu() as cost:
                np.savez(folder / PROBES, **probe(stack, weights, self.data.load(), runtime.batch_tokens)._asdict())
            return cost

        trained = runtime.cache.get("stack", self.stack_key(stack), build_weights)
        return trained, runtime.cache.get("probes", self.probing_key(stack, trained.digests[WEIGHTS]), build_probes)


@contextmanager
def _measure_cpu() -> Iterator[Cost]:
    """Measure a block's cost with its CPU time, which stays comparable when stacks train side by side."""
    start = time.process_time()
    with measure() as cost:
        yield cost
    cost.details["cpu_seconds"] = time.process_time() - start
