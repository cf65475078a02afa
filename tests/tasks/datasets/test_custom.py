import datasets
import pandas as pd
import pytest

from benchmark.errors import UserError
from benchmark.models.texts import PAIR
from benchmark.runtime.device import Runtime
from benchmark.storage.cache import Cache
from benchmark.tasks.datasets.corpus import NO_LABEL, ModelClasses
from benchmark.tasks.datasets.custom import CustomTexts
from benchmark.tasks.datasets.labels import MOST_CLASSES
from benchmark.tasks.files import published


def rows(labels, **more):
    return pd.DataFrame({"text": [f"text {row}" for row in range(len(labels))], "label": labels, **more})


@pytest.fixture
def corpus(tmp_path):
    def corpus(frame, model=None, key="path", **settings):
        frame.to_csv(file := tmp_path / "rows.csv", index=False)
        return CustomTexts("custom", None, **{key: str(file)}, **settings).for_model(ModelClasses(model))

    return corpus


def test_one_file_is_split_by_class_with_no_overlap_and_every_class_in_training(corpus, capsys):
    own = corpus(rows(["b"] * 60 + ["a"] * 39 + ["typo"]))
    train, test = own.load("train"), own.load("test")
    assert own.class_names == ["a", "b", "typo"]
    assert test["label"].value_counts().to_dict() == {1: 12, 0: 8}
    assert len({*train["text"], *test["text"]}) == len(train) + len(test) == 100
    assert (train["example_id"].str.removeprefix("row-") == train["text"].str.removeprefix("text ")).all()
    assert "Line 101 of" in capsys.readouterr().err
    assert set(corpus(rows(["b"] * 60 + ["a"] * 39 + ["typo"]), train_size=5).load("train")["label"]) == {0, 1, 2}
    held_out = corpus(rows(["b"] * 60 + ["a"] * 39 + ["typo"]), evaluate_on="validation").load("test")
    assert set(held_out["text"]) < set(train["text"])


def test_the_spelling_of_headers_and_labels_changes_nothing(corpus):
    clean = corpus(rows(["neg", "pos"] * 5)).recipe("train")
    untidy = rows([" NEG", "Pos. ", *["neg", "pos"] * 4]).rename(columns={"text": " Review", "label": "Sentiment"})
    assert corpus(untidy).recipe("train") == clean != corpus(rows(["pos", "neg"] * 5)).recipe("train")
    assert corpus(rows(["10", "2", "2.0", "-1", "2", "10", "-1", "02"])).class_names == ["-1", "2", "10"]


@pytest.mark.parametrize(
    ("labels", "model", "settings", "ids"),
    [
        (["positive", "Negative"], ["NEGATIVE", "POSITIVE"], {}, [1, 0]),
        (["1", "0.0"], ["NEGATIVE", "POSITIVE"], {}, [1, 0]),
        (["1", "3"], ["1", "2", "3"], {}, [0, 2]),
        (["good", "bad"], ["LABEL_0", "LABEL_1"], {"class_names": ["good", "bad"]}, [0, 1]),
        (["1", "2"], ["LABEL_0", "LABEL_1"], {"class_names": ["1", "2"]}, [0, 1]),
        (["good", "bad"], ["LABEL_0", "LABEL_1"], {"label": "none"}, [NO_LABEL] * 2),
        (["", ""], ["LABEL_0", "LABEL_1"], {}, [NO_LABEL] * 2),
    ],
)
def test_labels_meet_a_ready_classifiers_classes_by_name_or_id(corpus, labels, model, settings, ids):
    assert corpus(rows(labels), model, "test_path", **settings).load("test")["label"].tolist() == ids


def test_codes_with_a_point_stay_apart_and_assumed_ids_are_announced(corpus, capsys):
    assert corpus(rows(["1.1", "1.10", "1.2"] * 3)).class_names == ["1.1", "1.10", "1.2"]
    corpus(rows([0, 1]), ["negative", "neutral", "positive"], "test_path").load("test")
    assert "Reading 0 as negative, 1 as neutral" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        (["1", "5", "1,5"], {}),
        (["Arts", "Arts, Culture"], {}),
        (["good", "very", "very good"], {}),
        (["a", "b", "a,b"], {"class_names": ["a", "b", "a,b"]}),
    ],
)
def test_a_comma_or_space_in_one_class_is_no_list_of_labels(corpus, labels, settings):
    assert corpus(rows(labels * 3), **settings).load("train")["label"].nunique() == len(labels)


