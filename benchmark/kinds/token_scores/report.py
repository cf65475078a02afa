"""What a report shows beside a table of token scores: the same texts under every method, and how methods agree."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from benchmark.evaluator.bootstrap import ratio
from benchmark.kinds.token_scores.agreement import rank_correlations
from benchmark.kinds.token_scores.replacements import across_tables as across_tables
from benchmark.report.classes import first_seeds
from benchmark.report.coloured import coloured_words, known_answer, shade
from benchmark.report.templating import render
from benchmark.results.compare import Comparison

TEXTS_COMPARED = 500
TEXTS_PER_GROUP = 3
FEWEST_WORDS_SHOWN = 6  # or the shortest texts would disagree most, by chance
MOST_WORDS_SHOWN = 150
OF_TEXTS = ("example_id", "text", "label", "word_spans", "evidence", "planted", "choice")
OF_METHODS = ("prediction", "word_scores")
Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class SameTexts:
    """The explained texts of one table, with the first method's classifier standing for the table's."""

    texts: Columns
    methods: dict[str, Columns]
    apart: frozenset[str]
    """The methods that explain a classifier of their own."""

    @cached_property
    def lengths(self) -> Int[np.ndarray, "text"]:
        return np.array([len(scores) for scores in self.texts["word_scores"]])

    @cached_property
    def correlations(self) -> Float[np.ndarray, "method method text"]:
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
        """The mean over pairs of methods on one classifier: on two, it may be the classifiers that disagree."""
        shared = np.array([label not in self.apart for label in self.methods])
        pairs = self.correlations[np.triu(np.outer(shared, shared), 1)]
        return ratio(np.nansum(pairs, axis=0), np.isfinite(pairs).sum(axis=0))

    def groups(self) -> Iterator[tuple[str, list[dict[str, Any]]]]:
        """Yield the titles of the groups of texts, with their texts. Only a wrong one may be shown twice."""
        agreement, labels = self.agreement_by_text, self.texts["label"]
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
            if rows := (fresh or rows if rows is wrong else fresh)[:TEXTS_PER_GROUP]:
                shown.update(rows)
                yield title, [self._card(row) for row in rows]

    def html(self) -> str:
        return render("token_scores/beside_table.html", same=self, shade=shade) if len(self.methods) > 1 else ""

    def markdown(self) -> Iterable[str]:
        return ()

    def _card(self, row: int) -> dict[str, Any]:
        text = {name: column[row] for name, column in self.texts.items()}
        spans, answer = text["word_spans"][:MOST_WORDS_SHOWN], known_answer(text)
        lines = [
            (label, columns["prediction"][row], coloured_words(text["text"], spans, scores, answer))
            for label, columns in self.methods.items()
            if (scores := columns["word_scores"][row]) is not None and len(scores) == self.lengths[row]
        ]
        agreement = None if np.isnan(self.agreement_by_text[row]) else float(self.agreement_by_text[row])
        return text | {"lines": lines, "agreement": agreement, "left_off": self.lengths[row] - len(spans)}


def supplement(comparison: Comparison) -> SameTexts:
    if len(results := first_seeds(comparison)) < 2:
        return SameTexts({}, {}, frozenset())
    first = next(iter(results.values()))
    explained = first.example_columns(*OF_TEXTS, *OF_METHODS, where="word_scores", limit=TEXTS_COMPARED)
    methods = {
        label: explained
        if result is first
        else result.example_columns(*OF_METHODS, where="word_scores", limit=TEXTS_COMPARED)
        for label, result in results.items()
    }
    alike = {
        label: columns
        for label, columns in methods.items()
        if "word_scores" in columns and len(columns["word_scores"]) == len(explained.get("word_scores", ())) > 0
    }
    return SameTexts(
        explained, alike, frozenset(label for label in alike if "own_subject" in results[label].provenance)
    )
