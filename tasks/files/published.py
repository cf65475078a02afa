"""Fetching datasets from the Hugging Face hub. Failures are `HubError`s, to which the caller adds its own cure.

`repo` is a dataset's id there, and `config` the name of one of its configurations. What is read is copied to our cache
under its commit: with no network, `datasets` retries for a minute, and then takes whichever revision it has.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmark.storage import hub
from benchmark.storage.cache import Cache
from benchmark.tasks.files.reader import STEMS
from benchmark.tasks.files.table import Table, from_arrow

VERSION = 1  # raise it when the cached files change


def commit_of(repo: str, revision: str | None, small_file: str = ".gitattributes") -> str:
    """Return the commit of a branch or tag, by fetching a `small_file` that the dataset has."""
    return hub.commit_of(hub.fetch(repo, small_file, revision, "dataset"))


def load(repo: str, config: str | None, commit: str, **options: Any) -> Any:
    """Return what `datasets.load_dataset` does, at this commit and with these options."""
    with _datasets(repo) as datasets:
        return datasets.load_dataset(repo, config, revision=commit, **options)


def split_file(cache: Cache, repo: str, config: str | None, commit: str, split: str) -> Path:
    """Return the cached Parquet file of one split."""

    def build(folder: Path) -> None:
        _write(_arrow(load(repo, config, commit, split=split)), folder / "rows.parquet")

    return cache.get("dataset", [VERSION, repo, config, commit, split], build).path / "rows.parquet"


def split_files(
    cache: Cache, repo: str, config: str | None, commit: str, train_size: int | None = None, seed: int = 0
) -> dict[str, Path]:
    """Return a cached Parquet file for each split, by the dataset's own names.

    With a `train_size`, that of `train` holds a seeded sample of at most so many rows.
    """

    def build(folder: Path) -> None:
        tables = _from_shards(repo, config, commit) if train_size else {}
        if not tables:
            tables = {name: _arrow(rows) for name, rows in load(repo, config, commit).items()}
        for name, table in tables.items():
            _write(_sample(table, train_size if name == "train" else None, seed), folder / f"{name}.parquet")

    entry = cache.get("dataset", [VERSION, repo, config, commit, [train_size, train_size and seed]], build)
    return {name.removesuffix(".parquet"): entry.path / name for name in entry.digests}


def split_names(offered: Collection[str]) -> dict[str, str]:
    """Return the dataset's own name for each of our splits that it has."""
    found = {split: next((stem for stem in stems if stem in offered), None) for split, stems in STEMS.items()}
    return {split: name for split, name in found.items() if name}


def as_table(rows: Any, name: str, repo: str) -> Table:
    """Return the split `name` of `repo` as a table. `rows` is a `datasets.Dataset`, or the split's cached file."""
    import pyarrow.parquet as pq

    table = pq.ParquetFile(rows).read() if isinstance(rows, Path) else _arrow(rows)
    return from_arrow(table, f"the {name} split of {repo}")


def _from_shards(repo: str, config: str | None, commit: str) -> dict[str, Any]:
    """Open a dataset's Parquet files as they are, if it has such. Converting all of WMT would take 14 GB."""
    import pyarrow.dataset

    with _datasets(repo) as datasets:
        builder = datasets.load_dataset_builder(repo, config, revision=commit)
    addresses = builder.config.data_files or {}
    paths = {str(name): [address.partition(f"@{commit}/")[2] for address in files] for name, files in addresses.items()}
    if not all(path.endswith(".parquet") for files in paths.values() for path in files):
        return {}
    return {
        name: pyarrow.dataset.dataset([hub.fetch(repo, path, commit, "dataset") for path in files], format="parquet")
        for name, files in paths.items()
    }


def _sample(rows: Any, size: int | None, seed: int) -> Any:
    """Return at most `size` rows of an Arrow table or dataset, in their order."""
    import numpy as np
    import pyarrow.dataset

    rows = rows if isinstance(rows, pyarrow.dataset.Dataset) else pyarrow.dataset.dataset(rows)
    if not size or (count := rows.count_rows()) <= size:
        return rows.to_table()
    return rows.take(np.sort(np.random.default_rng(seed).choice(count, size, False)))


def _arrow(rows: Any) -> Any:
    return rows.with_format("arrow")[:]


def _write(table: Any, file: Path) -> None:
    import pyarrow.parquet as pq

    pq.write_table(table, file, compression="zstd")


@contextmanager
def _datasets(repo: str) -> Iterator[Any]:
    """Yield the `datasets` library, and turn its failures within the block into a `HubError`."""
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")  # which `datasets` reads when it is imported
    import datasets

    try:
        yield datasets
    except (OSError, ValueError, RuntimeError) as error:
        raise hub.HubError(f"loading {repo} from the hub failed ({error}).") from error
