"""What a report adds to its tables of token scores.

`exhibits` are two texts with the best method's strongest words.
Beside each table (`supplement`): the same texts under every method, and how alike the methods rank words. Across tables
that differ only in `evaluator.replacement` (`across_tables`): whether their verdicts agree.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.stats import rankdata

from benchmark.evaluator.bootstrap import ratio
from benchmark.kinds.token_scores.scorer import DELETED
from benchmark.report.class_scores import first_seeds
from benchmark.report.coloured import coloured_words, known_answer, shade
from benchmark.report.findings import listed
from benchmark.report.formatting import UNDEFINED, column_decimals, number
from benchmark.report.table import Exhibit, Overview
from benchmark.report.templating import render
from benchmark.results.compare import Comparison
from benchmark.results.labels import table_title
from benchmark.results.record import Result
from benchmark.storage.files import digest

TEXTS_COMPARED = 500
TEXTS_PER_GROUP = 3
EXHIBIT_WORDS = 40  # a longer text is shown only if there is no other, and is cut around its strongest word
STRONGEST_WORDS = 4
FEWEST_WORDS_SHOWN = 6  # or the shortest texts would disagree most, by chance
MOST_WORDS_SHOWN = 150
TEXT_COLUMNS = ("example_id", "text", "label", "word_spans", "evidence", "planted", "choice")
METHOD_COLUMNS = ("prediction", "word_scores")
Columns = dict[str, np.ndarray]

FEWEST_WORDS = 3  # for a rank correlation
WordScores = Sequence[Float[np.ndarray, "word"] | None]
"""A method's word scores for each text."""

UNDER_ALL_COLUMN = "Under all"


@dataclass(frozen=True)
class SameTexts:
    """The explained texts of one table under each of its methods. `texts` has the columns of the first method."""

    texts: Columns
    methods: dict[str, Columns]
    """Each method's predictions and word scores, by its label."""
    apart: frozenset[str]
    """The methods that explain a classifier of their own."""

    @cached_property
    def lengths(self) -> Int[np.ndarray, "text"]:
        """The number of words in each text."""
        return np.array([len(scores) for scores in self.texts["word_scores"]])

    @cached_property
    def correlations(self) -> Float[np.ndarray, "method method text"]:
        """The rank correlation of each two methods on each text."""
        scores, classes = (
            [columns[name].tolist() for columns in self.methods.values()] for name in ("word_scores", "prediction")
        )
        return rank_correlations(scores, classes, self.lengths)

    @cached_property
    def agreement(self) -> dict[str, list[tuple[float | None, int]]]:
        """For each two methods their mean correlation, and the number of texts on which it is defined."""
        counts = np.isfinite(self.correlations).sum(axis=2)
        means = ratio(np.nansum(self.correlations, axis=2), counts)
        return {
            label: [(mean if count else None, count) for mean, count in zip(*rows, strict=True)]
            for label, *rows in zip(self.methods, means.tolist(), counts.tolist(), strict=True)
        }

    @cached_property
    def agreement_by_text(self) -> Float[np.ndarray, "text"]:
        """Each text's mean correlation over pairs of methods on the shared classifier.

        Between two classifiers, it may be the classifiers that disagree.
        """
        shared = np.array([label not in self.apart for label in self.methods])
        pairs = self.correlations[np.triu(np.outer(shared, shared), 1)]
        return ratio(np.nansum(pairs, axis=0), np.isfinite(pairs).sum(axis=0))

    def groups(self) -> Iterator[tuple[str, list[dict[str, Any]]]]:
        """Yield the title of each group of texts to show, with its texts. Only a misclassified one may come twice."""
        agreement = self.agreement_by_text
        labels = self.texts["label"]
        is_long = self.lengths >= min(FEWEST_WORDS_SHOWN, self.lengths.max())
        disputed = [row for row in np.argsort(agreement, kind="stable") if np.isfinite(agreement[row]) and is_long[row]]
        wrong = [row for row, label in enumerate(labels) if label not in (None, self.texts["prediction"][row])]
        groups = {
            "Texts on which the methods disagree most": disputed,
            f"Texts that the classifier gets wrong ({len(wrong):,} of {len(labels):,})": wrong,
            "The first texts": list(range(len(labels))),
        }
        shown: set[int] = set()
        for title, rows in groups.items():
            fresh = [row for row in rows if row not in shown]
            if rows is wrong and not fresh:
                fresh = wrong
            if chosen := fresh[:TEXTS_PER_GROUP]:
                shown.update(chosen)
                yield title, [self._text_values(row) for row in chosen]

    def html(self) -> str:
        """Return the section for `index.html`, which needs two methods."""
        return render("token_scores/beside_table.html", same=self, shade=shade) if len(self.methods) > 1 else ""

    def markdown(self) -> Iterable[str]:
        """Return nothing, since Markdown cannot colour words."""
        return ()

    def _text_values(self, row: int) -> dict[str, Any]:
        """Return what is shown of one text: its columns, a coloured line for each method, and their agreement."""
        text = {name: column[row] for name, column in self.texts.items()}
        spans = text["word_spans"][:MOST_WORDS_SHOWN]
        answer = known_answer(text)
        lines = []
        for label, columns in self.methods.items():
            scores = columns["word_scores"][row]
            if scores is not None and len(scores) == self.lengths[row]:
                lines.append((label, columns["prediction"][row], coloured_words(text["text"], spans, scores, answer)))
        agreement = None if np.isnan(self.agreement_by_text[row]) else float(self.agreement_by_text[row])
        return text | {"lines": lines, "agreement": agreement, "left_off": self.lengths[row] - len(spans)}


