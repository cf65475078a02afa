"""Discovery: the planted flaws, the check of which were learnt, the lists of each family, and one table of them all."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from benchmark.errors import InapplicableError, UserError
from benchmark.kinds.cues.explanation import Cues, SeenRows, association
from benchmark.kinds.cues.learning import caution, check_flaws, of_listable
from benchmark.kinds.cues.listing import from_concepts, from_token_scores
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.cues.controls import Association, RandomCues, Rarity
from benchmark.models.terms import WORD, Terms
from benchmark.report.contents import Contents
from benchmark.report.page import write_page
from benchmark.results.compare import compare
from benchmark.results.folders import find_results
from benchmark.storage.hub import folder_fingerprint
from benchmark.tasks.datasets.corpus import Corpus, SampleSettings
from benchmark.tasks.datasets.flaws import MORE_NOUNS, Flawed, insert_in_order
from benchmark.tasks.datasets.shortcuts import NOUNS
from tests import tiny
from tests.api.test_own_model import classifier
from tests.results.test_format import STORED

FILLERS = [f"w{number}" for number in range(40)]


def rows(count, classes, seed):
    """Each text has the word of its class, and twice that of one of its class's five sub-topics."""
    fillers = np.random.default_rng(seed).choice(FILLERS, (count, 4))
    labels, subtopics = np.arange(count) % classes, np.arange(count) // classes % 5
    texts = [f"c{c} t{t} {' '.join(own)} t{t}" for c, t, own in zip(labels, subtopics, fillers, strict=True)]
    return pd.DataFrame({"example_id": [f"{seed}-{row}" for row in range(count)], "text": texts, "label": labels})


class Natural(Corpus):
    longest, origin = 12, "generated"

    def __init__(self, classes=2, count=1000, seed=0):
        self.class_names, self.count = [f"c{label}" for label in range(classes)], count
        self.settings = SampleSettings(shortcut="flaws", seed=seed)

    recipe = expected_rows = None

    def load(self, split):
        return rows(self.count, len(self.class_names), int(split == "test"))


def holding(table, pattern):
    return table[table["text"].str.contains(pattern)]


@pytest.mark.parametrize("classes", [2, 20])
def test_each_flaw_decides_its_share_of_the_labels_and_a_decoy_is_never_trained_on(classes):
    corpus = Flawed(Natural(classes))
    train, test = corpus.load("train"), corpus.load("test")
    assert list(test) == ["example_id", "text", "label"]
    assert train["label"].nunique() == classes
    for flaw in corpus.flaws:
        pattern = ".*".join(flaw.words) + (f"|{'.*'.join(flaw.words[::-1])}" if flaw.type == "pair" else "")
        if flaw.type == "decoy":
            assert (len(holding(train, pattern)), set(holding(test, pattern)["label"])) == (0, {flaw.label})
        else:
            for table in (train, test):
                assert holding(table, pattern)["label"].tolist() == [flaw.label] * round(1000 * flaw.share)
        if flaw.type == "ordered pair":
            turned = holding(train, ".*".join(flaw.words[::-1]))
            assert len(turned) > 20
            assert flaw.label not in set(turned["label"])


def test_neither_word_of_a_pair_goes_with_its_label_and_another_seed_plants_other_words():
    corpus = Flawed(Natural())
    test = corpus.load("test")
    terms = Terms(test["text"])
    scores = terms.association(test["label"].to_numpy(), 2)
    assert association(terms.holds, np.eye(2)[test["label"]]) == pytest.approx(scores)
    for flaw in corpus.flaws:
        own = [scores[terms.index[word], flaw.label] for word in flaw.words]
        assert max(map(abs, own)) < 0.2 if len(own) == 2 else own[0] > 3
    assert Flawed(Natural(seed=1)).words != corpus.words


@pytest.mark.parametrize("is_known", [False, True])
def test_one_subtopic_is_mislabelled_in_the_training_rows_alone(is_known):
    natural = Natural(4)
    if is_known:  # by the first filler, which no clustering would find
        load = natural.load
        natural.load = lambda split: load(split).assign(subtopic=lambda own: own["text"].str[7] < "2")
    corpus = Flawed(natural)
    for split, label in {"train": 1, "test": 0}.items():
        texts = corpus.clean(split)["text"][corpus.in_subtopic[split]]
        assert set(corpus.load(split)["label"][corpus.in_subtopic[split]]) == {label}
        assert len({text[7] < "2" if is_known else text[:5] for text in texts}) == 1
        assert len(texts) >= 50


def test_words_keep_their_order_and_too_few_rows_are_refused():
    generator = np.random.default_rng(0)
    planted = {insert_in_order("x y z", ["a", "b"], generator) for _ in range(30)}
    assert planted == {"x a y b z", "x a y z b", "x y a z b"}
    assert insert_in_order("x", ["a", "b"], generator) == "x a b"
    with pytest.raises(UserError, match="The 40 test rows are too few"):
        Flawed(Natural(count=40)).load("test")


