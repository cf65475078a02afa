"""Searches with Hydra's Optuna sweeper."""

import shlex

import optuna
import pytest
import yaml

from benchmark.config.arguments import parse
from benchmark.config.composer import Composer
from benchmark.errors import UserError
from benchmark.results.record import Result
from benchmark.results.runs import Outcome
from benchmark.sweep.job import NoValueError, SweepJob
from benchmark.sweep.search import command_for_test_rows, find_search, pareto_front
from benchmark.sweep.sweep import Sweep
from tests.conftest import COMPOSER, cell

OPTUNA = "-m", "hydra/sweeper=optuna"
SPACE = "method=classifsae", "method.lr=tag(log,interval(1e-4,1e-1))"


def search_of(*arguments):
    return Sweep(COMPOSER, parse([*OPTUNA, *arguments]))


@pytest.mark.warm
def test_eight_trials_record_the_settings_that_ran(cli, bench, tmp_path):
    storage = f"sqlite:///{tmp_path}/study.db"
    sweeper = "n_trials=8", f"storage={storage}", "study_name=sae", "sampler.seed=0"
    space = *SPACE, "method.k=int(interval(2,8))", "method.steps=4", "objective=racc"
    code, printed = cli(*OPTUNA, *bench.defaults, *space, *(f"hydra.sweeper.{line}" for line in sweeper))
    study, (run,) = optuna.load_study("sae", storage), (bench.output_dir / "_runs").iterdir()
    assert (code, len(study.trials), study.direction.name) == (0, 8, "MAXIMIZE")
    assert len({trial.params["method.lr"] for trial in study.trials}) == 8
    for trial in study.trials:
        folder = run / str(trial.number)
        result = Result.load(Outcome.read(folder).path)
        hydras = yaml.safe_load((folder / ".hydra" / "config.yaml").read_text())
        fitted = yaml.safe_load((result.method_path / "config.json").read_text())["settings"]
        for settings in (hydras["method"], result.config["method"], fitted):
            assert {f"method.{key}": float(settings[key]) for key in ("lr", "k")} == trial.params
        assert hydras["dataset"]["evaluate_on"] == result.config["dataset"]["evaluate_on"] == "validation"
        assert result.metrics["racc"].value == trial.value

    assert f"Best: trial {study.best_trial.number}." in printed
    (line,) = (line for line in printed.splitlines() if line.startswith("python -m benchmark"))
    best = (f"{key}={value}" for key, value in study.best_params.items())
    assert cell(*shlex.split(line)[3:]) == cell(*bench.defaults, "method=classifsae", "method.steps=4", *best)


@pytest.mark.warm
def test_failed_and_skipped_trials_do_not_end_a_search(cli, bench):
    search = *OPTUNA, *bench.defaults, "hydra/sweeper/sampler=grid", "hydra.sweeper.n_jobs=1", "objective=[racc,detail]"
    code, printed = cli(*search, "model.tuning=none,soft_prompt,top_layers")
    assert (code, "1 of 3 trials have a value" in printed, "Traceback" in printed) == (0, True, False)
    assert (": failed. " in printed, ": skipped. " in printed) == (True, True)
    assert "model.tuning=top_layers" in printed.partition("Best:")[2]
    code, printed = cli(*search, "objective=racc", "model.tuning=soft_prompt", "method=pca,kmeans")
    assert (code, "0 of 2 trials have a value" in printed, "Best" in printed) == (1, True, False)


def test_an_objective_with_no_value_fails_its_job(bench, tmp_path):
    job = SweepJob(chosen := cell(*bench.defaults, "objective=racc"), [], tmp_path, 0, 1, "", {})
    chosen.result(tmp_path, "ok").write(tmp_path)
    Outcome("", "ok", None, str(tmp_path)).write(tmp_path)
    with pytest.raises(NoValueError, match="racc has no value"):
        job.objective()


@pytest.mark.parametrize(
    "space",
    [
        ("method=distill", "method.training.lr=0.1,0.2", "objective=bleu"),
        ("method=abcd", "model=bert4rec", "dataset=movielens_small", "method.alpha=0.1,0.2", "objective=queries"),
    ],
)
def test_translation_and_recommendation_move_to_validation_rows_too(space):
    assert {cell.config["dataset"]["evaluate_on"] for cell in search_of(*space).cells} == {"validation"}


def test_the_direction_follows_the_metric():
    search = find_search(
        COMPOSER, parse([*OPTUNA, "method=abcd", "method.alpha=0.1,0.2", "objective=[queries,found_rate]"])
    )
    assert "hydra.sweeper.direction=[minimize,maximize]" in search.overrides


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (SPACE, "Add objective=NAME"),
        (("method=classifsae", "objective=racc"), "needs a setting to vary"),
        ((*SPACE, "objective=racc", "seed=0,1"), "cannot vary seed"),
        ((*SPACE, "objective=racc", "dataset.test_size=100,200"), "cannot vary dataset.test_size"),
        ((*SPACE, "objective=racc", "dataset.evaluate_on=test"), "must not see test rows"),
        ((*SPACE, "objective=racc", "dataset.evaluate_on=validation,test"), "must not see test rows"),
        ((*SPACE, "objective=racc", "hydra.sweeper.direction=minimize"), "racc is better when higher"),
        ((*SPACE, "objective=racc", "method.k=interval(2,8)"), r"write int\(interval"),
        ((*SPACE, "objective=racc", "method=classifsae,ica"), "Unknown setting 'method.lr' for ica"),
        (("method=head_forecast", "method.threshold=0.1,0.2", "objective=ood_gap"), "has no validation rows"),
    ],
)
def test_a_mistake_in_a_search_shows_before_any_trial(arguments, message):
    with pytest.raises(UserError, match=message):
        search_of(*arguments)


def test_the_command_for_test_rows_leaves_the_search_of_a_users_config_behind(tmp_path):
    (folder := tmp_path / "my conf").mkdir()
    (folder / "tune.yaml").write_text(
        "defaults: [config, override method: classifsae, override hydra/sweeper: optuna, _self_]\nobjective: racc\n"
        "hydra: {mode: MULTIRUN, sweeper: {params: {method.k: 'range(2,9)'}}}"
    )
    command = parse(["-cd", str(folder), "-cn", "tune", "output_dir=it's here"])
    search = Sweep(composer := Composer(command.config_dirs, command.config_name), command)
    final = Sweep(composer, parse(shlex.split(command_for_test_rows(composer, command, search.cell_overrides[-1]))[3:]))
    (config,) = (cell.config for cell in final.cells)
    assert (search.is_multirun, final.is_multirun, final.command.config_name) == (True, False, "tune")
    assert (config["method"]["k"], config["dataset"]["evaluate_on"], config["output_dir"]) == (8, "test", "it's here")


def test_the_best_trials_are_those_that_no_other_beats():
    assert pareto_front({0: [1], 1: [3], 2: [3], 3: [2]}) == [1]
    assert pareto_front({0: [1, 5], 1: [2, 2], 2: [3, 2], 3: [1, 4], 4: [1, 5]}) == [0, 2]
