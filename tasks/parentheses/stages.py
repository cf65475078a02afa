"""The cached stages of one stack."""

import time
from pathlib import Path

from safetensors.torch import save_file

from benchmark.core.cache import Entry
from benchmark.core.cost import Cost, measure
from benchmark.core.files import write_json
from benchmark.tasks.parentheses.settings import StackSettings
from benchmark.tasks.parentheses.task import PopulationTask
from benchmark.tasks.parentheses.training import StackTraining

WEIGHTS, HISTORY = "weights.safetensors", "history.json"


def trained(task: PopulationTask, stack: StackSettings) -> Entry:
    def build(folder: Path) -> Cost:
        module, strings, start = StackTraining(stack), task.data.load().train, time.process_time()
        with measure() as cost:
            write_json(folder / HISTORY, module.learn(strings, task.runtime.device))
        cost.details["cpu_seconds"] = time.process_time() - start
        save_file({"weights": module.weights.detach().cpu()}, folder / WEIGHTS)
        return cost

    return task.runtime.cache.get("stack", task.stack_key(stack), build)
