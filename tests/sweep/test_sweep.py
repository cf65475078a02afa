"""A command builds each cell once, and still runs the config that Hydra gives to its job."""

import copy
import pickle

import pytest
import yaml

from benchmark.config.arguments import parse
from benchmark.config.composer import Composer
from benchmark.results.folders import find_results
from benchmark.results.runs import expected_cells
from benchmark.runner import Job
from benchmark.sweep.sweep import Sweep

SKIPPED = "dataset=parentheses"  # takes no time


@pytest.fixture
def built(monkeypatch):
    """The seed of each cell that is built."""
    seeds, build = [], Composer.build_cell

    def counted(composer, resolved):
        seeds.append(resolved.settings["seed"])
        return build(composer, resolved)

    monkeypatch.setattr(Composer, "build_cell", counted)
    return seeds


@pytest.mark.parametrize("launcher", ["basic", "joblib"])
@pytest.mark.parametrize(("arguments", "seeds"), [(["seed=3"], [3]), (["-m", "seed=0,1"], [0, 1])])
def test_a_command_builds_each_cell_once(cli, bench, built, launcher, arguments, seeds):
    cli(*bench.defaults, SKIPPED, f"hydra/launcher={launcher}", *arguments)
    assert built == seeds == [result.seed for result in find_results(bench.output_dir)]


@pytest.mark.warm
def test_a_finished_cell_is_looked_up_once_and_gets_no_worker(cli, bench, monkeypatch):
    bench.run()
    cells, start = [], Job.__init__
    monkeypatch.setattr(Job, "__init__", lambda self, cell: cells.append(cell) or start(self, cell))
    code, printed = cli(*bench.defaults, "hydra/launcher=joblib")
    assert (code, len(cells), "Finished before" in printed, "Running" in printed) == (0, 1, True, False)


def test_a_config_that_a_callback_has_changed_is_what_runs_and_what_is_expected(cli, bench):
    cli(*bench.defaults, SKIPPED, "+hydra.callbacks.mine={_target_:tests.sweep.recorder.Reseeder,seed:7}")
    (run,) = (bench.output_dir / "_runs").iterdir()
    assert yaml.safe_load((run / ".hydra" / "config.yaml").read_text())["seed"] == 7
    assert [result.seed for result in find_results(bench.output_dir)] == [7]
    assert [expected.seed for _, expected in expected_cells(run)] == [7]


def test_a_setting_that_reads_the_environment_sees_that_of_its_job(cli, bench):
    cli("-m", *bench.defaults, SKIPPED, "seed=0,1", "+hydra.job.env_set.GLASSBENCH_DATA=elsewhere")
    assert [result.config["data_dir"] for result in find_results(bench.output_dir)] == ["elsewhere"] * 2


def test_the_task_function_travels_to_a_job_without_the_other_cells():
    sweep = Sweep(Composer(), parse(["-m", "method=ica", "seed=0,1"]))
    sweep.composer.loader = None  # launchers pickle that themselves
    assert len(pickle.dumps(sweep.run_job)) < 2000


def test_the_task_function_builds_its_cell_where_it_has_travelled(cli, bench, built, monkeypatch):
    run_job = Sweep.run_job
    monkeypatch.setattr(Sweep, "run_job", lambda sweep, config: run_job(copy.copy(sweep), config))  # as pickling does
    _, printed = cli("-m", *bench.defaults, SKIPPED, "seed=0,1")
    assert ("0 ok, 2 skipped, 0 failed" in printed, built) == (True, [0, 1, 0, 1])
    assert [result.seed for result in find_results(bench.output_dir)] == [0, 1]


def test_a_primary_config_of_the_users_chooses_sets_and_sweeps(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "defaults: [config, override method: classifsae, _self_]\nmethod: {k: 3}\n"
        "hydra: {mode: MULTIRUN, sweeper: {params: {seed: '4,5', +model: 'bert,gpt2'}}}"
    )
    command = parse(["--config-dir", str(tmp_path), "--config-name", "mine", "model=minilm"])
    assert command == parse([f"--config-path={tmp_path}", "-cn", "mine.yaml", "model=minilm"])
    cells = Sweep(Composer(command.config_dirs, command.config_name), command).cells
    assert [(cell.variant, cell.config["seed"], cell.config["model"]["name"]) for cell in cells] == [
        ("k=3", 4, "minilm"),
        ("k=3", 5, "minilm"),
    ]
