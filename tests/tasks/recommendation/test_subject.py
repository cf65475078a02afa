import numpy as np
import pytest
import torch

from benchmark.runtime.device import Runtime
from benchmark.storage.cache import Cache
from benchmark.tasks.base import MethodNeeds
from benchmark.tasks.recommendation.bert4rec import Bert4Rec
from benchmark.tasks.recommendation.data import MASK, MovieLens
from benchmark.tasks.recommendation.subject import rank_of
from benchmark.tasks.recommendation.task import RecommendationTask
from tests import movielens


def task(folder, **settings):
    runtime = Runtime(Cache(folder / "cache"), folder, "cpu")
    ratings = MovieLens("films", runtime, archive="ml-1m", **settings)
    training = {"steps": 150, "batch_size": 32, "lr": 1e-2, "warmup_steps": 20}
    return RecommendationTask(ratings, runtime, training, MethodNeeds(), hidden=16, max_length=6, dropout=0.0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return movielens.write(tmp_path_factory.mktemp("data") / "films").parent


@pytest.fixture(scope="module")
def subject(folder):
    return task(folder).subject()


def test_a_rank_passes_over_excluded_items_and_loses_ties():
    assert rank_of(3, torch.tensor([9.0, 8, 5, 5, 1]), excluded=torch.tensor([0])) == 3


def test_the_recommender_learns_what_popularity_cannot(subject):
    assert (subject.examples["rank"] <= 10).mean() > 0.9
    assert (subject.examples["popularity_rank"] <= 10).mean() < 0.6


def test_validation_holds_out_the_film_before_and_shares_the_model(folder, subject):
    validation = task(folder, evaluate_on="validation").subject()
    assert validation.provenance["subject"] == subject.provenance["subject"]
    assert validation.protocol != subject.protocol
    assert validation.examples["label"].tolist() == [text.split(" | ")[-1] for text in subject.examples["text"]]


def test_a_removed_film_is_never_its_own_replacement(subject):
    for case in subject.cases():
        assert (case.ids[case.target], case.intact.prediction) == (MASK, case.prediction)
        assert case.place_of(case.prediction) == 1
        outcomes = case.outcomes([case.removable[-size:] for size in (1, 2, 5)], "delete")
        assert not {own.prediction for own in outcomes} & {0, *case.ids}


def test_attention_is_read_with_the_recommendation_in_its_slot(subject, tmp_path):
    case, stored = subject.cases()[0], Bert4Rec.load(subject.store(tmp_path))
    filled = stored.model(torch.tensor([[*case.ids[:-1], case.prediction]]), output_attentions=True)
    np.testing.assert_allclose(case.attention(None, "all"), filled.attentions[-1][0], atol=1e-6)
    assert case.values(None, "all").shape == (2, 6, 8)


def test_equal_weights_are_saved_as_equal_bytes(subject, tmp_path):
    for copy in range(8):
        subject.recommender.save(tmp_path / str(copy))
    assert len({file.read_bytes() for file in tmp_path.glob("*/weights.safetensors")}) == 1