def exhibits(result: Result) -> list[Exhibit]:
    """Return the first short text of two predicted classes, each with the words that speak most for its class."""
    columns = result.example_columns(*TEXT_COLUMNS, *METHOD_COLUMNS, where="word_scores", limit=TEXTS_COMPARED)
    if "word_scores" not in columns:
        return []
    texts = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    texts = [text for text in texts if len(text["word_scores"])]
    texts.sort(key=lambda text: not FEWEST_WORDS_SHOWN <= len(text["word_scores"]) <= EXHIBIT_WORDS)
    first = next((index for index, text in enumerate(texts) if text["prediction"] != texts[0]["prediction"]), 1)
    return [_exhibit(text) for text in texts[:1] + texts[first : first + 1]]


def _exhibit(text: dict[str, Any]) -> Exhibit:
    scores, spans = text["word_scores"], text["word_spans"]
    order = np.argsort(-scores, kind="stable")
    words = [text["text"][slice(*spans[word])] for word in order[:STRONGEST_WORDS] if scores[word] > 0]
    first = max(0, min(int(order[0]) - EXHIBIT_WORDS // 2, len(spans) - EXHIBIT_WORDS))
    shown = slice(first, first + EXHIBIT_WORDS)
    html = coloured_words(text["text"], spans[shown], scores[shown], known_answer(text))
    return Exhibit(
        f"Strongest words for {text.get('choice') or text['prediction']}",
        list(dict.fromkeys(words)),
        f"…{text['text'][spans[first][0] :]}" if first else text["text"],
        html + " …" * (shown.stop < len(spans)),
    )


def supplement(comparison: Comparison) -> SameTexts:
    """Return what is shown beside one table: its methods' scores of the same texts, each from its lowest seed."""
    results = first_seeds(comparison)
    if len(results) < 2:
        return SameTexts({}, {}, frozenset())
    first = next(iter(results.values()))
    texts = first.example_columns(*TEXT_COLUMNS, *METHOD_COLUMNS, where="word_scores", limit=TEXTS_COMPARED)
    methods = {}
    for label, result in results.items():
        if result is first:
            columns = texts
        else:
            columns = result.example_columns(*METHOD_COLUMNS, where="word_scores", limit=TEXTS_COMPARED)
        if len(columns.get("word_scores", ())) == len(texts.get("word_scores", ())) > 0:
            methods[label] = columns
    apart = frozenset(label for label in methods if "own_subject" in results[label].provenance)
    return SameTexts(texts, methods, apart)


def rank_correlations(
    methods: Sequence[WordScores], classes: Sequence[Sequence[str]], lengths: Int[np.ndarray, "text"]
) -> Float[np.ndarray, "method method text"]:
    """Return Spearman's correlation of each two methods' word scores on each text.

    It is NaN where they explain different classes, where either gives all words one score or has scored other words
    than the text's `lengths`, and for texts of fewer than three words.
    """
    text_of_word = np.repeat(np.arange(len(lengths)), lengths)
    ranks = [_standard_ranks(_concatenated(scores, lengths), text_of_word, lengths) for scores in methods]
    correlations = np.empty((len(ranks), len(ranks), len(lengths)))
    for first, second in zip(*np.triu_indices(len(ranks)), strict=True):
        products = np.bincount(text_of_word, ranks[first] * ranks[second], len(lengths))
        correlations[first, second] = correlations[second, first] = products
    explained = np.array(classes, dtype=object)
    return np.where((explained[:, None] == explained) & (lengths >= FEWEST_WORDS), correlations, np.nan)


def _concatenated(scores: WordScores, lengths: Int[np.ndarray, "text"]) -> Float[np.ndarray, "word"]:
    """Join all texts' scores, with zeros for a text whose scores are missing or of another length."""
    pairs = zip(scores, lengths, strict=True)
    return np.concatenate([row if row is not None and len(row) == size else np.zeros(size) for row, size in pairs])


def _standard_ranks(
    scores: Float[np.ndarray, "word"], text_of_word: Int[np.ndarray, "word"], lengths: Int[np.ndarray, "text"]
) -> Float[np.ndarray, "word"]:
    """Rank each text's words, with tied ones sharing their mean rank, and scale the ranks to mean 0 and length 1."""
    ranks = rankdata(text_of_word * len(scores) + np.unique(scores, return_inverse=True)[1])  # all texts in one call
    centred = ranks - (lengths.cumsum() - (lengths - 1) / 2)[text_of_word]
    norms = np.sqrt(np.bincount(text_of_word, centred**2, len(lengths)))
    return centred / np.where(norms > 0, norms, np.nan)[text_of_word]


def across_tables(comparisons: Sequence[Comparison]) -> list[Overview]:
    """Return a table for each deletion metric that was scored with several replacements."""
    groups: dict[str, dict[str, Comparison]] = defaultdict(dict)
    for comparison in comparisons:
        result = comparison.example
        replacement = result.config.get("evaluator", {}).get("replacement")
        if replacement:
            is_deleted = result.provenance.get("replacement_token") == DELETED  # as `mask` does in a decoder
            groups[_key_without_replacement(result)]["delete" if is_deleted else str(replacement)] = comparison
    overviews = []
    for tables in groups.values():
        if len(tables) < 2:
            continue
        first = next(iter(tables.values()))
        names = [name for name in first.contested if "removal" in first.definitions[name].needs]
        overviews += [
            _verdicts_by_replacement(tables, name)
            for name in names
            if all(name in table.definitions for table in tables.values())
        ]
    return overviews


def under_all(outcomes: Sequence[str | None]) -> str:
    """Return the verdict that holds of one method whatever the replacement, given its outcome under each."""
    found = set(outcomes)
    if None in found:
        return "no verdict"
    if len(found) == 1:
        return str(outcomes[0])
    if found == {"best", "as good"}:
        return "as good"
    return "changes" if "worse" in found else "not worse"


def _key_without_replacement(result: Result) -> str:
    """Return a key that is the same for results whose deletion metrics differ only by the replacement."""
    evaluator = result.config["evaluator"]
    # Of the others, only these bear on a deletion metric. A result from before a setting existed has its default.
    deciding = [evaluator.get("sufficiency_masks_special"), evaluator.get("unit", "tokens")]
    subject = [result.provenance.get(key) for key in ("subject", "subject_recipe", "explained")]
    return digest([result.model, result.dataset, result.scale, subject, deciding])


def _verdicts_by_replacement(tables: dict[str, Comparison], name: str) -> Overview:
    """Return a table of each method's value and verdict on the metric `name`, with a column for each replacement."""
    first = next(iter(tables.values()))
    columns = {
        replacement: {row.label: row.summaries[name] for row in table.methods if name in row.summaries}
        for replacement, table in tables.items()
    }
    labels = dict.fromkeys(row.label for table in tables.values() for row in table.leaderboard if not row.is_control)
    places = column_decimals(first.rows, name)
    lines = []
    holding = defaultdict(list)  # the methods, by what holds of them under all replacements
    for label in labels:
        cells = {replacement: column.get(label) for replacement, column in columns.items()}
        holds = under_all([cell.outcome if cell and cell.low is not None else None for cell in cells.values()])
        holding[holds].append(label)
        written = {
            replacement: ", ".join(filter(None, [number(cell.value, places), cell.outcome])) if cell else UNDEFINED
            for replacement, cell in cells.items()
        }
        lines.append({"Method": label} | written | {UNDER_ALL_COLUMN: holds})

    leaders = {
        replacement: listed(label for label, cell in column.items() if cell.is_best) or "no method"
        for replacement, column in columns.items()
    }
    if len(set(leaders.values())) == 1:
        note = [f"Under {listed(tables)} alike, the lead goes to {next(iter(leaders.values()))}."]
    else:
        note = [f"The lead changes: {listed(f'{leader} under {token}' for token, leader in leaders.items())}."]
    wording = {
        "as good": "As good under all",
        "worse": "Worse under all",
        "undecided": "Undecided under all",
        "not worse": "Not worse under any",
        "changes": "Worse under only some, so that verdict does not survive",
    }
    note += [f"{words}: {listed(holding[key], len(labels))}." for key, words in wording.items() if holding[key]]
    title = f"Does the ranking on {first.definitions[name].label} survive? {table_title(first.example)}"
    return Overview(title, " ".join(note), pd.DataFrame(lines))
