"""MovieLens ratings as each user's sequence of movies."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.errors import (
    UnavailableError,
    UserError,
    require,
    require_choice,
    require_non_negative,
    require_positive,
)
from benchmark.runtime.device import Runtime
from benchmark.tasks.files.reader import read_table
from benchmark.tasks.files.table import from_rows

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

VERSION = 2  # raise it when the sequences change
PAD, MASK = 0, 1  # item ids. The movies' follow
SPECIAL = ("[PAD]", "[MASK]")
FORMATS = ("parquet", "csv", "dat")
# In the order of the .dat files, which have no header.
COLUMNS = {"ratings": ("userId", "movieId", "rating", "timestamp"), "movies": ("movieId", "title", "genres")}
UNUSED = ("rating", "genres")
HELD_OUT = 2  # each user's last movie is for the test, the one before for validation


@dataclass
class MovieLensSettings:
    """The `dataset.*` settings of MovieLens."""

    archive: str = "???"
    """The name under which GroupLens publishes it."""
    path: str | None = None
    """The unpacked archive. None looks in `data_dir`."""
    min_ratings: int = 5
    """Movies with fewer ratings are dropped."""
    explain_size: int | None = None
    """How many users are explained. Recall is always over all of them."""
    seed: int = 0
    """Orders the users."""
    evaluate_on: str = "test"
    """`validation` predicts each user's last movie but one: use it to choose settings."""
    films: int = 0
    """About how many movies have `min_ratings`, for memory estimates only."""


@dataclass(frozen=True)
class Histories:
    """Each user's item ids, from the earliest rated to the latest."""

    users: list[int]
    sequences: list[np.ndarray]
    titles: list[str]
    """By item id, the special ones included."""
    dropped: int
    """How many ratings were left out: copies, those of rare movies, and those of users left with too few."""

    @property
    def training(self) -> list[np.ndarray]:
        """The sequences without the movies that are held out."""
        return [sequence[:-HELD_OUT] for sequence in self.sequences]


class MovieLens:
    """A MovieLens dataset, read from the files of its archive."""

    def __init__(self, name: str, runtime: Runtime, **settings: Any) -> None:
        self.name = name
        self.runtime = runtime
        self.settings = MovieLensSettings(**settings)
        require_positive("dataset", min_ratings=self.settings.min_ratings, explain_size=self.settings.explain_size)
        require_non_negative("dataset", seed=self.settings.seed)
        require_choice("dataset.evaluate_on", self.settings.evaluate_on, ("test", "validation"))
        self.origin = "dataset.path" if self.settings.path else "data_dir"

    def recipe(self) -> dict[str, Any]:
        """Return what decides the training sequences, without reading them."""
        source = [self.runtime.cache.digest_of(file) for file in self._files.values()]
        return {"version": VERSION, "source": source, "min_ratings": self.settings.min_ratings}

    def load(self) -> Histories:
        """Read each user's movies in order of time, without copies, rare movies and users with too few ratings."""
        import numpy as np

        all_ratings, movies = (_read(file) for file in self._files.values())
        ratings = _without_copies(all_ratings.sort_values(["userId", "timestamp"], kind="stable"))
        ratings = ratings[ratings.groupby("movieId")["movieId"].transform("size") >= self.settings.min_ratings]
        ratings = ratings[ratings.groupby("userId")["userId"].transform("size") > HELD_OUT + 1]
        require(
            len(ratings),
            f"No user of {self.name} rated {HELD_OUT + 2} movies that have {self.settings.min_ratings} ratings each. "
            "Lower dataset.min_ratings.",
        )
        movie_ids, items = np.unique(ratings["movieId"], return_inverse=True)
        users, starts = np.unique(ratings["userId"], return_index=True)
        titles = dict(zip(movies["movieId"], movies["title"], strict=True))
        return Histories(
            users.tolist(),
            np.split(items + len(SPECIAL), starts[1:]),
            [*SPECIAL, *(str(titles.get(movie, f"Film {movie}")) for movie in movie_ids)],
            len(all_ratings) - len(ratings),
        )

    @cached_property
    def _files(self) -> dict[str, Path]:
        """The files of the ratings and of the movies."""
        settings, data_dir = self.settings, self.runtime.data_dir
        folders = [data_dir / name for name in (self.name, settings.archive)] if data_dir else []
        if settings.path:
            folders = [Path(settings.path).expanduser()]
        for folder in folders:
            for suffix in FORMATS:
                files = {table: folder / f"{table}.{suffix}" for table in COLUMNS}
                if all(file.is_file() for file in files.values()):
                    return files
        cause = f"there are none in {' or '.join(map(str, folders))}" if folders else "data_dir is not set"
        raise UnavailableError(
            f"{self.name} needs the files ratings and movies (.csv, .dat or .parquet), and {cause}. Download "
            f"{settings.archive}.zip from https://grouplens.org/datasets/movielens/, unpack it, and set dataset.path "
            "to that folder, or move it into data_dir."
        )


def _without_copies(ratings: pd.DataFrame) -> pd.DataFrame:
    """Keep a user's first rating of each movie, and the first of the users who have the same history."""
    ratings = ratings.drop_duplicates(["userId", "movieId"])
    histories = ratings.groupby("userId")["movieId"].agg(tuple)
    return ratings[ratings["userId"].isin(histories.drop_duplicates().index)]


def _read(file: Path) -> pd.DataFrame:
    """Return the columns that we use of the ratings' or the movies' file."""
    import pandas as pd

    columns = COLUMNS[file.stem]
    needed = [column for column in columns if column not in UNUSED]
    if file.suffix == ".dat":  # GroupLens's own format, with no header
        lines = enumerate(file.read_text("latin-1").split("\n"), 1)
        rows = [(number, line.split("::")) for number, line in lines if line.strip()]
        table = from_rows([(0, columns), *rows], (), str(file), "line")
    else:
        table = read_table(file, columns)
    found: dict[str, list[Any]] = {}
    for column in needed:
        name = table.find(column)
        if name is None:
            raise UserError(f"{file} has no column '{column}'. It needs {', '.join(needed)}.")
        cells = table.column(name)
        if column == "title":
            found[column] = cells
            continue
        for row, cell in enumerate(cells):
            if not cell.isdecimal():
                raise UserError(f"{table.place(row)} needs a whole number as '{column}'. Unpack the archive again.")
        found[column] = list(map(int, cells))
    return pd.DataFrame(found)
