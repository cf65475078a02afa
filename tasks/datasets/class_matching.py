"""Match a dataset's classes with a trained classifier's, by their names."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from benchmark.errors import listed, require
from benchmark.tasks.datasets.columns import label_key

PLACEHOLDER = re.compile(r"(?:label|class)?[ _-]?([0-9]{1,9})", re.IGNORECASE)
SHORTEST_ABBREVIATION = 3  # letters


def match_classes(names: Sequence[str], of_model: Sequence[str]) -> list[int]:
    """Return the model's output for each of a dataset's classes, or raise if the names do not tell.

    Where either side only numbers its classes, as `LABEL_0` does, those numbers are the other side's ids.
    """
    found = match_by_name(names, of_model)
    if len(found) == len(names):
        return [found[index] for index in range(len(names))]
    if len(names) == len(of_model) and (ids := placeholder_ids(of_model)):
        return [ids.index(index) for index in range(len(names))]
    ids = placeholder_ids(names) if len(names) == len(of_model) else []
    unmatched = [name for index, name in enumerate(names) if index not in found]
    require(
        ids,
        f"The model's classes are {listed(of_model)}, and none is named like the dataset's {listed(unmatched)}. If "
        f"they mean the same, give the dataset's name for each of the model's classes, in the model's order: "
        f"model.class_names=[…] with {listed(names)}. Otherwise tune a new head with model.tuning=top_layers.",
    )
    return ids


def match_by_name(names: Sequence[str], others: Sequence[str]) -> dict[int, int]:
    """Map each name's index to that of the one other that is named like it. Closer likenesses are paired first."""
    found: dict[int, int] = {}
    keys: list[Callable[[str], object]] = [str, label_key, lambda name: "".join(_words(name))]
    for key in keys:
        one, other = list(map(key, names)), list(map(key, others))
        found |= _lone_pairs(len(names), len(others), found, lambda i, j, one=one, other=other: one[i] == other[j])
    words, other_words = list(map(_words, names)), list(map(_words, others))
    return found | _lone_pairs(len(names), len(others), found, lambda i, j: _abbreviates(words[i], other_words[j]))


def is_misordered(names: Sequence[str], others: Sequence[str]) -> bool:
    """Return whether both lists have a class at different places. Numbers count only if the lists have the same."""
    found = match_by_name(names, others)
    return any(
        index != other and (len(found) == len(names) or isinstance(label_key(names[index]), str))
        for index, other in found.items()
    )


def placeholder_ids(names: Sequence[str]) -> list[int]:
    """Return the numbers in names such as `LABEL_0` and `1`, or nothing unless the names are just the ids from 0."""
    ids = [int(found[1]) for name in names if (found := PLACEHOLDER.fullmatch(name.strip()))]
    return ids if sorted(ids) == list(range(len(names))) else []


def _lone_pairs(count: int, other_count: int, taken: dict[int, int], is_alike: Callable[..., bool]) -> dict[int, int]:
    """Pair the indices that are not yet taken, where each is like only the other."""
    free = set(range(other_count)) - set(taken.values())
    pairs = [(i, j) for i in range(count) if i not in taken for j in free if is_alike(i, j)]
    firsts, seconds = [i for i, _ in pairs], [j for _, j in pairs]
    return {i: j for i, j in pairs if firsts.count(i) == seconds.count(j) == 1}


def _words(name: str) -> list[str]:
    """Split at spaces, joining marks and inner capitals. Other signs, as in `C++` and `-1`, stay in their word."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\w)-|[_/&,:]|\.(?![0-9])", " ", unicodedata.normalize("NFKC", name))
    return ["not" if word in ("no", "non") else word for word in spaced.casefold().split() if word != "and"]


def _abbreviates(first: list[str], second: list[str]) -> bool:
    """Return whether word by word one begins the other, as `pos` does `positive`, but `harm` not `harmless`."""

    def begins(short: str, long: str) -> bool:
        is_start = short.isalpha() and long.isalpha() and len(short) >= SHORTEST_ABBREVIATION and long.startswith(short)
        return short == long or (is_start and short != "not" and not long.endswith(("less", "free")))

    return len(first) == len(second) and all(begins(*sorted(pair, key=len)) for pair in zip(first, second, strict=True))
