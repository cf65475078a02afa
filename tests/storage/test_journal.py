"""Explaining and scoring that are stopped go on from their checkpoints, to the same numbers."""

from itertools import count
from types import SimpleNamespace

import pytest
import torch

from benchmark.cost import measure
from benchmark.methods.attribution.gradients import IntegratedGradients
from benchmark.models.classifier import Classifier
from benchmark.models.removal import Inputs
from benchmark.progress import collecting_warnings, warn
from benchmark.runner import Job
from benchmark.storage import checkpoints
from benchmark.storage.checkpoints import journaling, replayed


def test_only_an_earlier_try_is_replayed_with_its_warnings_and_time(tmp_path, monkeypatch):
    numbers, clock = count(), count(step=100)
    monkeypatch.setattr(checkpoints, "work_clock", lambda: next(clock))

    def compute():
        warn("careful")
        return next(numbers)

    with journaling(tmp_path):
        assert [replayed("same", compute) for _ in range(2)] == [0, 1]
    (tmp_path / "damaged.pt").write_text("?")
    with journaling(tmp_path), collecting_warnings([]) as warnings, measure() as cost:
        assert [replayed("same", compute) for _ in range(2)] == [0, 1]
        assert warnings == ["careful"]
        assert replayed("same", compute) == 2
    assert cost.seconds > 200  # two steps of 100 s each
    assert replayed("same", compute) == 3


@pytest.mark.parametrize(
    "overrides",
    [
        ["method=integrated_gradients", "method.controls=[random_tokens]", "evaluator.seqpg_confidence=0"],
        ["method=abcd", "model=minilm", "method.extras=[]", "method.max_queries=12", "dataset.explain_size=3"],
    ],
    ids=["token scores", "token sets"],
)
def test_a_cell_that_is_stopped_again_and_again_equals_one_that_is_not(bench, tmp_path, monkeypatch, overrides):
    overrides, passes, limit = [*overrides, "batch_tokens=32"], [0], [torch.inf]

    def counted(original):
        def run(*arguments, **keywords):
            passes[0] += is_scoring[0]
            if passes[0] > limit[0]:
                raise KeyboardInterrupt
            return original(*arguments, **keywords)

        return run

    is_scoring, score = [False], Job._score

    def scoring(*arguments, **keywords):
        is_scoring[0] = True
        try:
            return score(*arguments, **keywords)
        finally:
            is_scoring[0] = False

    monkeypatch.setattr(Job, "_score", scoring)
    monkeypatch.setattr(IntegratedGradients, "tokens_per_part", 16)
    for owner, name in ((Inputs, "_logits_of"), (Classifier, "from_first_states")):
        monkeypatch.setattr(owner, name, counted(getattr(owner, name)))
    expected = bench.run(*overrides, f"output_dir={tmp_path / 'alone'}", f"cache_dir={tmp_path / 'other'}")
    limit[0], stops = passes[0] // 3, 0
    for _ in range(8):
        passes[0] = 0
        try:
            found = bench.run(*overrides)
            break
        except KeyboardInterrupt:
            stops += 1
    assert 2 <= stops < 8
    assert (found.metrics, found.controls) == (expected.metrics, expected.controls)
    assert not list((bench.cache_dir / "checkpoints").iterdir())


def test_a_forced_cell_takes_only_its_own_jobs_checkpoints(bench, monkeypatch):
    def folder(*overrides):
        return bench.job(*overrides)._journal_folder(SimpleNamespace(fingerprint="one"), "key")

    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    assert folder() == folder("batch_tokens=64")
    assert len({folder(), folder("force=true"), folder("force=true")}) == 3
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert folder("force=true") == folder("force=true") != folder()
