"""`hydra/launcher=joblib`, with real worker processes."""

import os
import signal
from contextlib import suppress

import psutil
import pytest

from benchmark.results.folders import find_results
from benchmark.sweep.local_workers import LocalWorkers
from tests.sweep.faults import FAULTY, PATIENCE, wait_until
from tests.sweep.recorder import recorded, recording

TWO_WORKERS = "-m", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", FAULTY


@pytest.mark.longest(seconds=35)
def test_a_killed_worker_costs_only_its_cell_and_two_workers_tune_one_classifier(start, bench, tmp_path):
    sweep = *TWO_WORKERS, *bench.defaults, "method.concepts=2", "dataset.name=sound,dies", "seed=0,1"
    sweep += recording(events := tmp_path / "events")
    first = start(*sweep)
    assert first.wait(PATIENCE) == 1
    assert "2 ok, 0 skipped, 2 failed" in first.printed()
    assert "dataset.name=dies: failed. Its process was killed" in first.printed()
    logs = "".join(file.read_text("utf-8") for file in bench.output_dir.glob("_runs/*/*/log.txt"))
    assert logs.count("Tuning the classifier: 12/12") == 1
    results = find_results(bench.output_dir)
    assert [(own.dataset, own.is_whole) for own in results] == [("dies", False)] * 2 + [("sound", True)] * 2
    assert len({own.config["wandb"]["group"] for own in results}) == 1
    ends = {event["number"]: event for event in recorded(events) if event["event"] == "job_end"}
    assert [ends[number]["status"] for number in range(4)] == ["COMPLETED"] * 2 + ["FAILED"] * 2
    assert ends[0]["process"] != first.pid == ends[2]["process"]  # a killed worker cannot tell of its own end
    assert len(list(bench.output_dir.glob("_runs/*/*/.hydra/config.yaml"))) == 4

    again = start(*sweep)
    assert again.wait(PATIENCE) == 1
    assert again.printed().count("Finished before") == 2
    assert "Running 2 cells" in again.printed()


@pytest.mark.parametrize(
    ("stop", "code"),
    [(lambda pid: os.killpg(pid, signal.SIGINT), 130), (lambda pid: os.kill(pid, signal.SIGKILL), -9)],
    ids=["Ctrl-C", "SIGKILL"],
)
def test_no_worker_outlives_the_command(start, bench, tmp_path, stop, code):
    command = start(*TWO_WORKERS, *bench.defaults, "dataset.name=hangs")
    wait_until(lambda: list(tmp_path.glob("hanging-*")))
    (worker,) = (psutil.Process(int(file.name.split("-")[1])) for file in tmp_path.glob("hanging-*"))

    def has_ended():
        with suppress(psutil.NoSuchProcess):
            return worker.status() == psutil.STATUS_ZOMBIE
        return True

    stop(command.pid)
    assert command.wait(PATIENCE) == code
    wait_until(has_ended)
    assert "Traceback" not in command.printed()


@pytest.mark.parametrize(("n_jobs", "cells", "workers", "threads"), [(-1, 99, 8, 1), (-2, 2, 7, 4), (3, 99, 3, 2)])
def test_the_workers_share_the_cores(monkeypatch, n_jobs, cells, workers, threads):
    monkeypatch.setattr("benchmark.sweep.local_workers.cpu_count", lambda: 8)
    launcher = LocalWorkers([[]] * cells, lambda _: {"n_jobs": n_jobs})
    assert launcher.workers_and_threads(gpus=0) == (workers, threads)
