"""From a file's bytes to its text."""

import json

from benchmark.errors import UserError, require

BOM = "\ufeff"


def decode(data: bytes, where: str, encoding: str | None) -> str:
    """Return the text with its line ends as they are. With no `encoding`, it must be UTF-8, UTF-16 or UTF-32."""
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
    return text.replace("\r\n", "\n").replace("\r", "\n")


def lines_of(text: str) -> list[str]:
    """Split at the file's own line end. A stray carriage return inside a line, as crawled corpora have, is a space."""
    text = text.replace("\r\n", "\n")
    text = text.replace("\r", "\n" if text.count("\r") > text.count("\n") else " ")
    return text.removesuffix("\n").split("\n")
