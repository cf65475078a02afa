"""A ready classifier is given the dataset's classes, and a method is refused where it does not apply."""

import pytest
import torch

import benchmark
from benchmark.errors import InapplicableError, UserError
from benchmark.models.classifier import Classifier
from tests import tiny
from tests.api.test_own_model import classifier
from tests.reference import CLOSE, stock_logits

TEXTS = tiny.topics()["text"][:4].tolist()


@pytest.fixture
def hers(bench, tmp_path):
    """Save a classifier with these classes for the next cells, and return its logits on some texts."""

    def hers(names, **changes):
        model, tokenizer = classifier("bert", id2label=dict(enumerate(names)), **changes)
        bench.defaults += ["model=custom", f"model.path={tiny.save(tmp_path / 'hers', model, tokenizer)}"]
        return lambda texts=TEXTS: stock_logits(model, tokenizer, texts)

    return hers


def predicted(job):
    return Classifier.from_config(job.task.classifier_config, torch.device("cpu")).predict(TEXTS)


def test_a_built_in_datasets_predictions_carry_the_names_that_the_model_gives(bench, hers):
    logits = hers(["Business", "Sci/Tech", "Sports", "World"])
    result = bench.run("model.layer=2", "model.tail=context")
    rows, own = result.examples, logits(result.examples["text"].tolist())
    names = [["Business", "SciTech", "Sports", "World"][output] for output in own.argmax(dim=1)]
    assert rows["prediction"].tolist() == names
    assert result.metrics["accuracy"].value == pytest.approx((rows["label"] == names).mean())
    assert result.metrics["tail_agreement"].value == 1
    torch.testing.assert_close(benchmark.load_classifier(result).predict(rows["text"]), own[:, [3, 2, 0, 1]], **CLOSE)


def test_she_maps_other_names_herself(bench, hers):
    logits = hers(["good", "bad"])
    with pytest.raises(UserError, match="classes are good, bad, and none is named like the dataset's negative"):
        predicted(bench.job("dataset=sst2"))
    job = bench.job("dataset=sst2", "model.class_names=[positive,negative]")
    torch.testing.assert_close(predicted(job), logits().flip(1), **CLOSE)
    with pytest.raises(UserError, match="the 2 classes good, bad, and the dataset the 4 classes"):
        predicted(bench.job())


def test_names_that_only_label2id_has_count(bench, hers):
    logits = hers(["LABEL_0", "LABEL_1"], label2id={"pos": 0, "neg": 1})
    torch.testing.assert_close(predicted(bench.job("dataset=sst2")), logits().flip(1), **CLOSE)


def test_one_label_of_several_meets_its_namesake_in_the_dataset(bench, hers):
    logits = hers(["funny", "negative", "long"], problem_type="multi_label_classification")
    found = predicted(bench.job("dataset=sst2", "dataset.explain_label=negative"))
    torch.testing.assert_close(found.softmax(dim=1)[:, 0], logits()[:, 1].sigmoid(), **CLOSE)


@pytest.mark.parametrize(("given", "order"), [("neg,pos", [1, 0]), ("good,bad", [0, 1])])
def test_her_own_files_class_names_match_by_name_or_else_name_the_models_ids(bench, hers, tmp_path, given, order):
    logits = hers(["POSITIVE", "NEGATIVE"])
    (file := tmp_path / "rows.csv").write_text("text,label\nthe storm,0\nthe jury,1\n")
    job = bench.job("dataset=custom", f"dataset.test_path={file}", f"dataset.class_names=[{given}]")
    torch.testing.assert_close(predicted(job), logits()[:, order], **CLOSE)


@pytest.mark.parametrize("method", ["pca", "occlusion"])
def test_any_method_can_be_limited_to_some_architectures(bench, method):
    job = bench.job(f"method={method}")
    job.task.method.config["model_families"] = ["gpt2"]
    with pytest.raises(InapplicableError, match=f"{method} works on gpt2 models, not on bert"):
        job.task.recipe()
