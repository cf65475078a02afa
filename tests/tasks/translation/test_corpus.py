import csv
import gzip
import json

import datasets
import numpy as np
import pandas as pd
import pytest

from benchmark.errors import UserError
from benchmark.runtime.device import Runtime
from benchmark.storage.cache import Cache
from benchmark.tasks.files import published
from benchmark.tasks.translation.corpus import ParallelCorpus, hold_out
from tests.teachers import toy_pairs, write_corpus

SOURCES = [*toy_pairs(38)[0], 'He said "no", twice\u2028over', "NA"]
TARGETS = [*toy_pairs(38)[1], 'Er sagte "nein"; größer\x85 nicht', "null"]


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(name="custom", **settings):
        runtime = Runtime(Cache(tmp_path / "cache"), tmp_path / "data")
        return ParallelCorpus(name, runtime, **{"source": "en", "target": "de"} | settings)

    return make


def pairs_of(corpus):
    return sorted(tuple(row) for split in corpus.splits.values() for row in split[["source", "reference"]].to_numpy())


def test_every_form_gives_the_same_pairs(corpus, tmp_path):
    table = pd.DataFrame({"en": SOURCES, "de": TARGETS})
    table.to_csv("a.csv", sep=";", index=False)
    table.set_axis(["Source", "Target"], axis=1).to_parquet("b.parquet")
    (tmp_path / "c.jsonl").write_text("\n".join(json.dumps({"translation": row}) for row in table.to_dict("records")))
    (tmp_path / "d.tsv").write_text("".join(f"{en}\t{de}\n" for en, de in zip(SOURCES, TARGETS, strict=True)))
    (tmp_path / "e.en").write_bytes("\r\n".join(SOURCES).encode("utf-8-sig"))
    (tmp_path / "e.de.gz").write_bytes(gzip.compress(("\n".join(TARGETS) + "\n\n\n").encode()))
    table.assign(empty="").to_csv("sheet.tsv", sep="\t", index=False, header=False)
    table.to_csv("quoted.tsv", sep="\t", index=False, header=False, quoting=csv.QUOTE_ALL)
    table.to_csv("bare.csv", index=False, header=False)
    table.to_csv("bare.txt", sep=";", index=False, header=False)
    table.to_excel("bare.xlsx", index=False, header=False, startcol=1)
    unnamed = {"source": None, "target": None}
    for settings in (
        {"path": "a.csv"},
        {"path": "b.parquet", **unnamed},
        {"path": "c.jsonl"},
        *({"path": name, "columns": ["en", "de"], **unnamed} for name in ("d.tsv", "sheet.tsv", "quoted.tsv")),
        *({"path": name, "columns": ["en", "de"]} for name in ("bare.csv", "bare.txt", "bare.xlsx", "a.csv")),
        {"path": "e"},
        {"path": "e.en"},
        {"path": "e.en", "target_path": "e.de.gz", **unnamed},
    ):
        assert pairs_of(corpus(**settings)) == sorted(zip(SOURCES, TARGETS, strict=True)), settings


