"""`hydra/launcher=slurm`. The tests that submit jobs need a cluster of their own, as `.ci/run` starts one."""

import os
import re
import signal
import subprocess
from dataclasses import replace

import pytest

from benchmark.config.arguments import parse
from benchmark.config.composer import Composer
from benchmark.errors import UserError
from benchmark.results.folders import find_results
from benchmark.results.runs import Outcome
from benchmark.storage.files import read_json
from benchmark.sweep import slurm_queue
from benchmark.sweep.job import SweepJob
from benchmark.sweep.slurm import download_or_fail, sbatch_parameters
from benchmark.sweep.slurm_queue import Submission, queue_states, wait_for
from benchmark.sweep.sweep import launcher_settings
from tests import hub_stand_in
from tests.conftest import COMPOSER
from tests.sweep.faults import FAULTY, PATIENCE, ROOT, wait_until

SLURM = "hydra/launcher=slurm"
URGENT = os.environ.get("GLASSBENCH_TEST_PARTITION")
needs_slurm = pytest.mark.skipif(
    not URGENT, reason="needs a throw-away SLURM: set GLASSBENCH_TEST_PARTITION to a partition that pre-empts the rest"
)


def parameters(*overrides, composer=COMPOSER):
    settings = launcher_settings(composer.compose(parse([SLURM, "method=ica", *overrides]).overrides))
    return sbatch_parameters(settings)


def jobs(bench):
    return [read_json(file) for file in sorted(bench.output_dir.glob("_runs/*/*/job.json"))]


@needs_slurm
@pytest.mark.longest(seconds=45)
def test_a_sweep_ends_though_its_cells_fail_die_and_are_preempted_and_its_command_is_killed(start, bench, tmp_path):
    settings = *bench.defaults, FAULTY, "method.concepts=2"
    own_classifiers = "model.seed='${pick:${dataset.name},42,{raises:1,dies:2}}'"  # or they would wait for the first
    sweep = "-m", SLURM, *settings, own_classifiers, "dataset.name=preempted,raises,dies"
    first = start(*sweep)
    wait_until(lambda: (tmp_path / "training").exists() and first.printed().count(": failed") == 2)
    first.kill()
    again = start(*sweep)
    wait_until(lambda: again.printed().count(": failed") == 2)
    assert "1 cells are still in the queue" in again.printed()
    urgent = ["sbatch", f"--partition={URGENT}", "--exclusive", "--output=/dev/null", "--wrap=true"]
    subprocess.run(urgent, check=True)

    assert again.wait(PATIENCE) == 1
    assert "1 ok, 0 skipped, 2 failed" in again.printed()
    assert "dataset.name=raises: failed. ValueError: no such luck" in again.printed()
    assert "ended as FAILED, with no record" in again.printed()
    assert len(jobs(bench)) == 3 + 2
    job = jobs(bench)[0]
    assert "Restarts=1" in subprocess.check_output(["scontrol", "show", "job", job["id"]], text=True)
    assert "Tuning the classifier: going on from step 5" in (tmp_path / job["log"]).read_text("utf-8")
    (resumed,) = find_results(bench.output_dir / "pca" / "minilm" / "preempted")
    alone = bench.run(*settings, "dataset.name=alone", f"cache_dir={tmp_path / 'other'}")
    assert resumed.provenance["hardware"]["threads"] == 1
    if alone.provenance["hardware"]["threads"] == 1:  # the same rounding
        assert (resumed.metrics, resumed.provenance["subject"]) == (alone.metrics, alone.provenance["subject"])


@needs_slurm
def test_jobs_are_submitted_as_planned_and_wait_for_their_subject_and_ctrl_c_cancels_all(start, cli, bench):
    held = "+hydra.launcher.additional_parameters.hold=true", "resources.gpus=0", "resources.cpus=1"
    sweep = (
        "-m",
        SLURM,
        *held,
        *bench.defaults,
        "model=deberta",
        "method=pca,ica",
        "method.controls=[kmeans]",
        "seed=0,1",
    )
    planned = cli("plan", *sweep)[1].partition("#!/bin/bash")[2]
    command = start(*sweep)
    wait_until(lambda: "4 pending" in command.printed())
    ids = [job["id"] for job in jobs(bench)]
    asked = [subprocess.check_output(["squeue", "-h", "-j", own, "-o", "%m %l %E"], text=True).split() for own in ids]
    assert [own[:2] for own in asked] == [["48G", "30:00"]] * 4
    # The first tunes the model, and the second computes the controls of its seed.
    assert [re.findall(r"afterany:([\d_]+)", own[2]) for own in asked] == [[], ids[:1], ids[:1], ids[:2]]
    submitted = subprocess.check_output(["scontrol", "write", "batch_script", ids[0], "-"], text=True)
    differing = r"_runs/[\d_-]+|PYTHONPATH=.*"  # the time, and the path of a process that pytest has not started
    assert re.sub(differing, "", f"#!/bin/bash{planned}").strip() == re.sub(differing, "", submitted).strip()
    os.killpg(command.pid, signal.SIGINT)
    assert command.wait(PATIENCE) == 130
    wait_until(lambda: {queue_states().get(own, "CANCELLED") for own in ids} == {"CANCELLED"})  # an array goes


