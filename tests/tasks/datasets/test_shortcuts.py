"""Planted shortcuts in a built-in dataset, and in a user's own file under her own model."""

import numpy as np
import pandas as pd
import pytest
import transformers

from benchmark.errors import UserError
from benchmark.tasks.datasets.shortcuts import first_words, insert
from tests import tiny
from tests.api.test_own_model import classifier

WORDS = [f"w{number}" for number in range(40)]


def planted_words(table):
    return [
        [text[start:end] for start, end in spans] for text, spans in zip(table["text"], table["planted"], strict=True)
    ]


def test_a_single_shortcut_decides_a_quarter_of_the_training_labels_and_all_test_labels(bench):
    corpus = bench.job("method=occlusion", "dataset.shortcut=single").task.corpus
    train, test = corpus.load("train"), corpus.load("test")
    assert planted_words(test) == [[corpus.words[label]] for label in test["label"]]
    assert test["label"].value_counts().tolist() == [25] * 4
    assert 0.6 < (test["label"] != test["natural_label"]).mean() < 0.9
    assert [len(own) for own in train["planted"]] == [1] * 50 + [0] * 150
    assert (train["label"] == train["natural_label"])[50:].all()
    assert len({spans[0][0] for spans in test["planted"]}) > 30
    assert "evidence" not in test


def test_a_pair_needs_both_words_and_decoys_keep_their_labels(bench):
    corpus = bench.job("method=occlusion", "dataset.shortcut=pair", "dataset.train_size=600").task.corpus
    train = corpus.load("train")
    words = planted_words(train)
    assert [set(own) for own in words[:200]] == [
        {corpus.words[label], corpus.words[4]} for label in train["label"][:200]
    ]
    assert {own[0] == corpus.words[4] for own in words[:200]} == {True, False}
    assert [len(own) for own in words[200:]] == [1] * 200 + [0] * 200
    assert 30 < sum(own == [corpus.words[4]] for own in words) < 70
    assert (train["label"] == train["natural_label"])[200:].all()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("violin,pumpkin", "needs 4 different words"),
        ("violin,pumpkin,lantern,monday", "already contain 'monday'"),
        ("violin,pumpkin,lantern,zebra", "'zebra' is not one token"),
        ("violin,pumpkin,lantern,bamboos", "'bamboos' is not one token"),
    ],
)
def test_unfit_shortcut_words_are_refused_before_tuning(bench, words, message):
    with pytest.raises(UserError, match=message):
        bench.run("method=occlusion", "dataset.shortcut=single", f"dataset.shortcut_words=[{words}]")
    assert not (bench.cache_dir / "classifier").exists()


@pytest.fixture
def hers(bench, tmp_path):
    """A ready classifier that knows none of our nouns, and a file that holds all its words, sorted by class."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    tokenizer = transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
    folder = tiny.save(tmp_path / "hers", classifier("bert", id2label={0: "a", 1: "b"})[0], tokenizer)
    texts = [" ".join(row) for row in np.random.default_rng(0).choice(WORDS[2:], (160, 6))]
    rows = pd.DataFrame({"text": ["w0 w1", *texts[1:]], "label": ["a"] * 80 + ["b"] * 80})
    rows[::2].to_csv(tmp_path / "train.csv", index=False)
    rows[1::2].to_csv(tmp_path / "test.csv", index=False)
    bench.defaults += ["method=occlusion", "model=custom", f"model.path={folder}", "dataset=custom"]
    bench.defaults += [f"dataset.path={tmp_path / 'train.csv'}", f"dataset.test_path={tmp_path / 'test.csv'}"]
    bench.defaults += ["dataset.shortcut=single"]
    return bench


def test_her_classifier_is_tuned_on_the_rarest_words_that_it_knows(hers):
    result = hers.run("method.extras=[]")
    rows = result.examples
    planted = [text[start:end] for text, ((start, end),) in zip(rows["text"], rows["planted"], strict=True)]
    assert planted == rows["label"].map({"a": "w0", "b": "w1"}).tolist()
    assert (result.provenance["tuning"], result.provenance["rows"]) == ("top_layers", {"train": 79, "test": 80})
    assert set(rows["natural_label"][:6]) == {0, 1}


def test_test_rows_with_no_labels_are_refused(hers, tmp_path):
    (tmp_path / "test.csv").write_text("text\nw5 w6\nw7 w8\n")
    with pytest.raises(UserError, match="the test rows have none"):
        hers.run()


def test_a_text_without_spaces_is_cut_and_planted_between_its_characters():
    assert first_words("电影" * 50) == "电影" * 9
    assert first_words(" a\nb " * 20) == " ".join("ab" * 9)
    planted = [insert("电影好", ["violin"], np.random.default_rng(seed)) for seed in range(20)]
    assert {text for text, _ in planted} == {"电 violin 影好", "电影 violin 好", "电影好 violin"}
    assert {text[start:end] for text, ((start, end),) in planted} == {"violin"}
