"""Things that go wrong in a worker, chosen by `dataset.name`. Importing this imports no torch."""

import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import benchmark.progress
from benchmark.runner import Job
from benchmark.tasks.datasets.topics import Topics

ROOT = Path(__file__).parents[2]
# In a checkout this name leads here too. Under it the class counts as ours, so its cells share the cache.
FAULTY = "dataset._target_=benchmark.tests.sweep.faults.Faulty"
PATIENCE = 600  # seconds; only a test that is failing waits this long
benchmark.progress.QUICK_SECONDS = 0  # tests count the lines of tiny stages


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)


def on_training_step(title, step, action):
    """Checkpoint before every step, and call `action` after this step of the training with this title."""
    from benchmark.runtime import trainer

    progress = trainer.progress

    @contextmanager
    def watched(own, total):
        done = 0

        def advance(count):
            nonlocal done
            report(count)
            done += count
            if (own, done) == (title, step):
                action()

        with progress(own, total) as report:
            yield advance

    trainer.progress, trainer.CHECKPOINT_SECONDS, trainer.SAVING_SHARE = watched, 0, 1e9


class Faulty(Topics):
    def __init__(self, name, runtime, **settings):
        super().__init__(name, runtime, **settings)
        in_job = "SUBMITIT_FOLDER" in os.environ
        if not in_job and "TTY_COMPATIBLE" not in os.environ:  # in the command, which only looks the cell up
            return
        Job._write_page = lambda self, result: None  # it takes longer than the cell
        if name == "raises":
            raise ValueError("no such luck")
        if name == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        if name == "hangs":
            Path(f"hanging-{os.getpid()}").touch()
            wait_until(lambda: False)
        if name == "preempted" and not os.environ.get("SLURM_RESTART_COUNT"):
            on_training_step("Tuning the classifier", 6, _wait_for_sigterm)


def _wait_for_sigterm():
    handle, received = signal.getsignal(signal.SIGTERM), []
    signal.signal(signal.SIGTERM, lambda *cause: received.append(handle(*cause)))
    Path("training").touch()
    wait_until(lambda: received)
