"""The cells that overrides, presets and the papers' recipes give."""

import json
from collections import Counter

import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

import benchmark
from benchmark.conf import SCALES
from benchmark.config.arguments import parse
from benchmark.config.composer import Composer, plain_value
from benchmark.config.loader import caching_interpolations
from benchmark.errors import UserError
from tests.conftest import COMPOSER


def cells(*arguments):
    return [COMPOSER.cell(overrides) for overrides in COMPOSER.expand(parse(arguments))]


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
    assert len(COMPOSER.expand(parse(["+experiment=concepts_paper"]))) == 5 * 7 * 4 * 3
    narrowed = cells("+experiment=concepts_paper", "+model=llama8b", "+dataset=imdb")
    methods = ["classifsae", "topk_sae", "ica", "conceptshap", "hi_concept"]
    assert [(cell.config["method"]["name"], cell.config["seed"]) for cell in narrowed] == [
        (method, seed) for method in methods for seed in range(3)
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


@pytest.mark.parametrize(("typed", "seeds"), [([], [0, 1, 2, 0]), (["seed=5"], [5, 5]), (["fit_seeds=1"], [0, 0])])
def test_a_preset_repeats_only_the_methods_that_are_fitted(typed, seeds):
    cells = COMPOSER.expand(parse(["+experiment=attribution_small", "method=bcos,lime", *typed]))
    assert [COMPOSER.cell(overrides).config["seed"] for overrides in cells] == seeds


@caching_interpolations()
def assert_cells_are_hydras(composer, arguments, every=1):
    """Compare the assembled cells with those of configs that are composed whole, and resolved with nothing reused."""
    grid = composer.expand(parse(arguments))
    for overrides, ours in [(own, composer.cell(own)) for own in grid][::-every]:
        config = composer.compose(overrides)
        plain = {key: plain_value(config, key) for key in config if key != "hydra"}
        assert json.dumps(composer.resolved(overrides).settings) == json.dumps(plain)
        assert composer.resolved(overrides) == composer.resolve(config, config.hydra)
        root = OmegaConf.create({key: plain[key] for key in ("model", "dataset", "scale", "seed")})
        for name, control in ours.controls.items():
            root.method = composer.compose([f"method={name}"]).method
            changed = {*plain["method"]["control_settings"], "ranking"}  # after the defaults are resolved
            assert all(control[key] == own for key, own in plain_value(root, "method").items() if key not in changed)


def test_cells_that_are_assembled_from_sections_are_those_that_hydra_composes():
    sweep = "model=bert,llama8b", "dataset=imdb,tweet_eval_sentiment", "method=classifsae,conceptshap", "seed=0,1"
    assert_cells_are_hydras(COMPOSER, ["-m", *sweep, "scale=small,paper"], every=3)


@pytest.mark.exhaustive
@pytest.mark.parametrize("preset", COMPOSER.choices("experiment"))
def test_every_cell_of_every_preset_is_the_one_that_hydra_composes(preset):
    assert_cells_are_hydras(COMPOSER, [f"experiment={preset}"])


def test_a_users_files_may_write_to_any_section_and_copy_from_any(tmp_path):
    (tmp_path / "method").mkdir()
    files = {
        "tuner": "defaults: [pca, _self_]\nmodel: {precision: float32}",
        "borrower": "defaults: [/family/concepts, _self_]\nmethod: {name: b, copied: '${resources}'}",
        "changer": "defaults: [borrower, _self_]\nmethod: {copied: {cpus: 1}}",
    }
    for name, text in files.items():
        (tmp_path / "method" / f"{name}.yaml").write_text(f"# @package _global_\n{text}")
    sweep = ["-m", "method=pca,tuner,changer", "model=bert,llama8b", "method.controls=[]"]
    assert_cells_are_hydras(Composer([tmp_path]), sweep)


@pytest.mark.parametrize("preset", [name for name in COMPOSER.choices("experiment") if name.endswith("_paper")])
def test_a_papers_preset_gives_each_fitted_method_three_seeds(preset):
    swept = COMPOSER.sweep_overrides(parse([f"experiment={preset}"]))
    one_table, methods = COMPOSER.samples(swept)[0], next(line for line in swept if line.startswith("method="))
    cells = [COMPOSER.cell(own).config for own in COMPOSER.expand(parse([*one_table, methods]))]
    for name, seeds in Counter(config["method"]["name"] for config in cells).items():
        is_fitted = preset in ("concepts_paper", "translation_paper") or name in ("bcos", "saloss")
        assert seeds == (3 if is_fitted else 1)


def test_a_users_model_with_other_weights_does_not_keep_its_name(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "ours7b.yaml").write_text("defaults: [bert, _self_]\nname: ours7b\npath: lab/ours")
    composer = Composer([tmp_path])
    cells = (composer.cell(["method=ica", "model=ours7b", *own]) for own in ([], ["model.path=lab/other"]))
    assert [own.result(tmp_path, "ok").name_of("model") for own in cells] == ["ours7b", "other"]


def test_a_cell_sees_the_environment_as_it_is_now(monkeypatch):
    for folder in ("/first", "/second"):
        monkeypatch.setenv("GLASSBENCH_DATA", folder)
        assert COMPOSER.cell(["method=ica"]).config["data_dir"] == folder
