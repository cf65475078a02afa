import json
import random
import re

import datasets
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import benchmark
from benchmark.errors import UserError
from benchmark.report.tracking.privacy import redacted
from benchmark.runtime.device import Runtime
from benchmark.storage.cache import Cache
from benchmark.tasks.datasets import copies
from benchmark.tasks.datasets.built_in import LabelledTexts
from benchmark.tasks.datasets.corpus import ModelClasses
from benchmark.tasks.datasets.custom import CustomTexts
from benchmark.tasks.datasets.shortcuts import Planted
from benchmark.tasks.datasets.topics import Topics

TEXT = "a very good start, not art"
GOLD = ["very", "good", "art"]
MASK = [0, 1, 1, 0, 0, 1]
SPANS = [[2, 11], [23, 26]]
WRITERS = {
    "csv": lambda frame, file: frame.to_csv(file, index=False),
    "tsv": lambda frame, file: frame.to_csv(file, index=False, sep="\t"),
    "xlsx": lambda frame, file: frame.to_excel(file, index=False),
    "jsonl": lambda frame, file: frame.to_json(file, orient="records", lines=True),
    "parquet": lambda frame, file: frame.to_parquet(file),
}


def ready(**settings):
    return CustomTexts("custom", None, **settings).for_model(ModelClasses(["no", "yes"]))


def gold(corpus):
    return [[row.text[start:end] for start, end in row.evidence] for row in corpus.load("test").itertuples()]


@pytest.fixture
def saved(tmp_path):
    def saved(columns, suffix="csv", **settings):
        WRITERS[suffix](pd.DataFrame(columns), file := tmp_path / f"rows.{suffix}")
        return ready(test_path=str(file), **({"rationale": "why"} if "why" in columns else {}) | settings)

    return saved


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(
    "cell",
    [
        MASK,
        [bool(bit) for bit in MASK],
        [MASK, MASK, [1, 0, 0, 0, 0, 0]],
        SPANS,
        [{"start": start, "end": end, "text": TEXT[start:end]} for start, end in SPANS],
        {"start": [2, 23], "end": [11, 26]},
        ["very good", "art"],
    ],
    ids=str,
)
def test_each_form_in_each_format_marks_the_same_words(saved, suffix, cell):
    corpus = saved({"text": [TEXT, "no answer"], "why": [cell, None]}, suffix)
    assert corpus.load("test")["evidence"].tolist() == [[[2, 6], [7, 11], [23, 26]], []]


def test_the_ways_of_printing_a_rationale_into_a_cell(saved):
    arrays = np.empty(2, dtype=object)
    arrays[:] = [np.array(span) for span in SPANS]
    cells = [
        *(str(np.array(MASK, dtype=kind)) for kind in (int, float, bool)),
        *(repr(list(np.array(MASK, dtype=kind))) for kind in (int, bool)),
        *(between.join(map(str, MASK)) for between in (" ", ",", ", ", ";")),
        repr(np.array(MASK, dtype=np.int8)),
        f"tensor({MASK})",
        json.dumps([bool(bit) for bit in MASK]),
        str(list(map(str, MASK))),
        str([MASK, [0] * 6, []]),
        str(np.array(SPANS)),
        str(arrays),
        "[(2, 11), (23, 26)]",
        '[[2, 11, "POS"], [23, 26, "POS"]]',
        "[{'start_offset': 2, 'end_offset': 11} {'start_offset': 23, 'end_offset': 26}]",
        str(np.array(["very good", "art"])),
        "'very good', 'art'",
        "Very  good; art",
        "very good, art",
    ]
    assert gold(saved({"text": TEXT, "why": cells})) == [GOLD] * len(cells)
    assert gold(saved({"text": TEXT, "why": ["", "[]", "nan", "None", "N/A", "0 0 0 0 0 0", "{}"]})) == [[]] * 7


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("text", "cell", "words"),
    [
        ("good, so good", "good", ["good,", "good"]),
        ("Art at the party", "art", ["Art"]),
        ("US or us", "US", ["US"]),
        ("unkind words", "kind", ["unkind"]),
        ("it’s fine", "it's", ["it’s"]),
        ("cafe\u0301 or cafe", ["caf\u00e9"], ["cafe\u0301"]),
        ("cafe\u0301 or cafe", "cafe", ["cafe"]),
        ("so true", "true", ["true"]),
        ("1 star of 10", "1", ["1"]),
        ("1 star of 10", ["1", "10"], ["1", "10"]),
        ("none at all", "none", ["none"]),
        ("dull (1, 2) stars", "(1, 2)", ["(1,", "2)"]),
        ('he said "it\'s bad"', ['"it\'s bad"'], ["\"it's", 'bad"']),
        ("great", "1", ["great"]),
        ("这部电影很好", "很好", ["很", "好"]),
        ("😀 so good", {"start": 5, "end": 9}, ["good"]),
        ("I liked it", [[0, 1]], ["I"]),
    ],
)
def test_worked_examples(saved, suffix, text, cell, words):
    assert gold(saved({"text": [text, "other"], "why": [cell, None]}, suffix))[0] == words


