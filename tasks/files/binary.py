"""Parquet files, and the hub's Arrow tables."""

import json
from pathlib import Path
from typing import Any

from benchmark.errors import UnavailableError
from benchmark.tasks.files.table import Table


def read_parquet(path: Path) -> Table:
    import pyarrow.parquet as pq

    try:
        return from_arrow(pq.ParquetFile(path).read(), str(path))
    except ValueError as error:
        raise UnavailableError(f"{path} is not a readable Parquet file: {error}") from None


def from_arrow(table: Any, where: str) -> Table:
    """`datasets` keeps the names of a column's classes in the schema, and writes -1 for no label."""
    info = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    classes = {name: feature["names"] for name, feature in info.get("features", {}).items() if "names" in feature}
    table = table.flatten()

    def values(index: int) -> list[Any]:
        cells = table.column(index).to_pylist()
        return [None if cell == -1 else cell for cell in cells] if table.column_names[index] in classes else cells

    return Table(where, table.column_names, range(1, len(table) + 1), "row", values, classes, is_exact=True)
