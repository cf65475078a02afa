"""Heads with a sigmoid for each label, and heads with one output."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import benchmark
from benchmark.errors import InapplicableError, UserError
from benchmark.tasks.datasets.labels import read_multi_labels
from benchmark.tasks.files.reader import read_table
from tests import architectures, tiny
from tests.reference import stock_logits

TEXTS = tiny.topics()["text"].tolist()[:24]
NAMES = architectures.NAMES


def head(tmp_path, bench, family, labels, **config):
    model, tokenizer = architectures.classifier(family, **config)
    (last := [module for module in model.modules() if isinstance(module, torch.nn.Linear)][-1]).requires_grad_(False)
    if last.bias is not None:  # so that some outputs are positive and some negative
        last.bias -= stock_logits(model, tokenizer, TEXTS).mean(dim=0)
    pd.DataFrame({"text": TEXTS, "label": labels}).to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    bench.defaults += ["model=custom", f"model.path={tiny.save(tmp_path / 'model', model, tokenizer)}"]
    bench.defaults += ["dataset=custom", f"dataset.test_path={tmp_path / 'rows.jsonl'}"]
    return model, tokenizer


@torch.no_grad()
def falls(model, tokenizer, text, output, baseline=1):
    ids = tokenizer(text, return_tensors="pt")["input_ids"]
    copies = torch.cat([ids, *(ids.index_fill(1, torch.tensor(at), baseline) for at in range(1, ids.shape[1] - 1))])
    logits = model(copies, attention_mask=torch.ones_like(copies)).logits[:, output]
    return (logits[0] - logits[1:]).numpy()


def test_one_label_of_a_multi_label_head_is_explained_by_its_own_logit(tmp_path, bench):
    labels = [NAMES[: row % 3] for row in range(len(TEXTS))]
    model, tokenizer = head(tmp_path, bench, "bert", labels, problem_type="multi_label_classification")
    with pytest.raises(UserError, match=r"dataset\.explain_label, among: Sports, World, SciTech"):
        bench.run("method=occlusion", "dataset.label=none")
    bench.defaults += ["dataset.explain_label=World", "dataset.explain_size=null", "method.extras=[]"]
    rows, logits = bench.run("method=occlusion").examples, stock_logits(model, tokenizer, TEXTS)[:, 1]
    assert rows["label"].tolist() == ["not World", "not World", "World"] * 8
    assert (rows["prediction"] == "World").tolist() == (logits > 0).tolist() and rows["prediction"].nunique() == 2
    np.testing.assert_allclose(rows["confidence"], logits.abs().sigmoid(), atol=1e-4)
    for text, logit, scores in zip(TEXTS, logits, rows["scores"], strict=True):
        np.testing.assert_allclose(scores[1:-1], float(logit.sign()) * falls(model, tokenizer, text, 1), atol=1e-4)
    for method in ("decompx", "integrated_gradients method.steps=50"):
        result = bench.run(*f"method={method}".split(), "dataset.explain_size=2")
        assert result.metrics["completeness_error"].value < 1e-3
    tiny.topics("train")[:24][["text"]].assign(label=labels).to_json(
        tmp_path / "more.jsonl", orient="records", lines=True
    )
    concepts = bench.run("method=pca", "method.concepts=2", f"dataset.path={tmp_path / 'more.jsonl'}")
    assert concepts.examples["prediction"].tolist() == rows["prediction"].tolist()
    found = benchmark.load_classifier(concepts).predict(TEXTS).softmax(dim=1)[:, 1]
    torch.testing.assert_close(found, logits.sigmoid(), atol=1e-4, rtol=0)


@pytest.mark.pages
@pytest.mark.parametrize("family", ["bert", "gemma2"])
def test_a_head_with_one_output_is_explained_in_its_own_units(tmp_path, bench, family):
    model, tokenizer = head(tmp_path, bench, family, np.linspace(0, 5, len(TEXTS)), id2label={0: "LABEL_0"})
    bench.defaults += ["method.controls=[random_tokens]", "dataset.explain_size=12"]
    result = bench.run("method=occlusion")
    rows = result.examples.dropna(subset="scores")
    np.testing.assert_allclose(rows["model_score"], stock_logits(model, tokenizer, rows["text"])[:, 0], atol=1e-4)
    blank = tokenizer.pad_token_id if family == "bert" else tokenizer.unk_token_id  # this decoder has no space
    np.testing.assert_allclose(
        rows["scores"].iloc[0][1:-1], falls(model, tokenizer, rows["text"].iloc[0], 0, blank), atol=1e-4
    )
    assert (
        result.metrics["score_comprehensiveness"].value
        > result.controls["random_tokens"]["score_comprehensiveness"].value
    )
    assert all(result.metrics[name].value is None for name in ("comprehensiveness", "seqpg", "accuracy", "confidence"))
    assert "Why this <bdi>score</bdi>?" in (result.path / "report.html").read_text()
    (table,) = benchmark.compare([result, lime := bench.run("method=lime")])
    assert table.ranked_by.startswith("score_") and any(benchmark.explain(lime, TEXTS[0])[0].word_scores)
    for method in ("pca", "abcd", "bcos"):
        with pytest.raises(InapplicableError, match="needs classes, and this model gives one score"):
            bench.run(f"method={method}")


@pytest.mark.parametrize(
    "columns",
    [
        {"labels": [["World", "Sports"], [], ["SciTech"]]},
        {"labels": [[1, 0], [], [2]]},
        {"labels": [[1, 1, 0], [0, 0, 0], [0, 0, 1]]},
        {"labels": ["Sports; world", "", "SciTech"]},
        {"labels": ["['Sports', 'World']", "[]", "['SciTech']"]},
        {"labels": ["[1. 1. 0.]", "[0. 0. 0.]", "[0. 0. 1.]"]},
        {"labels": ["0,1", None, "2"]},
        {"world": [1, 0, 0], "Sports": [1, 0, 0]},
        {"World": [True, False, False]},
    ],
    ids=json.dumps,
)
def test_the_usual_forms_of_several_labels_read_alike(tmp_path, columns):
    pd.DataFrame({"text": TEXTS[:3]} | columns).to_json(file := tmp_path / "rows.jsonl", orient="records", lines=True)
    table = read_table(file, ["text"])
    assert read_multi_labels(table, table.find("labels"), "World", NAMES) == ["World", "not World", "not World"]


def test_an_empty_cell_among_lists_of_marks_means_no_label(tmp_path):
    (file := tmp_path / "rows.csv").write_text('text,labels\na,"[0,0,1]"\nb,"[1,0,0]"\nc,\n')
    assert read_multi_labels(read_table(file, ["text"]), "labels", "a", ["a", "b", "c"]) == ["not a", "a", "not a"]


@pytest.mark.parametrize(
    ("columns", "names", "message"),
    [
        ({"labels": ["Wordl"]}, NAMES, "2 of .* has the label 'wordl'"),
        ({"labels": ["1;2"]}, None, "nothing says which"),
        ({"labels": ["0 0 1 0"]}, NAMES, "2 of .* has 4 marks of 0 or 1, for 3 labels"),
        ({"labels": ["Sports"]}, None, "no row of"),
        ({"World": [0.4]}, NAMES, "Write 0 or 1"),
    ],
)
def test_labels_that_cannot_be_read_are_refused(tmp_path, columns, names, message):
    pd.DataFrame({"text": ["a"]} | columns).to_csv(file := tmp_path / "rows.csv", index=False)
    table = read_table(file, ["text"])
    with pytest.raises(UserError, match=message):
        read_multi_labels(table, table.find("labels"), "World", names)
