"""A mistake in a call of the public functions is named."""

import shutil

import pandas as pd
import pytest
import torch

import benchmark
from benchmark import UserError
from benchmark.models.classifier import Classifier
from benchmark.models.classifier_config import Trust

pytestmark = pytest.mark.warm


def test_each_mistake_is_a_user_error_that_names_it(bench, tmp_path):
    result = bench.run()
    mistakes = {
        "no option 'label'.*class that the model predicts": lambda: benchmark.explain(result, "a", label="World"),
        "no option 'truts'. Did you mean 'trust'": lambda: benchmark.load_concepts(result, truts=True),
        "trust is True or False": lambda: benchmark.load_classifier(result, trust="yes"),
        "path takes a path": lambda: benchmark.load_classifier(result, path=3),
        "not 'gpu'": lambda: benchmark.explain(result, "a", "gpu"),
        "cuda:99, but PyTorch sees": lambda: benchmark.load_concepts(result, "cuda:99"),
        "such as one column, not a DataFrame": lambda: benchmark.explain(result, pd.DataFrame({"text": ["a"]})),
        "texts, not a NoneType": lambda: benchmark.explain(result, None),
        "Item 1 is neither": lambda: benchmark.load_classifier(result).predict(["a", None]),
        "its folder, not a list": lambda: benchmark.load_concepts([result]),
        "Give one cell's folder": lambda: benchmark.load_classifier(bench.output_dir),
        "There is no folder": lambda: benchmark.load_results(tmp_path / "none"),
        "its folder, not a int": lambda: benchmark.compare([result, 3]),
        "margins is a dict": lambda: benchmark.compare([result], margins=0.02),
        "export_scores takes": lambda: benchmark.export_scores(["a text"], tmp_path / "a.jsonl"),
        "is a folder": lambda: benchmark.export_scores(result, tmp_path),
        "overrides is a list of strings": lambda: benchmark.run("pca", overrides={"seed": 1}),
    }
    for message, call in mistakes.items():
        with pytest.raises(UserError, match=message):
            call()
    assert benchmark.compare([result.path])[0].table.equals(benchmark.compare([result])[0].table)


def test_trust_takes_a_bool_and_a_device_may_be_torchs(bench, monkeypatch):
    result, trusts, load = bench.run(), [], Classifier.load
    monkeypatch.setattr(Classifier, "load", lambda *own, trust: trusts.append(trust) or load(*own, trust=trust))
    for trust, device in [(True, "auto"), (False, torch.device("cpu"))]:
        logits = benchmark.load_classifier(result, device, trust=trust).predict(result.examples["text"])
        names = [result.provenance["class_names"][index] for index in logits.argmax(dim=1)]
        assert names == result.examples["prediction"].tolist()
    assert trusts == [Trust(remote_code=True, pickles=True), Trust()]


def test_the_model_that_saloss_trained_opens_also_after_its_base_has_moved(bench, checkpoint, tmp_path):
    base = shutil.copytree(checkpoint("bert"), tmp_path / "base")
    result = bench.run("method=saloss", "method.extras=[]", f"model.path={base}")
    row = result.examples.dropna(subset="word_scores").iloc[0]
    (explained,) = benchmark.explain(result, row["text"], path=base.rename(tmp_path / "moved"))
    assert explained.word_scores == pytest.approx(row["word_scores"], abs=1e-5)