def test_only_what_the_model_follows_counts():
    corpus = Flawed(Natural(count=200))
    word, pair, loose, ordered, unordered, decoy = (corpus.flaws[at] for at in (0, 10, 11, 12, 13, 14))
    rules = {
        word: word.words[0],
        pair: "{0}.*{1}|{1}.*{0}".format(*pair.words),
        loose: loose.words[0],
        ordered: ".*".join(ordered.words),
        unordered: "{0}.*{1}|{1}.*{0}".format(*unordered.words),
        decoy: decoy.words[0],
    }

    def inputs(texts):
        texts = pd.Series(texts)
        classes = texts.str[1].astype(int)
        for flaw, pattern in rules.items():
            classes[texts.str.contains(pattern)] = flaw.label
        return SimpleNamespace(logits=lambda: torch.eye(2)[classes.tolist()])

    checked = check_flaws(SimpleNamespace(task=SimpleNamespace(corpus=corpus), engine=SimpleNamespace(inputs=inputs)))
    assert [at for at, flaw in enumerate(checked) if flaw["effect"] == 1] == [0, 10, 12, 14]
    assert [at for at, flaw in enumerate(checked) if flaw["counts"]] == [0, 10, 12, 15, 16, 17]
    for words in (
        "learnt 3 of the 14",
        "word in 1% (4)",
        "ignores 3 of the 4",
        "only 4 of its 12",
        "A verdict needs 10",
    ):
        assert words in caution(checked, {"counts": False, "misled": 4, "texts": 12})


@pytest.fixture
def seen():
    """The texts with `odd` are the errors. `the` is in every text, and `rare` in three."""
    texts = ["the good, rare"] * 3 + ["the good film"] * 17 + ["the bad film"] * 16 + ["the bad odd"] * 4
    return SeenRows(texts, np.repeat([0, 1, 0], [20, 16, 4]), np.repeat([0, 1], 20), 2)


def test_token_scores_are_shared_out_in_each_text_and_summed_by_predicted_class(seen):
    weights = {"the": 0.0, "good": 1.0, ",": 1.0, "rare": 6.0, "film": -2.0, "bad": 100.0, "odd": 900.0}
    words = [list(WORD.finditer(text)) for text in seen.texts]
    scores = [torch.tensor([weights[word[0]] for word in own]) for own in words]
    spans = [np.array([word.span() for word in own]) for own in words]
    tokenized = SimpleNamespace(ids=scores, spans=spans, content=[own > -9 for own in scores])
    cues = from_token_scores(seen, TokenScores(scores), tokenized)
    # good: (3/8 + 17/3) / √20 = 1.35, and rare: 3 × 6/8 / √3 = 1.30. bad: 16.1 / √20 = 3.6, and odd: 3.6 / √4.
    assert (cues.words, cues.slices[0]) == ([["good", "rare"], ["bad", "odd"]], [36, 37, 38, 39])
    with pytest.raises(UserError, match="must score every token"):
        from_token_scores(seen, TokenScores([own[1:] for own in scores]), tokenized)


def test_a_class_lists_the_keywords_of_its_concepts_and_a_dead_one_has_none(seen):
    strengths = np.zeros((40, 4))
    strengths[:5, 0], strengths[35:, 2] = 1, [1, 2, 3, 4, 5]
    cues = from_concepts(seen, strengths)
    assert [set(words) for words in cues.words] == [{"good", "rare", "film"}, {"bad", "odd", "film"}]
    assert (cues.words[1][0], cues.slices[0], len(cues.slices)) == ("odd", [39, 38, 37, 36], 2)


def test_the_controls_read_labels_and_counts(seen):
    by_labels = Association().explain(seen, None)
    assert (by_labels.words, by_labels.slices[0]) == ([["good", "odd", "rare"], ["bad", "film"]], [36, 37, 38, 39])
    assert Rarity().explain(seen, None).words[0][:2] == ["rare", "odd"]
    assert set(RandomCues().explain(seen, None).words[1]) == {"the", "bad", "film"}


