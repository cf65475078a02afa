import numpy as np
import pandas as pd
import pytest
import torch

from benchmark.errors import UserError
from benchmark.runtime.device import Runtime
from benchmark.storage.cache import Cache
from benchmark.tasks.recommendation.bert4rec import Bert4Rec
from benchmark.tasks.recommendation.cloze import masked_batches, windows
from benchmark.tasks.recommendation.data import MASK, MovieLens
from benchmark.tasks.recommendation.settings import Cloze
from benchmark.tasks.recommendation.subject import rank_of
from benchmark.tasks.recommendation.task import RecommendationTask
from tests import movielens


def ratings(folder, **settings):
    return MovieLens("films", Runtime(Cache(folder / "cache"), folder, "cpu"), archive="ml-1m", **settings)


def task(folder, **settings):
    own, training = ratings(folder, **settings), {"steps": 150, "batch_size": 32, "lr": 1e-2, "warmup_steps": 20}
    return RecommendationTask(own, own.runtime, training, hidden=16, max_length=6, dropout=0.0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return movielens.write(tmp_path_factory.mktemp("data") / "films").parent


@pytest.fixture(scope="module")
def subject(folder):
    return task(folder).subject()


@pytest.mark.parametrize(("name", "suffix"), [("films", "parquet"), ("ml-1m", "dat"), ("elsewhere", "csv")])
def test_every_layout_gives_sequences_in_time_without_rare_films(tmp_path, name, suffix):
    path = movielens.write(tmp_path / name, suffix)
    histories = ratings(tmp_path, path=str(path) if name == "elsewhere" else None).load()
    assert (histories.users, histories.dropped) == (list(range(1, 41)), 2)
    first = [histories.titles[item] for item in histories.sequences[0][:5]]
    assert first == [f"Amélie <{film}>, The (2001)" for film in (20, 30, 40, 50, 60)]
    assert [len(own) + 2 for own in histories.training] == [len(own) for own in histories.sequences]


def test_repeated_ratings_and_a_copied_user_change_no_history(folder, tmp_path):
    table = movielens.tables()["ratings"]
    repeated = pd.concat([table, *[table[table["userId"] == 1]] * 5, table[table["userId"] == 2].assign(userId=99)])
    repeated.to_csv(movielens.write(tmp_path / "films") / "ratings.csv", index=False)
    plain, histories = ratings(folder).load(), ratings(tmp_path).load()
    assert (histories.users, histories.titles) == (plain.users, plain.titles)
    assert list(map(list, histories.sequences)) == list(map(list, plain.sequences))
    assert histories.dropped == plain.dropped + len(repeated) - len(table)


def test_missing_and_damaged_files_are_named(tmp_path):
    with pytest.raises(UserError, match=r"Download ml-1m\.zip"):
        ratings(tmp_path).recipe()
    file = movielens.write(tmp_path / "films") / "ratings.csv"
    with pytest.raises(UserError, match=r"Lower dataset\.min_ratings"):
        ratings(tmp_path, min_ratings=500).load()
    before = ratings(tmp_path).recipe()
    file.write_text(file.read_text() + "3,10\n")
    assert ratings(tmp_path).recipe() != before
    with pytest.raises(UserError, match="whole number as 'timestamp'"):
        ratings(tmp_path).load()


def test_windows_slide_back_from_the_end_by_half_their_length():
    expected = [[5, 6, 7, 8], [3, 4, 5, 6], [2, 3, 4, 5], [9, 8, 0, 0]]
    assert windows([np.arange(2, 9), np.array([9, 8])], 4).tolist() == expected


def test_masks_follow_the_rate_and_the_cap_and_spare_padding():
    items = windows([np.arange(2, 2 + length) for length in (2, 10, 30)], 30)

    def masks(last_only):
        (batch,) = masked_batches(items, Cloze(steps=1, max_masks=4, last_only=last_only), seed=0)
        return sorted((own[hidden].tolist() for own, hidden in zip(*batch, strict=True)), key=len)

    assert [len(own) for own in masks(0)] == [1, 2, 4]
    assert min(map(min, masks(0))) > MASK
    assert sorted(masks(1)) == [[3], [11], [31]]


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
