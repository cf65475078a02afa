"""BibTeX entries: those of the `references.bib` files beside each `names.yaml`, and those that a method brings."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from benchmark.progress import warn
from benchmark.report.names import Entry, Label, data_folders, named_methods, stated
from benchmark.results.compare import Row

REFERENCES = "references.bib"
HEAD = re.compile(r"@\w+\s*\{\s*([A-Za-z0-9:./+_-]+)\s*,")


class Bibliography:
    """Collects the entries that are cited through it."""

    def __init__(self) -> None:
        self.known = {key: entry for folder in data_folders() for key, entry in _read(folder / REFERENCES).items()}
        self.cited: dict[str, str] = {}

    def __str__(self) -> str:
        return "\n".join(f"{self.cited[key]}\n" for key in sorted(self.cited))

    def cite(self, keys: Iterable[str]) -> str:
        """Return what follows a name in the text: a citation of those keys that have an entry, or nothing."""
        found = {key: self.known[key] for key in keys if key in self.known}
        self.cited |= found
        return rf" \citep{{{','.join(found)}}}" if found else ""

    def cite_method(self, row: Row) -> str:
        if bibtex := stated(row, "bibtex"):
            if not (brought := parse(bibtex)):
                warn(f"The method.bibtex of {row.label} is not cited, as it holds no entry like @misc{{key, ...}}.")
            self.known = brought | self.known
            return self.cite(brought)
        if not (stated(row, "_target_") or "benchmark.").startswith("benchmark."):  # a namesake of a built-in one
            return ""
        variant = Label.parse(row.label).method
        entries = [named_methods().get(key, Entry()) for key in (variant.partition(" ")[0], variant)]
        return self.cite(key for entry in entries for key in entry.cite)


def parse(bibtex: str) -> dict[str, str]:
    """Return the entries by their keys. One whose braces do not close is left out, and so is all between entries."""
    found, start = {}, 0
    while head := HEAD.search(bibtex, start):
        depth, start = 1, head.end()
        for brace in re.finditer("[{}]", bibtex[start:]):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                start += brace.end()
                found[head[1]] = bibtex[head.start() : start]
                break
    return found


@cache
def _read(file: Path) -> dict[str, str]:
    return parse(file.read_text("utf-8")) if file.exists() else {}
