"""From a file to its text: decompressing within a limit, decoding, and line ends."""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmark.errors import UnavailableError, UserError, require

MB = 10**6
# A compressed file may expand to the larger of these two. Text packs to about a third, and a sheet's XML to a tenth.
ALWAYS_ALLOWED = 500 * MB
MOST_EXPANSION = 100  # times its own size
CHUNK = 16 * MB
BOM = "\ufeff"


def read_bytes(path: Path) -> bytes:
    """Return a file's content, decompressed if its name ends in `.gz`."""
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with gzip.open(path) as file:
        for _ in iter(partial(file.read, CHUNK), b""):  # measured first, since a gzip file does not say its size
            require_expansion(path, file.tell())
    return gzip.decompress(path.read_bytes())


def require_expansion(path: Path, size: int) -> None:
    """Raise if a compressed file that expands to `size` bytes is over the limit."""
    require(
        size <= max(ALWAYS_ALLOWED, MOST_EXPANSION * path.stat().st_size),
        f"{path} expands to over the limit of {ALWAYS_ALLOWED // MB} MB and {MOST_EXPANSION} times its own size. "
        "If it truly holds so much, save it as a plain CSV file.",
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read `path` within the block into an error that names the file."""
    try:
        yield
    except MemoryError:
        raise UnavailableError(f"Cannot read {path}: it does not fit the memory. Keep fewer rows or columns.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UnavailableError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def decode(data: bytes, where: str, encoding: str | None) -> str:
    """Return the text, with its line ends as they are. `where` names the file in errors.

    With no `encoding`, it must be UTF-8, UTF-16 or UTF-32.
    """
    require(not data.startswith((b"PK\x03\x04", b"PAR1")), f"{where} is no text file. Give it its true suffix.")
    encoding = encoding or json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except LookupError:
        raise UserError(f"Unknown dataset.encoding '{encoding}'. Examples: utf-8, cp1252, cp1251, shift_jis.") from None
    except UnicodeError as error:
        before = getattr(error, "object", b"")[: getattr(error, "start", 0)].decode(encoding, errors="ignore")
        line = with_line_feeds(before).count("\n") + 1
        raise UserError(
            f"Line {line} of {where} is not valid {encoding}. If the whole file has another encoding, name it: Excel's "
            "plain CSV is dataset.encoding=cp1252 in Western languages. If only some lines have, save those again."
        ) from None
    # Files that were joined have a BOM where each began, and DOS ends a file with Ctrl-Z.
    return text.removeprefix(BOM).replace(f"\n{BOM}", "\n").removesuffix("\x1a")


def with_line_feeds(text: str) -> str:
    """Return the text with a line feed for each line end, whichever system wrote it."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def lines_of(text: str) -> list[str]:
    """Split at the file's own line end. A stray carriage return inside a line, as crawled corpora have, is a space."""
    text = text.replace("\r\n", "\n")
    text = text.replace("\r", "\n" if text.count("\r") > text.count("\n") else " ")
    return text.removesuffix("\n").split("\n")
