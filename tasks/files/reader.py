"""Finding users' files, and reading any of their formats as a table: CSV, TSV, text, JSON, Parquet and xlsx."""

import re
from collections.abc import Collection
from pathlib import Path

from benchmark.errors import UnavailableError, UserError, suggest
from benchmark.storage import hub
from benchmark.tasks.files.delimited import has_columns, read_delimited, read_texts
from benchmark.tasks.files.records import read_json
from benchmark.tasks.files.table import Table, fold, from_arrow
from benchmark.tasks.files.text import decode, lines_of, read_bytes, reading, with_line_feeds
from benchmark.tasks.files.workbook import read_workbook

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
JSON = (".json", ".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm")
SUFFIXES = (".parquet", *WORKBOOKS, *DELIMITED, *JSON)
STEMS = {"train": ("train",), "test": ("test",), "validation": ("validation", "valid", "val", "dev")}
"""The names that each split may have, as a file or on the hub."""


def read_table(path: Path, names: Collection[str], *, encoding: str | None = None, sheet: str | None = None) -> Table:
    """Read a table in the format that its suffix names, also if it is gzipped. Cells come back as they were typed.

    Args:
        path: The file.
        names: The column names that the caller looks for. They tell the header from any title above it.
        encoding: That of a text file, if it is not Unicode.
        sheet: The sheet of a workbook. None takes the one whose header has the most of `names`.
    """
    suffix = suffix_of(path)
    known = {fold(name) for name in names}
    if suffix not in SUFFIXES:
        raise UserError(f"Cannot tell what {path} holds. Save it as one of: {', '.join(SUFFIXES)}.")
    with reading(path):
        if suffix == ".parquet":
            return _read_parquet(path)
        if suffix in WORKBOOKS:
            return read_workbook(path, known, sheet)
        text = decode(read_bytes(path), str(path), encoding)
        if suffix in JSON:
            return read_json(with_line_feeds(text), str(path), known, is_lines=suffix != ".json")
        if suffix == ".txt" and not has_columns(text, known):
            return read_texts(text, str(path), known)
        return read_delimited(text, str(path), known, "," if suffix == ".csv" else "\t")


def _read_parquet(path: Path) -> Table:
    import pyarrow.parquet as pq

    try:
        return from_arrow(pq.ParquetFile(path).read(), str(path))
    except ValueError as error:
        raise UnavailableError(f"{path} is not a readable Parquet file: {error}") from None


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    """Return all lines of a text file, the blank ones too."""
    with reading(path):
        return lines_of(decode(read_bytes(path), str(path), encoding))


def existing_file(name: str, setting: str) -> Path:
    """Return the path of a file that must exist. `setting` is the key that named it, for the error."""
    path = Path(name).expanduser()
    if not path.is_file():
        neighbours = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
        raise UnavailableError(f"{setting}: there is no file {path}.{suggest(path.name, neighbours)}")
    return path


def is_hub_id(name: str) -> bool:
    """Return whether a name has the form of a hub id, and is neither a file nor named like one."""
    is_file = Path(name).expanduser().exists() or name.lower().removesuffix(".gz").endswith(SUFFIXES)
    return not is_file and re.fullmatch(hub.HUB_ID, name) is not None


def find_file(folder: Path, stems: Collection[str]) -> Path | None:
    """Return the table in `folder` that has the first of these names, in any letter case and any format."""
    for stem in stems:
        found = sorted(
            f for f in folder.iterdir() if f.name.lower().partition(".")[0] == stem and suffix_of(f) in SUFFIXES
        )
        if len(found) > 1:
            raise UserError(f"{folder} holds both {found[0].name} and {found[1].name}. Keep one of them there.")
        if found:
            return found[0]
    return None


def suffix_of(path: Path) -> str:
    """Return the suffix that says a file's format: in lower case, and before any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
