"""Datasets on the hub. Failures are `HubError`s, to which the caller adds its own cure.

What is read is copied to our cache under its commit: with no network, `datasets` retries for a minute, and then takes
whichever revision it has.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmark.storage import hub
from benchmark.storage.cache import Cache
from benchmark.tasks.files import STEMS, Table
from benchmark.tasks.files.binary import from_arrow

VERSION = 1


def commit_of(repo: str, revision: str | None, small_file: str = ".gitattributes") -> str:
    return hub.commit_of(hub.fetch(repo, small_file, revision, "dataset"))


def load(repo: str, config: str | None, commit: str, **options: Any) -> Any:
    with _datasets(repo) as datasets:
        return datasets.load_dataset(repo, config, revision=commit, **options)


def split_file(cache: Cache, repo: str, config: str | None, commit: str, split: str) -> Path:
    """Return one split as a Parquet file."""

    def build(folder: Path) -> None:
        _write(_arrow(load(repo, config, commit, split=split)), folder / "rows.parquet")

    return cache.get("dataset", [VERSION, repo, config, commit, split], build).path / "rows.parquet"


def split_files(
    cache: Cache, repo: str, config: str | None, commit: str, train_size: int | None = None, seed: int = 0
) -> dict[str, Path]:
    """Return all splits by the dataset's own names, with a seeded sample of at most `train_size` training rows."""

    def build(folder: Path) -> None:
        if not (tables := _from_shards(repo, config, commit) if train_size else {}):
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
    """`rows` is a `datasets.Dataset`, or a split's file."""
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
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")  # which `datasets` reads when it is imported
    import datasets

    try:
        yield datasets
    except (OSError, ValueError, RuntimeError) as error:
        raise hub.HubError(f"loading {repo} from the hub failed ({error}).") from error