def test_an_ambiguous_cell_is_read_as_the_rest_of_its_column(saved):
    assert gold(saved({"text": ["a b", TEXT], "why": [[[0, 1]], [MASK]]})) == [["b"], GOLD]
    assert gold(saved({"text": ["a b", TEXT], "why": [[[0, 1]], SPANS]})) == [["a"], GOLD]


@pytest.mark.parametrize("suffix", WRITERS)
def test_spans_count_in_the_cell_as_it_was_written(saved, suffix):
    generator, texts, spans, chosen = random.Random(0), [], [], []
    gaps = [" ", "  ", "\n", "\t", *["\r\n"] * (suffix != "xlsx")]
    for _ in range(40):
        words = generator.sample(["a", "I", "né", "x,y", '"q"', "😀", "movie"], 4)
        texts.append(" " * generator.randrange(4) + "".join(word + generator.choice(gaps) for word in words))
        picked = sorted(generator.sample(range(4), 2))
        spans.append([list(list(re.finditer(r"\S+", texts[-1]))[index].span()) for index in picked])
        chosen.append([words[index] for index in picked])
    assert gold(saved({"text": texts, "why": spans}, suffix)) == chosen


def test_padding_and_line_ends_that_came_after_the_spans_do_not_move_them(tmp_path):
    (file := tmp_path / "rows.csv").write_bytes(b'why; text\r\n[[2, 3]]; a b c\r\n[[4, 5]];"a\r\nb\r\nc"\r\n')
    assert gold(ready(test_path=str(file), rationale="why")) == [["b"], ["c"]]


def test_pairs(saved):
    pair = {"premise": "  a cat sat", "hypothesis": " it sat down"}
    cells = [[0, 1, 0, 0, 0, 1], [[0, 1, 0], [0, 0, 1]], ["cat", "down"]]
    assert gold(saved(pair | {"why": cells})) == [["cat", "down"]] * 3
    both = pair | {"why": [[[4, 7]], "sat"], "second": [[[8, 12]], "1 0 0"]}
    assert gold(saved(both, rationale_pair="second")) == [["cat", "down"], ["sat", "it"]]
    assert gold(saved(both, rationale_pair="none")) == [["cat"], ["sat"]]
    for cell, message in ([[4, 7]], r"either text .*dataset\.rationale_pair"), ("sat it", "lacks"):
        with pytest.raises(UserError, match=message):
            saved(pair | {"why": [cell]}).load("test")


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("text", "cell", "message"),
    [
        (TEXT, [0, 1, 1], "length 3, and the text has 6"),
        (TEXT, "0 1 1", "length 3, and the text has 6"),
        (TEXT, [MASK, MASK[1:]], "length 5, and the text has 6"),
        (TEXT, [0, 0.5, 1, 0, 0, 1], "not only 0s and 1s"),
        ("2 of 11", [2, 11], "not only 0s and 1s"),
        (TEXT, [[2, 27]], r"span \[2, 27\], and the text has 26 characters"),
        (TEXT, [[-1, 3]], "A span needs"),
        (TEXT, [[6, 2]], "A span needs"),
        (TEXT, [[2.5, 6]], "no list of 0s and 1s, span or phrase"),
        (TEXT, [{"from": 2}], "no list of 0s and 1s, span or phrase"),
        (TEXT, [{"start": 1, "end": 2, "text": "very"}], "is 'very', but there the text has ' '"),
        (TEXT, ["very", "bad"], "the phrase 'bad', which its text"),
        (TEXT, "[0 1 ... 0 1]", "no list of 0s and 1s"),
        (TEXT, "[" * 5000, "lacks"),
        ("a b", [[0, 1]], "the second word or the first character"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_wrong_or_ambiguous_is_refused_with_its_row(saved, suffix, text, cell, message):
    with pytest.raises(UserError, match=f"Line {2 + (suffix == 'csv')} of .*: 'why' .*{message}") as refusal:
        saved({"text": ["fine", text], "why": [None, cell]}, suffix).answers_recipe()
    assert len(str(refusal.value)) < 500


@pytest.mark.parametrize(
    ("spans", "counting"),
    [
        ([[4, 7], [9, 12]], "the end included"),
        ([[5, 9], [10, 14]], "from 1"),
        ([[6, 10], [11, 15]], "JavaScript"),
        ([[10, 14], [15, 19]], "bytes"),
    ],
)
def test_spans_that_are_counted_in_another_way_are_refused(saved, spans, counting):
    with pytest.raises(UserError, match=f"Line 1 of .* seems to count .*{counting}"):
        saved({"text": ["😀 😀 very good beginning"], "why": [spans]}, "jsonl").load("test")


def test_an_empty_column_is_announced(saved, capsys):
    saved({"text": TEXT, "why": [None, None]}).load("test")
    assert "marks no word in any of the 2 texts" in capsys.readouterr().err


def test_a_usual_name_gets_a_hint_and_is_not_used(saved, capsys):
    columns = {"text": [TEXT], "label": "no", "Rationales": [MASK], "sub-topic": "x"}
    corpus = saved(columns)
    assert (corpus.answers_recipe(), list(corpus.load("test"))) == ({}, ["example_id", "text", "label"])
    assert re.search(r"'Rationales' .* dataset\.rationale.*'sub-topic'", capsys.readouterr().err, re.DOTALL)
    assert saved(columns, rationale="none", subtopic="none").answers_recipe() == {}
    assert not capsys.readouterr().err


def test_subtopics_are_spelled_as_labels_are_and_gaps_are_unknown(saved, tmp_path):
    def subtopics(cells):
        return saved({"text": TEXT, "topic": cells}, subtopic="topic").load("test")["subtopic"].tolist()

    assert subtopics(["Golf", "golf ", "Golf", "", "n/a", "ski"]) == ["Golf"] * 3 + [None, None, "ski"]
    assert subtopics(["3", "3.0", "NA", "-1", "0"]) == ["3", "3", None, None, "0"]
    with pytest.raises(UserError, match=r"'NA' in 'topic' .* a sub-group or means unknown"):
        subtopics(["golf", "NA", "ski"])
    with pytest.raises(UserError, match="101 different values in 101 rows"):
        subtopics(range(101))
    rows = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "fine": [1, -1, 0]})
    rows.cast_column("fine", datasets.ClassLabel(names=["golf", "ski"])).to_parquet(file := tmp_path / "hub.parquet")
    assert ready(test_path=str(file), subtopic="fine").load("test")["subtopic"].tolist() == ["ski", None, "golf"]


