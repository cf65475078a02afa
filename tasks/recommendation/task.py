"""The recommendation task: BERT4Rec trained on MovieLens, its cache key, and the memory that it will need."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from benchmark.errors import InapplicableError, UnavailableError
from benchmark.runtime.device import FLOAT32, Runtime
from benchmark.runtime.memory import Stage
from benchmark.tasks.base import MethodNeeds, Task
from benchmark.tasks.recommendation.data import MovieLens
from benchmark.tasks.recommendation.settings import ClozeTraining, RecommenderSettings

if TYPE_CHECKING:
    from benchmark.tasks.recommendation.subject import RecommenderSubject

# Raise one when a change to that stage alters its output.
TRAINING_VERSION = 1
RANKING_VERSION = 1


class RecommendationTask(Task):
    """Supplies a `RecommenderSubject`. All but `subject` is quick, and imports no torch."""

    def __init__(
        self, ratings: MovieLens, runtime: Runtime, training: dict[str, Any], method: MethodNeeds, **settings: Any
    ) -> None:
        self.ratings = ratings
        self.runtime = runtime
        self.settings = RecommenderSettings(training=ClozeTraining(**training), **settings)
        self.settings.check()
        if method.config.get("ranking"):
            raise InapplicableError("method.ranking names an explainer of classifiers. Set it to null for attention.")

    def recipe(self) -> dict[str, Any]:
        """Return everything that decides the recommender and the users that it is tested on."""
        sample = {key: getattr(self.ratings.settings, key) for key in ("explain_size", "seed", "evaluate_on")}
        return {"recommender": self.recommender_key(), "ranking": {"version": RANKING_VERSION, **sample}}

    def recommender_key(self) -> dict[str, Any]:
        """Return the cache key of the trained weights."""
        return {"version": TRAINING_VERSION, "data": self.ratings.recipe(), **asdict(self.settings)}

    def plan(self) -> list[Stage]:
        """Return each stage, with whether it is cached and the bytes that it needs."""
        model = self.settings
        movies = self.ratings.settings.films
        is_trained = False
        with suppress(UnavailableError):
            is_trained = self.runtime.cache.find("recommender", self.recommender_key()) is not None
        weights = FLOAT32 * model.hidden * (movies + model.max_length + 12 * model.hidden * model.layers)
        # What the backward pass keeps of one token: states and attention in each block, and a masked one's logits.
        block = 20 * model.hidden + 3 * model.heads * model.max_length
        token = model.layers * block + 3 * model.training.mask_rate * movies
        training = 4 * weights + round(FLOAT32 * token * model.max_length * model.training.batch_size)
        explaining = weights + round(FLOAT32 * token * self.runtime.batch_tokens)
        return [
            Stage("training", is_trained, training, weights, "a lower model.training.batch_size"),
            Stage("explaining", False, explaining, 0, "a lower batch_tokens"),
        ]

    def check(self) -> None:
        """Raise if the files of the ratings are missing."""
        self.ratings.recipe()

    def subject(self) -> RecommenderSubject:
        from benchmark.tasks.recommendation.subject import RecommenderSubject

        return RecommenderSubject(self.ratings, self.settings, self.runtime, self.recipe())
