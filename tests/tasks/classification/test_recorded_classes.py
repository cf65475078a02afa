"""A file that records the names of its label ids, under a classifier that has names of its own."""

import datasets
import pytest

from benchmark.errors import UserError
from benchmark.tasks.datasets.custom import CustomTexts


def labels(tmp_path, recorded, of_model):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=recorded))
    datasets.Dataset.from_dict({"text": ["dull", "fine"], "label": [0, 1]}, features).to_parquet(tmp_path / "a.parquet")
    corpus = CustomTexts("custom", None, test_path=str(tmp_path / "a.parquet"))
    corpus.model_classes = lambda: of_model
    return [corpus.class_names[label] for label in corpus.load("test")["label"]]


def test_recorded_names_meet_the_models_by_name_or_are_refused(tmp_path):
    assert labels(tmp_path, ["neg", "pos"], ["POSITIVE", "NEGATIVE"]) == ["NEGATIVE", "POSITIVE"]
    with pytest.raises(UserError, match=r"model\.class_names="):
        labels(tmp_path, ["bad", "good"], ["POSITIVE", "NEGATIVE"])