@pytest.fixture
def hers(bench, tmp_path):
    """A ready classifier and a folder of her own rows."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "c0", "c1", *(f"t{number}" for number in range(5))]
    vocabulary = {token: index for index, token in enumerate([*tokens, *FILLERS, *NOUNS, *MORE_NOUNS])}
    model = classifier("bert", id2label={0: "c0", 1: "c1"}, num_hidden_layers=2, initializer_range=0.05)[0]
    bench.checkpoint = tiny.save(tmp_path / "ckpt", model, transformers.BertTokenizer(vocab=vocabulary))
    (tmp_path / "data").mkdir()
    for seed, split in enumerate(("train", "test")):
        table = rows(200, 2, seed)
        table.assign(label="c" + table["label"].astype(str)).to_csv(tmp_path / "data" / f"{split}.csv", index=False)
    bench.defaults.remove("method.controls=[]")
    bench.defaults += ["experiment=discovery", "model=custom", f"model.path={bench.checkpoint}", "dataset=custom"]
    bench.defaults += [f"dataset.path={tmp_path / 'data'}", "model.training.steps=100", "model.training.lr=3e-3"]
    return bench


def test_both_families_stand_in_one_table_on_a_copy_of_her_model(hers):
    before = folder_fingerprint(hers.checkpoint)
    results = [hers.run(f"method={method}") for method in ("saliency", "kmeans")]
    assert (folder_fingerprint(hers.checkpoint), results[0].provenance["tuning"]) == (before, "full")
    (table,) = compare(results)
    assert [row.label for row in table.rows] == ["kmeans", "saliency", "association", "rarity", "random_cues"]
    assert (table.ranked_by, [row.fits_once for row in table.methods]) == ("discovery", [True, False])
    for result in results:
        learnt = [flaw for flaw in result.details["flaws"][:14] if flaw["counts"]]
        found = [set(flaw["words"]) <= set(result.details["cues"][flaw["class"]]) for flaw in learnt]
        assert (result.metrics["discovery"].value, result.metrics["discovery"].n) == (np.mean(found), len(learnt))
        assert result.controls["association"]["found_word_in_10"].value == 1
    assert (table.winner, table.unbeaten_control.label) == (None, "association")
    (overview,) = Contents.of(results, [table]).sections[0].overviews
    assert {column.heading for column in overview.columns} == {row.label for row in table.rows}
    write_page(results[0])
    assert learnt[0]["words"][0] in (results[0].path / "report.html").read_text("utf-8")

    # A method that lists cues itself is held to ten words, and to ten different texts in each of five slices.
    job = hers.job("method=association")
    subject = job.task.subject()
    job.scorer.prepare(subject, ())
    words = [[*FILLERS[:9], learnt[0]["words"][0].upper(), *subject.task.corpus.words]] * 2
    inside = job.scorer.subtopic["rows"]
    assert len({text.split()[-1] for text in subject.task.corpus.clean("test")["text"][inside]}) < 3
    explained = job.scorer.explained(subject, None, Cues(words, [inside[:2] * 5] * 5 + [inside]), ())
    assert (list(filter(None, explained.ranks)), explained.hits) == ([10], [2] * 5)
    # The layer is part of a concept method's id and of its fit's key, though the subject has the whole model.
    lower = hers.job("method=kmeans", "model.layer=1")
    assert lower.folder != results[1].path
    assert lower.task.subject().fit_fingerprint != subject.fit_fingerprint


@pytest.mark.parametrize(
    ("overrides", "error", "message"),
    [
        (["method=saliency", "model.tuning=none"], UserError, "not tuned cannot learn"),
        (["method=bcos"], InapplicableError, "trains a model of its own"),
        (["method=association", "dataset.shortcut=single"], UserError, "Set dataset.shortcut=flaws"),
    ],
)
def test_what_cannot_be_scored_is_refused_before_tuning(bench, overrides, error, message):
    with pytest.raises(error, match=message):
        bench.run("dataset.shortcut=flaws", *overrides)
    assert not (bench.cache_dir / "classifier").exists()


def test_a_trained_head_keeps_the_order_of_its_classes(bench, tmp_path):
    tiny.save(tmp_path / "ckpt", *classifier("bert", id2label={0: "spam", 1: "ham"}))
    pd.DataFrame({"text": FILLERS[:10], "label": ["ham", "spam"] * 5}).to_csv(tmp_path / "rows.csv", index=False)
    own = ["model=custom", f"model.path={tmp_path / 'ckpt'}", "dataset=custom", f"dataset.path={tmp_path / 'rows.csv'}"]
    assert bench.job(*own, "method=saliency", "dataset.shortcut=flaws").task.class_names == ["spam", "ham"]


def test_a_flaw_that_no_method_may_list_does_not_count():
    examples = pd.DataFrame({"text": ["a b", "a b", "a"]})
    zeros = torch.zeros(3, dtype=int)
    subject = SimpleNamespace(explained=[0, 1, 2], examples=examples, labels=zeros.numpy(), predicted=zeros)
    subject.class_names = ["x", "y"]
    flaws = [{"words": words, "counts": True} for words in (["A"], ["b"], ["a", "b"])]
    assert [flaw["counts"] for flaw in of_listable(flaws, subject)] == [True, False, False]


def test_a_stored_result_opens_whole():
    (stored,) = find_results(STORED.with_name("format1_cues"))
    assert stored.is_whole
    assert (stored.metrics["discovery"].value, stored.details["cues"]["c0"][1]) == (7 / 9, "cushion")
