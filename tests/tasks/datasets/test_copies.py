"""A copy of a text is no new evidence: a run on rows with copies gives what the distinct rows give."""

import json
import re
import unicodedata
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import benchmark
from benchmark.errors import UserError
from benchmark.kinds.concepts.stored import StoredConcepts
from benchmark.models.texts import PAIR
from benchmark.report.page import write_page
from benchmark.tasks.datasets import copies
from benchmark.tasks.datasets.custom import CustomTexts
from benchmark.tasks.datasets.shortcuts import WORDS_KEPT, Planted
from tests import tiny
from tests.api.test_own_model import NAMES, classifier

SPELLINGS = (str, str, str.upper, lambda text: " " + text.replace(" ", "  "))
TOPICS = tiny.topics(size=200)[["text", "label"]].assign(label=lambda rows: np.array(NAMES)[rows["label"] % 3])


def with_copies(rows, column="text", spellings=SPELLINGS):
    """Follow every other row with three copies. One of each text's four rows has another label."""
    repeated = []
    for at, row in enumerate(rows.to_dict("records")):
        for number, spell in enumerate(spellings if at % 2 else [str]):
            label = {"label": NAMES[NAMES.index(row["label"]) - 1]} if at % 2 and not number and "label" in row else {}
            repeated.append(row | {column: spell(row[column])} | label)
    return pd.DataFrame(repeated)


@pytest.fixture
def saved(tmp_path_factory):
    def saved(rows):
        rows.to_parquet(file := tmp_path_factory.mktemp("rows") / "rows.parquet")
        return str(file)

    return saved


@pytest.fixture(scope="module")
def ready(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("ready"), *classifier("bert"))


@pytest.fixture
def hers(bench, ready):
    bench.defaults += ["model=custom", f"model.path={ready}", "dataset=custom", "method.extras=[]"]
    return bench


def figures(result):
    rows = {"": result.metrics, **result.controls}
    return {(row, name): (one.value, one.low, one.high, one.n) for row in rows for name, one in rows[row].items()}


def shown(result):
    """The page's scores by class and explanations, without the rows' ids."""
    write_page(result)
    page = (result.path / "report.html").read_text("utf-8")
    return re.sub(r"test-\d+", "", page[page.index("<h2") : page.index("<summary>Cost")])


def test_copies_may_differ_in_spaces_case_and_unicode_form_but_not_in_a_second_text_or_foil():
    same = ["Café Straße", " café\u00a0 STRASSE\n", unicodedata.normalize("NFD", "CAFÉ straße"), "\uff23afé Straße"]
    others = ["Cafe Straße", "CaféStraße", f"Café{PAIR}Straße", f"Café{PAIR}Gasse"]
    assert pd.factorize(copies.index_by_text(pd.DataFrame({"text": same + others})).index)[0].tolist() == [0] * 4 + [
        1,
        2,
        3,
        4,
    ]
    rows = pd.DataFrame({"text": "the cats", "target": "are", "foil": ["is", "am", "is", "Is"]})
    assert pd.factorize(copies.index_by_text(rows).index)[0].tolist() == [0, 1, 0, 2]


def test_a_spelling_that_the_model_tells_apart_is_scored_by_itself_unless_only_its_outer_spaces_or_accents_differ():
    texts = ["café", " café\n", unicodedata.normalize("NFD", "café"), "Café", f"a{PAIR}b", f"a {PAIR} b"]
    rows = pd.DataFrame({"text": texts})
    assert pd.factorize(copies.index_by_text(rows, tokenize=list).index)[0].tolist() == [0, 0, 0, 1, 2, 2]
    prefixes = rows[:2].assign(target="is", foil="are")
    assert copies.index_by_text(prefixes, tokenize=list).index.is_unique


def test_a_concept_lists_no_text_in_two_spellings():
    examples = pd.DataFrame({"text": ["Thanks!", "thanks!", "Bye", "THANKS!", "See you", "Later"]})
    details = {"concepts": [{"index": 0, "strongest": [1, 0, 3, 4, 2, 5]}]}
    result = SimpleNamespace(provenance={"class_names": NAMES}, distinct_examples=examples, details=details)
    assert StoredConcepts(result).texts(0, 3) == ["thanks!", "See you", "Bye"]


