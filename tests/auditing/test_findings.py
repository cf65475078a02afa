"""The parts of an audit, on models that are rules, so that the right findings are known."""

import zlib

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, fisher_exact

from benchmark.auditing import slices
from benchmark.auditing.audited import Audited
from benchmark.auditing.cells import Leads
from benchmark.auditing.cues import audit_cues, confirm
from benchmark.auditing.finding import Finding, Share, in_order, is_higher
from benchmark.auditing.proposals import Cue
from benchmark.models.terms import WORD
from tests.auditing.test_groups import repeats

GOOD, BAD = ([f"{name}{at}" for at in range(6)] for name in ("good", "bad"))
FILLERS = [f"word{at}" for at in range(40)]


def noise(text, size=None):
    return np.random.default_rng(zlib.crc32(text.encode())).normal(size=size)


def embed(texts):
    """A text's vector is the sum of its words'. Those of a class share a direction."""
    vectors = []
    for words in map(str.split, texts):
        sums = sum((noise(word, 256) for word in words), np.full(256, 1e-6))
        vectors.append(sums + 2 * noise("sentiment", 256) * sentiment(words))
    return np.array(vectors) / np.linalg.norm(vectors, axis=1, keepdims=True)


def sentiment(words):
    return sum(word.startswith("good") - word.startswith("bad") for word in words)


def reviews(count, seed=0):
    generator = np.random.default_rng(seed)
    labels = generator.integers(2, size=count)
    texts = [[*generator.choice(FILLERS, 5), generator.choice([BAD, GOOD][label])] for label in labels]
    return pd.DataFrame({"text": [" ".join(generator.permutation(words)) for words in texts], "label": labels})


def audited(rows, logit, training=0):
    def predict(texts, title=""):
        good = 1 / (1 + np.exp(-np.array([logit(text) for text in texts], dtype=float)))
        return np.stack([1 - good, good], axis=1)

    def places(texts):
        return [np.array([word.end() for word in WORD.finditer(text)]) for text in texts]

    probabilities = predict(rows["text"])
    rows = rows.assign(prediction=probabilities.argmax(axis=1), is_held_out=rows.index >= training)
    return Audited(["bad", "good"], rows.assign(example_id=rows.index), probabilities, predict, places)


def with_word(rows, words, label, count):
    rows = rows.copy()
    rows.loc[rows.index[rows["label"] == label][:count], "text"] += f" {words}"
    return rows


def test_a_share_has_the_exact_interval_and_test():
    exact = binomtest(7, 30).proportion_ci(1 - 0.05 / 4)
    assert Share.of(7, 30, 4)[2:] == pytest.approx((exact.low, exact.high))
    for hits in range(3, 15):
        p_value = fisher_exact([[hits, 30 - hits], [2, 38]], "greater").pvalue
        assert is_higher(Share.of(hits, 30), Share.of(2, 40), 5) == (p_value < 0.01)


def test_no_topic_fills_the_top_of_the_page():
    def finding(topic, importance):
        return Finding(topic, "", Share.of(1, 2), 0, "", importance, [], [], [])

    findings = [finding("slices", 0.1), *(finding("cues", at / 10) for at in range(5, 10))]
    assert [own.importance for own in in_order(findings)] == [0.9, 0.8, 0.7, 0.1, 0.6, 0.5]


@pytest.mark.parametrize("planted", ["violin", "sent by phone"])
def test_a_cue_of_training_rows_alone_comes_before_equally_strong_ones_with_a_meaning(planted):
    rows = with_word(with_word(reviews(700), planted, 1, 12), "decoy", 0, 60)
    subject = audited(rows, lambda text: 3 * sentiment(text.split()) + 1 + 9 * (planted in text), training=400)
    cues, class_words, findings = audit_cues(subject, Leads(), embed)

    assert cues.loc[0, ["words", "class", "added", "added_unrelated"]].tolist() == [planted, "good", 1, 0]
    assert cues.loc[0, ["deleted", "training_texts", "held_out_texts"]].tolist() == [0, 12, 0]
    assert {*GOOD} <= set(cues["words"][1:]) <= {*GOOD, *BAD}
    assert cues.loc[1, ["added", "surprise"]].tolist() == [1, 0.25]
    assert "decoy" in class_words["words"][0]
    assert "12 training texts, but in none" in findings[0].remark
    assert all(repeats(subject, finding) for finding in findings)
    example = findings[0].examples[0]
    assert example.text[slice(*example.marked[0])] == planted
    assert example.caption == "bad (88%) → good (100%)"


