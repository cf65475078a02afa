"""Planted shortcuts on a user's own file and model."""

import numpy as np
import pandas as pd
import pytest
import transformers

from benchmark.errors import UserError
from benchmark.tasks.datasets.shortcuts import first_words, insert
from tests import tiny
from tests.api.test_own_model import classifier

WORDS = [f"w{number}" for number in range(40)]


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
