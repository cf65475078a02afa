"""The subject of the recommendation task: a trained BERT4Rec, with what it recommends to each user."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float, Int
from torch import Tensor

from benchmark.cost import Cost, measure
from benchmark.errors import require
from benchmark.models.activations import Logits
from benchmark.models.removal import Engine, Inputs
from benchmark.models.tokens import Tokenized
from benchmark.runtime.device import Runtime
from benchmark.storage.files import digest, read_json, write_json
from benchmark.tasks.base import Subject
from benchmark.tasks.classification.cases import Case, Positions
from benchmark.tasks.recommendation.bert4rec import CONFIG, WEIGHTS, Bert4Rec
from benchmark.tasks.recommendation.data import HELD_OUT, MASK, PAD, SPECIAL, MovieLens
from benchmark.tasks.recommendation.settings import RecommenderSettings

HISTORY = "history.json"


class RecommenderSubject(Subject):
    """A recommender, trained here unless the cache has it, and its ranking for each user.

    `examples` has a row for each user. Its `rank` and `popularity_rank` place the held-out movie among those that the
    user had not seen. `recipe` is the task's: its `recommender` is the cache key of the weights.
    """

    def __init__(
        self, ratings: MovieLens, settings: RecommenderSettings, runtime: Runtime, recipe: dict[str, Any]
    ) -> None:
        self.settings = settings
        self.runtime = runtime
        self.histories = histories = ratings.load()
        self._trained = runtime.cache.get("recommender", recipe["recommender"], self._train)
        self.recommender = Bert4Rec.load(self._trained.path, runtime.device)
        self.history = read_json(self._trained.path / HISTORY)

        sample = ratings.settings
        held_out = -1 if sample.evaluate_on == "test" else -HELD_OUT
        users = np.random.default_rng(sample.seed).permutation(len(histories.users))
        pasts = [histories.sequences[user][:held_out] for user in users]
        answers = [int(histories.sequences[user][held_out]) for user in users]
        self._inputs = self._with_slots(pasts, [f"user-{histories.users[user]}" for user in users])
        self._excluded = [torch.tensor([*range(len(SPECIAL)), *past]) for past in pasts]
        with measure() as ranking:
            logits = self._inputs.logits()
        self.predicted = [
            int(scores.index_fill(0, excluded, -torch.inf).argmax())
            for scores, excluded in zip(logits, self._excluded, strict=True)
        ]
        self.examples = self._examples(logits, answers)
        self.explained = np.arange(len(users))[: sample.explain_size]

        weights_digest = digest([recipe["recommender"], self._trained.digests[WEIGHTS]])
        movies = len(histories.titles) - len(SPECIAL)
        self.cost = Cost.total({"training": self._trained.cost, "predictions": ranking})
        self.fingerprint = digest([recipe, weights_digest])
        self.protocol = {"examples": digest([ratings.recipe(), recipe["ranking"]])}
        self.provenance = {
            "subject": weights_digest,
            "setting": f"the {sample.evaluate_on} films of {len(users):,} users among {movies:,} films, "
            f"{len(self.explained):,} users explained from their last {settings.max_length - 1} films",
            "data_origin": ratings.origin,
            "data_fingerprint": digest(ratings.recipe()),
            "rows": {"test": len(users)},
            "rows_dropped": {"ratings": histories.dropped},
            "rows_shortened": {"test": self._inputs.texts.shortened},
        }

    def cases(self) -> list[Case]:
        """Return the history and the recommendation of each user who is explained."""
        return [
            RecommendationCase(self._inputs.select([row]), self.predicted[row], self._excluded[row])
            for row in self.explained.tolist()
        ]

    def store(self, directory: Path) -> Path:
        """Copy the recommender into a folder under `directory`, and return it. `Bert4Rec.load` opens it."""
        return self.runtime.cache.export(self._trained, (CONFIG, WEIGHTS), directory / str(self.provenance["subject"]))

    def _train(self, folder: Path) -> None:
        histories = self.histories
        most_seen = max(len(set(sequence[:-1])) for sequence in histories.sequences)
        require(
            most_seen <= len(histories.titles) - len(SPECIAL) - 2,
            "A user has rated nearly every movie, which leaves no choice to recommend. Lower dataset.min_ratings.",
        )
        recommender = Bert4Rec(histories.titles, self.settings)
        write_json(folder / HISTORY, recommender.learn(histories.training, self.runtime.device))
        recommender.save(folder)

    def _with_slots(self, pasts: list[np.ndarray], names: list[str]) -> Inputs:
        """Return the model's inputs: as many of each user's latest movies as fit, and then a masked slot."""
        room = self.settings.max_length - 1
        ids = [torch.tensor([*past[-room:], MASK]) for past in pasts]
        tokenized = Tokenized(ids, [history != MASK for history in ids], sum(len(past) > room for past in pasts), PAD)
        return Inputs(Engine(self.recommender, self.runtime.batch_tokens), tokenized, names)

    def _examples(self, logits: Logits, answers: list[int]) -> pd.DataFrame:
        """Return the table of users. `answers` are their held-out movies."""
        titles = self.histories.titles
        counts = np.bincount(np.concatenate(self.histories.training), minlength=len(titles))
        popularity = torch.from_numpy(counts).float()
        rows = list(zip(logits, self._excluded, answers, strict=True))
        return pd.DataFrame(
            {
                "example_id": self._inputs.names,
                "text": [" | ".join(titles[item] for item in ids[:-1].tolist()) for ids in self._inputs.texts.ids],
                "label": [titles[item] for item in answers],
                "prediction": [titles[item] for item in self.predicted],
                "rank": [rank_of(answer, scores, excluded) for scores, excluded, answer in rows],
                "popularity_rank": [rank_of(answer, popularity, excluded) for _, excluded, answer in rows],
            }
        )


def rank_of(item: int, scores: Float[Tensor, "item"], excluded: Int[Tensor, "excluded"]) -> int:
    """Return an item's place, from 1, among those that are not excluded. A tie counts against it."""
    ahead = (scores >= scores[item]).index_fill(0, excluded, False)
    ahead[item] = True
    return int(ahead.sum())