def test_rows_that_disagree_vote_on_the_label_and_those_with_that_label_on_the_answers():
    rows = pd.DataFrame(
        [
            ("a dull slow film", 1, [[12, 16]], "praise"),
            ("A  DULL slow film", 0, [[3, 12]], None),
            ("tied", 1, [], None),
            ("a dull slow film", 0, [[2, 6]], "plot"),
            ("a dull slow film", 0, [[0, 1], [7, 11]], "pace"),
            ("a dull slow film", 0, [], "pace"),
            ("tied", 0, [[0, 4]], "plot"),
        ],
        columns=["text", "label", "evidence", "subtopic"],
    )
    voted = copies.distinct(copies.index_by_text(rows))
    assert voted[["text", "label", "evidence"]].to_numpy().tolist() == [
        ["a dull slow film", 0, [[2, 6], [7, 11]]],
        ["tied", 1, []],
    ]
    assert voted["subtopic"].dropna().tolist() == ["pace"]


@pytest.mark.parametrize("settings", [{}, {"evaluate_on": "validation"}, {"train_size": 30, "test_size": 10}])
def test_one_file_with_copies_is_split_as_its_distinct_rows_are(saved, settings):
    rows = with_copies(TOPICS)
    plain, repeated = (CustomTexts("custom", None, path=saved(table), **settings) for table in (TOPICS, rows))
    train, test = repeated.load("train"), repeated.load("test")
    assert train[["text", "label"]].equals(plain.load("train")[["text", "label"]])
    keys = set(map(copies.text_key, test["text"]))
    assert keys == set(map(copies.text_key, plain.load("test")["text"]))
    assert not keys & set(map(copies.text_key, train["text"]))
    assert len(test) == sum(copies.text_key(text) in keys for text in rows["text"]) > len(keys)


def test_a_test_text_is_not_learnt_from_even_if_the_sample_passes_it_over(saved):
    test = TOPICS[30:60].assign(text=TOPICS["text"].str.upper())
    own = CustomTexts("custom", None, path=saved(TOPICS[:40]), test_path=saved(test), test_size=5)
    assert sorted(own.load("train")["text"]) == sorted(TOPICS["text"][:30])
    assert own.load("train").attrs["shared"] == 10


def test_a_validation_file_loses_the_texts_of_the_other_splits_and_changes_no_training_row(tmp_path):
    for split, rows in {"train": TOPICS[:40], "validation": TOPICS[35:55], "test": TOPICS.iloc[[0, 50, 60]]}.items():
        rows.to_parquet(tmp_path / f"{split}.parquet")
    final, choosing = (
        CustomTexts("custom", None, path=str(tmp_path), evaluate_on=on) for on in ("test", "validation_file")
    )
    assert sorted(choosing.load("test")["text"]) == sorted(TOPICS["text"][40:55].drop(50))
    assert sorted(choosing.load("train")["text"]) == sorted(TOPICS["text"][1:40])
    assert choosing.recipe("train") == final.recipe("train")


def test_texts_that_a_shortcut_cuts_to_the_same_words_are_copies(saved):
    texts = [f"{'word ' * (WORDS_KEPT - 1)}{row % 30} {row}" for row in range(60)]
    rows = pd.DataFrame({"text": texts, "label": ["a", "b"] * 30})
    planted = Planted(CustomTexts("custom", None, path=saved(rows), shortcut="single"))
    cut = [text for split in ("train", "test") for text in planted.variant(split)["text"]]
    assert len(cut) == len(set(cut)) == 30


def test_one_file_for_both_is_explained_but_nothing_learns_from_it(hers, saved):
    both = [f"dataset.path={(file := saved(TOPICS[:12]))}", f"dataset.test_path={file}"]
    assert hers.run("method=attention", "dataset.explain_size=null", *both).metrics["comprehensiveness"].n == 12
    for learning in (["method=pca"], ["method=bcos"], ["method=attention", "model.tuning=top_layers"]):
        with pytest.raises(UserError, match=r"Every training text is also a test text.*no dataset\.test_path"):
            hers.run(*learning, *both)