def reviews(count):
    rows = [(f"the word{row} is here", row % 2, f"word{row}", f"group{row % 4}") for row in range(count)]
    return pd.DataFrame(rows, columns=["text", "label", "why", "group"])


def follow_their_rows(test):
    numbers = [
        int(row.text[start:end].removeprefix("word")) for row in test.itertuples() for start, end in row.evidence
    ]
    return (
        test[["text", "subtopic"]].to_numpy().tolist()
        == reviews(60).loc[numbers, ["text", "group"]].to_numpy().tolist()
    )


@pytest.mark.parametrize("evaluate_on", ["test", "validation"])
def test_answers_follow_their_rows_and_change_no_recipe_of_rows(tmp_path, evaluate_on):
    (folder := tmp_path / "reviews").mkdir()
    table = reviews(60)
    table.loc[3, "text"] = ""
    for split, rows in {"train": table, "test": table if evaluate_on == "test" else reviews(120)[60:]}.items():
        for shard in range(2):
            rows[30 * shard :][:30].to_parquet(folder / f"{split}-{shard}-of-2.parquet")
    table.to_csv(file := tmp_path / "rows.csv", index=False)
    runtime = Runtime(Cache(tmp_path / "cache"), tmp_path)
    for build, source in (CustomTexts, {"path": str(file)}), (LabelledTexts, {"class_names": ["0", "1"]}):
        plain, answered = (
            build("reviews", runtime, test_size=10, evaluate_on=evaluate_on, **source, **chosen)
            for chosen in ({}, {"rationale": "why", "subtopic": "group", "group": "group", "group_terms": [["a", "b"]]})
        )
        assert follow_their_rows(answered.load("test"))
        assert answered.load("test")["groups"].tolist() == [[name] for name in answered.load("test")["subtopic"]]
        assert answered.load("train")[["example_id", "text", "label"]].equals(plain.load("train"))
        assert answered.load("test").attrs == plain.load("test").attrs
        assert all(answered.recipe(split) == plain.recipe(split) for split in ("train", "test"))
        assert answered.answers_recipe() != plain.answers_recipe() == {}


def test_training_rows_need_no_answers_and_a_shortcut_sets_them_aside(tmp_path, capsys):
    reviews(20)[["text", "label"]].to_csv(tmp_path / "train.csv", index=False)
    reviews(8).to_csv(tmp_path / "test.csv", index=False)
    settings = {"path": str(tmp_path), "rationale": "why", "subtopic": "group"}
    assert follow_their_rows(ready(**settings).load("test"))
    planted = Planted(ready(**settings, shortcut="single"))
    assert (planted.answers_recipe(), {"evidence", "subtopic"} & set(planted.load("test"))) == ({}, set())
    assert "dataset.rationale is not used with dataset.shortcut" in capsys.readouterr().err


