"""How long one explanation takes, alone and in a batch: a warm-up, then the median of three runs."""

import time
from collections.abc import Callable
from statistics import median

import torch

from benchmark.cost import Cost, measure
from benchmark.storage.journal import journaling
from benchmark.tasks.base import Method
from benchmark.tasks.classification.subject import ClassifierSubject

REPEATS = 3


def time_explainer(explainer: Method, subject: ClassifierSubject, texts: int) -> Cost:
    """Scores come back on the CPU, so a GPU has finished when the clock stops."""
    inputs, targets = subject.inputs()
    rows = range(min(texts, len(inputs)))
    inputs = inputs.titled(None)

    def explain(chosen: range) -> object:
        return explainer.explain(inputs.select(chosen), targets[chosen.start : chosen.stop])

    def per_text(name: str, run: Callable[[], object]) -> dict[str, float]:
        times = []
        for _ in range(REPEATS):
            wall, process = time.perf_counter(), time.process_time()
            run()
            times.append((time.perf_counter() - wall, time.process_time() - process))
        seconds, process_seconds = (median(clock) / len(rows) for clock in zip(*times, strict=True))
        return {f"seconds_{name}": seconds, f"process_seconds_{name}": process_seconds}

    with measure() as cost, journaling(None):
        explain(rows[:1])
        cost.details = {"texts": len(rows), "threads": torch.get_num_threads()}
        cost.details |= per_text("alone", lambda: [explain(range(row, row + 1)) for row in rows])
        cost.details |= per_text("batched", lambda: explain(rows))
    return cost
