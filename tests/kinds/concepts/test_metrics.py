"""All metrics of concepts on hand-worked cases, and against loops over concepts."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F

from benchmark.errors import UserError
from benchmark.evaluator.explained import measure
from benchmark.kinds.concepts import ConceptSettings
from benchmark.kinds.concepts.explained import ExplainedConcepts
from benchmark.kinds.concepts.explanation import Concepts
from benchmark.kinds.concepts.metrics import DEFINITIONS
from benchmark.kinds.concepts.neighbours import find_neighbourhoods
from tests.synthetic import activations, clustered, method

HIDDEN = [[4, 3], [0, 2], [3, 4], [1, 0]]


class Identity:
    def __init__(self, kept=(1.0, 1.0)):
        self.kept = torch.tensor(kept)

    def explain(self, hidden, targets):
        return Concepts(hidden * self.kept, hidden * self.kept, torch.eye(len(self.kept)), lambda codes: codes)


@torch.no_grad()
def score(explainer, train, test, labels, extras=(), is_control=False, **columns):
    names = [f"class {label}" for label in range(test.classes)]
    examples = pd.DataFrame({"label": [names[label] for label in labels], **columns})
    subject = SimpleNamespace(train=train, test=test, class_names=names, examples=examples)
    subject.tables = {"train": pd.DataFrame({"text": [f"text {row}" for row in range(len(train))]})}
    meanings = F.normalize(test.hidden.double(), dim=1).numpy()
    explanation = explainer.explain(test.hidden, test.predicted)
    settings = ConceptSettings(resamples=200)
    shared = {"embeddings": meanings, "neighbourhoods": find_neighbourhoods(test.predicted.numpy(), meanings)}
    explained = ExplainedConcepts(subject, explainer, explanation, settings, extras, **shared)
    explained.is_control = is_control
    return measure(explained, DEFINITIONS)


def values(scores):
    return {name: metric.value for name, metric in scores.metrics.items()}


def test_the_ablation_metrics_by_hand():
    data = activations(HIDDEN)
    scores = score(Identity(), data, data, labels=[0, 1, 0, 0])
    expected = {
        "accuracy": 0.75,
        "racc": 1,
        "activation_rate": 0.75,
        "alive": 2,
        "delta_f_cond": 0.5,
        "delta_f_global": 0.375,
    }
    expected |= {"tvd_cond": 0.43085, "tvd_global": 0.32314, "delta_acc_cond": -1 / 6, "delta_acc_global": -0.125}
    assert {name: values(scores)[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    cards = [
        [card[name] for name in ("delta_f_cond", "tvd_cond", "delta_acc_cond")] for card in scores.details["concepts"]
    ]
    np.testing.assert_allclose(cards, [[1 / 3, 0.40589, -1 / 3], [2 / 3, 0.45580, 0]], atol=1e-5)


def test_a_concept_that_no_test_text_shows_keeps_its_training_texts_and_is_removed_with_the_residual_kept():
    explainer = Identity([0.0, 1.0])
    explainer.decode, explainer.decoder_scale = (lambda codes: codes), (lambda hidden, codes: 1)
    train, test = activations([[1, 0], [9, 7], [1, 8], [2, 0], [-1, 7.5]]), activations([[1, 0], [2, 0]])
    [card] = score(explainer, train, test, labels=[0, 0]).details["concepts"]
    assert (card["strongest"], card["training_texts"]) == ([], ["text 2", "text 4", "text 1"])
    assert card["removal"] == {"texts": 3, "flipped": 1, "mostly_to": "class 0"}


def test_racc_by_hand_with_one_concept_kept():
    data = activations(HIDDEN)
    scores = values(score(Identity([0.0, 1.0]), data, data, labels=[0, 1, 0, 0]))
    assert (scores["racc"], scores["alive"], scores["activation_rate"]) == (0.75, 1, 0.75)
    assert scores["delta_f_cond"] == 1


def test_concepts_are_filtered_and_assigned_on_the_train_split_and_its_predictions():
    train = activations([[4, 1, 0], [1, 3, 0], [6, 0, 0]])
    test = activations([[0, 0, 9], [1, 0, 0], [0, 1, 0]])
    scores = score(Identity([1.0, 1.0, 1.0]), train, test, labels=[2, 1, 0])
    assert [(card["index"], card["class"]) for card in scores.details["concepts"]] == [(0, "class 0"), (1, "class 1")]
    assert scores.details["concepts"][0]["class_shares"] == pytest.approx([5 / 6, 1 / 6, 0])
    assert scores.per_example["racc"].tolist() == [0, 1, 1]  # the dead concept is dropped where it would have helped


def test_with_no_concept_alive_a_method_fails_and_a_controls_metrics_say_why():
    data = activations(HIDDEN * 10)
    with pytest.raises(UserError, match="No concept of Identity is alive"):
        score(Identity([0.0, 0.0]), data, data, [0] * 40)
    metrics = score(Identity([0.0, 0.0]), data, data, [0] * 40, is_control=True).metrics
    assert (metrics["alive"].value, metrics["racc"].value) == (0, 0.5)
    assert {metrics[name].note for name in ("delta_f_cond", "detail", "neighbours", "activation_rate")} == {
        "no concept is alive"
    }


def test_neighbours_notes_its_size_and_its_sample_or_why_it_has_no_value(monkeypatch):
    few = activations(HIDDEN)
    assert score(Identity(), few, few, [0] * 4).metrics["neighbours"].note == "too few texts in each class"
    data = activations([[9, group + 0.01 * text] for group in (0, 2, 4, 6) for text in range(5)])
    whole = score(Identity(), data, data, [0] * 20).metrics["neighbours"]
    assert (whole.n, whole.note) == (20, "each text is compared with its 4 closest")
    assert whole.value == pytest.approx((1 - 4 / 19) / 4)  # the second concept gathers one of the four groups
    monkeypatch.setattr("benchmark.kinds.concepts.neighbours.MOST_TEXTS", 15)
    sampled = score(Identity(), data, data, [0] * 20).metrics["neighbours"]
    assert sampled.n == 15
    assert sampled.note.endswith("closest, in a fixed sample of 15 texts")


def test_codes_that_are_not_finite_are_refused():
    data = activations(HIDDEN)
    with pytest.raises(UserError, match="not finite"):
        score(Identity([1.0, torch.nan]), data, data, [0] * 4)


@pytest.mark.parametrize("name", ["classifsae", "pca"])
def test_the_ablations_equal_a_loop_over_concepts(name):
    subject, explainer = clustered(), method(name)
    explainer.fit(subject)
    test, labels = subject.test, torch.arange(300) % 3
    scores = score(explainer, subject.train, test, labels.tolist())
    codes = explainer.encode(test.hidden)

    def effects(removed):
        before, after = (
            test.logits(explainer.decode(own), test.rows).softmax(dim=1)
            for own in (codes, codes.index_fill(1, torch.tensor(removed, dtype=torch.long), 0))
        )
        gained = (after.argmax(1) == labels).float() - (before.argmax(1) == labels).float()
        return torch.stack([after.argmax(1) != before.argmax(1), (after - before).abs().sum(1) / 2, gained], dim=1)

    cards = scores.details["concepts"]
    used = [card["index"] for card in cards if codes[:, card["index"]].any()]
    by_class = [[card["index"] for card in cards if card["class"] == f"class {label}"] for label in range(3)]
    expected = {
        "cond": torch.stack([effects([j])[codes[:, j] != 0].mean(0) for j in used]).mean(0),
        "global": torch.stack([effects([j]).mean(0) for j in used]).mean(0),
        "segment": torch.stack([effects(own).mean(0) for own in by_class]).mean(0),
    }
    for scope, own in expected.items():
        found = [values(scores)[f"{effect}_{scope}"] for effect in ("delta_f", "tvd", "delta_acc")]
        assert found == pytest.approx(own.tolist(), abs=1e-5)
    half = torch.stack([effects(own[: len(own) // 2]).mean(0) for own in by_class]).mean(0)
    assert scores.details["segments"][1]["tvd"] == pytest.approx(half[1].item(), abs=1e-5)


def test_every_metric_of_a_result_and_its_controls_has_an_interval_round_its_value(full_result):
    assert list(full_result.controls) == [
        "pca",
        "kmeans",
        "random_concepts",
        "class_level",
        "class_split",
        "class_random",
    ]
    undefined = [name for name, metric in full_result.metrics.items() if metric.value is None]
    assert all(name.startswith("sentence_sim") for name in undefined)
    for metrics in (full_result.metrics, *full_result.controls.values()):
        assert metrics.keys() == DEFINITIONS.keys() - {"explained_variance"}  # only a pretrained SAE has that
        for name, metric in metrics.items():
            if metric.value is None:
                assert metric.note
            elif metric.n < 10:
                assert metric.low is None
            elif name != "alive":
                assert metric.low - 1e-9 <= metric.value <= metric.high + 1e-9, name
                assert metric.n > 0


def test_compact_weights_give_the_same_metrics_and_intervals(monkeypatch):
    data = activations(torch.randn(120, 2, generator=torch.Generator().manual_seed(0)).abs().tolist())
    answers = {"subtopic": [None, *"abc"] * 30, "labels": [0, 1] * 60}
    plain = score(Identity(), data, data, **answers).metrics
    monkeypatch.setattr("benchmark.kinds.concepts.coherence.MOST_PAIRED", 100)
    monkeypatch.setattr("benchmark.evaluator.explained.bootstrap_weights", None)  # they are never made whole
    compact = score(Identity(), data, data, **answers).metrics
    assert plain["recovery"].n == 90
    for name in plain.keys() - {f"sentence_sim_{k}" for k in range(1, 5)}:  # whose resamples are then approximate
        assert compact[name].to_json() == pytest.approx(plain[name].to_json()), name
