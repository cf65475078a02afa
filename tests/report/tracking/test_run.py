"""Logging a cell to W&B: offline, after a failure, and against a server that does not answer."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from benchmark.errors import UserError
from benchmark.report import tracking
from benchmark.report.tracking import run as wandb_run
from tests.report import offline


def test_with_no_login_a_run_is_kept_offline_whole_and_nothing_prompts(full_result, tmp_path):
    program = (
        "import sys, pathlib; from benchmark.results.record import Result;"
        "from benchmark.report.tracking.run import log_result;"
        "log_result(Result.load(sys.argv[1]), pathlib.Path(sys.argv[2]), 'auto', 'glassbench', None, 'sweep', 7)"
    )
    (home := tmp_path / "home").mkdir()
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("WANDB_", "XDG_"))}
    environment |= {"HOME": str(home), "NETRC": str(home / "netrc")}
    command = [sys.executable, "-c", program, full_result.path, tmp_path]
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=600
    )
    assert (done.stdout, done.stderr) == (b"", b"")
    sizes = [Image.open(file).size for file in tmp_path.glob("wandb/offline-*/files/media/images/*.png")]
    assert sizes == [sizes[0]] * 3
    (run,) = offline.runs(tmp_path)
    assert run.config["warnings"] == full_result.warnings != []
    assert run.head.notes == " ".join(full_result.warnings)
    assert run.summary["racc_low"] == full_result.metrics["racc"].low
    assert run.summary["control/kmeans/concept_sim"] == full_result.controls["kmeans"]["concept_sim"].value
    curve = [point["fit/rate"] for point in run.history if "fit/rate" in point]
    assert curve == pytest.approx([point["rate"] for point in full_result.details["history"]["fit"]])
    assert run.table("tables/examples")["text"].tolist() == full_result.examples["text"][:7].tolist()
    assert run.history[-1]["plots.captions"][::2] == ["Concept map", "Loss terms"]
    staged = [own.local_path for record in run.records for own in record.artifact.manifest.contents]
    assert len(staged) == 2
    assert all(path.startswith(str(tmp_path / "wandb")) and Path(path).exists() for path in staged)
    assert any(record.HasField("exit") for record in run.records)


@pytest.mark.warm
def test_a_failure_of_wandb_does_not_lose_the_result_and_a_repeat_makes_up_for_it(bench, monkeypatch, cli):
    sweep = "-m", *bench.defaults, "wandb.mode=offline", "seed=0,1"
    media, seen = wandb_run._tables, []
    monkeypatch.setattr(wandb_run, "_tables", lambda *own: media(*own) if seen else seen.append(1) or 1 / 0)
    code, printed = cli(*sweep)
    assert (code, printed.count("could not log to W&B")) == (0, 1)
    for _ in range(2):
        assert cli(*sweep)[1].count("Finished before") == 2
        runs = list(offline.runs(bench.output_dir))
        assert sorted(run.config["seed"] for run in runs) == [0, 1]
        assert all(len(run.table("tables/metrics")) for run in runs)
    (group,) = {run.head.run_group for run in runs}
    assert group.startswith("sweep-")
    assert len({(run.config["table"], run.config["row"]) for run in runs}) == 1


def test_a_stalled_server_holds_no_job_and_the_run_is_kept(full_result, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("WANDB_API_KEY", "k" * 40)
        monkeypatch.delenv("WANDB_MODE")
        monkeypatch.setattr(tracking, "UPLOAD_SECONDS", 3)
        for message in ("took over 3 s", "an earlier upload stalled"):
            with pytest.raises(UserError, match=f"{message}.*wandb sync"):
                wandb_run.log_result(full_result, tmp_path, "auto", "glassbench", None, None)
    (run,) = offline.runs(tmp_path)
    assert run.summary["racc"] == full_result.metrics["racc"].value
    assert len(run.table("tables/examples")) == 50  # of generated data, unasked


def test_an_upload_that_the_server_refuses_is_no_success(tmp_path, monkeypatch):
    (run := tmp_path / "wandb" / "offline-run").mkdir(parents=True)
    (tmp_path / "settings").write_text("[default]\nbase_url = http://127.0.0.1:1\n")
    (tmp_path / "netrc").write_text("machine 127.0.0.1:1 login user password k\n")
    monkeypatch.setenv("WANDB_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.delenv("WANDB_BASE_URL", raising=False)
    monkeypatch.setattr(tracking.sys, "executable", "true")  # as `wandb sync` does, it exits with 0 and marks nothing
    with pytest.raises(UserError, match="the upload failed"):
        tracking.upload(run)
    (run / "run-1.wandb.synced").touch()
    tracking.upload(run)
