"""Pitfall: a sweep that is stopped anywhere, then repeated, ends with the numbers of one that was left alone."""

import errno
import os
import shutil
import subprocess
import sys
from functools import partial
from signal import SIGINT, SIGKILL, SIGTERM

import pandas as pd
import pytest

from benchmark import runner
from benchmark.results.folders import find_results
from benchmark.results.runs import find_missing
from benchmark.storage.files import read_json
from tests.conftest import Bench
from tests.sweep.faults import PATIENCE
from tests.sweep.forked import fork, stop_at, tune_until_the_other_waits

SWEEP = "method=classifsae", "method.steps=12", "method.controls=[kmeans]", "seed=0,1"
TUNING, FITTING = "Tuning the classifier", "Fitting ClassifSAE"
EXIT_CODES = {SIGKILL: -9, SIGINT: 130, SIGTERM: 143}
# Each command is stopped later than the one before it. The last item is the number of cells that have finished then.
STOPS = [
    (SIGKILL, TUNING, 4, 0),
    (SIGINT, TUNING, 7, 0),
    (SIGTERM, TUNING, 10, 0),
    (SIGKILL, "benchmark.storage.cache:write_json", 2, 0),  # a cache entry has its files, and no manifest
    (SIGKILL, FITTING, 5, 0),
    (SIGKILL, "benchmark.results.record:Result:write", 1, 0),  # a result has all but its record
    (SIGKILL, "benchmark.results.runs:Outcome:write", 1, 1),  # a result is whole, and the sweep does not know
    (SIGINT, "benchmark.runner:write_tables", 1, 1),
]


def ended(process):
    process.join(PATIENCE)
    return process.exitcode


def numbers(bench):
    """All that the cells have stored, but for times."""
    return {
        result.path.name: (
            result.metrics,
            result.controls,
            result.details["history"],
            result.provenance["subject"],
            [(result.path / name).read_bytes() for name in ("examples.parquet", "method/weights.safetensors")],
        )
        for result in find_results(bench.output_dir)
    }


@pytest.fixture(scope="module")
def alone(tmp_path_factory, checkpoint):
    bench = Bench(folder := tmp_path_factory.mktemp("alone"), checkpoint("bert"))
    assert ended(fork(["-m", *bench.defaults, *SWEEP], folder / "log")) == 0
    assert len(numbers(bench)) == 2
    return bench


