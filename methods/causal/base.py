"""`SetMethod`, the base of searches for a set of tokens whose removal flips a prediction, and the queries they make."""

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

from benchmark.cost import work_clock
from benchmark.errors import require
from benchmark.kinds.token_sets.explanation import TokenSet, TokenSets
from benchmark.methods.attribution.base import TokenMethod
from benchmark.methods.base import Method
from benchmark.methods.causal.paths import Budget
from benchmark.methods.causal.settings import SetSettings
from benchmark.methods.storing import stored_class
from benchmark.progress import progress
from benchmark.tasks.classification.cases import Case, Outcome, Positions, cases_of, require_in_model
from benchmark.tasks.classification.task import ClassificationTask
from benchmark.tasks.recommendation.task import RecommendationTask

SMALLEST_BATCH = 4
RANKING = "ranking"  # the folder, within a stored search, of the method that ranks its tokens


class Queries:
    """Runs the model for one search with sets of tokens removed, and counts the sets.

    Sets run in batches, but count only as far as the search reads on.

    Args:
        case: The input, with its model.
        removal: `pad`, `mask` or `delete`.
        limit: The most sets to try, or None.
        max_seconds: The time allowed from now on, or None.
    """

    def __init__(self, case: Case, removal: str, limit: int | None, max_seconds: float | None) -> None:
        self.case = case
        self.removal = removal
        self.limit = limit
        self.clock = Budget(max_seconds=max_seconds)
        self.made = 0
        self.stopped_by: str | None = None
        """The setting whose limit ended the queries, if one did."""

    @property
    def seconds_left(self) -> float:
        return self.clock.deadline - time.perf_counter()

    def each(self, sets: Iterable[Positions]) -> Iterator[tuple[Positions, Outcome]]:
        """Yield each set with the model's outcome once it is removed, until a limit is reached."""
        waiting = iter(sets)
        # Batches grow with the search, which keeps the share of passes after the first flip small.
        while batch := list(islice(waiting, max(SMALLEST_BATCH, self.made // 4))):
            allowed = batch if self.clock.has_time() else []
            if self.limit is not None:
                allowed = allowed[: self.limit - self.made]
            for answer in zip(allowed, self.case.outcomes(allowed, self.removal), strict=True):
                self.made += 1
                yield answer
            if len(allowed) < len(batch):
                self.stopped_by = self.clock.reached or "max_queries"
                return

    def flipping(self, sets: Iterable[Positions]) -> Iterator[Positions]:
        """Yield those of the sets whose removal changes the prediction."""
        return (positions for positions, outcome in self.each(sets) if outcome.prediction != self.case.prediction)


class SetMethod(Method):
    """Explains the model's own prediction by tokens whose removal changes it.

    Args:
        seed: Seeds all that the search draws at random.
        ranking: The `name`, `class` and `settings` of the token method that ranks the tokens, as a cell makes them from
            `method.ranking`. With None, attention ranks them.
        settings: The other keys of `/family/token_sets`, such as `max_queries`.
    """

    settings: SetSettings

    def __init__(self, seed: int = 0, ranking: dict[str, Any] | None = None, **settings: Any) -> None:
        super().__init__(seed, ranking=ranking.get("name") if ranking else None, **settings)
        self.ranker: TokenMethod | None = None
        if ranking:
            ranker = stored_class(TokenMethod, ranking, "method.ranking")  # type: ignore[type-abstract]
            self.ranker = ranker(**ranking["settings"])
            # Its scores are about its own classifier, so the sets must be too.
            self.trains_own_model = self.ranker.trains_own_model
        self._ranked: WeakKeyDictionary[Case, tuple[list[int], int]] = WeakKeyDictionary()

    @abstractmethod
    def search(self, case: Case, queries: Queries) -> TokenSet:
        """Return a set whose removal flips this input's prediction.

        Args:
            case: The input, with its model. `case.removable` lists the positions that a set may hold.
            queries: Tries sets, and counts them: `queries.flipping(sets)` yields those that flip the prediction.
        """

    def check_task(self, task: ClassificationTask | RecommendationTask) -> None:
        if isinstance(task, RecommendationTask):
            require_in_model(self.settings.layer, self.settings.head, task.settings.layers, task.settings.heads)
        else:
            require_in_model(self.settings.layer, self.settings.head, task.shape.blocks, task.shape.heads)
        if self.ranker:
            self.ranker.check_task(task)

    def fit(self, subject: Any) -> None:
        """Fit the method that ranks the tokens, if there is one. The search itself learns nothing."""
        if self.ranker:
            self.ranker.fit(subject)
            self.history, self.effort = self.ranker.history, self.ranker.effort

    def own_subject(self, shared: Any, fingerprint: str) -> Any:
        return self.ranker.own_subject(shared, fingerprint) if self.ranker else shared

    def inputs(self, subject: Any) -> tuple[list[Case], None]:
        return cases_of(subject), None

    def explain(self, inputs: Sequence[Case], targets: None = None) -> TokenSets:
        """Search for a set in each input.

        Args:
            inputs: The cases to explain.
            targets: Always None, since each case carries the prediction that is to be changed.
        """
        require(inputs, "There is no input to explain.")
        sets = []
        with progress("Searching for sets", len(inputs)) as advance:
            for case in inputs:
                sets.append(self.explain_one(case))
                advance(1)
        return TokenSets(sets, inputs[0].removal(self.settings.removal), self.settings.max_queries)

    def explain_one(self, case: Case) -> TokenSet:
        """Search one input within the limits, and record the time.

        Args:
            case: The input, with its model.
        """
        start = work_clock()
        queries = Queries(
            case, case.removal(self.settings.removal), self.settings.max_queries, self.settings.max_seconds
        )
        found = self.search(case, queries)
        return replace(found, seconds=work_clock() - start)

    def predict_step(self, batch: Sequence[Case]) -> TokenSets:
        return self.explain(batch)

    def rank(self, case: Case) -> tuple[list[int], int]:
        """Return the removable positions, most important first, and the passes of the model that this took.

        Args:
            case: The input, with its model.
        """
        if self.ranker is None:
            return by_weight(case.removable, self.attention_weights(case)), 1
        if case not in self._ranked:  # the evaluator asks again, for the top k
            scored = self.ranker.explain(case.inputs, torch.tensor([case.prediction]))
            self._ranked[case] = by_weight(case.removable, scored.scores[0].numpy()), scored.forward_passes
        return self._ranked[case]

    def attention_weights(self, case: Case) -> Float[np.ndarray, "token"]:
        """Return the attention that each position gets from the one at which the prediction is read.

        Args:
            case: The input, with its model.
        """
        head = "mean" if self.settings.head == "all" else self.settings.head
        return case.attention(self.settings.layer, head)[0, case.target]

    def varied(self, **changes: Any) -> Self:
        """Return a new search like this one.

        Args:
            changes: The settings in which it differs.
        """
        return type(self)(**self.init_arguments | changes)

    def save(self, folder: Path) -> None:
        super().save(folder)
        if self.ranker:
            self.ranker.save(folder / RANKING)

    def restore(self, folder: Path, device: torch.device) -> None:
        if self.ranker:
            self.ranker = TokenMethod.load(folder / RANKING, device)


def by_weight(positions: Positions, weights: Float[np.ndarray, "token"]) -> list[int]:
    """Return the positions by falling weight. Ties go to the earlier position."""
    return sorted(positions, key=lambda position: -weights[position])