def test_answers_give_their_metrics_and_an_edit_is_scored_again_without_tuning_or_fitting(bench, tmp_path):
    table = Topics("topics", None, train_size=200, test_size=100).load("train")[["text", "label", "subtopic"]]
    file = tmp_path / "rows.csv"
    settings = "dataset=custom", f"dataset.path={file}", "dataset.rationale=why", "dataset.subtopic=subtopic"
    results = []
    for gold_word in (1, 3):
        masks = [[int(word == gold_word) for word in range(len(text.split()))] for text in table["text"]]
        table.assign(why=masks, subtopic=table["subtopic"].where(table.index % gold_word == 0)).to_csv(file)
        results.append([bench.run(*settings, *more) for more in (["method=occlusion", "method.extras=[]"], [])])
    for (scores, concepts), gold_word in zip(results, (1, 3), strict=True):
        explained = scores.examples[scores.examples["words"].notna()]
        right = explained[explained["label"] == explained["prediction"]]
        ranks = [(row >= row[gold_word]).sum() for row in right["word_scores"]]
        assert scores.metrics["rationale_ap"].value == pytest.approx(np.mean(1 / np.array(ranks)))
        assert concepts.metrics["recovery"].n == concepts.examples["subtopic"].notna().sum() > 0
    assert len({result.path for pair in results for result in pair}) == 4
    stages = {stage: len(list((bench.cache_dir / stage).glob("*/"))) for stage in ("classifier", "predictions", "fit")}
    assert stages == {"classifier": 1, "predictions": 1, "fit": 2}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_cell_of_groups_is_a_name_a_list_or_blank(saved, suffix):
    def groups(cells):
        return saved({"text": TEXT, "who": cells}, suffix, group="who").load("test")["groups"].tolist()

    assert groups([["b", "a"], [], ["A", "a"], None]) == [["a", "b"], [], ["a"], []]
    assert groups(["a", "a, b", "c|d", "", "n/a"]) == [["a"], ["a", "b"], ["c", "d"], [], []]
    assert groups(["Paris, France", "(18, 25]", "old (65+)"]) == [["Paris, France"], ["(18, 25]"], ["old (65+)"]]
    assert groups(["1", "NA", "0", "-1"]) == [["1"], [], ["0"], []]


def test_a_text_is_in_the_groups_of_all_its_copies_in_either_split_of_one_table(tmp_path):
    table = pd.concat([reviews(20), reviews(20).assign(group="again")])
    table.to_csv(file := tmp_path / "rows.csv", index=False)
    plain, grouped = ready(path=str(file)), ready(path=str(file), group="group")
    rows = pd.concat([grouped.load("train"), copies.distinct(copies.index_by_text(grouped.load("test")))])
    assert dict(rows[["text", "groups"]].to_numpy()) == {
        row.text: ["again", row.group] for row in reviews(20).itertuples()
    }
    assert all(grouped.recipe(split) == plain.recipe(split) for split in ("train", "test"))
    assert grouped.answers_recipe() != ready(path=str(file), group_terms=[["he", "she"]]).answers_recipe() == {}


def test_malformed_groups_and_terms_are_refused(saved):
    with pytest.raises(UserError, match=r"Line 2 .* a group's name, or a list of names"):
        saved({"text": TEXT, "who": [["a"], [["b"]]]}, "jsonl", group="who").load("test")
    for terms in ("he", ["he", "she"], [["he"]], [["he", "He"]], [["he", 1]], []):
        with pytest.raises(UserError, match="sets of two or more different terms"):
            ready(path="rows.csv", group_terms=terms)


def test_groups_give_the_aucs_of_bias_and_stay_private(bench, tmp_path):
    table = Topics("topics", None, train_size=200, test_size=100).load("train")
    table["label"] = np.where(table["label"] < 2, "hateful", "non-hateful")
    table.assign(zebras=[f"zebra {row % 2}" for row in range(200)]).to_csv(file := tmp_path / "rows.csv")
    data = "dataset=custom", f"dataset.path={file}", "dataset.test_share=0.4", "dataset.group=zebras"
    result = bench.run("method=occlusion", "method.extras=[]", *data, "dataset.group_terms=[[zebra,yak]]")
    rows = result.examples[(result.examples["groups"].str[0] == "zebra 0") != (result.examples["label"] == "hateful")]
    hateful = benchmark.load_classifier(result).predict(rows["text"].tolist()).double().softmax(dim=1)[:, 0]
    first = result.details["groups"][0]
    assert (first["group"], first["positive"]) == ("zebra 0", "hateful")
    assert first["bpsn_auc"] == pytest.approx(roc_auc_score(rows["label"] == "hateful", hateful), abs=0.01)
    assert "zebra" not in repr(vars(redacted(result))).lower()
