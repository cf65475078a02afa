"""MiniLM's real weights, on the generated corpus and on AG News. The bounds are the project's acceptance figures."""

from functools import partial

import numpy as np
import pytest

import benchmark
from benchmark.evaluator.settings import EvaluatorSettings
from benchmark.runner import Job
from tests.conftest import require_weights

pytestmark = pytest.mark.real
# Less than the defaults, which take eight minutes. Only the bound on accuracy is lower for it: 0.87 at the defaults.
FEWER = "dataset.train_size=2000", "dataset.test_size=1000", "model.max_length=64", "evaluator.resamples=20"
SHORTER = ["method.steps=1200", "method.lr=3e-3"]  # the same rate × steps
OTHERS = {"topk_sae": ["method.steps=500"], "ica": [], "conceptshap": SHORTER, "hi_concept": SHORTER}


@pytest.fixture
def run(tmp_path):
    require_weights(EvaluatorSettings.sentence_encoder)
    return lambda *overrides: benchmark.run(overrides=[*overrides, f"output_dir={tmp_path}", "method.extras=[]"])


def values(metrics):
    return {name: metric.value for name, metric in metrics.items()}


def checked_controls(result):
    controls = {name: values(metrics) for name, metrics in result.controls.items()}
    assert abs(controls["class_level"]["detail"]) <= 0.01
    assert abs(controls["class_split"]["detail"]) <= 0.01
    assert controls["class_level"]["erasure"] >= 0.4
    assert controls["random_concepts"]["erasure"] < 0
    assert controls["random_concepts"]["racc"] <= 0.85
    return controls


@pytest.mark.longest(seconds=40)
def test_the_quick_start_finds_the_planted_subtopics(run):
    result = run("+method=classifsae_quick", "+dataset=topics")
    own, controls = values(result.metrics), checked_controls(result)
    assert result.is_generated
    assert 0.93 <= own["accuracy"] <= 0.995
    assert own["racc"] >= 0.93
    assert own["recovery"] >= 0.45
    assert own["alive"] >= 15
    assert own["distraction"] <= 0.1
    assert own["detail"] >= 1.3 * controls["random_concepts"]["detail"]
    assert controls["kmeans"]["recovery"] >= 0.5
    assert 0.2 <= controls["class_split"]["recovery"] <= 0.3
    assert run("+method=ica", "+dataset=topics").metrics["recovery"].value >= 0.7


@pytest.mark.longest(seconds=180)
@pytest.mark.exhaustive
def test_the_five_methods_on_ag_news(run, real_data, monkeypatch):
    monkeypatch.setattr(Job, "_write_page", lambda self, result: None)  # the quick start draws one
    run = partial(run, *FEWER, f"data_dir={real_data}")
    result = run("+method=classifsae")
    own, controls = values(result.metrics), checked_controls(result)
    assert own["accuracy"] >= 0.85
    assert own["racc"] >= 0.95
    assert own["concept_sim"] >= 0.12
    assert own["delta_f_cond"] >= 0.07
    assert own["alive"] >= 12
    assert 0.08 <= own["activation_rate"] <= 0.18
    assert (np.diff([own[f"sentence_sim_{k}"] for k in range(1, 5)]) > 0).all()
    assert 0.015 <= controls["random_concepts"]["detail"] <= 0.04

    others = {name: values(run(f"+method={name}", *steps).metrics) for name, steps in OTHERS.items()}
    assert min(other["racc"] for other in others.values()) >= 0.95
    assert others["ica"]["concept_sim"] == pytest.approx(own["concept_sim_floor"], abs=0.01)
    assert others["ica"]["detail"] >= 0.045


@pytest.mark.parametrize("name", ["ag_news", "imdb", "tweet_eval_offensive", "tweet_eval_sentiment", "sst2"])
def test_each_real_dataset_loads_whole_with_all_its_classes(bench, real_data, name):
    corpus = bench.job(f"dataset={name}", f"data_dir={real_data}", "dataset.test_size=null").task.corpus
    table = corpus.load("test")
    assert len(table) + table.attrs["copies"] == corpus.settings.test_rows
    assert table["example_id"].is_unique
    assert sorted(table["label"].unique()) == list(range(len(corpus.class_names)))


@pytest.mark.exhaustive
def test_classifsae_keeps_its_racc_on_clinc_b_by_default(run, real_data):
    result = run(
        "+method=classifsae", "+dataset=clinc", "dataset.slice=B", "method.controls=[]", f"data_dir={real_data}"
    )
    assert result.metrics["racc"].value >= 0.95
