from benchmark.tasks.datasets.hatexplain import read_post
from tests import hatexplain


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
