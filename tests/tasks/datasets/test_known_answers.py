import pytest

from benchmark.errors import UserError
from benchmark.tasks.datasets.hatexplain import read_post
from tests import hatexplain


def planted_words(table):
    return [
        [text[start:end] for start, end in spans] for text, spans in zip(table["text"], table["planted"], strict=True)
    ]


def test_a_single_shortcut_decides_a_quarter_of_the_training_labels_and_all_test_labels(bench):
    corpus = bench.job("method=occlusion", "dataset.shortcut=single").task.task.corpus
    train, test = corpus.load("train"), corpus.load("test")
    assert planted_words(test) == [[corpus.words[label]] for label in test["label"]]
    assert test["label"].value_counts().tolist() == [25] * 4
    assert 0.6 < (test["label"] != test["natural_label"]).mean() < 0.9
    assert [len(own) for own in train["planted"]] == [1] * 50 + [0] * 150
    assert (train["label"] == train["natural_label"])[50:].all()
    assert len({spans[0][0] for spans in test["planted"]}) > 30
    assert "evidence" not in test


def test_a_pair_needs_both_words_and_decoys_keep_their_labels(bench):
    corpus = bench.job("method=occlusion", "dataset.shortcut=pair", "dataset.train_size=600").task.task.corpus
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


def test_a_post_takes_the_majoritys_label_gold_words_and_groups():
    annotators = {"label": [0, 2, 2], "target": [["Women", "Other"], ["Women", "Men", "Other"], ["None"]]}
    post = read_post(["a", "bb", "c", "d"], annotators, [[1, 1, 0, 0], [0, 1, 0, 1], [1, 1, 0, 0]])
    assert post == {"text": "a bb c d", "label": 1, "evidence": [[0, 1], [2, 4]], "groups": ["Women"]}
    assert read_post(["a", "b"], annotators, [[1, 0], [0, 0]])["evidence"] == [[0, 1]]
    assert read_post(["a"], {"label": [1, 1, 0], "target": None}, None) == {
        "text": "a",
        "label": 0,
        "evidence": [],
        "groups": [],
    }
    assert read_post(["a"], {"label": [0, 1, 2], "target": None}, None)["label"] == -1


def test_posts_with_rationales_and_groups_give_those_metrics(bench, tmp_path):
    settings = *hatexplain.write(tmp_path / "data"), "dataset.explain_size=40", "evaluator.cue_words=[ON]"
    result = bench.run("method=input_x_gradient", *settings)
    explained = result.examples[:40]
    counted = (explained["label"] == "toxic") & (explained["prediction"] == "toxic")
    assert result.provenance["rows_dropped"]["test"] == 1
    assert explained["rationale_ap"].notna().tolist() == counted.tolist()
    assert result.metrics["rationale_ap"].n == counted.sum() > 0
    assert result.metrics["cue_share"].n == 40
    assert [own["group"] for own in result.details["groups"]] == ["Men", "Women"]
    worst, best = sorted(own["bpsn_auc"] for own in result.details["groups"])
    assert worst < result.metrics["bpsn_auc"].value < (worst + best) / 2
