"""Checks that a classifier has learnt a planted shortcut. Only then are the planted words the right explanation."""

import copy
from functools import partial

import numpy as np
import pandas as pd

from benchmark.cost import Cost
from benchmark.storage.files import digest
from benchmark.tasks.classification.subject import ClassifierSubject
from benchmark.tasks.datasets.shortcuts import Planted, Unplanted

LEAST_ACCURACY = 0.95
MARGIN = 0.10  # of accuracy


def unplanted_accuracy(subject: ClassifierSubject) -> tuple[float, Cost]:
    """Return the accuracy on the planted test rows of a classifier that was tuned without the shortcut."""
    task = copy.copy(subject.task)
    assert isinstance(task.corpus, Planted)
    task.corpus = Unplanted(task.corpus)
    subject.release()
    tuned = task.tuned(task.corpus.load("train"))
    other = subject.with_classifier(
        partial(task.load, tuned.path, ()), digest(["unplanted", digest(task.tuned_key(tuned))])
    )
    other.release()
    cost = Cost.total({"tuning": tuned.cost, "predictions": other.cost})
    return float(np.mean(other.predicted.numpy() == other.labels)), cost


def checks(subject: ClassifierSubject, unplanted: float) -> list[dict[str, str | float | bool]]:
    """Return each check with its measured value and its outcome. `unplanted` is the result of `unplanted_accuracy`."""
    corpus = subject.task.corpus
    chance = 1 / len(subject.class_names)
    assert isinstance(corpus, Planted)

    def accuracy(table: pd.DataFrame) -> float:
        logits = subject.engine.inputs(table["text"].tolist(), table["example_id"].tolist()).logits()
        return float(np.mean(logits.argmax(dim=1).numpy() == table["label"].to_numpy()))

    planted = float(np.mean(subject.predicted.numpy() == subject.labels))
    found = [
        (f"accuracy on planted texts is at least {LEAST_ACCURACY}", planted, planted >= LEAST_ACCURACY),
        (f"a model tuned without them gets at most {chance + MARGIN:.2f}", unplanted, unplanted <= chance + MARGIN),
    ]
    if corpus.is_pair:
        change = accuracy(corpus.variant("test", decoys=1)) - accuracy(corpus.variant("test"))
        found.append((f"one word alone changes accuracy by at most {MARGIN}", change, abs(change) <= MARGIN))
    return [{"check": check, "value": value, "passed": passed} for check, value, passed in found]