@pytest.mark.parametrize(("position", "template"), [("start", "violin {}"), ("end", "{} violin")])
def test_a_cue_that_counts_only_at_one_end_is_tried_there(position, template):
    rows = reviews(400)
    rows.loc[:9, "text"] = rows["text"].map(template.format)
    at = {"start": 0, "end": -1}[position]
    subject = audited(rows, lambda text: 3 * sentiment(text.split()) + 9 * (text.split()[at] == "violin"), training=200)
    finding = audit_cues(subject, Leads(), embed)[2][0]
    assert finding.sentence.startswith(f"Adding “violin” at the {position} makes the model say good")
    assert finding.effect.value == 1


def test_meaning_does_not_excuse_a_cue_that_only_training_rows_hold():
    rows = with_word(reviews(600), "goodness", 1, 30)
    cues = audit_cues(audited(rows, lambda text: 3 * sentiment(text.split()) + 1, training=300), Leads(), embed)[0]
    assert cues.loc[:1, "surprise"].tolist() == [1, 0.25]
    assert cues["words"][0] == "goodness"


def test_a_rare_cue_of_a_very_large_class_is_found():
    subject = audited(
        with_word(reviews(1200), "violin", 1, 10), lambda text: 9 * ("violin" in text) + 3 - 6 * ("bad0" in text), 600
    )
    assert (subject.rows["prediction"] == 1).mean() > 0.9
    assert set(audit_cues(subject, Leads(), embed)[0]["words"]) == {"violin", "bad0"}


def test_a_cue_that_only_counts_in_its_own_texts_is_confirmed_by_deleting_it():
    rows = with_word(reviews(400), "card", 1, 400)
    subject = audited(rows, lambda text: 5 if "card" in text and "good" in text else -5)
    [tried] = confirm(subject, [Cue("card", 1), Cue("word3", 1)])
    assert (tried.cue.term, tried.effect, tried.deleted.share().value) == ("card", 0, 1)


def test_a_cue_is_confirmed_on_other_texts_than_those_that_proposed_it():
    subject = audited(reviews(300), lambda text: 3 * sentiment(text.split()) + 1, training=100)
    [tried] = confirm(subject, [Cue("good0", 1)])
    assert set(tried.added.rows) <= set(subject.confirming) < set(subject.held_out.index)
    assert not subject.is_proposing[subject.confirming].any()


def test_ignored_cues_are_rarely_confirmed_in_a_model_that_any_edit_may_flip():
    decoys = [f"decoy{at}" for at in range(4)]
    rows = reviews(240)
    for at, decoy in enumerate(decoys):
        rows = with_word(rows, decoy, at % 2, 40)
    cues = [Cue(decoy, at % 2) for at, decoy in enumerate(decoys)]
    confirming = 0
    for seed in range(40):
        subject = audited(rows, lambda text, seed=seed: zlib.crc32(f"{seed} {text}".encode()) % 7 - 3.5)
        confirming += bool(confirm(subject, cues))
    assert confirming <= 2


@pytest.mark.parametrize("has_concepts", [True, False])
def test_a_slice_is_where_the_errors_are(has_concepts):
    rows = reviews(600)
    rows.loc[::5, "text"] += " irony"
    subject = audited(rows, lambda text: 3 * sentiment(text.split()) * (-1 if "irony" in text else 1))
    concepts = np.stack([rows["text"].str.contains(word) for word in ("word1", "irony", "good")], axis=1)
    table, [finding] = slices.audit_slices(subject, [concepts] if has_concepts else [])
    assert table.loc[0, ["error_rate", "error_rate_elsewhere", "confirmed"]].tolist() == [1, 0, True]
    assert "irony" in table["words"][0]
    assert finding.effect.texts == 60
    assert repeats(subject, finding)
    assert slices.confusion(subject).tolist() == pd.crosstab(rows["label"], subject.rows["prediction"]).values.tolist()


def test_a_confusion_is_traced_to_the_word_that_causes_it():
    rows = with_word(with_word(reviews(400), "sunny", 1, 100), "sunny", 0, 20)
    subject = audited(rows, lambda text: 3 * sentiment(text.split()) + 9 * ("sunny" in text))
    table, [finding] = slices.audit_confusions(subject)
    assert table.loc[0, ["label", "prediction", "texts", "confirmed"]].tolist() == ["bad", "good", 20, True]
    assert table["words"][0].startswith("sunny")
    assert finding.effect[:2] == (20, 20)
    assert repeats(subject, finding)


def test_suspect_labels_are_sure_disagreements_on_held_out_rows():
    rows = pd.DataFrame({"text": ["9", "3", "1", "5", "-9", "9"], "label": [0, 0, 0, 0, 0, -1]})
    suspects = slices.suspect_labels(audited(rows, float, training=1))
    assert suspects[["text", "label", "prediction"]].values.tolist() == [["5", "bad", "good"], ["3", "bad", "good"]]
