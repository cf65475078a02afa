"""Whole cells of forecasts, on populations that are trained for a moment."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmark.errors import InapplicableError, UserError
from benchmark.methods.forecast.base import Forecaster
from benchmark.methods.forecast.baselines import AttentionStatistics, Hyperparameters
from benchmark.methods.forecast.head_forecast import HeadForecast
from benchmark.report.page import write_page
from benchmark.report.terminal import show_result
from benchmark.results.compare import compare
from benchmark.results.folders import find_results
from benchmark.runner import Job
from benchmark.runtime.workers import map_in_processes
from benchmark.tasks.parentheses import task as population
from benchmark.tasks.parentheses.data import Parentheses, ParenthesesSettings
from benchmark.tasks.parentheses.members import InDistribution, load_population
from benchmark.tasks.parentheses.strings import tokens_of
from benchmark.tasks.parentheses.training import StackTraining
from tests.conftest import cell
from tests.report.tracking.test_dashboards import unlogged_keys

STORED = Path(__file__).parents[2] / "stored" / "format1" / "forecasts"
TINY = ["method=head_forecast", "scale=smoke", "evaluator.resamples=20", "model.layers=[1,2]", "model.heads=[2]"]
TINY += ["model.width=8", "model.training.examples=[64]", "dataset.train_size=64", "dataset.test_size=20"]
SCORER = "def last(head):\n    return head.on_symbols[range(len(head.steps)), head.lengths - {}].mean()\n"


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Return a maker of tiny cells, which stay in this process and draw no page."""
    monkeypatch.setattr(Job, "_write_page", lambda self, result: None)
    monkeypatch.setattr(population, "worker_count", lambda runtime: 1)
    return lambda *more: Job(cell(*TINY, f"output_dir={tmp_path / 'out'}", f"cache_dir={tmp_path / 'cache'}", *more))


@pytest.fixture
def trainings(monkeypatch):
    names, learn = [], StackTraining.learn
    monkeypatch.setattr(
        StackTraining, "learn", lambda self, *own: names.append(self.settings.name) or learn(self, *own)
    )
    return names


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(source):
        sys.modules.pop("own_scorers", None)
        (tmp_path / "own_scorers.py").write_text(source)

    yield write
    sys.modules.pop("own_scorers", None)


def test_unconverged_models_are_set_aside_and_counted(job, capsys):
    result = job().run()
    assert result.examples["rule"].tolist() == ["UNCONVERGED"] * 6
    assert result.examples["head_score"].tolist() == result.examples["id_hierarchical"].tolist()
    assert result.provenance["rows_dropped"] == {"unconverged": 6}
    assert result.metrics["auroc_acc_random"].value is None
    assert list(result.controls) == ["hyperparameters", "attention_statistics"]
    show_result(result)
    write_page(result)
    assert "6 of them set aside" in capsys.readouterr().out
    assert "6 of them set aside" in (result.path / "report.html").read_text("utf-8")


def test_no_ood_input_reaches_a_predictor(job, tmp_path, monkeypatch):
    """With other OOD strings, the models' OOD behaviour changes, but not a bit of any forecast."""
    first, load = job().task.subject(), Parentheses.load
    other_strings = ParenthesesSettings(train_size=2, test_size=20, seed=1).generate().ood
    monkeypatch.setattr(Parentheses, "load", lambda self: load(self)._replace(ood=other_strings))
    second = job(f"cache_dir={tmp_path / 'other'}").task.subject()
    assert not first.examples["ood_hierarchical"].equals(second.examples["ood_hierarchical"])

    for method in (HeadForecast(), Hyperparameters(), AttentionStatistics()):
        features = []
        for subject in (first, second):
            method.fit(subject)
            features.append(method.explain(*method.inputs(subject)).features)
            reachable = pickle.dumps([method.inputs(subject), vars(method)])
            assert all(row.tobytes() in reachable for row in subject.data.id)
            assert not any(row.tobytes() in reachable for row in subject.data.ood)
        assert np.array_equal(*features)


def test_a_users_scorer_meets_the_cached_population_and_an_edit_is_a_new_cell(job, trainings, own_module):
    results = [job("method.controls=[]").run()]
    for offset in (1, 2):
        own_module(SCORER.format(offset))
        results.append(result := job("method.controls=[]", "method.scorer=own_scorers.last").run())
        member, strings = load_population(result.subject_path)[-1], job().task.data.load().id
        attention = torch.cat(member.model(torch.from_numpy(tokens_of(strings)))[1], dim=1).detach()
        ends = np.count_nonzero(strings, axis=1) + 1
        expected = attention[range(20), :, ends, ends - offset].mean(dim=0)
        np.testing.assert_allclose(result.examples["head_scores"].iloc[-1], expected, rtol=1e-5)
        assert result.examples["head_score"].iloc[-1] == pytest.approx(expected.max())
    assert len(trainings) == 2
    assert len({own.path for own in results}) == 3
    assert results[-1].variant == "scorer=own_scorers.last"
    assert [len(own.rows) for own in compare(results)] == [3]