@needs_slurm
def test_a_job_that_slurm_refuses_is_a_failed_cell_with_its_words(cli, bench):
    code, printed = cli(SLURM, *bench.defaults, "hydra.launcher.partition=nowhere")
    assert (code, "SLURM refused the job" in printed, "invalid partition" in printed) == (1, True, True)
    assert [result.status for result in find_results(bench.output_dir)] == ["failed"]


def test_each_model_has_resources_and_none_of_them_enters_the_id(bench):
    def asked(*overrides):
        own = parameters(*overrides)
        return own.get("gpus_per_node"), own["cpus_per_task"], own["mem"], own["time"]

    assert asked("model=minilm") == (None, 2, "8GB", 120)
    assert asked("model=bert") == (1, 4, "32GB", 720)
    assert asked("model=llama8b") == (1, 8, "64GB", 1440)
    assert asked("model=llama8b", "scale=smoke", "resources.memory_gb=99") == (1, 8, "99GB", 60)
    other = bench.job(SLURM, "resources.minutes=7", "resources.gpus=2", "hydra.launcher.partition=x")
    assert (other.folder, other.cell.variant) == (bench.job().folder, "")


def test_the_manuals_site_file_is_read_unasked_and_its_way_of_asking_for_gpus_wins(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    manual = (ROOT / "docs" / "sweeps.md").read_text("utf-8")
    (tmp_path / "site" / "slurm.yaml").write_text(manual.split("```yaml\n")[1].split("```")[0])
    monkeypatch.setenv("GLASSBENCH_CONFIG", str(tmp_path))
    small, large = (parameters(f"model={name}", composer=Composer()) for name in ("minilm", "llama8b"))
    assert (small["partition"], large["partition"], large["setup"][0]) == ("cpu", "gpu", "module load cuda")
    assert ("gres" in small, large["gres"], "gpus_per_node" in large) == (False, "gpu:a100:1", False)
    assert parameters("hydra.launcher.account=mine", composer=Composer())["account"] == "mine"
    (tmp_path / "site" / "slurm.yaml").write_text("partitoin: gpu")
    with pytest.raises(UserError, match="partitoin"):
        parameters(composer=Composer())


def test_without_slurm_the_message_says_so_and_nothing_is_written(cli, bench, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    code, printed = cli("-m", SLURM, *bench.defaults)
    assert (code, "needs sbatch" in printed, bench.output_dir.exists()) == (1, True, False)


def test_waiting_outlasts_a_silent_controller_a_false_failure_and_a_slow_file_system(bench, tmp_path, monkeypatch):
    requeued = SweepJob(bench.job().cell, [], tmp_path / "0", 0, 2, "requeued", {})
    starved = replace(requeued, folder=tmp_path / "1", number=1)

    def answers():
        Outcome("", "failed", "scontrol requeue failed", None).write(requeued.folder)
        yield {"1": "PENDING", "2": "RUNNING"}
        yield None
        (requeued.folder / "outcome.json").unlink()
        yield {"1": "COMPLETED", "2": "OUT_OF_MEMORY"}
        Outcome("", "ok", None, "there").write(requeued.folder)
        yield {}

    def squeue(script=answers()):  # noqa: B008
        if (states := next(script)) is None:
            raise UserError("squeue gave no answer.")
        return states

    monkeypatch.setattr(slurm_queue, "queue_states", squeue)
    monkeypatch.setattr(slurm_queue, "LONGEST_PAUSE", 0)
    wait_for([Submission(own, str(own.number + 1), "log", own.folder) for own in (requeued, starved)])
    assert (requeued.outcome.status, starved.outcome.status) == ("ok", "failed")
    assert "OUT_OF_MEMORY, with no record. Raise resources.memory_gb." in starved.outcome.reason


def test_a_gated_model_is_not_queued_and_a_login_node_with_no_hub_still_submits(bench, tmp_path, monkeypatch, capsys):
    with hub_stand_in.serving(monkeypatch, tmp_path / "hf") as hub:
        hub.publish("lab/gated", {"config.json": b"{}"})
        hub.gated.add("lab/gated")
        cells = bench.job().cell, bench.job("model.path=lab/gated").cell
        waiting = [SweepJob(cell, [], tmp_path / str(at), at, 2, "", {}) for at, cell in enumerate(cells)]
        assert download_or_fail(waiting) == waiting[:1]
        assert "lab/gated is gated" in waiting[1].outcome.reason
        hub.stop()
        assert download_or_fail(waiting) == waiting
    assert "Submitting anyway" in capsys.readouterr().err
    assert "export GLASSBENCH_GPUS=1" in parameters("model=llama8b")["setup"]
