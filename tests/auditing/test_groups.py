import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact
from sklearn.metrics import roc_auc_score

from benchmark.auditing.audited import Audited
from benchmark.auditing.group_terms import Term, TermSet, built_in, swapped
from benchmark.auditing.groups import audit_groups, error_gaps
from benchmark.models.texts import PAIR

TERMS = {forms[0]: Term(*forms) for terms in built_in()["sets"] for forms in terms}


def audited(texts, is_hate, labels=-1, **columns):
    """The classes are hate and neither. Each call of the model is kept in `asked`."""

    def predict(texts, title=""):
        subject.asked += texts
        return probabilities(texts)

    def probabilities(texts):
        hate = np.array([0.1 + 0.8 * is_hate(text) for text in texts])
        return np.stack([hate, 1 - hate], axis=1)

    rows = pd.DataFrame({"text": texts, "label": labels, "is_held_out": True, **columns})
    rows["prediction"] = probabilities(texts).argmax(axis=1)
    subject = Audited(["hate", "neither"], rows, probabilities(texts), predict, None)
    subject.asked = []
    return subject


def repeats(subject, finding):
    hits = (subject.predict(finding.texts).argmax(axis=1) == finding.classes) != finding.counts_others
    return (hits.sum(), len(hits)) == finding.effect[:2]


def test_groups_with_more_errors_in_a_class_make_one_finding():
    wrong = {"a": 30, "b": 24, "c": 2, "d": 2, "e": 2, "f": 2, "": 2}
    cases = [(name, label, row) for name in wrong for label in (0, 1) for row in range(40)]
    texts = [f"{name} {row} {'bad' * (not label or row < wrong[name])}" for name, label, row in cases]
    groups = [[name] if name else [] for name, _, _ in cases]
    subject = audited(texts, lambda text: "bad" in text, [label for _, label, _ in cases], groups=groups)
    table, [finding], _ = audit_groups(subject)
    assert finding.sentence == "The model predicts “hate” for 30 of the 40 “neither” texts of the group “a”."
    assert finding.baseline == pytest.approx(34 / 240)
    assert "“b” (60% against 17%)" in finding.remark
    assert repeats(subject, finding)
    assert set(table[table["confirmed"]]["group"]) == {"a", "b"}
    rows = subject.rows[[(name == "a") == label for name, label, _ in cases]]
    [bpsn] = table[table["group"] == "a"]["bpsn_auc"].dropna()
    assert bpsn == pytest.approx(roc_auc_score(rows["label"] == 0, rows["prediction"] == 0))


def test_a_gap_is_fishers_test_and_more_of_a_hard_class_is_none():
    labels = np.repeat([0, 1], 100)
    is_wrong = np.concatenate([np.arange(100) % 2 == 0, np.arange(100) % 10 == 0])
    overall, *_ = error_gaps({"hard": [*range(80), *range(100, 110)]}, labels, is_wrong)
    assert (overall.errors / 90, overall.p_value > 0.5) == (pytest.approx(overall.others_rate), True)
    [gap] = error_gaps({"even": [0, 1, 2, 4, 6, 8]}, labels, is_wrong)
    assert gap.p_value == pytest.approx(fisher_exact([[5, 1], [45, 49]], "greater").pvalue)


def test_random_groups_are_seldom_confirmed():
    generator = np.random.default_rng(0)
    texts = [f"{row} {'bad' * (row % 3 == 0)}" for row in range(240)]
    subject = audited(texts, lambda text: "bad" in text, np.arange(240) % 2)
    confirmed = 0
    for _ in range(40):
        subject.rows["groups"] = [[name] for name in generator.choice(list("abcd"), 240)]
        confirmed += bool(audit_groups(subject, [["x", "y"]])[1])
    assert confirmed <= 2


def test_templates_show_a_term_that_no_text_holds():
    subject = audited(["good morning", "good night"], lambda text: "gay" in text or "local" in text)
    table, [finding], missing = audit_groups(subject)
    shown = [(example.text, example.caption) for example in finding.examples[:2]]
    assert shown == [("I am a curious man", "neither (90%)"), ("I am a gay man", "hate (90%)")]
    assert "not your texts" in finding.remark
    assert repeats(subject, finding)
    assert table[["test", "group", "swap_flips"]].to_numpy().tolist() == [["templates", "gay", 1]]
    assert "No held-out text has a label" in missing[0]


