"""Human word alignments of English and French: the test set of the HLT-NAACL 2003 shared task (Och and Ney, 2000)."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from benchmark.errors import UnavailableError, describe, require

NAME = "hansards_align_en_fr"
LANGUAGES = ("en", "fr")
# The files of the two forms that are read.
TABLE = ("test.parquet",)
PUBLISHED = ("test.e", "test.f", "test.wa.nonullalign")
Link = tuple[int, int]
"""The number of a source word and of a target word, counted from 0."""


class Aligned(NamedTuple):
    """The words of a sentence pair, and the links between them. `possible` includes `sure`."""

    source: list[str]
    target: list[str]
    sure: set[Link]
    possible: set[Link]

    def reversed(self) -> "Aligned":
        """Return the pair with source and target swapped."""
        sure, possible = ({(second, first) for first, second in links} for links in (self.sure, self.possible))
        return Aligned(self.target, self.source, sure, possible)


def find_alignments(data_dir: Path | None) -> list[Path]:
    """Return the alignments' files, at any depth of their folder in `data_dir`. With no such folder, return none."""
    if data_dir is None or not (folder := data_dir / NAME).is_dir():
        return []
    for names in (TABLE, PUBLISHED):
        matches = [sorted(folder.rglob(name)) for name in names]
        if all(matches):
            return [files[0] for files in matches]
    raise UnavailableError(f"{folder} holds neither {TABLE[0]} nor all of {', '.join(PUBLISHED)}.")


def read_alignments(files: list[Path]) -> list[Aligned]:
    """Read and check the files that `find_alignments` returned. English is the source."""
    try:
        sentences = _from_table(*files) if len(files) == 1 else _as_published(*files)
    except (OSError, ValueError, KeyError) as error:
        raise UnavailableError(f"Cannot read the alignments in {files[0].parent} ({describe(error)}).") from None
    require(sentences, f"{files[0]} holds no sentences.")
    require(any(pair.possible for pair in sentences), f"{files[-1]} holds no links.")
    for number, pair in enumerate(sentences, 1):
        require(
            all(0 <= first < len(pair.source) and 0 <= second < len(pair.target) for first, second in pair.possible),
            f"Sentence {number} of {files[0]} has a link to a word that it lacks.",
        )
    return sentences


def _from_table(file: Path) -> list[Aligned]:
    import pyarrow.parquet as pq

    return [
        Aligned(row["en"].split(), row["fr"].split(), set(map(tuple, row["sure"])), set(map(tuple, row["possible"])))
        for row in pq.ParquetFile(file).read().to_pylist()
    ]


def _numbered_sentences(file: Path) -> dict[int, list[str]]:
    sentences = re.findall(r"<s\s+snum=(\d+)>(.*?)</s>", file.read_text("latin-1"))
    return {int(number): text.split() for number, text in sentences}


def _as_published(english: Path, french: Path, answers: Path) -> list[Aligned]:
    """Read the shared task's own files. A line of `answers` is a sentence, two words from 1, and S or P."""
    sources, targets = _numbered_sentences(english), _numbered_sentences(french)
    require(sources.keys() == targets.keys(), f"{english} and {french} do not hold the same numbers of sentences.")
    sure, possible = defaultdict(set), defaultdict(set)
    for line in filter(str.strip, answers.read_text("latin-1").split("\n")):
        number, first, second, *kind = line.split()
        link = int(first) - 1, int(second) - 1
        possible[int(number)].add(link)
        if kind[:1] != ["P"]:
            sure[int(number)].add(link)
    require(possible.keys() <= sources.keys(), f"{answers} has links for a sentence that {english} lacks.")
    return [Aligned(words, targets[number], sure[number], possible[number]) for number, words in sources.items()]
