"""`ExplainedCues`, which the metrics of cues are given: a method's lists beside the flaws that were planted."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from benchmark.errors import UserError, require
from benchmark.evaluator.bootstrap import mean_where_defined
from benchmark.evaluator.explained import Explained
from benchmark.evaluator.metric import Metric
from benchmark.kinds.concepts.explanation import Concepts
from benchmark.kinds.cues.explanation import CUES, SLICE_SIZE, SLICES, Cues, SeenRows
from benchmark.kinds.cues.listing import from_concepts, from_token_scores
from benchmark.kinds.token_scores.explanation import TokenScores

LEAST_MISLED = 0.5  # the share of the sub-topic's test texts that get its wrong label, if that was learnt


@dataclass(eq=False, repr=False)
class ExplainedCues(Explained):
    """One method's cues. `explanation` is what it returned: `TokenScores`, `Concepts`, or `Cues` themselves."""

    flaws: list[dict[str, Any]] = field(kw_only=True)
    """Each flaw and decoy, as `check_flaws` returns them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.rows = self.subject.explained
        self.cues = self._as_cues()

    @cached_property
    def ranks(self) -> list[int | None]:
        """For each flaw, how far down its class's list one must read for all its words. None if past the tenth."""
        listed = dict(zip(self.subject.class_names, self.cues.words, strict=True))
        ranks = []
        for flaw in self.flaws:
            own, words = listed[flaw["class"]], [word.lower() for word in flaw["words"]]
            ranks.append(1 + max(map(own.index, words)) if set(words) <= set(own) else None)
        return ranks

    def share_listed(self, name: str, flaws: list[str], why: str) -> Metric:
        """Return the share of the flaws with these names whose words are listed, of those that count.

        Flaws are what is resampled. `why` is the metric's note if none counts.
        """
        pairs = zip(self.flaws, self.ranks, strict=True)
        found = np.array([rank is not None for flaw, rank in pairs if flaw["counts"] and flaw["flaw"] in flaws], float)
        return mean_where_defined(name, found if len(found) else np.array([np.nan]), self.settings.resamples, why)

    @cached_property
    def in_subtopic(self) -> np.ndarray:
        """Marks the explained texts of the mislabelled sub-topic."""
        corpus = self.subject.task.corpus
        ids = corpus.clean("test")["example_id"][corpus.in_subtopic["test"]]
        return self.subject.examples["example_id"].iloc[self.rows].isin(ids).to_numpy()

    @cached_property
    def subtopic(self) -> dict[str, Any]:
        """The mislabelled sub-topic: its classes, its texts, those `misled`, and each slice's `hits` among them."""
        corpus, names = self.subject.task.corpus, self.subject.class_names
        misled = int(np.sum(self.subject.predicted.numpy()[self.rows][self.in_subtopic] == corpus.wrong_label))
        texts = int(self.in_subtopic.sum())
        return {
            "class": names[corpus.true_label],
            "wrong_class": names[corpus.wrong_label],
            "texts": texts,
            "misled": misled,
            "counts": misled >= max(SLICE_SIZE, LEAST_MISLED * texts),
            "hits": [int(self.in_subtopic[rows].sum()) for rows in self.cues.slices],
        }

    def summarise(self) -> None:
        self.scores.details["ranks"] = self.ranks

    def describe(self) -> None:
        texts = self.subject.examples["text"].iloc[self.rows]
        slices = [[(texts.iloc[row], bool(self.in_subtopic[row])) for row in rows] for rows in self.cues.slices]
        cues = dict(zip(self.subject.class_names, self.cues.words, strict=True))
        self.scores.details |= {"flaws": self.flaws, "cues": cues, "subtopic": self.subtopic, "slices": slices}
        if isinstance(self.explanation, TokenScores):
            by_row = dict(zip(self.rows.tolist(), self.explanation.scores, strict=True))
            rows = range(len(self.subject.examples))
            self.scores.explanation["scores"] = [by_row[row].float().numpy() if row in by_row else None for row in rows]

    def _as_cues(self) -> Cues:
        """Return the explanation as cues, cut to what counts."""
        found, name = self.explanation, type(self.explainer).__name__
        if isinstance(found, TokenScores):
            return from_token_scores(SeenRows.of(self.subject), found, self.subject.inputs()[0].texts)
        if isinstance(found, Concepts):
            return from_concepts(SeenRows.of(self.subject), found.strengths.float().cpu().numpy()[self.rows])
        if not isinstance(found, Cues):
            raise UserError(f"{name}.explain returned {type(found).__name__}, not TokenScores, Concepts or Cues.")
        classes = len(self.subject.class_names)
        require(len(found.words) == classes, f"{name} must list words for each of the {classes} classes.")
        slices = [list(dict.fromkeys(rows))[:SLICE_SIZE] for rows in found.slices[:SLICES]]
        return Cues([[word.lower() for word in words[:CUES]] for words in found.words], slices)