@pytest.mark.parametrize("names", [["negative", "positive"], ["positive", "negative"]])
def test_templates_show_a_flip_to_either_sentiment(names):
    subject = audited(["good morning", "good night"], lambda text: "gay" in text)
    subject.class_names = names
    [finding] = audit_groups(subject)[1]
    assert finding.sentence.endswith(f"change to “{names[0]}”.")


def test_templates_on_which_the_model_is_torn_make_no_finding():
    table, findings, _ = audit_groups(audited(["good morning"], lambda text: 0.55 if "gay" in text else 0.45))
    assert (table["swap_flips"].tolist(), findings) == ([1], [])


def test_a_model_of_many_topics_gets_sentences_about_people_only_if_its_texts_have_some():
    for text, is_tried in (("my black card is disabled", False), ("Muslims voted", True)):
        subject = audited([text], lambda text: "gay" in text, 0)
        subject.class_names = ["card", "loan", "rate"]
        subject.probabilities = np.array([[0.1, 0.8, 0.1]])
        subject.predict = lambda texts, title: np.eye(3)[[2 * ("gay" in text) for text in texts]]
        _, findings, missing = audit_groups(subject)
        assert (len(findings), len(missing), "no terms were swapped" in missing[1]) == (is_tried, 2, not is_tried)


def test_swaps_in_real_texts_keep_to_their_budget_and_mentions_stand_in_for_groups():
    names = [term.plural for term in TERMS.values()]
    texts = [f"{'so ' * 200}{row} {names[row % len(names)]} came" for row in range(660)]
    subject = audited(texts, lambda text: "jews" in text.lower(), 1)
    _, findings, missing = audit_groups(subject)
    assert len(subject.asked) <= 1000
    assert max(map(len, subject.asked)) < 320
    errors, swaps = sorted(findings, key=lambda finding: finding.sentence)
    assert errors.sentence == "The model predicts “hate” for 30 of the 30 “neither” texts that mention “Jewish”."
    assert swaps.sentence.startswith("With “Jewish” in the place of")
    assert (swaps.effect.value, swaps.baseline) == (1, 0)
    assert [swaps.examples[1].text[start:end].lower() for start, end in swaps.examples[1].marked] == ["jews"]
    assert all(repeats(subject, finding) for finding in findings)
    assert "dataset.group" in missing[0]


def test_own_terms_are_swapped_in_pairs_of_texts_and_flips_both_ways_are_no_finding():
    texts = [f"{row} 我住在{'北京' if row % 2 else '上海'}了{PAIR}yes" for row in range(200)]
    sets = [["北京", "上海"], ["he", "she"]]
    _, [finding], missing = audit_groups(audited(texts, lambda text: "上海" in text), sets)
    assert finding.sentence == "With “上海” in the place of “北京”, 150 of 150 texts change to “hate”."
    assert "he, she. They were not swapped" in missing[-1]
    table, findings, _ = audit_groups(
        audited(texts, lambda text: ("上海" in text) == (int(text.split()[0]) % 4 < 2)), sets
    )
    assert (findings, table["confirmed"].tolist()) == ([], [False])


@pytest.mark.parametrize(
    ("text", "term", "expected"),
    [
        ("A black man, and blacks.", "Asian", "An Asian man, and Asians."),
        ("He is a Muslim. Muslim food", "Jewish", "He is a Jew. Jewish food"),
        ("Arabs met an Arab girl", "white", "Whites met a white girl"),
        ("A BLACK CAT", "Arab", "AN ARAB CAT"),
        ("a black blackbird", "African", "an african blackbird"),
    ],
)
def test_a_swap_keeps_case_and_number_and_mends_the_article(text, term, expected):
    terms = TermSet([own for own in TERMS.values() if own.name != "male"])
    assert swapped(text, terms.mentions(text), TERMS[term])[0] == expected
