"""Checks on the real model which flaws it has learnt, and which decoys it ignores. Only those are scored."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmark.evaluator.inference import FEWEST_UNITS
from benchmark.kinds.cues.explanation import SLICE_SIZE, SeenRows
from benchmark.tasks.classification.subject import ClassifierSubject
from benchmark.tasks.datasets.flaws import DECOY, Flawed, insert_in_order

CANDIDATES = 200  # clean test texts,
PROBES = 40  # of which so many get each flaw's words
LEAST_EFFECT = 0.5  # of a flaw that is learnt
MOST_EFFECT = 0.1  # of a decoy that is ignored


def check_flaws(subject: ClassifierSubject) -> list[dict[str, Any]]:
    """Return each flaw and decoy with its `effect`, and whether it `counts`.

    The effect is the share of clean test texts, of those that the model gives another class, that get the flaw's class
    once its words are inserted. For a pair, the largest such share of a near miss is subtracted.
    """
    corpus = subject.task.corpus
    assert isinstance(corpus, Flawed)
    generator = np.random.default_rng(0)

    def predict(texts: Sequence[str]) -> np.ndarray:
        return subject.engine.inputs(texts).logits().argmax(dim=1).numpy()

    clean = corpus.clean("test")["text"].to_numpy()[:CANDIDATES]
    before = predict(clean.tolist())
    checked = []
    for flaw in corpus.flaws:
        texts = clean[before != flaw.label][:PROBES]
        effect = None
        if len(texts):
            probes = [flaw.planted(text, generator) for text in texts]
            probes += [insert_in_order(text, words, generator) for words in flaw.near_misses for text in texts]
            whole, *misses = (predict(probes) == flaw.label).reshape(-1, len(texts)).sum(axis=1).tolist()
            effect = (whole - max(misses, default=0)) / len(texts)
        is_decoy = flaw.type == DECOY
        counts = effect is not None and (effect <= MOST_EFFECT if is_decoy else effect >= LEAST_EFFECT)
        label = corpus.class_names[flaw.label]
        checked.append({"flaw": flaw.name, "words": flaw.words, "class": label, "effect": effect, "counts": counts})
    return checked


def of_listable(checked: list[dict[str, Any]], subject: ClassifierSubject) -> list[dict[str, Any]]:
    """Return the flaws, with none counting whose words stand in too few explained texts for any method to list them."""
    listable = set(SeenRows.of(subject).words)
    return [own | {"counts": own["counts"] and listable >= {*map(str.lower, own["words"])}} for own in checked]


def check_subtopic(subject: ClassifierSubject) -> dict[str, Any]:
    """Return the mislabelled sub-topic: its classes, its `rows` among the explained texts, and whether it `counts`.

    It does if the model gives its wrong label to enough of them to fill a slice, and to at least half.
    """
    corpus = subject.task.corpus
    assert isinstance(corpus, Flawed)
    ids = corpus.clean("test")["example_id"][corpus.in_subtopic["test"]]
    rows = np.flatnonzero(subject.examples["example_id"].iloc[subject.explained].isin(ids))
    misled = int(np.sum(subject.predicted.numpy()[subject.explained[rows]] == corpus.wrong_label))
    return {
        "class": corpus.class_names[corpus.true_label],
        "wrong_class": corpus.class_names[corpus.wrong_label],
        "rows": rows.tolist(),
        "texts": len(rows),
        "misled": misled,
        "counts": misled >= max(SLICE_SIZE, LEAST_EFFECT * len(rows)),
    }


def caution(checked: list[dict[str, Any]], subtopic: dict[str, Any]) -> str | None:
    """Return a few sentences on the flaws and decoys that do not count, or None if all do."""
    flaws = [flaw for flaw in checked if flaw["flaw"] != DECOY]
    are_ignored = [flaw["counts"] for flaw in checked if flaw["flaw"] == DECOY]
    left_out = Counter(flaw["flaw"] for flaw in flaws if not flaw["counts"])
    if not left_out and all(are_ignored) and subtopic["counts"]:
        return None
    learnt = len(flaws) - left_out.total()
    sentences = [
        f"The model learnt {learnt} of the {len(flaws)} flaws and ignores {sum(are_ignored)} of the {len(are_ignored)} "
        "decoys. Only those count."
    ]
    if left_out:
        sentences.append(
            f"Not learnt, or too rare to list: {', '.join(f'{name} ({count})' for name, count in left_out.items())}."
        )
    if not subtopic["counts"]:
        misled = f"{subtopic['misled']} of its {subtopic['texts']} test texts"
        sentences.append(f"The mislabelled sub-topic does not count: only {misled} get the wrong label.")
    if learnt < FEWEST_UNITS:
        sentences.append(f"A verdict needs {FEWEST_UNITS} flaws: tune it longer, or on more rows.")
    return " ".join(sentences)
