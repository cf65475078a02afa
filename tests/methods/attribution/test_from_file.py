"""Scores that were computed elsewhere."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import benchmark
from benchmark import UserError
from benchmark.methods.attribution.from_file import FromFile
from benchmark.methods.attribution.word_scores import share_among_tokens, word_spans
from benchmark.models.removal import Engine
from tests.api.test_own_model import classifier
from tests.reference import as_it_is

TEXT = "the storm hit"
GOOD = {"text": TEXT, "word_scores": [1, 2, 3]}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return Engine(as_it_is(tmp_path_factory.mktemp("ready"), *classifier("bert"))).inputs([TEXT], ["test-7"])


@pytest.fixture
def scores(inputs, tmp_path):
    def scores(*rows):
        (file := tmp_path / "scores.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return FromFile(path=str(file)).explain(inputs, torch.tensor([1])).scores[0].tolist()

    return scores


def test_a_words_score_is_shared_among_its_tokens():
    tokens = np.array([[0, 0], [0, 2], [2, 4], [4, 6], [0, 0]])  # "abcd e f", cut before f; e's token has the space
    content = np.array([False, True, True, True, False])
    assert share_among_tokens(np.array([3.0, 1, 9]), word_spans("abcd e f"), tokens, content).tolist() == [
        0,
        1.5,
        1.5,
        1,
        0,
    ]


def test_every_form_gives_the_same_scores(scores):
    for row in [
        GOOD | {"prediction": "world", "words": TEXT.split()},
        {"text": f" {TEXT}\n", "word_scores": [3, 1, 2], "word_spans": [[11, 14], [1, 4], [5, 10]]},
        {"text": TEXT, "tokens": TEXT.split(), "scores": [1, 2, 3]},
        {"Text": TEXT, "tokens": ["[CLS]", *TEXT.split(), "[SEP]"], "scores": [0, 1, 2, 3, 0]},
    ]:
        assert scores(row) == scores({"text": "another", "word_scores": None}, row, row) == [0, 1, 2, 3, 0]


def test_scores_match_their_text_whatever_its_line_ends(inputs, tmp_path):
    lines = inputs.engine.inputs(["the\n\n\n\nstorm\nhit"], ["test-7"])
    rows = [
        {"text": " the\r\n\r\n\r\n\r\nstorm\r\nhit\r\n", "word_scores": [1, 2, 3]},
        {"text": "#NAME?", "word_scores": [1]},
    ]
    (file := tmp_path / "scores.json").write_text(json.dumps(rows))
    assert FromFile(path=str(file)).explain(lines, torch.tensor([1])).scores[0].tolist() == [0, 1, 2, 3, 0]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": "the storm", "word_scores": [1, 2]}, "no scores for 1 of the 1 texts.*test-7: 'the storm hit'"),
        (GOOD | {"word_scores": [1, 2]}, "Line 2 of .*2 scores for 3 whitespace-separated words"),
        (GOOD | {"word_scores": [1, float("nan"), 3]}, "Line 2 of .*score 2 is nan"),
        (GOOD | {"word_scores": [1, 2, None]}, "Line 2 of .*score 3 is nan"),
        (GOOD | {"word_scores": "high"}, "Line 2 of .*not a list of numbers"),
        (GOOD | {"words": ["the", "st", "orm"]}, "Line 2 of .*word_spans"),
        (GOOD | {"word_spans": [[0, 3], [4, 9], [10, 99]]}, r"Line 2 of .*\[10, 99\] is no span"),
        (GOOD | {"word_spans": [0, 3, 4]}, "Line 2 of .*pairs"),
        (GOOD | {"prediction": "Sports"}, "Line 2 of .*explains 'Sports', and this model predicts 'World'"),
        (
            {"text": TEXT, "tokens": ["the", "st", "hit"], "scores": [1, 2, 3]},
            "Line 2 of .*token 2 is 'st', where .* 'storm'",
        ),
        ({"text": TEXT, "tokens": ["the", "storm"], "scores": [1, 2]}, "Line 2 of .*token 3 is None"),
        ({"text": TEXT, "scores": [1, 2, 3]}, "Line 2 of .*no list of tokens"),
        ({"word_scores": [1]}, "Line 2 of .*no text"),
        ({"text": "first", "word_scores": [2]}, "Line 2 of .*other scores to the text of Line 1"),
    ],
)
def test_a_fault_is_refused_with_its_row(scores, row, message):
    with pytest.raises(UserError, match=message):
        scores({"text": "first", "word_scores": [1]}, row)


@pytest.mark.warm
def test_the_id_follows_the_files_content_and_a_result_reads_back_whole(bench, tmp_path):
    def from_file(path):
        return bench.run("method=from_file", f"method.path={path}")

    source = bench.run("method=input_x_gradient", "method.extras=[]")
    by_token = from_file(source.path / "examples.parquet")
    assert by_token.metrics["sufficiency"].value == pytest.approx(source.metrics["sufficiency"].value)
    file = benchmark.export_scores(source, tmp_path / "scores, (1).parquet")
    first, rows = from_file(file), pd.read_parquet(file)
    assert np.concatenate(first.examples["word_scores"].dropna().tolist()) == pytest.approx(
        np.concatenate(rows["word_scores"].tolist()), abs=1e-6
    )
    moved = file.rename(tmp_path / "moved.parquet")
    rows.assign(word_scores=-rows["word_scores"]).to_parquet(file)
    assert from_file(moved).path == first.path != from_file(file).path
    assert benchmark.explain(first, rows["text"][:1])[0].word_scores == pytest.approx(rows["word_scores"][0], abs=1e-6)