def test_a_sweep_stopped_at_eight_points_ends_as_one_left_alone(bench, alone, tmp_path, cli):
    command, logs = ["-m", *bench.defaults, *SWEEP], []
    for stop_signal, where, count, finished in STOPS:
        logs.append(tmp_path / f"{len(logs)}.log")
        assert ended(fork(command, logs[-1], partial(stop_at, stop_signal, where, count))) == EXIT_CODES[stop_signal]
        results = find_results(bench.output_dir)
        assert [result.is_whole for result in results] == [True] * finished
        assert len(find_missing(bench.output_dir, results)) == 2 - finished
    assert "seed 1: missing" in cli("report", bench.output_dir)[1]

    assert ended(fork(command, tmp_path / "last.log")) == 0
    printed = "".join(log.read_text("utf-8") for log in logs)
    for title, step in [(TUNING, 3), (TUNING, 6), (TUNING, 9), (FITTING, 4)]:
        assert f"{title}: going on from step {step}" in printed
    assert "Traceback" not in printed
    assert "2 ok, 0 skipped, 0 failed\n" in (tmp_path / "last.log").read_text("utf-8")
    assert numbers(bench) == numbers(alone)
    assert not [*tmp_path.rglob(".*.????????/"), *tmp_path.rglob("*.resume")]

    tables = []
    for own in (bench, alone):
        assert "Cells: 2 ok, 0 skipped, 0 failed, 0 missing." in cli("report", own.output_dir)[1]
        tables.append(pd.read_csv(own.output_dir / "report" / "comparisons.csv").drop(columns="seconds"))
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_two_sweeps_race_on_one_cache_and_one_output_and_build_everything_once(bench, alone, tmp_path):
    logs = tmp_path / "first.log", tmp_path / "second.log"
    racers = [
        fork(["-m", *bench.defaults, *SWEEP, seeds], own, partial(tune_until_the_other_waits, other))
        for seeds, own, other in zip(("seed=0,1", "seed=1,0"), logs, logs[::-1], strict=True)
    ]
    assert [ended(racer) for racer in racers] == [0, 0]
    printed = "".join(log.read_text("utf-8") for log in logs)
    assert "Waiting for another process to finish the classifier stage" in printed
    counts = [printed.count(line) for line in (f"{TUNING}: 12/12", f"{FITTING}: 12/12", "Finished before", "2 ok")]
    assert counts == [1, 2, 2, 2]
    assert numbers(bench) == numbers(alone)


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mounting = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mounting, capture_output=True, check=False).returncode:
        pytest.skip("needs the right to mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.warm
def test_a_disk_that_fills_at_any_stage_leaves_no_half_written_result(small_disk, bench, checkpoint, cli):
    cramped, ballast, failures = Bench(small_disk, checkpoint("bert")), small_disk / "ballast", 0
    for free_kb in (0, 8, 40, 80, 120, 160, 200, 4000):
        ballast.unlink(missing_ok=True)
        ballast.write_bytes(bytes(max(0, shutil.disk_usage(small_disk).free - 1024 * free_kb)))
        code, printed = cli(*cramped.defaults)
        if code == 0:
            break
        failures += 1
        assert "A disk is full" in printed
        assert "Traceback" not in printed
        assert all(read_json(file)["status"] == "failed" for file in small_disk.rglob("result.json"))
        assert not list(small_disk.rglob("examples.parquet"))
    (result,) = find_results(cramped.output_dir)
    assert failures >= 4
    assert result.is_whole
    assert result.metrics == bench.run().metrics


@pytest.mark.warm
def test_a_forced_cell_that_fills_the_disk_keeps_its_earlier_result(bench, cli, monkeypatch):
    def fill(folder, *_):
        (folder / "examples.parquet").write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    earlier = bench.run()
    monkeypatch.setattr(runner, "write_tables", fill)
    code, printed = cli(*bench.defaults, "force=true")
    assert (code, "A disk is full" in printed, earlier.is_whole) == (1, True, True)
    assert list(bench.output_dir.rglob("examples.parquet")) == [earlier.path / "examples.parquet"]


@pytest.mark.warm
def test_a_cell_that_calls_exit_is_a_failure_like_any_other(bench, cli, monkeypatch):
    compute = runner.Job._compute
    monkeypatch.setattr(runner.Job, "_compute", lambda job: compute(job) if job.config["seed"] else sys.exit(3))
    code, printed = cli("-m", *bench.defaults, "seed=0,1")
    assert (code, "seed 0: failed. SystemExit: 3" in printed, "1 ok" in printed) == (1, True, True)


@pytest.mark.warm
def test_hydra_runs_the_cells_in_the_order_of_the_manifest(bench, cli):
    skipped = "model.tuning=soft_prompt"
    cli("-m", "seed=0,1", *bench.defaults, skipped, "model.layer=1,2", "method=pca,kmeans")
    (run,) = (bench.output_dir / "_runs").iterdir()
    cells = read_json(run / "manifest.json")["cells"]
    assert len(cells) == 8
    for number, overrides in enumerate(cells):
        hydras = (run / str(number) / ".hydra" / "overrides.yaml").read_text()
        assert all(f"- {own}\n" in hydras for own in overrides if own.startswith(("seed", "method=", "model.layer")))
    # Namesakes that failed before they had an id are each listed, and stay so when one of them finishes.
    assert len(find_results(bench.output_dir)) == 8
    bench.run("model.layer=1")
    assert [own.status for own in find_results(bench.output_dir)] == ["ok"] + ["skipped"] * 7