def test_a_blank_line_drops_its_pair_and_shifts_no_other(corpus, tmp_path):
    (tmp_path / "a.en").write_text("\n".join(["", *SOURCES[1:]]))
    (tmp_path / "a.de").write_text("\n".join([*TARGETS[:5], " ", "#NAME?", *TARGETS[7:]]))
    own = corpus(path="a")
    assert pairs_of(own) == sorted((SOURCES[row], TARGETS[row]) for row in range(40) if row not in (0, 5, 6))
    assert own.splits["train"].attrs["dropped"] == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"path": "short"}, r"differ in length: short.en has 3 lines and short.de has 2"),
        ({"path": "half"}, "half.de is missing"),
        ({"path": "two.csv", "target": "deu"}, "No column 'deu'.*Did you mean 'de'"),
        ({"path": "two.csv", "source": None}, "usual name for the source.*one of: en, de"),
        ({"path": "two.csv"}, "Too few distinct pairs"),
        ({"path": "two.csv", "target": "en"}, "both en"),
        ({"path": "two.csv", "columns": ["en", "de", "fr"]}, "two.csv has 2 columns, and dataset.columns names 3"),
        ({"path": "two.csv", "columns": ["de", "en"]}, "a header in another order"),
        ({"path": "two.csv", "source": "fr"}, "no header, name its columns in their order"),
        ({"path": "two.csv", "test_path": "two.csv"}, "Every training pair .* is also a test"),
        ({"path": "tow.csv"}, "there is no file tow.csv. Did you mean 'two.csv'"),
        ({"path": "."}, "holds no training pairs"),
        ({}, "Name your corpus"),
        ({"published": "https://example.org/ara-eng.zip"}, "not on the hub. Unpack"),
    ],
)
def test_a_mistake_is_named(corpus, tmp_path, settings, message):
    files = {"short.en": "a\nb\nc\n", "short.de": "a\nb\n", "half.en": "a\n", "two.csv": "en,de\na,b\nc,d\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        pairs_of(corpus(**settings))


@pytest.mark.parametrize("seed", range(5))
def test_pairs_that_share_a_sentence_are_never_split(seed):
    numbers = np.random.default_rng(seed).integers(200, size=(200, 2))
    pairs = pd.DataFrame([(f"one {a}", f"eins {b}") for a, b in numbers], columns=["source", "reference"])
    kept, held = hold_out(pairs, 20, seed)
    assert len(kept) + len(held) == 200 and 20 <= len(held) < 40
    assert not any(set(kept[side]) & set(held[side]) for side in pairs)


def test_a_test_file_keeps_its_order_and_is_part_of_the_training_recipe(corpus, tmp_path):
    write_corpus(tmp_path / "toy", train=40, test=5)
    write_corpus(tmp_path, mine=9)
    usual, own = corpus(path="toy"), corpus(path="toy", test_path="mine")
    assert list(own.splits["test"]["source"]) == toy_pairs(9)[0]
    assert own.recipe("train") != usual.recipe("train") and own.recipe("test") != usual.recipe("test")


def test_copies_in_another_spelling_stay_on_one_side_and_are_scored_once(corpus):
    sources = [spell(f"one {n}") for n in range(40) for spell in (str, str.upper, lambda own: own.replace(" ", "  "))]
    pd.DataFrame({"en": sources, "de": [f"eins {n}" for n in range(120)]}).to_csv("a.csv")
    numbers = {
        name: [int(own.split()[1]) for own in rows["source"]] for name, rows in corpus(path="a.csv").splits.items()
    }
    assert [len(numbers[name]) for name in ("train", "validation", "test")] == [102, 2, 4]
    assert sum(len(set(own)) for own in numbers.values()) == 40


def test_sentences_that_are_scored_are_left_out_of_training(corpus, tmp_path):
    given = {
        "test": [("a", "A1"), ("b", "B1"), ("a", "A1"), ("A", "A2")],
        "validation": [("b", "B1"), ("c", "C1")],
        "train": [("A", "A3"), ("d", "B1"), ("c", "C2"), ("e", "E1"), ("e", "E1")],
    }
    for split, rows in given.items():
        pd.DataFrame(rows, columns=["en", "de"]).to_csv(f"{split}.csv")
    splits = corpus(path=str(tmp_path)).splits
    assert {name: (sorted(rows["source"].str.lower()), rows.attrs["repeated"]) for name, rows in splits.items()} == {
        "test": (["a", "b"], 2),
        "validation": (["c"], 1),
        "train": (["e", "e"], 3),
    }


def test_an_edit_to_either_side_changes_the_recipe(corpus, tmp_path):
    folder, seen = write_corpus(tmp_path / "toy", train=40), []
    for name in ("train.en", "train.de", "train.de"):
        seen.append(str(corpus(path="toy").recipe("test")))
        (folder / name).write_text("x" + (folder / name).read_text())
    assert len(set(seen)) == 3


def test_tatoeba_is_read_as_published(corpus, tmp_path):
    (folder := tmp_path / "data" / "tatoeba_ar_en").mkdir(parents=True)
    (folder / "_about.txt").write_text("About")
    (folder / "ara.txt").write_text("".join(f'"Go {n}.\tاذهب {n}.\tCC-BY 2.0\n' for n in range(30)))
    settings = {"published": "https://example.org/ara-eng.zip", "columns": ["en", "ar", "attribution"]}
    found = pairs_of(corpus("tatoeba_ar_en", source="ar", target="en", **settings))
    assert len(found) == 30 and found[0] == ("اذهب 0.", '"Go 0.')


def test_a_hub_corpus_is_sampled_before_it_is_read(corpus, tmp_path, monkeypatch):
    def split(rows):
        return datasets.Dataset.from_list([{"translation": {"en": SOURCES[n], "de": TARGETS[n]}} for n in rows])

    monkeypatch.setattr(published, "commit_of", lambda *_: "commit")
    monkeypatch.setattr(published, "_from_shards", lambda *_: {})  # as for a corpus that is not in Parquet
    monkeypatch.setattr(datasets, "load_dataset", lambda *_, **__: {"train": split(range(35)), "test": split([36, 37])})
    own = corpus("wmt", hub_id="some/corpus", pool_size=20)
    assert {name: len(rows) for name, rows in own.splits.items()} == {"train": 19, "test": 2, "validation": 1}
    assert set(pairs_of(own)) <= set(zip(SOURCES, TARGETS, strict=True))
    assert not set(own.splits["train"]["source"]) <= set(SOURCES[:20]) and own.origin == "hub: some/corpus"
