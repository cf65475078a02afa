"""Generated ratings in MovieLens's layouts. Each user watches a run of consecutive films, so the next is known."""

import numpy as np
import pandas as pd

FILMS = 40


def tables():
    generator, rows = np.random.default_rng(0), []
    for user in range(1, 41):
        rows += [(user, 10 * ((user + step) % FILMS + 1), 4, 1000 + step) for step in range(generator.integers(8, 20))]
    rows += [(1, 999, 5, 1003), (77, 10, 3, 1)]  # a rare film, and a user with one rating
    ratings = pd.DataFrame(generator.permutation(rows), columns=["userId", "movieId", "rating", "timestamp"])
    films = [(film, f"Amélie <{film}>, The (2001)", "Comedy|Drama") for film in [*range(10, 10 * FILMS + 1, 10), 999]]
    return {"ratings": ratings, "movies": pd.DataFrame(films, columns=["movieId", "title", "genres"])}


def write(folder, suffix="csv"):
    folder.mkdir(parents=True)
    for name, table in tables().items():
        file = folder / f"{name}.{suffix}"
        if suffix == "dat":
            file.write_text("".join("::".join(map(str, row)) + "\n" for row in table.to_numpy()), encoding="latin-1")
        else:
            getattr(table, f"to_{suffix}")(file, index=False)
    return folder
