import os
import subprocess
import sys

import pytest

from tests.sweep.faults import ROOT


@pytest.fixture
def start(tmp_path):
    """Start the command line as a process group of its own, in the test's folder. `printed()` is its output so far."""
    started = []

    def start(*arguments):
        log = tmp_path / f"command-{len(started)}.log"
        environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
        environment.pop("TTY_COMPATIBLE", None)
        with log.open("wb") as file:
            command = [sys.executable, "-m", "benchmark", *map(str, arguments)]
            process = subprocess.Popen(
                command, cwd=tmp_path, env=environment, stdout=file, stderr=file, start_new_session=True
            )
        process.printed = lambda: log.read_text("utf-8")
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()
