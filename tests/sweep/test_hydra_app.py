"""Hydra's flags, callbacks and launchers, as Hydra documents them."""

import logging

import pytest
import yaml

from benchmark.config.arguments import parse
from benchmark.results.folders import find_results
from benchmark.results.record import Result
from benchmark.results.runs import Outcome
from benchmark.sweep.hydra_app import submitit_overrides
from tests.conftest import COMPOSER
from tests.sweep.recorder import recorded, recording

SKIPPED = "model.tuning=soft_prompt"  # takes no time
SHUFFLED = "seed=shuffle(range(4))"  # in one order when we check the cells, and in another when Hydra runs them


@pytest.mark.warm
def test_callbacks_see_each_cells_status_and_objective_and_a_failure_stops_no_other(cli, bench, tmp_path):
    sweep = "model.tuning=none,top_layers", "objective=[racc,detail]", "hydra.sweeper.max_batch_size=1"
    code, printed = cli("-m", *bench.defaults, *sweep, *recording(tmp_path / "events"))
    failed, completed, last = recorded(tmp_path / "events")
    metrics = bench.run("model.tuning=top_layers").metrics
    assert (code, "1 ok, 0 skipped, 1 failed" in printed, "Error executing job" in printed) == (1, True, False)
    assert (failed["status"], failed["value"] in printed) == ("FAILED", True)
    assert (completed["status"], completed["value"]) == ("COMPLETED", [metrics["racc"].value, metrics["detail"].value])
    assert last["event"] == "multirun_end"


def test_a_single_run_that_fails_reaches_callbacks_and_hydra_keeps_the_users_folder(cli, bench, tmp_path):
    code, printed = cli(*bench.defaults, SKIPPED, *recording(tmp_path / "events"), f"hydra.run.dir={tmp_path}/hers")
    job, run = recorded(tmp_path / "events")
    assert (code, job["status"], run["event"]) == (1, "FAILED", "run_end")
    assert printed.splitlines()[1:] == [f"Error: {job['value']}"]
    assert (tmp_path / "hers" / ".hydra" / "config.yaml").exists()


@pytest.mark.parametrize("launcher", ["basic", "joblib"])
def test_a_job_runs_the_config_that_hydra_records_in_whatever_order_they_come(cli, bench, launcher):
    cli("-m", *bench.defaults, "dataset=parentheses", f"hydra/launcher={launcher}", SHUFFLED)
    (run,) = (bench.output_dir / "_runs").iterdir()
    folders = [run / str(number) for number in range(4)]
    seeds = [yaml.safe_load((folder / ".hydra" / "config.yaml").read_text())["seed"] for folder in folders]
    assert sorted(seeds) == [0, 1, 2, 3]
    assert [Result.load(folder).seed for folder in folders] == seeds
    assert [Outcome.read(folder).cell[-1] for folder in folders] == list(map(str, seeds))


def test_a_time_in_a_setting_is_the_same_when_checked_and_when_run(cli, bench, tmp_path):
    cli("-m", *bench.defaults, SKIPPED, "seed=0,1", f"output_dir={tmp_path}/${{now:%S%f}}")
    (folder,) = tmp_path.glob("[0-9]*")
    assert [result.config["output_dir"] for result in find_results(folder)] == [str(folder)] * 2


def test_a_primary_config_is_checked_like_ours(cli, tmp_path):
    (tmp_path / "bare.yaml").write_text("seed: 1")
    (tmp_path / "typo.yaml").write_text("defaults: [config, _self_]\nsead: 1")
    assert "defaults: [config, _self_]" in cli("-cd", tmp_path, "-cn", "bare")[1]
    assert "sead" in cli("-cd", tmp_path, "-cn", "typo")[1]


def test_info_shows_the_files_behind_a_cell(cli, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger(), "handlers", [])  # Hydra prints through the root logger
    level = logging.getLogger().level
    code, printed = cli("--info", "defaults-tree", "+method=ica")
    logging.getLogger().setLevel(level)
    assert (code, "method: ica" in printed, "model: minilm" in printed) == (0, True, True)
    assert not list(tmp_path.iterdir())
    assert parse(["--info", "method=ica"]).print_flags == ["--info", "all"]


def test_hydras_slurm_launcher_asks_for_the_resources_unless_the_user_has(cli):
    def asked(*overrides):
        printed = cli("method=ica", "hydra/launcher=submitit_slurm", *overrides, "-c", "hydra", "-p", "hydra.launcher")
        return [yaml.safe_load(printed[1])[key] for key in ("gpus_per_node", "cpus_per_task", "mem_gb", "timeout_min")]

    assert asked("model=llama8b") == [1, 8, 64, 1440]
    assert asked("model=llama8b", "hydra.launcher.gres=gpu:2", "hydra.launcher.timeout_min=60") == [None, 8, 64, 60]
    hydra = COMPOSER.compose(["hydra/launcher=submitit_slurm"]).hydra
    small, large = ({"gpus": size, "cpus": 4 - size, "memory_gb": 1, "minutes": 1} for size in (0, 2))
    assert submitit_overrides(hydra, [], [small])[0] == "hydra.launcher.cpus_per_task=4"
    assert submitit_overrides(hydra, [], [small, large])[:2] == [
        "hydra.launcher.gpus_per_node=2",
        "hydra.launcher.cpus_per_task=4",
    ]
