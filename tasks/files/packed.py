"""Compressed files, and the limit on what they may expand to."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmark.errors import UnavailableError, require

MB = 10**6
ALWAYS_ALLOWED, MOST_EXPANSION = 500 * MB, 100  # text packs to about a third, and a sheet's XML to a tenth
CHUNK = 16 * MB


def read_bytes(path: Path) -> bytes:
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with gzip.open(path) as file:
        for _ in iter(partial(file.read, CHUNK), b""):  # measured first, since a gzip file does not say its size
            require_expansion(path, file.tell())
    return gzip.decompress(path.read_bytes())


def require_expansion(path: Path, size: int) -> None:
    require(
        size <= max(ALWAYS_ALLOWED, MOST_EXPANSION * path.stat().st_size),
        f"{path} expands to over the limit of {ALWAYS_ALLOWED // MB} MB and {MOST_EXPANSION} times its own size. "
        "If it truly holds so much, save it as a plain CSV file.",
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise UnavailableError(f"Cannot read {path}: it does not fit the memory. Keep fewer rows or columns.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UnavailableError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
