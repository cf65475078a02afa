"""Copies of a text, which count once wherever rows are split, sampled, trained on or scored."""

from __future__ import annotations

import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, groupby
from typing import TYPE_CHECKING, Any

from benchmark.models import PAIR

if TYPE_CHECKING:
    import pandas as pd

Row = dict[Any, Any]
Spans = list[list[int]]


def text_key(text: str) -> str:
    """Return what a text shares with its copies, which may differ in spaces, case and Unicode form."""
    parts = unicodedata.normalize("NFKC", text).casefold().split(PAIR)
    return PAIR.join(" ".join(part.split()) for part in parts)


def keyed(rows: pd.DataFrame, tokenize: Callable[[str], list[str]] | None = None) -> pd.DataFrame:
    """Return the rows under an index that is equal just for copies. Another target or foil makes another row.

    With `tokenize`, two spellings that a model can tell apart, such as by their case, are no copies. Spaces round a
    text and the composition of its accents never count, except in a prefix whose next token is asked for.
    """
    texts, is_prefix = rows["text"].tolist(), "foil" in rows
    keys = list(map(text_key, texts))
    if tokenize:
        spellings = Counter(key for key, _ in set(zip(keys, texts, strict=True)))
        for row, text in enumerate(texts):
            if spellings[keys[row]] > 1:
                keys[row] += f"\n{tokenize(text if is_prefix else _trimmed(text))}"
    if is_prefix:
        keys = list(map(str, zip(keys, rows["target"], rows["foil"], strict=True)))
    return rows.set_axis(keys)


def distinct(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the first of each text's `keyed` rows, with the label and the known answers that most of them give."""
    repeated, groups = rows[rows.index.duplicated(keep=False)], defaultdict(list)
    for key, row in zip(repeated.index, repeated.to_dict("records"), strict=True):
        groups[key].append(row)
    first, votes = rows[~rows.index.duplicated()], {key: _vote(group) for key, group in groups.items()}
    keys = first.index.tolist()
    columns = {
        name: [votes[key][name] if key in votes else own for key, own in zip(keys, first[name].tolist(), strict=True)]
        for name in next(iter(votes.values()), ())
    }
    return first.assign(**columns)


def with_other_spellings(sample: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Add to a sample of `distinct` rows the spellings whose label ties in the vote, as "HELP" may with "help"."""
    import pandas as pd

    repeated = rows[rows.index.duplicated(keep=False) & rows.index.isin(sample.index)]
    if repeated.empty:
        return sample
    votes = repeated.groupby([repeated.index, "label"])["label"].transform("size")
    both = pd.concat([sample, repeated[(votes == votes.groupby(level=0).transform("max")).to_numpy()]])
    both = both[~pd.MultiIndex.from_arrays([both.index, both["label"]]).duplicated()]
    return both[~both["text"].map(_trimmed).duplicated().to_numpy()]


def count(rows: pd.DataFrame, sample: pd.DataFrame) -> int:
    """Return how many of the `keyed` rows are further copies of the texts in a sample of the `distinct` ones."""
    return int(rows.index.isin(sample.index).sum()) - len(sample)


def spread(scored: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Give each of the `keyed` rows the further columns that its text has in `scored`. It keeps its own columns."""
    firsts = rows["example_id"].groupby(level=0).transform("first")
    is_scored = firsts.isin(scored["example_id"]).to_numpy()
    rows, firsts = rows[is_scored].reset_index(drop=True), firsts[is_scored].reset_index(drop=True)
    table = scored.set_index("example_id", drop=False).loc[firsts].reset_index(drop=True)
    for at in table.index[table["text"] != rows["text"]]:
        text = str(rows.at[at, "text"])
        for name in {"word_spans", "token_spans"} & set(table.loc[at].dropna().index):
            table.at[at, name] = spans = moved(table.at[at, name], str(table.at[at, "text"]), text)
            if name == "word_spans":
                table.at[at, "words"] = [text[start:end] for start, end in spans]
    return table.assign(**dict(rows), copy_of=firsts.where(firsts != rows["example_id"]))


def moved(spans: Any, source: str, target: str) -> Spans:
    """Return where character spans of one spelling of a text lie in another."""
    before, after = _letters_before(source), _letters_before(target)
    ends = [min(bisect_left(after, before[end]), len(target)) for _, end in spans]
    return [[min(bisect_right(after, before[span[0]]) - 1, end), end] for span, end in zip(spans, ends, strict=True)]


def _trimmed(text: str) -> str:
    return PAIR.join(part.strip() for part in unicodedata.normalize("NFC", text).split(PAIR))


def _letters_before(text: str) -> list[int]:
    """Count the letters before each position, in a form that all spellings share."""
    sizes = (len("".join(unicodedata.normalize("NFKD", character).casefold().split())) for character in text)
    return list(accumulate(sizes, initial=0))


def _vote(group: Sequence[Row]) -> Row:
    """Return the commonest label of a text's rows, and the known answers of the rows that have this label."""
    first, label = group[0], _commonest(row["label"] for row in group)
    agreeing, vote = [row for row in group if row["label"] == label], {"label": label}
    for name in first.keys() & {"subtopic", "paradigm"}:
        vote[name] = _commonest(row[name] for row in agreeing if isinstance(row[name], str))
    if "evidence" in first:
        marked = [moved(row["evidence"], row["text"], first["text"]) for row in agreeing if len(row["evidence"])]
        vote["evidence"] = _marked_by_half(marked)
    return vote


def _commonest(votes: Iterable[Any]) -> Any:
    """Return the commonest value, the first of those that tie, or None if there is none."""
    return next((value for value, _ in Counter(votes).most_common(1)), None)


def _marked_by_half(rationales: Sequence[Spans]) -> Spans:
    marks = Counter(at for spans in rationales for at in {at for start, end in spans for at in range(start, end)})
    gold = sorted(at for at, times in marks.items() if 2 * times >= len(rationales))
    runs = ([at for _, at in run] for _, run in groupby(enumerate(gold), lambda pair: pair[1] - pair[0]))
    return [[run[0], run[-1] + 1] for run in runs]
