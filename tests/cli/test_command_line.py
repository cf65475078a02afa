import json
import re
import subprocess
import sys

import pytest
from hydra import compose, initialize_config_dir

import benchmark
from benchmark.conf import SCALES
from benchmark.config.arguments import parse
from benchmark.errors import UserError
from tests.conftest import COMPOSER


def cells(*arguments):
    return [COMPOSER.cell(overrides) for overrides in COMPOSER.expand(parse(arguments))]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--help"], 0, "+experiment=quickstart"),
        (["+method=clasifsae"], 1, "Did you mean 'classifsae'?"),
        (["+method=classifsae", "+method.lrr=1"], 1, "Did you mean 'method.lr'?"),
        (["+method=classifsae", "model.tail=contex"], 1, "Did you mean 'context'?"),
    ],
)
def test_help_and_mistakes_are_answered_without_torch(tmp_path, arguments, code, message):
    command = [sys.executable, "-X", "importtime", "-m", "benchmark", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert (done.returncode, message in done.stdout + done.stderr) == (code, True)
    assert " benchmark.cli\n" in done.stderr
    assert " torch\n" not in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("seed=1", "Choose a method"),
        ("method.lr=1", "Choose a method before"),
        ("method=ica model=lama8b", "Did you mean 'llama8b'?"),
        ("method=ica dataset=AG_News", "Did you mean 'ag_news'?"),
        ("experiment=quickstrat", "Did you mean 'quickstart'?"),
        ("methd=ica", "Did you mean 'method'?"),
        ("method=ica sead=1", "Did you mean 'seed'?"),
        ("method=ica test_size=1", "Did you mean 'dataset.test_size'?"),
        ("method=ica model.lr=1", "Did you mean 'model.training.lr'?"),
        ("method=ica scale=smal", "Did you mean 'small'?"),
        ("method=ica wandb.mode=ofline", "Did you mean 'offline'?"),
        ("method=ica method.controls=[kmean]", "Did you mean 'kmeans'?"),
        ("method=ica seed=one", "could not be converted to Integer"),
        ("method=ica seed=-1", "seed must be from 0"),
        ("method=ica device=gpu", "device must be"),
        ("method=ica batch_tokens=0", "batch_tokens must be above 0"),
        ("method=ica method.name=../up", "names a folder"),
        ("method=ica seed=0,1", "Add -m"),
        ("method=ica seed=[", "Cannot read the value"),
        ("method=ica seed", "key=value"),
        ("method=ica --seed=1", "without dashes"),
        ("method=ica ~seed", "Cannot remove seed"),
        ("-m method=classifsae,ica method.lr=1", "Unknown setting 'method.lr' for ica. Add --cfg"),
        ("-m method=glob(z*)", "matches nothing"),
        ("-m method=ica,pca --cfg job", "--cfg shows one cell"),
        ("method=ica --cfg jb", "Did you mean 'job'?"),
        ("method=ica hydra/launcher=slrum", "Did you mean 'slurm'?"),
        ("method=ica hydra/launcher=slurm hydra.launcher.partitoin=gpu", "partitoin"),
        ("method=ica hydra/launcher=joblib hydra.launcher.n_jobs=0", "n_jobs is a number of workers"),
        ("-m method=ica hydra/launcher=joblib,slurm", "Choose one hydra/launcher"),
        ("-m method=classifsae method.lr=interval(0.1,1)", "an interval is for a search"),
        ("method=ica objective=rac", "Did you mean 'racc'?"),
        ("-m method=ica objective=racc,detail", "objective=[first,second]"),
        ("--info defalts", "Did you mean 'defaults'?"),
        ("--info --cfg job", "not both"),
        ("--config-name mine", "no --config-dir has mine.yaml"),
        ("--config-path .", "needs --config-name"),
        ("method=ica resources.minutes=0", "resources.minutes must be above 0"),
        ("dashboard seed=1", "dashboard takes --dry-run"),
        ("lst", "Did you mean 'list'?"),
        ("report nowhere", "no folder nowhere"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    code, printed = cli(*arguments.split())
    assert (code, len(printed.splitlines())) == (1, 1)
    assert message in printed
    assert not list(tmp_path.iterdir())


def test_the_plus_is_optional_and_the_command_line_beats_experiment_and_method():
    assert cells("+method=classifsae", "+model=llama8b") == cells("method=classifsae", "model=llama8b")

    def names(*arguments):
        config = cells(*arguments)[0].config
        return [config[group]["name"] for group in ("method", "model", "dataset")] + [config["scale"]]

    assert names("+method=classifsae") == ["classifsae", "minilm", "ag_news", "small"]
    assert names("+method=classifsae", "+model=llama8b") == ["classifsae", "llama8b", "ag_news", "paper"]
    assert names("+experiment=quickstart") == ["classifsae", "minilm", "topics", "small"]
    assert names("+experiment=quickstart", "method=ica", "model=bert") == ["ica", "bert", "topics", "paper"]


def test_the_variant_spells_what_differs_from_the_methods_defaults():
    assert cells("method=conceptshap", "model=llama8b", "method.extras=[]", "method.lr=3e-4")[0].variant == ""
    assert cells("method=classifsae", "method.k=5", "method.concepts=30")[0].variant == "concepts=30,k=5"
    assert cells("experiment=quickstart")[0].variant == "steps=250,lr=0.003"


@pytest.mark.parametrize("path", ["my files/a,b (é)=1", "it's", "~/runs", "007", r"C:\runs\new"])
def test_a_path_is_taken_as_typed(path):
    assert cells("-m", "method=ica", f"output_dir={path}")[0].config["output_dir"] == path


def test_presets_are_grids_whose_axes_can_be_replaced():
    assert len(COMPOSER.expand(parse(["+experiment=concepts_paper"]))) == 5 * 7 * 4
    narrowed = cells("+experiment=concepts_paper", "+model=llama8b", "+dataset=imdb")
    assert [cell.config["method"]["name"] for cell in narrowed] == [
        "classifsae",
        "topk_sae",
        "ica",
        "conceptshap",
        "hi_concept",
    ]
    assert {(cell.config["model"]["name"], cell.config["scale"]) for cell in narrowed} == {("llama8b", "paper")}
    assert len(COMPOSER.expand(parse(["+experiment=concepts_small"]))) == 15


@pytest.mark.parametrize(
    ("model", "steps", "batch_size", "lr", "tuning"),
    [
        ("bert", [30000, 30000, 15000, 45000], 4, 2e-6, "full"),
        ("deberta", [30000, 10000, 10000, 20000], 4, 2e-6, "full"),
        ("pythia410m", [30000, 30000, 30000, 40000], 2, 2e-6, "full"),
        ("pythia1b", [30000, 30000, 30000, 40000], 2, 2e-6, "full"),
        ("gptj", [5000, 12500, 15000, 12000], 2, 2e-6, "top_layers"),
        ("mistral7b", [2000] * 4, 2, 5e-3, "soft_prompt"),
        ("llama8b", [2000] * 4, 2, 5e-3, "soft_prompt"),
    ],
)
def test_the_papers_tuning_recipes(model, steps, batch_size, lr, tuning):
    datasets = "ag_news", "imdb", "tweet_eval_offensive", "tweet_eval_sentiment"
    configs = [COMPOSER.settings(["method=classifsae", f"model={model}", f"dataset={name}"]) for name in datasets]
    assert [config["model"]["training"]["steps"] for config in configs] == steps
    assert {config["method"]["steps"] * config["method"]["batch_size"] for config in configs} == {10_000_000}
    own = configs[0]["model"]
    assert (own["training"]["batch_size"], own["training"]["lr"], own["tuning"]) == (batch_size, lr, tuning)


def test_settings_that_the_paper_varies_by_model_and_dataset():
    def method(name, model, dataset, *more):
        return COMPOSER.settings([f"method={name}", f"model={model}", f"dataset={dataset}", *more])["method"]

    assert method("conceptshap", "llama8b", "tweet_eval_sentiment")["threshold"] == 0.1
    assert method("conceptshap", "mistral7b", "imdb")["threshold"] == 0.2
    assert method("conceptshap", "bert", "imdb")["threshold"] == 0.3
    for model, dataset, weight in [
        ("llama8b", "imdb", 0.02),
        ("llama8b", "tweet_eval_sentiment", 0.01),
        ("gptj", "tweet_eval_offensive", 0.01),
    ]:
        own = method("classifsae", model, dataset)
        assert own["rate_weight"] == own["reconstruction_weight"] == weight
    assert method("classifsae", "bert", "imdb", "method.rate_weight=0.5")["reconstruction_weight"] == 0.02


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.exhaustive(but=["paper"])
def test_every_method_resolves_at_every_scale(scale):
    for cell in cells("-m", "method=glob(*)", f"scale={scale}"):
        assert len(cell.controls) == 6 or cell.config["method"]["kind"] != "concepts"
        json.dumps(cell.config, allow_nan=False)


def test_list_names_every_choice(cli):
    code, printed = cli("list")
    assert code == 0
    listed = {line.split()[0] for line in printed.splitlines() if line}
    assert listed >= {
        name for group in ("method", "model", "dataset", "experiment") for name in COMPOSER.choices(group)
    }


@pytest.mark.warm
def test_a_single_run_ends_with_the_controls_beside_the_method(cli, bench):
    code, printed = cli(*bench.defaults, "method=ica", "method.controls=[kmeans,pca]")
    result = bench.run("method=ica", "method.controls=[kmeans,pca]")
    row = next(line for line in printed.splitlines() if line.startswith("Detail")).split()
    assert code == 0
    assert [row[2], *row[-2:]] == [f"{own['detail'].value:z.3f}" for own in (result.metrics, *result.controls.values())]
    assert "Generated data" in printed
    assert str(result.path / "report.html") in printed


@pytest.mark.warm
def test_a_sweep_goes_on_past_skipped_and_failed_cells(cli, bench):
    sweep = "model.tuning=soft_prompt,none,top_layers", "method=random_concepts,pca", "method.concepts=5"
    code, printed = cli("-m", *bench.defaults, *sweep)
    assert code == 1
    assert "2 ok, 2 skipped, 2 failed" in printed
    assert "Traceback" not in printed
    assert "pca (concepts=5) on minilm and topics, seed 0, model.tuning=none: failed" in printed
    (run,) = (bench.output_dir / "_runs").iterdir()
    assert len(json.loads((run / "manifest.json").read_text())["cells"]) == 6
    assert cli("-m", *bench.defaults, "model.tuning=soft_prompt,top_layers")[0] == 0
    assert cli("-m", *bench.defaults, "model.tuning=soft_prompt", "seed=0,1")[0] == 1
    assert cli(*bench.defaults, "model.tuning=soft_prompt")[0] == 1


@pytest.mark.warm
def test_a_cell_that_failed_before_it_had_an_id_is_listed_until_it_runs(cli, bench, tmp_path):
    for name in ("first", "second"):
        cli(*bench.defaults, f"model.path={tmp_path / name}")
    (failure,) = benchmark.load_results(bench.output_dir).itertuples()
    assert (failure.status, str(tmp_path / "second") in failure.reason) == ("failed", True)
    bench.run()
    assert set(benchmark.load_results(bench.output_dir)["status"]) == {"ok"}


@pytest.mark.warm
def test_a_sweep_over_a_glob_and_a_preset_with_one_cell_left_both_run(cli, bench):
    assert "2 ok" in cli("-m", *bench.defaults, "method=glob([class_l*,class_s*])")[1]
    code, printed = cli("+experiment=concepts_small", *bench.defaults, "seed=0")
    assert (code, "Report: " in printed) == (0, True)


def test_plan_shows_what_is_cached_and_runs_nothing(cli, bench):
    def states():
        lines = cli("plan", "-m", *bench.defaults, "seed=0,1")[1].splitlines()
        return [" ".join(line.split()[4:]) for line in lines if line.startswith("pca minilm topics seed=")]

    assert [state[:8] for state in states()] == ["to run –"] * 2
    assert not bench.output_dir.exists()
    assert not bench.cache_dir.exists()
    bench.run()
    finished, to_run = states()
    assert finished == "finished tuning, activations"
    assert re.fullmatch(r"to run tuning, activations 0.00 scoring 0.00 \d+\.\d", to_run)


@pytest.mark.warm
def test_a_config_dir_adds_choices_but_may_not_shadow_ours(cli, bench, tmp_path):
    (folder := tmp_path / "my conf" / "method").mkdir(parents=True)
    (folder / "few.yaml").write_text("# @package _global_\ndefaults: [pca, _self_]\nmethod: {concepts: 3}\n")
    code, printed = cli("--config-dir", folder.parent, *bench.defaults, "method=few")
    assert (code, "pca (concepts=3)" in printed) == (0, True)
    (folder / "few.yaml").rename(folder / "ica.yaml")
    assert "has a name that is taken" in cli("--config-dir", folder.parent, "method=ica")[1]


@pytest.mark.warm
def test_run_works_inside_another_hydra_application_and_refuses_a_sweep(bench, tmp_path):
    (tmp_path / "theirs.yaml").write_text("answer: 42")
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert bench.run_as_user("seed=1").seed == 1
        assert compose("theirs").answer == 42
    with pytest.raises(UserError, match="these settings make 15"):
        benchmark.run(overrides=["+experiment=concepts_small"])
