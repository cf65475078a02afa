"""What a result is called."""

from dataclasses import replace
from pathlib import Path

import pytest

from benchmark.results.record import Result


@pytest.mark.parametrize(
    ("model", "dataset", "named"),
    [
        ({"path": "owner/tiny-bert"}, {"path": "/data", "test_path": "/data/reviews.csv"}, "tiny-bert and reviews.csv"),
        (
            {"path": "/o/_inputs/0123456789"},
            {"path": "/o/_inputs/abcdef0123/rows.jsonl"},
            "model 012345 and dataset abcdef",
        ),
        ({"path": ""}, {}, "custom and custom"),
    ],
)
def test_a_title_names_the_users_files_and_the_key_does_not(model, dataset, named):
    bare = Result(Path(), "ok", None, "lime", "", "custom", "custom", 0, "token_scores", "small")
    result = replace(bare, config={"model": model, "dataset": dataset})
    assert result.title == f"lime on {named}, seed 0"
    assert result.key == bare.key
