"""A finished cell on new texts."""

import gc

import numpy as np
import pytest
import torch

import benchmark
from benchmark import UserError
from benchmark.errors import InapplicableError
from benchmark.models.classifier import Classifier
from tests.api.test_evaluate import NO_CONTROL, length

pytestmark = pytest.mark.warm


@pytest.mark.parametrize("method", ["integrated_gradients", "bcos"])
def test_a_test_text_gets_the_scores_that_the_cell_stored(bench, method):
    result = bench.run(f"method={method}", "method.extras=[]")
    rows = result.examples[:3]
    for explanation, row in zip(benchmark.explain(result.path, rows["text"]), rows.itertuples(), strict=True):
        assert (explanation.label, explanation.words) == (row.prediction, list(row.words))
        assert explanation.word_scores == pytest.approx(row.word_scores, abs=1e-4)
    predicted = benchmark.load_classifier(result).predict(rows["text"].tolist()).softmax(dim=1).amax(dim=1)
    assert predicted.tolist() == pytest.approx(rows["confidence"].tolist(), abs=1e-4)


@pytest.fixture
def explainer(evaluate):
    return benchmark.load_explainer(evaluate("input_x_gradient", NO_CONTROL))


def test_an_explainer_repeats_itself_and_keeps_nothing(explainer):
    texts = ["the storm hit Tokyo", "storm " * 200_000, "a [SEP] b"]
    first = explainer(texts)
    assert first == benchmark.explain(explainer.result, texts)
    assert first[1].word_scores == pytest.approx(explainer("storm " * 600)[0].word_scores, abs=1e-5)

    def tensors():
        return sum(type(thing) is torch.Tensor for thing in gc.get_objects())

    gc.collect(0)
    before = tensors()
    for number in range(5):
        explainer(f"the storm {number}")
    assert explainer(texts) == first
    assert tensors() <= before


def test_an_explainer_checks_its_model_on_longer_texts_but_seldom(explainer, monkeypatch):
    reference, checked = Classifier.reference, set()

    def wrong_for_odd_texts(self, inputs):
        checked.add(inputs["input_ids"].shape[1])
        is_odd = (inputs["input_ids"][0, 1:] == self.tokenizer.cls_token_id).any()
        return reference(self, inputs) + is_odd * torch.arange(3)

    monkeypatch.setattr(Classifier, "reference", wrong_for_odd_texts)
    monkeypatch.setattr(explainer, "_checked_length", 10)
    short = explainer("the storm")
    assert not checked
    for words in range(20, 30):
        explainer("storm " * words)
    assert {22, 44} <= checked and not checked & set(range(23, 32))
    with pytest.raises(InapplicableError, match="does not run on ids"):
        explainer("the [CLS] storm")
    assert explainer("the storm") == short


def test_a_set_marks_its_words(evaluate):
    result = evaluate("greedy_set")
    rows = result.examples[result.examples["status"] == "found"][:3]
    assert len(rows)
    explainer = benchmark.load_explainer(result)
    explainer("the storm hit Tokyo")
    for explanation, row in zip(explainer(rows["text"]), rows.itertuples(), strict=True):
        removed = [row.token_spans[at] for at in row.positions]
        marked = [any(a < end and b > start for a, b in removed) for start, end in explanation.word_spans]
        assert (explanation.word_scores, explanation.details["new_label"]) == (marked, row.new_prediction)


def test_a_words_score_is_what_the_strongest_concept_loses_without_it(bench):
    result = bench.run()
    explanation, _ = benchmark.explain(result, ["the storm hit Tokyo", "storm"])
    codes = benchmark.load_concepts(result).encode(["the storm hit Tokyo", "storm hit Tokyo", "the hit Tokyo"])
    strongest = int(codes[0].abs().argmax())
    assert next(iter(explanation.details["concepts"])) == strongest
    falls = (codes[0, strongest] - codes[1:, strongest]) * torch.sign(codes[0, strongest])
    assert explanation.word_scores[:2] == pytest.approx(falls.tolist(), abs=1e-5)


def test_a_function_explains_until_its_result_is_read_from_disk_and_text_stays_text(evaluate, tmp_path):
    result = evaluate(length, NO_CONTROL)
    explained = benchmark.explain(result, "<script>x</script> 中文 $a$")
    assert np.sum(explained[0].word_scores) == pytest.approx(23)
    page = explained._repr_html_()
    assert "<script>" not in page and "&lt;script&gt;" in page and "中</span><span" in page and "rgba(" in page
    assert '"word_spans": [[0, 18], [19, 20]' in benchmark.export_scores(explained, tmp_path / "a.jsonl").read_text(
        "utf-8"
    )
    assert benchmark.explain(result, []) == []
    for stored, texts, message in [(result.path, "a", "is not stored"), (result, ["a", " "], "Item 1 is neither")]:
        with pytest.raises(UserError, match=message):
            benchmark.explain(stored, texts)