class RecommendationCase(Case):
    """One user's history with the movie recommended for it, as a search for token sets sees it.

    The input ends in a masked slot. Attention is read with the recommended movie written into that slot.
    """

    causal = False
    reads_last = True

    def __init__(self, inputs: Inputs, prediction: int, excluded: Tensor) -> None:
        super().__init__(inputs, prediction)
        self.excluded = excluded
        """The special ids and the whole original history: a removed movie is not recommended in its own place."""

    @property
    def config(self) -> Any:
        return self.model.model.config

    @property
    def tokens(self) -> list[str]:
        return [self.model.titles[item] for item in self.ids]

    @property
    def labels(self) -> list[str]:
        return [*self.tokens[:-1], self.model.titles[self.prediction]]

    @property
    def class_names(self) -> Sequence[str]:
        return self.model.titles

    def removal(self, name: str) -> str:
        return "delete" if name == "auto" else name

    def replacement(self, removal: str) -> int | None:
        return {"pad": PAD, "mask": MASK}.get(removal)

    def logits(self, sets: Sequence[Positions], removal: str) -> Logits:
        return super().logits(sets, removal).index_fill(1, self.excluded, -torch.inf)

    def place_of(self, item: int) -> int:
        """Return an item's place, from 1, in the ranking for the intact history."""
        (logits,) = self.logits([()], "delete")
        return int((logits > logits[item]).sum()) + 1

    @torch.no_grad()
    def recovered_share(self) -> float:
        """Return the share of positions at which the model's output predicts its own input."""
        ids = self._ids_with_prediction()
        return float((self.model.model(ids).logits.argmax(dim=2) == ids).float().mean())

    def _ids_with_prediction(self) -> Tensor:
        return torch.tensor([[*self.ids[:-1], self.prediction]], device=self.model.device)

    def _weights(self, block: int) -> Float[Tensor, "head query key"]:
        return self.model.model.bert(self._ids_with_prediction(), output_attentions=True).attentions[block][0]

    def _values(self, block: int) -> Float[Tensor, "head token channel"]:
        bert = self.model.model.bert
        states = bert(self._ids_with_prediction(), output_hidden_states=True).hidden_states[block][0]
        values = bert.encoder.layer[block].attention.self.value(states)
        return values.unflatten(1, (self.config.num_attention_heads, -1)).transpose(0, 1)
