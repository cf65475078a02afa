import subprocess
import sys

import pytest

WORKER = "import time; from benchmark.runtime.workers import end_with; end_with({}); print(flush=True); time.sleep(600)"


@pytest.fixture
def python():
    started = []

    def start(script):
        started.append(subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_a_worker_ends_with_a_parent_whose_exit_code_nobody_collects(python):
    parent = python("import time; time.sleep(600)")
    worker = python(WORKER.format(parent.pid))
    assert worker.stdout.readline()
    with pytest.raises(subprocess.TimeoutExpired):
        worker.wait(1)
    parent.kill()
    assert worker.wait(60) == 1


def test_a_worker_ends_if_its_parent_ended_before_it_started(python):
    (parent := python("pass")).wait()
    assert python(WORKER.format(parent.pid)).wait(60) == 1