def test_na_is_a_gap_among_numbers_and_a_class_among_names(corpus):
    numbers = corpus(rows(["0", "1", "NA", "n/a"] * 3))
    assert (numbers.class_names, numbers.load("train").attrs["dropped"]) == (["0", "1"], 6)
    assert corpus(rows(["EU", "NA"] * 3)).class_names == ["EU", "NA"]


def test_a_test_file_keeps_its_order_and_size_and_counts_what_it_drops(corpus):
    frame = rows(["a", "b", "", "a", "b", "a"])
    frame.loc[1, "text"] = " "
    own = corpus(frame, ["a", "b"], "test_path", test_size=2)
    assert own.load("test")["example_id"].tolist() == ["test-0", "test-3", "test-4", "test-5"]
    assert (own.load("test").attrs["dropped"], len(own.load("train"))) == (2, 0)


def test_pairs_are_found_by_their_names_or_chosen(corpus):
    frame = pd.DataFrame({"Premise": ["a"], "Hypothesis": ["b"], "other": ["c"]})
    texts = [
        corpus(frame, ["x", "y"], "test_path", **own).load("test")["text"][0]
        for own in ({}, {"text": "other", "text_pair": "premise"}, {"text": "premise", "text_pair": "none"})
    ]
    assert texts == [f"a{PAIR}b", f"c{PAIR}a", "a"]


def test_a_folder_scores_on_validation_if_its_test_file_has_no_labels(tmp_path):
    rows(["a", "b"] * 3).to_csv(tmp_path / "Train.csv", index=False)
    rows(["b", "a"]).to_json(tmp_path / "dev.jsonl", orient="records", lines=True)
    rows([-1]).to_parquet(tmp_path / "test.parquet")
    own = CustomTexts("custom", None, path=str(tmp_path))
    assert sorted(own.load("test")["example_id"]) == ["validation-0", "validation-1"]
    assert sorted(own.load("train")["text"]) == ["text 2", "text 3", "text 4", "text 5"]  # the others are scored


def test_a_hub_dataset_brings_its_class_names_which_are_matched_with_the_models(monkeypatch, tmp_path):
    features = datasets.Features(
        {"sentence": datasets.Value("string"), "label": datasets.ClassLabel(names=["pos", "neg"])}
    )
    splits = {
        split: datasets.Dataset.from_dict({"sentence": [f"{split} {n}" for n in range(4)], "label": labels}, features)
        for split, labels in {"train": [0, 1, 0, 1], "validation": [0, 0, 0, -1], "test": [-1] * 4}.items()
    }
    monkeypatch.setattr(published, "commit_of", lambda *_: "commit")
    monkeypatch.setattr(datasets, "load_dataset", lambda repo, config, revision: {"commit": splits}[revision])
    bare = CustomTexts("custom", Runtime(Cache(tmp_path)), path="someone/reviews")
    ready = bare.for_model(ModelClasses(["NEG", "POS"]))
    assert (bare.class_names, bare.load("test")["label"].tolist()) == (["pos", "neg"], [0] * 3)
    assert ready.load("test")["label"].tolist() == [1] * 3


def test_the_names_that_a_file_records_meet_the_models_by_name_or_are_refused(tmp_path):
    def labels(recorded):
        features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=recorded))
        table = datasets.Dataset.from_dict({"text": ["dull", "fine"], "label": [0, 1]}, features)
        table.to_parquet(file := tmp_path / "a.parquet")
        own = CustomTexts("custom", None, test_path=str(file)).for_model(ModelClasses(["POSITIVE", "NEGATIVE"]))
        return [own.class_names[label] for label in own.load("test")["label"]]

    assert labels(["neg", "pos"]) == ["NEGATIVE", "POSITIVE"]
    with pytest.raises(UserError, match=r"model\.class_names="):
        labels(["bad", "good"])