def test_a_larger_population_trains_only_its_new_stacks(job, trainings):
    smaller = job("model.layers=[1]").task.subject()
    assert [stage.cached for stage in job("model.layers=[1]").task.plan()] == [True, True, False]
    assert not any(stage.cached for stage in job().task.plan())
    larger = job().task.subject()
    assert trainings == ["layers1-heads2-order0", "layers2-heads2-order0"]
    assert larger.examples["id_hierarchical"][:3].equals(smaller.examples["id_hierarchical"])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.heads=[3]", "multiple of each of model.heads"),
        ("model.layers=[]", "model.layers must list"),
        ("model.weight_decays=[0,0]", "each once"),
        ("model.training.examples=[0]", "examples must be above 0"),
        ("dataset.test_size=5", "at least 20"),
        ("method.scorer=hierarchicl", "Did you mean 'hierarchical'"),
        ("method.scorer=own_scorers.missing", "Cannot import method.scorer"),
        ("method.scorer=own_scorers.rows", r"one finite number.*shape \(20, 42\)"),
    ],
)
def test_a_mistake_is_named_before_any_training(job, trainings, own_module, override, message):
    own_module("def rows(head):\n    return head.from_eos\n")
    with pytest.raises(UserError, match=message):
        job(override).run()
    assert not trainings


def test_a_forecast_does_not_apply_to_a_classifier():
    with pytest.raises(InapplicableError, match="head_forecast is for parentheses"):
        Job(cell("method=head_forecast", "model=minilm"))


@pytest.mark.parametrize(
    ("choice", "models", "steps"),
    [
        ("scale=small", 108, [8000, 1000, 1000]),
        ("scale=paper", 270, [125_000] * 3),
        ("experiment=forecast_large", 270, [8000, 6000, 3500]),
    ],
)
def test_the_presets_hold_the_populations_that_the_docs_describe(choice, models, steps):
    stacks = Job(cell("method=head_forecast", choice)).task.settings.stacks()
    assert sum(len(stack.members) for stack in stacks) == models
    assert [stack.steps for stack in stacks[:6:2]] == steps


def test_finding_a_cell_imports_no_torch():
    script = (
        "import sys; from benchmark.config.composer import Composer; from benchmark.runner import Job; "
        "Job(Composer().cell(['method=head_forecast'])).folder; print('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b"False"


def test_work_is_spread_over_processes_and_comes_back_in_order():
    done = map_in_processes(lambda item: (item, os.getpid()), range(4), workers=2)
    assert [item for item, _ in done] == [0, 1, 2, 3]
    assert os.getpid() not in {pid for _, pid in done}


def test_a_stored_forecast_opens_whole_and_its_models_behave_as_they_did(tmp_path):
    (result,) = find_results(folder := shutil.copytree(STORED, tmp_path / "outputs"))
    assert result.is_whole
    assert result.to_json() == json.loads((result.path / "result.json").read_text("utf-8"))

    data = ParenthesesSettings(*(result.config["dataset"][key] for key in ("train_size", "test_size"))).generate()
    members, ood = load_population(result.subject_path), torch.from_numpy(tokens_of(data.ood))
    accuracies = [(member.model(ood)[0].argmax(dim=1) == 0).float().mean().item() for member in members]
    assert accuracies == pytest.approx(result.examples["ood_accuracy"].tolist())
    forecasts = Forecaster.load(result.method_path).explain(InDistribution(members, data.id))
    assert forecasts.features[:, 0] == pytest.approx(result.examples["head_score"].tolist(), abs=0.1)

    assert [row.label for row in compare(folder)[0].rows] == ["head_forecast", *result.controls]
    write_page(result)
    page = (result.path / "report.html").read_text("utf-8")
    for picture in ("by depth and weight decay", "Head score against", "effect by head type", "with its depths"):
        assert picture in page
    assert f"{result.metrics['auroc_nested_random'].value:.3f}" in page


def test_a_run_has_every_key_of_the_dashboard_that_its_population_defines(job, tmp_path):
    (sample,) = find_results(shutil.copytree(STORED, tmp_path / "outputs"))
    write_page(sample)
    unlogged = unlogged_keys([sample, job().run()], tmp_path)
    too_few_models = {"auroc_acc_random", "auroc_acc_cell", "auroc_nested_cell"}
    assert {sample.metrics[name].value for name in too_few_models} == {None}
    assert unlogged == {"fit/loss", "fit/step", *too_few_models}  # a head score learns nothing
