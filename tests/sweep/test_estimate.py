"""What a sweep is estimated to take, and the SLURM requests that follow from it."""

from dataclasses import replace

import pytest

from benchmark.config.arguments import parse
from benchmark.config.composer import Composer
from benchmark.models.classifier import Classifier
from benchmark.storage.cache import Cache
from benchmark.sweep.estimate import CellPlan, asked_gpus, plan_cells
from benchmark.sweep.slurm import _arrays, _Requeueable
from benchmark.sweep.sweep import Sweep
from benchmark.sweep.work import Work
from tests.conftest import COMPOSER, cell
from tests.speed.race import _Counter

SLURM = "hydra/launcher=slurm"
HUGE = "model=llama8b", "model.precision=float32", "model.tuning=top_layers"  # its resources, with the tiny weights


def planned(*arguments):
    """Return the jobs of a SLURM sweep, and their plans."""
    sweep = Sweep(COMPOSER, parse(["-m", SLURM, *arguments]))
    jobs = sweep.jobs_of(sweep.cell_overrides)
    return jobs, sweep.own_launcher().plan(jobs)


def names(plan):
    return [part.name for part in plan.work]


@pytest.mark.parametrize(
    "overrides",
    [["method=topk_sae", "model.layer=2"], ["method=occlusion", "method.extras=[]", "dataset.explain_size=16"]],
)
def test_the_counts_are_near_the_operations_that_run(bench, monkeypatch, overrides):
    job = bench.job(*overrides, "dataset.train_size=100", "model.tuning=full")
    (plan,) = plan_cells([job.cell])
    with _Counter() as counter:
        monkeypatch.setattr("benchmark.cost.work_clock", lambda: counter.flops)  # so a stage's seconds are these
        cost = job.run().cost
    measured = {name.removesuffix("_seconds"): figure for name, figure in cost["subject"].details.items()}
    measured |= {"fit": cost["fit"].seconds, "explaining": cost["explain"].seconds, "scoring": cost["evaluate"].seconds}
    ratios = {part.name: part.operations / measured[part.name] for part in plan.work if part.operations}
    assert len(ratios) == 4
    assert all(0.4 < ratio < 2.5 for ratio in ratios.values()), ratios


def test_seconds_are_operations_over_the_rate_with_the_overheads():
    work = [Work("tuning", 240e12, steps=1000, precision="bfloat16"), Work("fit", 30e12), Work("unknown", None)]
    plan = CellPlan(cell("method=ica", "resources.cpus=5"), work=work, gpus=1)
    assert (plan.seconds, plan.is_counted) == (2 + 2 + 2 + 10, False)
    assert replace(plan, gpus=0).seconds == 270e12 / 200e9 + 2 + 10


@pytest.mark.warm
def test_shared_work_falls_to_the_first_cell_and_cached_work_to_none(bench, tmp_path):
    sweep = *bench.defaults, "method.controls=[kmeans]", "resources.gpus=0"
    _, plans = planned(*sweep, "method=pca,ica", "seed=0,1", f"cache_dir={tmp_path / 'empty'}")
    own = ["fit", "scoring"]
    assert list(map(names, plans)) == [["tuning", "activations", *own, "controls"], [*own, "controls"], own, own]
    assert [plan.after for plan in plans] == [set(), {0}, {0}, {0, 1}]
    assert list(_arrays(plans)) == [[0], [1, 2], [3]]
    _, layers = planned(*sweep, "model.layer=1,2", f"cache_dir={tmp_path / 'empty'}")
    assert (names(layers[1]), layers[1].after) == (["activations", *own, "controls"], {0})
    bench.run("method.controls=[kmeans]")
    _, plans = planned(*sweep, "method=pca,ica", "seed=0,1")
    assert list(map(names, plans)) == [[], [*own, "controls"], own, own]
    assert [plan.after for plan in plans] == [set(), set(), set(), {1}]


def test_only_a_job_that_needs_cached_activations_alone_gives_up_its_gpu(bench):
    def gpus(*overrides):
        return [asked_gpus(plan.launcher) for plan in planned(*bench.defaults, *HUGE, *overrides)[1]]

    assert gpus("method=ica,kmeans,classifsae,saliency") == [1, 0, 1, 1]
    for hers in "resources.gpus=1", "device=cuda", "hydra.launcher.gres=gpu:a100:1":
        assert gpus("method=ica,kmeans", hers) == [1, 1]
    assert gpus("method=ica,kmeans", "model.trust_remote_code=true") == [1, 1]  # whose tail may not be cached
    assert gpus("method=ica,kmeans", "device=cpu") == [0, 0]
    assert gpus("method=ica,kmeans", "model.layer=1", "dataset.test_size=9000000000") == [1, 1]  # a costly tail


def test_a_time_limit_follows_from_the_estimate_unless_there_is_none_or_she_has_set_one(bench, checkpoint):
    def plan(*overrides):
        return planned(*bench.defaults, *HUGE, "scale=paper", "model.training.batch_size=1", *overrides)[1][0]

    limits = [plan(f"model.training.steps={steps}").launcher["timeout_min"] for steps in (10, 10**5, 10**8)]
    assert limits == [30, 60, 1440]  # 10⁵ steps of three blocks take 10 minutes
    assert plan("resources.minutes=2880").launcher["timeout_min"] == 2880
    assert plan("hydra.launcher.timeout_min=77").launcher["timeout_min"] == 77
    prompts = (f"model.prompt={'An example. ' * count}{{text}}" for count in (1, 100))
    decoder = f"model.path={checkpoint('llama')}", "model.tuning=none"
    assert [plan(*decoder, prompt).launcher["timeout_min"] for prompt in prompts] == [30, 1440]
    unknown = plan("method=abcd")
    assert (unknown.launcher["timeout_min"], unknown.seconds, unknown.is_counted) == (1440, 0, False)


def test_a_job_with_no_gpu_loads_no_model_and_fails_if_the_activations_are_missing(bench, monkeypatch):
    (first, second), _ = planned(*bench.defaults, "seed=0,1")
    _Requeueable()(second, has_given_up_gpu=True)
    assert "expected cached activations" in second.outcome.reason
    path = Cache._path

    def as_on_a_gpu(cache, stage, key):
        return path(cache, stage, [*key[:-1], ["cuda", *key[-1][1:]]] if stage == "check" else key)

    with monkeypatch.context() as patch:
        patch.setattr(Cache, "_path", as_on_a_gpu)
        first.run()
    monkeypatch.setattr(Classifier, "load", None)
    _Requeueable()(second, has_given_up_gpu=True)
    assert (second.outcome.status, second.outcome.reason) == ("ok", None)


def test_a_sites_file_sees_the_request_of_each_job(bench, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "slurm.yaml").write_text("partition: ${pick:${resources.gpus},gpu,{0:cpu}}")
    sweep = Sweep(Composer([tmp_path]), parse(["-m", SLURM, *bench.defaults, *HUGE, "seed=0,1"]))
    plans = sweep.own_launcher().plan(sweep.jobs_of(sweep.cell_overrides))
    assert [plan.launcher["partition"] for plan in plans] == ["gpu", "cpu"]
