"""The one reader of users' tables: CSV, TSV, JSON, JSON Lines, Parquet and xlsx. Cells come back as they were typed."""

import gzip
import zlib
from collections.abc import Collection
from pathlib import Path

from benchmark.core.errors import UnavailableError, UserError
from benchmark.tasks.files.table import Table, fold

__all__ = ["SUFFIXES", "Table", "find_file", "read_table"]

DELIMITED, JSON = (".csv", ".tsv", ".tab", ".txt"), (".json", ".jsonl", ".ndjson")
SUFFIXES = (".parquet", ".xlsx", ".xlsm", *DELIMITED, *JSON)


def read_table(path: Path, names: Collection[str], *, encoding: str | None = None, sheet: str | None = None) -> Table:
    """`names` are column names that the caller knows. They tell the header from any title above it."""
    from benchmark.tasks.files import binary, delimited, records, text

    suffix, known = _suffix(path), {fold(name) for name in names}
    if suffix not in SUFFIXES:
        raise UserError(f"Cannot tell what {path} holds. Save it as one of: {', '.join(SUFFIXES)}.")
    try:
        if suffix not in (*DELIMITED, *JSON):
            return binary.read_parquet(path) if suffix == ".parquet" else binary.read_workbook(path, known, sheet)
        data = path.read_bytes()
        content = text.decode(gzip.decompress(data) if path.suffix.lower() == ".gz" else data, str(path), encoding)
    except (OSError, EOFError, zlib.error) as error:
        raise UnavailableError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if suffix in JSON:
        return records.read_json(content, str(path))
    return delimited.read_delimited(content, str(path), known, "\t" if suffix in (".tsv", ".tab") else ",")


def find_file(folder: Path, stems: Collection[str]) -> Path | None:
    """Return the table in `folder` that has the first of these names, in any letter case and any format."""
    for stem in stems:
        found = sorted(
            f for f in folder.iterdir() if f.name.lower().partition(".")[0] == stem and _suffix(f) in SUFFIXES
        )
        if len(found) > 1:
            raise UserError(f"{folder} holds both {found[0].name} and {found[1].name}. Keep one of them there.")
        if found:
            return found[0]
    return None


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
