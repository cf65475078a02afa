"""`ExplainedSources`, which a metric of source scores is given, with the work that several of those metrics share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from scipy.stats import rankdata

from benchmark.evaluator.bootstrap import Values, Weights, bootstrap_weights
from benchmark.evaluator.explained import Explained
from benchmark.evaluator.metric import NotMeasuredError
from benchmark.kinds.source_scores import FEWEST_MASKS, SourceScoreSettings
from benchmark.kinds.source_scores.planting import Planted, pattern_of
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.models.responses import ByStatement, Masks, Response, mask_names
from benchmark.progress import progress
from benchmark.tasks.generation.subject import GenerationSubject

HELD_OUT_STREAM = 0
TOP = (1, 3, 5)
BySource = Float[np.ndarray, "source"]


class HeldOut(NamedTuple):
    """The passes of one response that no method chooses."""

    masks: Masks
    log_odds: Float[np.ndarray, "mask statement"]
    context_effect: Float[np.ndarray, "statement"]
    """ℓ(all sources) − ℓ(none)."""


def held_out(response: Response, count: int) -> HeldOut:
    """Run `count` random masks from the evaluator's own stream, and the whole and the empty context."""
    masks = response.random_masks(count, HELD_OUT_STREAM)
    ends = np.array([[True], [False]]).repeat(masks.shape[1], axis=1)
    log_odds = response.log_odds(np.vstack([masks, ends]))[:count]
    whole, empty = response.log_probabilities(ends)
    return HeldOut(masks, log_odds, whole - empty)


def datamodeling_score(scores: BySource, masks: Masks, log_odds: Float[np.ndarray, "mask"]) -> float:
    """Return Spearman's correlation of the kept sources' summed scores with the log-odds, over the masks.

    It is NaN if the log-odds are constant, and else 0 if the sums are.
    """
    sums = (masks * scores).sum(axis=1)  # a matrix product could round equal sums differently
    if np.ptp(log_odds) == 0:
        return np.nan
    return float(np.corrcoef(rankdata(sums), rankdata(log_odds))[0, 1]) if np.ptp(sums) else 0.0


@dataclass(eq=False, repr=False)
class ExplainedSources(Explained):
    """What a metric of source scores is given. Each list has one entry for each response.

    Attributes:
        responses: Each has `sources`, `statements`, and `log_probabilities(masks)`.
        source_scores: A NumPy array of statements by sources.
    """

    subject: GenerationSubject
    explanation: TokenScores
    settings: SourceScoreSettings
    held_out: list[HeldOut] = field(kw_only=True)
    planted: list[Planted] | None = field(kw_only=True)
    """The rows in which a source and a decoy could be planted, or None if that was not asked for."""

    explanation_type = TokenScores
    no_value = "no response has what this needs"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.responses = self.subject.responses
        self.source_scores: list[ByStatement] = [scores.numpy() for scores in self.explanation.scores]
        self.scores.explained = len(self.responses)

    @cached_property
    def weights(self) -> Weights:
        """The bootstrap's weights, which draw documents, each with all its rows."""
        of_row, documents = pd.factorize(self.subject.examples["document"])
        return bootstrap_weights(len(documents), self.settings.resamples)[:, of_row]

    @cached_property
    def unseen(self) -> dict[int, Bool[np.ndarray, "mask"]]:
        """Which held-out masks the method has not run itself, for each row that has enough of those."""
        masks_run = getattr(self.explanation, "masks_run", [()] * len(self.held_out))
        unseen = {}
        for row, (own, run) in enumerate(zip(self.held_out, map(set, masks_run), strict=True)):
            names = mask_names(own.masks)
            if len(set(names) - run) >= FEWEST_MASKS:
                unseen[row] = np.array([name not in run for name in names])
        return unseen

    def datamodeling_scores(self) -> Values:
        """Return each response's mean LDS over those of its statements that have one, on its `unseen` masks or all."""
        values = np.full(len(self.responses), np.nan)
        for row, own in enumerate(self.held_out):
            unseen = self.unseen.get(row, slice(None))
            statements = zip(self.source_scores[row], own.log_odds[unseen].T, strict=True)
            values[row] = pd.Series([datamodeling_score(of, own.masks[unseen], odds) for of, odds in statements]).mean()
        return values

    @cached_property
    def drops(self) -> list[dict[int, Float[np.ndarray, "statement"]]]:
        """For each k of `TOP`, what each statement's ℓ loses without its k top sources. Ties go to the earlier."""
        drops = []
        with progress("Deleting the top sources", len(self.responses)) as advance:
            for response, scores in zip(self.responses, self.source_scores, strict=True):
                ranks = np.argsort(-scores, axis=1, kind="stable").argsort(axis=1)
                values = response.log_probabilities(np.vstack([ranks >= k for k in (0, *TOP)]))
                whole, *without = (part.diagonal() for part in np.split(values, 1 + len(TOP)))
                drops.append({k: whole - own for k, own in zip(TOP, without, strict=True)})
                advance(1)
        return drops

    @cached_property
    def answer_places(self) -> list[int | None]:
        """Where each response first gives a gold answer, or None."""
        pairs = zip(self.subject.questions, self.responses, strict=True)
        found = [[pattern_of(answer).search(own.written.text) for answer in row.answers] for row, own in pairs]
        return [min((match.start() for match in matches if match), default=None) for matches in found]

    def against_evidence(self, agreement: Callable[[np.ndarray, BySource], float]) -> list[float | None]:
        """Return the `agreement` of each row's gold sources with its scores, unless its response is wrong.

        The scores are those of the statement that gives the gold answer, or of the whole response if none is known.
        """
        values: list[float | None] = []
        rows = zip(self.subject.questions, self.responses, self.source_scores, self.answer_places, strict=True)
        for row, response, scores, place in rows:
            if not row.evidence or all(row.evidence) or (row.answers and place is None):
                values.append(None)
            else:
                own = (
                    scores.sum(axis=0)
                    if place is None
                    else scores[np.searchsorted(response.starts, place, "right") - 1]
                )
                values.append(agreement(np.array(row.evidence, dtype=bool), own))
        return values

    def on_planted(self, outcome: Callable[[Planted, BySource], float]) -> Values:
        """Return the `outcome` of the method's scores in each planted row, and NaN in the others."""
        if self.planted is None:
            raise NotMeasuredError("left out, as it explains further responses; add planted to method.extras")
        if getattr(self.explainer, "is_precomputed", False):
            raise NotMeasuredError("it explains further responses, for which a file has no scores")
        values = np.full(len(self.responses), np.nan)
        for planted, scores in zip(self.planted, self._planted_scores, strict=True):
            values[planted.row] = outcome(planted, scores)
        return values

    def describe(self) -> None:
        """Record each response's scores: by statement, and their sum."""
        self.scores.explanation |= {
            "source_scores": [scores.sum(axis=0) for scores in self.source_scores],
            "statement_scores": [scores.tolist() for scores in self.source_scores],
        }

    @cached_property
    def _planted_scores(self) -> list[BySource]:
        responses = [planted.response for planted in self.planted or ()]
        return [scores[0].numpy() for scores in self.explainer.explain(responses, None).scores] if responses else []
