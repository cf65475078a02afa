"""What all searches for token sets share: their settings, the count of queries, and a ranking of the tokens."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from jaxtyping import Float

from benchmark.errors import require
from benchmark.kinds.token_sets.explanation import Positions, TokenSet, TokenSets
from benchmark.methods.attribution.base import TokenMethod
from benchmark.methods.base import Method
from benchmark.methods.causal.budget import Budget
from benchmark.methods.causal.settings import SetSettings
from benchmark.methods.storing import rebuild
from benchmark.progress import progress
from benchmark.tasks.base import TrainsSubject
from benchmark.tasks.classification.cases import Case, Outcome, cases_of, require_in_model
from benchmark.tasks.classification.task import ClassificationTask
from benchmark.tasks.recommendation.task import RecommendationTask

SMALLEST_BATCH = 4
RANKING = "ranking"


class Queries:
    """One search's questions to the model. Sets run in batches, but count only as far as the search reads on."""

    def __init__(self, case: Case, removal: str, limit: int | None, max_seconds: float | None) -> None:
        self.case, self.removal, self.limit, self.clock = case, removal, limit, Budget(max_seconds=max_seconds)
        self.made = 0
        self.stopped_by: str | None = None

    @property
    def seconds_left(self) -> float:
        return self.clock.deadline - time.perf_counter()

    def each(self, sets: Iterable[Positions]) -> Iterator[tuple[Positions, Outcome]]:
        """Yield the outcome of each set, until a limit is reached."""
        waiting = iter(sets)
        # Batches grow with the search, which keeps the share of passes after the first flip small.
        while batch := list(islice(waiting, max(SMALLEST_BATCH, self.made // 4))):
            allowed = batch[: None if self.limit is None else self.limit - self.made] if self.clock.has_time() else []
            for answer in zip(allowed, self.case.outcomes(allowed, self.removal), strict=True):
                self.made += 1
                yield answer
            if len(allowed) < len(batch):
                self.stopped_by = self.clock.reached or "max_queries"
                return

    def flipping(self, sets: Iterable[Positions]) -> Iterator[Positions]:
        return (positions for positions, outcome in self.each(sets) if outcome.prediction != self.case.prediction)


class SetMethod(Method, settings=SetSettings):
    """Explains the model's own prediction by tokens whose removal changes it."""

    def __post_init__(self, ranking: dict[str, Any] | None = None) -> None:
        self.ranker: TokenMethod | None = None
        if ranking:
            self._rank_by(rebuild(TokenMethod, ranking, "method.ranking"))  # type: ignore[type-abstract]

    @abstractmethod
    def search(self, case: Case, queries: Queries) -> TokenSet:
        """Return a set whose removal flips this input's prediction. `queries` tries sets, and counts them."""

    def check_task(self, task: ClassificationTask | RecommendationTask) -> None:
        if isinstance(task, RecommendationTask):
            require_in_model(self.layer, self.head, task.settings.layers, task.settings.heads)
        else:
            require_in_model(self.layer, self.head, task.shape.blocks, task.shape.heads)
        if self.ranker:
            self.ranker.check_task(task)

    def fit(self, subject: Any) -> None:
        """Only a ranking can have anything to learn."""
        if self.ranker:
            self.ranker.fit(subject)
            self.history, self.effort = self.ranker.history, self.ranker.effort

    def inputs(self, subject: Any) -> tuple[list[Case], None]:
        return cases_of(subject), None

    def explain(self, inputs: Sequence[Case], targets: None = None) -> TokenSets:
        """There are no targets to choose: each case carries the prediction that is to be changed."""
        require(inputs, "There is no input to explain.")
        sets = []
        with progress("Searching for sets", len(inputs)) as advance:
            for case in inputs:
                sets.append(self.explain_one(case))
                advance(1)
        return TokenSets(sets, inputs[0].removal(self.removal), self.max_queries)

    def explain_one(self, case: Case) -> TokenSet:
        start = time.perf_counter()
        found = self.search(case, Queries(case, case.removal(self.removal), self.max_queries, self.max_seconds))
        return replace(found, seconds=time.perf_counter() - start)

    def predict_step(self, batch: Sequence[Case]) -> TokenSets:
        return self.explain(batch)

    def rank(self, case: Case) -> tuple[list[int], int]:
        """Return the removable positions, most important first, and the passes of the model that this took."""
        if self.ranker is None:
            return by_weight(case.removable, self.attention_weights(case)), 1
        if case not in self._ranked:  # the evaluator asks again, for the top k
            scored = self.ranker.explain(case.inputs, torch.tensor([case.prediction]))
            self._ranked[case] = by_weight(case.removable, scored.scores[0].numpy()), scored.forward_passes
        return self._ranked[case]

    def attention_weights(self, case: Case) -> Float[np.ndarray, "token"]:
        return case.attention(self.layer, "mean" if self.head == "all" else self.head)[0, case.target]

    def varied(self, **changes: Any) -> Self:
        return type(self)(**dict(self.hparams) | changes)

    def save(self, folder: Path) -> None:
        super().save(folder)
        if self.ranker:
            self.ranker.save(folder / RANKING)

    def restore(self, folder: Path, device: torch.device) -> None:
        if self.ranker:
            self._rank_by(TokenMethod.load(folder / RANKING, device))

    def _rank_by(self, ranker: TokenMethod) -> None:
        self.ranker = ranker
        self._ranked: WeakKeyDictionary[Case, tuple[list[int], int]] = WeakKeyDictionary()
        if isinstance(ranker, TrainsSubject):  # its scores are about its own classifier, so the sets must be too
            self.own_subject = ranker.own_subject


def by_weight(positions: Positions, weights: Float[np.ndarray, "token"]) -> list[int]:
    """Sort by falling weight. Ties go to the earlier position."""
    return sorted(positions, key=lambda position: -weights[position])
