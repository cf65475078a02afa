"""Texts and pairs of texts as a caller gives them, before any tokenizer sees them. Needs no torch."""

from collections.abc import Iterable, Mapping
from typing import Any

from benchmark.errors import UserError, require

Text = str | tuple[str, str]
# A pair is one string with this between its texts: ASCII's record separator, which `str.split` takes as a space.
PAIR = " \x1e "
LONG_TEXT = 10_000  # characters; what only samples or shows a text reads no more of it
# For checking a model that is opened with no data.
SAMPLE_TEXTS = ("Yes", "It was a long story, and not a good one.", "The floods closed the road on Monday. " * 4)


def join_pairs(texts: Iterable[Text]) -> list[str]:
    """Return one string for each item: a text as it is, and the two texts of a pair joined by `PAIR`."""
    require(not isinstance(texts, str), "Pass a list of texts, not one string.")
    items = _as_list(texts)
    for row, text in enumerate(items):
        if not isinstance(text, str) and not _is_tuple_of_texts(text, 2):
            raise UserError(f"Item {row} is neither a text nor a pair of texts: {text!r:.60}.")
    return [text if isinstance(text, str) else PAIR.join(text) for text in items]


def checked_texts(texts: Any) -> list[Any]:
    """Return one text, or an iterable of texts, pairs or triples, as a list. Refuse a blank text or any other item."""
    items = [texts] if isinstance(texts, str) else _as_list(texts)
    for row, text in enumerate(items):
        if not _is_tuple_of_texts(text, 2, 3) and not (isinstance(text, str) and text.strip()):
            raise UserError(f"Item {row} is neither a text nor a pair of texts: {text!r:.60}.")
    return items


def _as_list(texts: Any) -> list[Any]:
    """Return the items as a list. Refuse a table or a dict, whose items would be the names of its columns."""
    import numpy as np  # this module is imported by commands that need no numpy

    is_table = isinstance(texts, Mapping) or hasattr(texts, "columns")
    hint = ", such as one column" if is_table else ""
    require(isinstance(texts, Iterable) and not is_table, f"Pass a list of texts{hint}, not a {type(texts).__name__}.")
    return [text.tolist() if isinstance(text, np.ndarray) else text for text in texts]


def _is_tuple_of_texts(item: object, *lengths: int) -> bool:
    return isinstance(item, tuple | list) and len(item) in lengths and all(isinstance(part, str) for part in item)