def test_token_scores_count_a_text_once_and_every_row_keeps_its_words(hers, saved, tmp_path):
    hers.defaults.remove("method.controls=[]")
    rows, settings = with_copies(TOPICS[:14]), ["method=attention", "dataset.explain_size=12"]
    plain, result = (hers.run(*settings, f"dataset.test_path={saved(table)}") for table in (TOPICS[:14], rows))
    assert figures(result) == figures(plain)
    assert shown(result) == shown(plain)
    values, metric = plain.examples["comprehensiveness"].dropna(), result.metrics["comprehensiveness"]
    assert metric.n == len(values) == 12
    assert metric.high - metric.low == pytest.approx(2 * stats.t.ppf(0.975, 11) * stats.sem(values), rel=0.2)
    assert result.provenance["rows_copies"]["test"] == 21

    examples = result.examples
    assert examples[["text", "label"]].to_numpy().tolist() == rows.to_numpy().tolist()
    assert examples["copy_of"][:6].fillna("").tolist() == ["", "", "test-1", "test-1", "test-1", ""]
    explained = examples.dropna(subset="words")
    for row in explained.itertuples():
        (first,) = plain.examples[plain.examples["text"].map(copies.text_key) == copies.text_key(row.text)].itertuples()
        assert [row.text[start:end] for start, end in row.word_spans] == list(row.words) == row.text.split()
        assert list(row.word_scores) == list(first.word_scores)
    exported = benchmark.export_scores(result, tmp_path / "scores.jsonl").read_text("utf-8").splitlines()
    assert [json.loads(line)["text"] for line in exported] == explained["text"].tolist()


def test_token_sets_count_a_text_once(hers, saved):
    settings = ["method=greedy_set", "method.max_queries=8", "dataset.explain_size=null"]
    plain, result = (
        hers.run(*settings, f"dataset.test_path={saved(table)}") for table in (TOPICS[:10], with_copies(TOPICS[:10]))
    )
    assert figures(result) == figures(plain)
    assert shown(result) == shown(plain)
    assert len(result.examples) == 25


def test_next_tokens_count_a_question_once_and_a_spelling_with_other_tokens_is_no_copy(bench, saved, checkpoint):
    rows = pd.DataFrame({"prefix": ["a in of the", "a in of the", "A in of the"], "target": "jury"})
    rows["foil"] = ["storm", "phone", "storm"]
    settings = ["method=attention", "method.extras=[]", "model=gpt2", f"model.path={checkpoint('gpt2')}"]
    plain, result = (
        bench.run(*settings, "dataset=custom_next_token", f"dataset.path={saved(table)}")
        for table in (rows, rows.iloc[[0, 0, 1, 0, 2, 2]])
    )
    assert figures(result) == figures(plain)
    assert (result.metrics["comprehensiveness"].n, len(result.examples)) == (3, 6)


def test_concepts_their_cards_and_their_errors_are_those_of_the_distinct_texts(hers, saved):
    train, test = TOPICS[:100], TOPICS[100:]
    plain, result = (
        hers.run(
            "method=pca", "method.concepts=4", f"dataset.path={saved(first)}", f"dataset.test_path={saved(second)}"
        )
        for first, second in ((train, test), (with_copies(TOPICS[:120]), with_copies(test)))
    )
    assert figures(result) == figures(plain)
    assert result.metrics["concept_sim"].n == 100
    assert result.details["concepts"] == plain.details["concepts"]
    assert shown(result) == shown(plain)
    assert len(result.examples) == 250
    ours, theirs = benchmark.load_concepts(result), benchmark.load_concepts(plain)
    assert (described := ours.describe()).equals(theirs.describe())
    assert ours.find(0).equals(theirs.find(0))
    assert ours.errors().equals(theirs.errors())
    assert all(len(set(map(copies.text_key, texts))) == 3 for texts in described["texts"])
    # A component is active on every text, and only some show it.
    assert described["rate"].tolist() == [card["activation_rate"] for card in result.details["concepts"]] == [1] * 4
    assert described["shown"][0] == len(ours.find(0)) / 100 < 1


def test_training_keeps_a_spelling_whose_label_ties():
    texts = {"help": 0, "HELP": 1, "go": 0, "GO": 1, "Go": 0, "stop": 0, " stop": 1}
    rows = copies.index_by_text(pd.DataFrame({"text": list(texts), "label": list(texts.values())}))
    kept = copies.with_other_spellings(copies.distinct(rows), rows)
    assert dict(zip(kept["text"], kept["label"], strict=True)) == {"help": 0, "HELP": 1, "go": 0, "stop": 0}
