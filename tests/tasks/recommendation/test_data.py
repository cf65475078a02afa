import pandas as pd
import pytest

from benchmark.errors import UserError
from benchmark.runtime.device import Runtime
from benchmark.storage.cache import Cache
from benchmark.tasks.recommendation.data import MovieLens
from tests import movielens


def ratings(folder, **settings):
    return MovieLens("films", Runtime(Cache(folder / "cache"), folder, "cpu"), archive="ml-1m", **settings)


@pytest.mark.parametrize(("name", "suffix"), [("films", "parquet"), ("ml-1m", "dat"), ("elsewhere", "csv")])
def test_every_layout_gives_sequences_in_time_without_rare_films(tmp_path, name, suffix):
    path = movielens.write(tmp_path / name, suffix)
    histories = ratings(tmp_path, path=str(path) if name == "elsewhere" else None).load()
    assert (histories.users, histories.dropped) == (list(range(1, 41)), 2)
    first = [histories.titles[item] for item in histories.sequences[0][:5]]
    assert first == [f"Amélie <{film}>, The (2001)" for film in (20, 30, 40, 50, 60)]
    assert [len(own) + 2 for own in histories.training] == [len(own) for own in histories.sequences]


def test_repeated_ratings_and_a_copied_user_change_no_history(tmp_path):
    folder = movielens.write(tmp_path / "plain" / "films").parent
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
