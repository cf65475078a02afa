"""Token attribution on real weights. The bounds are the project's acceptance figures."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification

import benchmark
from benchmark.methods.attribution.decompx import DecompX
from benchmark.methods.attribution.gradients import InputXGradient, IntegratedGradients
from benchmark.methods.attribution.perturbing import Occlusion
from benchmark.models.classifier import Classifier
from benchmark.models.classifier_config import ClassifierConfig
from benchmark.models.removal import Engine
from tests.conftest import require_weights

pytestmark = pytest.mark.real
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEXTS = ["a warm, funny and unexpectedly moving film", "not worth the ticket"]


@pytest.fixture(scope="module")
def inputs():
    commit = require_weights(SST2)
    config = ClassifierConfig(SST2, commit, commit, "distilbert", ["no", "yes"], "float32", 512, "none", 0, 0, 0)
    return Engine(Classifier.from_config(config, torch.device("cpu"))).inputs(TEXTS)


def test_gradients_and_occlusion_equal_captums_on_the_stock_model(inputs):
    captum = pytest.importorskip("captum.attr")
    stock = AutoModelForSequenceClassification.from_pretrained(SST2).eval()
    layer, targets = stock.distilbert.embeddings, inputs.logits().argmax(dim=1)
    assert targets.tolist() == [1, 0]

    def logits(ids):
        return stock(ids, attention_mask=torch.ones_like(ids)).logits

    methods = IntegratedGradients(tolerance=None), InputXGradient(), Occlusion()
    ours = [method.explain(inputs, targets).scores for method in methods]
    for row, target in enumerate(targets.tolist()):
        ids = inputs.texts.ids[row][None]
        padded = ids.masked_fill(inputs.texts.content[row], stock.config.pad_token_id)
        theirs = [
            captum.LayerIntegratedGradients(logits, layer).attribute(ids, padded, target, n_steps=50).sum(dim=2),
            captum.LayerGradientXActivation(logits, layer).attribute(ids, target).sum(dim=2),
            captum.FeatureAblation(logits).attribute(ids, padded, target),
        ]
        for own, other in zip(ours, theirs, strict=True):
            assert (own[row] - other[0]).abs().max() <= 1e-3 * other.abs().max()


def test_decompx_adds_up_to_the_logit(inputs):
    for scores, logits in zip(DecompX().explain(inputs).scores, inputs.logits(), strict=True):
        assert abs(scores.sum() - logits.max()) <= 1e-5 * scores.abs().sum()


@pytest.mark.longest(seconds=45)
@pytest.mark.exhaustive
def test_occlusion_finds_a_planted_shortcut(real_data, tmp_path):
    require_weights("sentence-transformers/all-MiniLM-L6-v2")
    fewer = ["dataset.train_size=1000", "dataset.test_size=200", "dataset.explain_size=12", "method.extras=[]"]
    settings = ["dataset.shortcut=single", f"data_dir={real_data}", f"output_dir={tmp_path}", *fewer]
    result = benchmark.run("occlusion", overrides=settings)
    assert result.metrics["shortcut_precision"].value >= 0.9
    assert result.controls["random_tokens"]["shortcut_precision"].value <= 0.18


def test_hatexplain_has_its_published_posts_rationales_and_groups(bench, real_data):
    table = bench.job("dataset=hatexplain", f"data_dir={real_data}", "dataset.test_size=null").task.corpus.load("test")
    assert np.bincount(table["label"]).tolist() == [782 - table.attrs["copies"], 594 + 548]
    assert (table["evidence"].map(len) > 0).groupby(table["label"]).mean().tolist() == pytest.approx([0, 1], abs=0.01)
    assert table["groups"].explode().value_counts().index[0] == "African"
