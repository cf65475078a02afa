"""A training that is stopped goes on from its checkpoint, and ends where it would have ended."""

import pytest
import torch

from benchmark.runtime import trainer
from tests import movielens
from tests.conftest import Bench

CASES = {
    "Tuning the classifier": ["method=pca", "model.tuning=full"],
    "Fitting ClassifSAE": ["method=classifsae", "method.steps=12", "method.dead_after=2"],
    "Fitting HIConcept": ["method=hi_concept", "method.steps=12"],
    "Tuning the B-cos model": [
        "method=bcos",
        "method.extras=[]",
        "method.validation_size=20",
        "method.validate_every=2",
    ],
}


def stop_once(monkeypatch, title, step):
    """Checkpoint before every step, and interrupt the training of this title once."""
    progress, stopped = trainer.progress, []

    class Stopping:
        def __init__(self, own, total):
            self.bar, self.is_due, self.done = progress(own, total), own == title and not stopped, 0

        def __enter__(self):
            self.bar.__enter__()
            return self.advance

        def __exit__(self, *error):
            return self.bar.__exit__(*error)

        def advance(self, count):
            self.done += count
            if self.is_due and self.done == step:
                stopped.append(True)
                raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "progress", Stopping)
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(trainer, "SAVING_SHARE", 1e9)


@pytest.mark.parametrize(
    "title", [own if own == "Tuning the classifier" else pytest.param(own, marks=pytest.mark.warm) for own in CASES]
)
def test_a_stopped_training_goes_on_to_the_same_numbers(bench, checkpoint, tmp_path, monkeypatch, capsys, title):
    alone = Bench(tmp_path / "alone", checkpoint("bert")).run(*CASES[title])
    stop_once(monkeypatch, title, step=6)
    with pytest.raises(KeyboardInterrupt):
        bench.run(*CASES[title])
    assert not list(bench.output_dir.rglob("result.json"))
    resumed = bench.run(*CASES[title])
    assert f"{title}: going on from step 5" in capsys.readouterr().err
    assert resumed.metrics == alone.metrics
    assert resumed.details["history"] == alone.details["history"]
    assert (resumed.method_path / "weights.safetensors").read_bytes() == (
        alone.method_path / "weights.safetensors"
    ).read_bytes()
    assert not list(bench.cache_dir.rglob("*.resume"))


def test_a_stopped_recommender_goes_on_to_the_same_weights(bench, tmp_path, monkeypatch, capsys):
    bench.defaults = [own for own in bench.defaults if not own.startswith("model.path")]
    films = "model=bert4rec", "dataset=movielens_small", f"dataset.path={movielens.write(tmp_path / 'films')}"
    settings = *films, "method=pure_attention", "model.dropout=0.1"
    alone = bench.run(*settings, f"cache_dir={tmp_path / 'other'}", f"output_dir={tmp_path / 'alone'}")
    stop_once(monkeypatch, "Training the recommender", step=15)
    with pytest.raises(KeyboardInterrupt):
        bench.run(*settings)
    assert bench.run(*settings).provenance["subject"] == alone.provenance["subject"]
    assert "going on from step 14" in capsys.readouterr().err


def test_the_cost_of_a_training_includes_the_part_before_it_was_stopped(bench, monkeypatch):
    stop_once(monkeypatch, "Tuning the classifier", step=3)
    with pytest.raises(KeyboardInterrupt):
        bench.run()
    (file,) = bench.cache_dir.rglob("*.ckpt")
    checkpoint = torch.load(file)
    assert checkpoint["glassbench"]["seconds"] > 0
    checkpoint["glassbench"]["seconds"] = 10**6
    torch.save(checkpoint, file)
    assert bench.run().cost["subject"].details["tuning_seconds"] // 10**6 == 1


def test_a_damaged_checkpoint_means_starting_again(bench, monkeypatch, capsys):
    stop_once(monkeypatch, "Tuning the classifier", step=3)
    with pytest.raises(KeyboardInterrupt):
        bench.run()
    (file,) = bench.cache_dir.rglob("*.ckpt")
    file.write_bytes(file.read_bytes()[:1000])
    assert len(bench.run().details["history"]["subject"]) == 12
    assert "cannot be read" in capsys.readouterr().err
