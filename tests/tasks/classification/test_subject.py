"""A subject offers texts and activations, whichever of the two its method asked for."""

import pytest
import torch

from benchmark.tasks.classification.task import ClassificationTask


@pytest.mark.warm
def test_a_subject_for_texts_reads_activations_on_demand_and_keeps_its_model_whole(bench):
    subject = bench.job("method=occlusion", "model.layer=2").task.subject()
    inputs, _ = subject.inputs()
    before = inputs.logits()
    activations = subject.test
    assert torch.equal(inputs.logits(), before)
    assert torch.equal(activations.predicted, subject.predicted)
    assert torch.equal(activations.hidden, bench.job("model.layer=2").task.subject().test.hidden)


def test_a_cell_builds_its_task_once_even_if_an_autoencoder_decides_the_layer(bench, tmp_path, monkeypatch):
    (folder := tmp_path / "layers.0").mkdir()
    (folder / "cfg.json").write_text('{"d_in": 32, "num_latents": 64, "k": 4}')
    built, build = [], ClassificationTask.__init__

    def counted(task, *arguments, **settings):
        built.append(task)
        build(task, *arguments, **settings)

    monkeypatch.setattr(ClassificationTask, "__init__", counted)
    job = bench.job("method=pretrained_sae", f"method.path={folder}")
    assert job.recipe["subject"]["reading"]["layer"] == job.config["model"]["layer"] == 1
    assert built == [job.task]