@pytest.mark.parametrize(
    ("frame", "model", "message"),
    [
        (rows(["good", "bad"]), ["LABEL_0", "LABEL_1"], r"Line 2 of .* 'good'.*dataset\.class_names"),
        (rows([1, 1, 2]), ["no", "yes"], "Line 4 of .* has the label '2'"),
        (rows(["no", "yes", "yse"]), ["no", "yes"], "Line 4 of .* Did you mean 'yes'"),
        (rows([1, 2, 2]), ["1 star", "2 stars", "3 stars"], "could be ids from 0, or the numbers"),
        (rows(["a"] * 4), None, "only the label 'a'"),
        (rows([""] * 4), None, "has no labels, and the model is no trained classifier"),
        (rows([0.1, 0.2, 0.3, 0.4]), None, "scores and ids are not classes"),
        (rows(list(range(MOST_CLASSES + 1)) * 2), None, "over the limit of 10,000 classes"),
        (rows(["a", "b"]).rename(columns={"text": "prose"}), None, "Set dataset.text to one of: prose, label"),
        (
            rows(["a", "b"], tweet="x").rename(columns={"text": "body"}),
            None,
            "tweet and body. Choose one with dataset.text",
        ),
        (rows(["a"]), ["a", "b"], "one text. Pass it as dataset.test_path"),
        (rows([]), None, "No row of"),
        (rows(["4", "4", "4,5,18", "7"]), None, "Line 4 of .* several labels, '4,5,18'.*dataset.label=none"),
        (rows(["0", "0 1"]), ["no", "yes"], "Line 3 of .* several labels"),
        (rows(["joy", "fear", "joy|fear"] * 3), None, "Line 4 of .* several labels"),
        (rows(["['joy']", "['joy' 'fear']"] * 3), None, "Line 3 of .* several labels"),
        (rows(["typo"] * 2), [f"class {n}" for n in range(700)], r"are class 0, .* class 9 and 690 more \(or"),
    ],
)
def test_data_that_cannot_be_meant_is_refused(corpus, frame, model, message):
    with pytest.raises(UserError, match=message):
        corpus(frame, model).recipe("test")


def test_a_missing_file_is_named_with_its_near_match(tmp_path):
    (tmp_path / "reviews.csv").touch()
    with pytest.raises(UserError, match=r"there is no file .*Did you mean 'reviews\.csv'"):
        CustomTexts("custom", None, path=str(tmp_path / "reveiws.csv")).load("test")


def test_a_published_dataset_also_reads_from_other_formats(bench, tmp_path):
    (folder := tmp_path / "data" / "imdb").mkdir(parents=True)
    (folder / "test.csv").write_text("Text;Label\nNA;Positive\nb;negative\nc;\n")
    table = bench.job("dataset=imdb", f"data_dir={folder.parent}", "dataset.test_size=null").task.corpus.load("test")
    assert (dict(zip(table["text"], table["label"], strict=True)), table.attrs["dropped"]) == ({"NA": 1, "b": 0}, 1)


def split_folder(folder, **labels):
    for name, column in labels.items():
        table = rows(column)
        table.assign(text=name + " " + table["text"]).to_csv(folder / f"{name}.csv", index=False)
    return str(folder)


@pytest.mark.parametrize("test_path", [None, "test.csv"])
def test_the_validation_file_is_scored_with_the_same_training_rows(tmp_path, test_path):
    path = split_folder(tmp_path, train=["a", "b"] * 5, dev=["a", "a", "b", "b"], test=["a", "b"])
    given = {"path": path, "test_path": test_path and str(tmp_path / test_path), "test_size": 2}
    final, choosing = (CustomTexts("custom", None, **given, evaluate_on=on) for on in ("test", "validation_file"))
    scored = choosing.load("test")
    assert (scored["text"].str.startswith("dev").all(), sorted(scored["label"])) == (True, [0, 1])
    assert choosing.recipe("train") == final.recipe("train")
    assert choosing.recipe("test") != final.recipe("test")


@pytest.mark.parametrize(
    ("files", "test_path", "message"),
    [
        ({"test": ["a", "b"]}, None, "a split named validation or valid or val or dev"),
        ({"dev": ["a", "b"]}, None, r"dev\.csv is the test split, as there is no other with labels"),
        ({"dev": ["a", "b"], "test": [-1, -1]}, None, "is the test split, as there is no other with labels"),
        ({"dev": ["a", "b"], "test": ["a", "b"]}, "dev.csv", "is the test split, as .* has the same texts"),
    ],
)
def test_a_validation_file_that_is_missing_or_is_the_test_split_is_refused(tmp_path, files, test_path, message):
    path, test_path = split_folder(tmp_path, train=["a", "b"] * 5, **files), test_path and str(tmp_path / test_path)
    with pytest.raises(UserError, match=f"{message}.*evaluate_on=validation to score"):
        CustomTexts("custom", None, path=path, test_path=test_path, evaluate_on="validation_file").recipe("test")
