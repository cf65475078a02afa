"""Find the copies of a text among a table's rows, so that it counts once in splitting, training and scoring.

`index_by_text` gives copies the same index. `distinct` keeps one row for each key, and `expand` restores the others.
"""

from __future__ import annotations

import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from benchmark.models.texts import PAIR

if TYPE_CHECKING:
    import pandas as pd

Row = dict[Any, Any]
Spans = list[list[int]]


def text_key(text: str) -> str:
    """Return what a text shares with its copies, which may differ in spaces, case and Unicode form."""
    parts = unicodedata.normalize("NFKC", text).casefold().split(PAIR)
    return PAIR.join(" ".join(part.split()) for part in parts)


def index_by_text(rows: pd.DataFrame, tokenize: Callable[[str], list[str]] | None = None) -> pd.DataFrame:
    """Return the rows under an index that is equal just for copies. Another target or foil makes another row.

    With `tokenize`, two spellings that a model can tell apart, such as by their case, are no copies. Spaces round a
    text and the composition of its accents never count, except in a prefix whose next token is asked for.
    """
    texts = rows["text"].tolist()
    keys = list(map(text_key, texts))
    is_prefix = "foil" in rows
    if tokenize:
        spellings = Counter(key for key, _ in set(zip(keys, texts, strict=True)))
        for row, text in enumerate(texts):
            if spellings[keys[row]] > 1:
                keys[row] += f"\n{tokenize(text if is_prefix else _trimmed(text))}"
    if is_prefix:
        keys = list(map(str, zip(keys, rows["target"], rows["foil"], strict=True)))
    return rows.set_axis(keys)


def distinct(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the first of each text's indexed rows, with the label and the known answers that most of them give."""
    repeated = rows[rows.index.duplicated(keep=False)]
    groups = defaultdict(list)
    for key, row in zip(repeated.index, repeated.to_dict("records"), strict=True):
        groups[key].append(row)
    votes = {key: _vote(group) for key, group in groups.items()}

    first = rows[~rows.index.duplicated()]
    keys = first.index.tolist()
    voted_columns = {
        name: [votes[key][name] if key in votes else own for key, own in zip(keys, first[name].tolist(), strict=True)]
        for name in next(iter(votes.values()), ())
    }
    return first.assign(**voted_columns)


def with_other_spellings(sample: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Add to a `sample` of distinct rows the spellings whose label ties in the vote, as "HELP" may with "help".

    `rows` are all the indexed rows from which the sample was drawn.
    """
    import pandas as pd

    repeated = rows[rows.index.duplicated(keep=False) & rows.index.isin(sample.index)]
    if repeated.empty:
        return sample
    votes = repeated.groupby([repeated.index, "label"])["label"].transform("size")
    has_most_votes = votes == votes.groupby(level=0).transform("max")
    both = pd.concat([sample, repeated[has_most_votes.to_numpy()]])
    both = both[~pd.MultiIndex.from_arrays([both.index, both["label"]]).duplicated()]
    return both[~both["text"].map(_trimmed).duplicated().to_numpy()]


def count(rows: pd.DataFrame, sample: pd.DataFrame) -> int:
    """Return how many of the indexed rows are further copies of the texts in a sample of the `distinct` ones."""
    return int(rows.index.isin(sample.index).sum()) - len(sample)


def expand(scored: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Give each of the indexed rows the further columns that its text has in `scored`, a table of distinct rows.

    A row keeps its own columns, and its spans follow its own spelling. `copy_of` names the row that was scored.
    """
    first_ids = rows["example_id"].groupby(level=0).transform("first")
    is_scored = first_ids.isin(scored["example_id"]).to_numpy()
    rows = rows[is_scored].reset_index(drop=True)
    first_ids = first_ids[is_scored].reset_index(drop=True)
    table = scored.set_index("example_id", drop=False).loc[first_ids].reset_index(drop=True)
    for row in table.index[table["text"] != rows["text"]]:
        text = str(rows.at[row, "text"])
        for name in {"word_spans", "token_spans"} & set(table.loc[row].dropna().index):
            spans = _move_spans(table.at[row, name], str(table.at[row, "text"]), text)
            table.at[row, name] = spans
            if name == "word_spans":
                table.at[row, "words"] = [text[start:end] for start, end in spans]
    return table.assign(**dict(rows), copy_of=first_ids.where(first_ids != rows["example_id"]))


def _move_spans(spans: Any, source: str, target: str) -> Spans:
    """Return where character spans of the spelling `source` lie in the spelling `target`."""
    in_source, in_target = _letters_before(source), _letters_before(target)
    moved = []
    for start, end in spans:
        new_end = min(bisect_left(in_target, in_source[end]), len(target))
        new_start = min(bisect_right(in_target, in_source[start]) - 1, new_end)
        moved.append([new_start, new_end])
    return moved


def _letters_before(text: str) -> list[int]:
    """Count the letters before each position, in a form that all spellings share."""
    sizes = (len("".join(unicodedata.normalize("NFKD", character).casefold().split())) for character in text)
    return list(accumulate(sizes, initial=0))


def _trimmed(text: str) -> str:
    return PAIR.join(part.strip() for part in unicodedata.normalize("NFC", text).split(PAIR))


def _vote(group: Sequence[Row]) -> Row:
    """Return the commonest label of a text's rows, the known answers of the rows with it, and the groups of all."""
    first = group[0]
    vote = {"label": _commonest(row["label"] for row in group)}
    agreeing = [row for row in group if row["label"] == vote["label"]]
    for name in first.keys() & {"subtopic", "paradigm"}:
        vote[name] = _commonest(row[name] for row in agreeing if isinstance(row[name], str))
    if "evidence" in first:
        marked = [_move_spans(row["evidence"], row["text"], first["text"]) for row in agreeing if len(row["evidence"])]
        vote["evidence"] = _marked_by_half(marked)
    if "groups" in first:
        vote["groups"] = sorted({name for row in group for name in row["groups"]})
    return vote


def _commonest(votes: Iterable[Any]) -> Any:
    """Return the commonest value, the first of those that tie, or None if there is none."""
    return next((value for value, _ in Counter(votes).most_common(1)), None)


def _marked_by_half(rationales: Sequence[Spans]) -> Spans:
    """Return the spans of the characters that at least half of the rationales mark."""
    votes: Counter[int] = Counter()
    for spans in rationales:
        votes.update({position for start, end in spans for position in range(start, end)})
    gold: Spans = []
    for position in sorted(position for position, marks in votes.items() if 2 * marks >= len(rationales)):
        if gold and gold[-1][1] == position:
            gold[-1][1] += 1
        else:
            gold.append([position, position + 1])
    return gold
