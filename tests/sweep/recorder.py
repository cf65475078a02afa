"""Hydra callbacks: one writes down what it is told, from any process, and one changes the config."""

import json
import os
from pathlib import Path

from hydra.experimental.callback import Callback


class Recorder(Callback):
    def __init__(self, file):
        self.file = Path(file)

    def note(self, event, **facts):
        with self.file.open("a") as file:
            file.write(json.dumps({"event": event, "process": os.getpid(), **facts}) + "\n")

    def on_run_end(self, config, **_):
        self.note("run_end")

    def on_multirun_end(self, config, **_):
        self.note("multirun_end")

    def on_job_end(self, config, job_return, **_):
        try:
            value = job_return.return_value
        except Exception as error:
            value = str(error)
        number = config.hydra.job.get("num")
        self.note("job_end", number=number, seed=job_return.cfg.seed, status=job_return.status.name, value=value)


class Reseeder(Callback):
    def __init__(self, seed):
        self.seed = seed

    def on_run_start(self, config, **_):
        config.seed = self.seed


def recording(file):
    return (f"+hydra.callbacks.recorder={{_target_:tests.sweep.recorder.Recorder,file:'{file}'}}",)


def recorded(file):
    return [json.loads(line) for line in file.read_text().splitlines()]
