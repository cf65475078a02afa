"""The one reader of users' tables: CSV, TSV, text, JSON, Parquet and xlsx. Cells come back as they were typed."""

import re
from collections.abc import Collection
from pathlib import Path

from benchmark.errors import UnavailableError, UserError, suggest
from benchmark.storage import hub
from benchmark.tasks.files.packed import read_bytes, reading
from benchmark.tasks.files.table import Table, fold
from benchmark.tasks.files.text import decode, lines_of, with_line_feeds

__all__ = [
    "STEMS",
    "SUFFIXES",
    "Table",
    "existing",
    "find_file",
    "fold",
    "is_hub_id",
    "read_lines",
    "read_table",
    "suffix_of",
]

DELIMITED, JSON = (".csv", ".tsv", ".tab", ".txt"), (".json", ".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm")
SUFFIXES = (".parquet", *WORKBOOKS, *DELIMITED, *JSON)
STEMS = {"train": ("train",), "test": ("test",), "validation": ("validation", "valid", "val", "dev")}


def read_table(path: Path, names: Collection[str], *, encoding: str | None = None, sheet: str | None = None) -> Table:
    """`names` are column names that the caller knows. They tell the header from any title above it."""
    from benchmark.tasks.files import binary, delimited, lines, records, workbook

    suffix, known = suffix_of(path), {fold(name) for name in names}
    if suffix not in SUFFIXES:
        raise UserError(f"Cannot tell what {path} holds. Save it as one of: {', '.join(SUFFIXES)}.")
    with reading(path):
        if suffix == ".parquet":
            return binary.read_parquet(path)
        if suffix in WORKBOOKS:
            return workbook.read_workbook(path, known, sheet)
        text = decode(read_bytes(path), str(path), encoding)
        if suffix in JSON:
            return records.read_json(with_line_feeds(text), str(path), known, is_lines=suffix != ".json")
        if suffix == ".txt" and not delimited.has_columns(text, known):
            return lines.read_texts(text, str(path), known)
        return delimited.read_delimited(text, str(path), known, "," if suffix == ".csv" else "\t")


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    with reading(path):
        return lines_of(decode(read_bytes(path), str(path), encoding))


def existing(name: str, setting: str) -> Path:
    path = Path(name).expanduser()
    if not path.is_file():
        neighbours = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
        raise UnavailableError(f"{setting}: there is no file {path}.{suggest(path.name, neighbours)}")
    return path


def is_hub_id(name: str) -> bool:
    """It has the form of one, and is neither a file nor named like one."""
    is_file = Path(name).expanduser().exists() or name.lower().removesuffix(".gz").endswith(SUFFIXES)
    return not is_file and re.fullmatch(hub.ID, name) is not None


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
    return Path(path.name.lower().removesuffix(".gz")).suffix
