import numpy as np
import pandas as pd
import pytest

from benchmark.errors import UserError
from benchmark.runtime.device import Runtime
from benchmark.storage.cache import Cache
from benchmark.tasks.datasets.built_in import LabelledTexts
from benchmark.tasks.datasets.corpus import stratified_order

SORTED = pd.DataFrame({"text": [f"text {row}" for row in range(400)], "label": [0] * 300 + [1] * 100})
UNSEEN = SORTED.assign(text="new " + SORTED["text"])


@pytest.fixture
def corpus(tmp_path):
    def make(train=SORTED, **settings):
        (folder := tmp_path / "reviews").mkdir(exist_ok=True)
        train.to_parquet(folder / "train.parquet")
        UNSEEN.to_parquet(folder / "test.parquet")
        runtime = Runtime(Cache(tmp_path / "cache"), tmp_path)
        return LabelledTexts("reviews", runtime, **{"class_names": ["no", "yes"]} | settings)

    return make


@pytest.mark.parametrize("seed", range(5))
def test_every_prefix_of_the_order_is_stratified(seed):
    labels = np.random.default_rng(seed).choice(3, size=500, p=[0.7, 0.2, 0.1])
    order = stratified_order(labels, seed)
    assert sorted(order) == list(range(500))
    seen = np.cumsum(labels[order, None] == np.arange(3), axis=0)
    assert np.abs(seen - np.arange(1, 501)[:, None] * np.bincount(labels) / 500).max() < 2


def test_a_sample_is_seeded_stratified_and_a_prefix_of_a_larger_one(corpus):
    small, large = (corpus(train_size=size).load("train") for size in (40, 80))
    assert small["label"].sum() == 10
    assert small.equals(large[:40])
    assert not small.equals(corpus(train_size=40, seed=1).load("train"))
    assert (small["example_id"].str.removeprefix("train-") == small["text"].str.removeprefix("text ")).all()


@pytest.mark.parametrize("train_size", [None, 100, 400])
def test_validation_rows_come_from_the_train_file_and_are_not_trained_on(corpus, train_size):
    own = corpus(evaluate_on="validation", train_size=train_size, test_size=80)
    train, held_out = (set(own.load(split)["example_id"]) for split in ("train", "test"))
    assert len(held_out) == 80
    assert all(name.startswith("train-") for name in held_out)
    assert not train & held_out


@pytest.mark.parametrize("settings", [{}, {"evaluate_on": "validation", "test_size": 50}])
def test_copies_and_test_texts_in_the_train_file_change_no_split(corpus, settings):
    plain = [corpus(**settings).load(split) for split in ("train", "test")]
    extra = pd.concat([SORTED[:30], UNSEEN[:20]], ignore_index=True)
    own = corpus(pd.concat([SORTED, extra.assign(text=extra["text"].str.upper())]), **settings)
    assert own.load("train").equals(plain[0]) and own.load("test").equals(plain[1])
    assert own.load("train").attrs["shared"] == 20


def test_unusable_rows_are_counted_and_odd_texts_stay_as_typed(corpus):
    train = pd.DataFrame({"text": ["NA", "null", "007", None, "  ", "a", "b"], "label": [0, 1, 0, 1, 0, None, -1]})
    table = corpus(train).load("train")
    assert dict(zip(table["text"], table["label"], strict=True)) == {"NA": 0, "null": 1, "007": 0}
    assert table.attrs["dropped"] == 4


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (SORTED.rename(columns={"text": "texts"}), r"No column 'text'.*Did you mean 'texts'.*dataset\.text"),
        (SORTED.assign(label=SORTED["label"] + 1), "Row 300 .* has the label 2"),
        (SORTED.assign(label="yes"), "Row 0 .* has the label 'yes'"),
        (SORTED.assign(label=0.5), "Row 0 .* has the label 0.5"),
        (SORTED.assign(text=7), "Row 0 .* holds no text"),
        (SORTED[:0], "No row"),
    ],
)
def test_a_wrong_table_is_refused_with_its_cause(corpus, train, message):
    with pytest.raises(UserError, match=message):
        corpus(train).load("train")


def test_a_missing_or_broken_file_names_data_dir(corpus, tmp_path):
    own = corpus()
    (tmp_path / "reviews" / "test.parquet").unlink()
    (tmp_path / "reviews" / "train.parquet").write_text("text,label")
    with pytest.raises(UserError, match=r"test\.parquet is missing.*data_dir"):
        own.recipe("test")
    with pytest.raises(UserError, match=r"train\.parquet, under data_dir, is not a readable"):
        own.load("train")


def test_shards_as_the_hub_names_them_are_read_in_order(corpus, tmp_path):
    own = corpus()
    whole, folder = own.load("train"), tmp_path / "reviews"
    (folder / "train.parquet").unlink()
    SORTED[:150].to_parquet(folder / "train-00000-of-00002.parquet")
    SORTED[150:].to_parquet(folder / "train-00001-of-00002.parquet")
    assert own.load("train").equals(whole)
    (folder / "train-00001-of-00002.parquet").unlink()
    with pytest.raises(UserError, match="1 of the 2 files"):
        own.load("train")


def test_a_list_of_labels_is_refused(corpus):
    with pytest.raises(UserError, match=r"Row 0 of .* has a list of labels"):
        corpus(pd.DataFrame({"text": ["a", "b"], "label": [[0, 1], [1]]})).load("train")


def test_a_published_validation_split_is_scored_unless_it_is_missing_or_a_test_split(corpus, tmp_path):
    with pytest.raises(UserError, match="reviews has no validation split"):
        corpus(evaluate_on="validation_file").recipe("test")
    own = SORTED[::40].assign(text="other " + SORTED["text"])
    pd.concat([own, SORTED[:2], UNSEEN[:2]]).to_parquet(tmp_path / "reviews" / "validation.parquet")
    choosing = corpus(evaluate_on="validation_file")
    assert sorted(choosing.load("test")["example_id"]) == [f"validation-{row}" for row in range(10)]
    assert choosing.recipe("train") == corpus().recipe("train")
    with pytest.raises(UserError, match=r"is among dataset\.test_splits"):
        corpus(evaluate_on="validation_file", test_splits=["test", "validation"])
