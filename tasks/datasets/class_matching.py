"""Match a dataset's classes with a trained classifier's, by their names."""

import operator
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from benchmark.errors import UserError, listed
from benchmark.tasks.datasets.labels import label_key

PLACEHOLDER = re.compile(r"(?:label|class)?[ _-]?([0-9]{1,9})", re.IGNORECASE)
SHORTEST_ABBREVIATION = 3  # letters


def match_classes(names: Sequence[str], model_names: Sequence[str]) -> list[int]:
    """Return the model's output for each of a dataset's classes, `names`. Raise if the names do not tell.

    Where either side only numbers its classes, as `LABEL_0` does, those numbers are the other side's ids.
    """
    found = match_by_name(names, model_names)
    if len(found) == len(names):
        return [found[index] for index in range(len(names))]
    if len(names) == len(model_names):
        if ids := _placeholder_ids(model_names):
            return [ids.index(index) for index in range(len(names))]
        if ids := _placeholder_ids(names):
            return ids
    unmatched = [name for index, name in enumerate(names) if index not in found]
    raise UserError(
        f"The model's classes are {listed(model_names)}, and none is named like the dataset's {listed(unmatched)}. If "
        f"they mean the same, give the dataset's name for each of the model's classes, in the model's order: "
        f"model.class_names=[…] with {listed(names)}. Otherwise tune a new head with model.tuning=top_layers."
    )


def match_by_name(names: Sequence[str], others: Sequence[str]) -> dict[int, int]:
    """Map each name's index to that of the one other that is named like it. Closer likenesses are paired first."""
    likenesses: list[tuple[Callable[[str], Any], Callable[[Any, Any], bool]]] = [
        (str, operator.eq),
        (label_key, operator.eq),
        (lambda name: "".join(_words(name)), operator.eq),
        (_words, _abbreviates),
    ]
    found: dict[int, int] = {}
    for form, is_alike in likenesses:
        taken = set(found.values())
        unpaired = {i: form(name) for i, name in enumerate(names) if i not in found}
        free = {j: form(name) for j, name in enumerate(others) if j not in taken}
        pairs = [(i, j) for i, one in unpaired.items() for j, other in free.items() if is_alike(one, other)]
        firsts, seconds = Counter(i for i, _ in pairs), Counter(j for _, j in pairs)
        found |= {i: j for i, j in pairs if firsts[i] == seconds[j] == 1}  # each is like only the other
    return found


def is_misordered(names: Sequence[str], others: Sequence[str]) -> bool:
    """Return whether the two lists have some class at different places.

    A class that is named by a number counts only if all the classes match.
    """
    found = match_by_name(names, others)
    all_match = len(found) == len(names)
    return any(i != j and (all_match or isinstance(label_key(names[i]), str)) for i, j in found.items())


def _placeholder_ids(names: Sequence[str]) -> list[int]:
    """Return the numbers in names such as `LABEL_0` and `1`, or nothing unless the names are just the ids from 0."""
    matches = [PLACEHOLDER.fullmatch(name.strip()) for name in names]
    ids = [int(match[1]) for match in matches if match]
    return ids if sorted(ids) == list(range(len(names))) else []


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
