"""The recommender under study, with what it recommends to each user."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from benchmark.cost import Cost, measure
from benchmark.errors import require
from benchmark.models.removal import Engine, Inputs
from benchmark.models.tokens import Tokenized
from benchmark.storage.files import digest, read_json, write_json
from benchmark.tasks.classification.cases import Case
from benchmark.tasks.recommendation.bert4rec import CONFIG, WEIGHTS, Bert4Rec
from benchmark.tasks.recommendation.cases import RecommendationCase
from benchmark.tasks.recommendation.data import HELD_OUT, MASK, PAD, SPECIAL
from benchmark.tasks.recommendation.task import RecommendationTask


class RecommenderSubject:
    """Its examples are users. `rank` and `popularity_rank` place the held-out movie among those they had not seen."""

    def __init__(self, task: RecommendationTask) -> None:
        self.task, self.histories, sample = task, task.ratings.load(), task.ratings.settings
        histories, titles = self.histories, self.histories.titles
        self._trained = task.runtime.cache.get("recommender", task.recommender_key(), self._train)
        self.recommender = Bert4Rec.load(self._trained.path, task.runtime.device)
        self.history = read_json(self._trained.path / "history.json")

        held_out = -1 if sample.evaluate_on == "test" else -HELD_OUT
        order = np.random.default_rng(sample.seed).permutation(len(histories.users))
        pasts = [histories.sequences[user][:held_out] for user in order]
        answers = [int(histories.sequences[user][held_out]) for user in order]
        self._inputs = self._with_slots(pasts, [f"user-{histories.users[user]}" for user in order])
        self._excluded = [torch.tensor([*range(len(SPECIAL)), *past]) for past in pasts]
        with measure() as ranking:
            logits = self._inputs.logits()
        popularity = torch.from_numpy(np.bincount(np.concatenate(histories.training), minlength=len(titles))).float()
        rows = list(zip(logits, self._excluded, answers, strict=True))
        self.predicted = [int(scores.index_fill(0, excluded, -torch.inf).argmax()) for scores, excluded, _ in rows]
        self.examples = pd.DataFrame(
            {
                "example_id": self._inputs.names,
                "text": [" | ".join(titles[item] for item in ids[:-1].tolist()) for ids in self._inputs.texts.ids],
                "label": [titles[item] for item in answers],
                "prediction": [titles[item] for item in self.predicted],
                "rank": [rank_of(answer, scores, excluded) for scores, excluded, answer in rows],
                "popularity_rank": [rank_of(answer, popularity, excluded) for _, excluded, answer in rows],
            }
        )
        self.explained = np.arange(len(order))[: sample.explain_size]

        trained = digest([task.recommender_key(), self._trained.digests[WEIGHTS]])
        self.cost = Cost.total({"training": self._trained.cost, "predictions": ranking})
        self.fingerprint = digest([task.recipe(), trained])
        self.protocol = {"examples": digest([task.ratings.recipe(), task.recipe()["ranking"]])}
        self.provenance = {
            "subject": trained,
            "setting": f"the {sample.evaluate_on} films of {len(order):,} users among {len(titles) - len(SPECIAL):,} "
            f"films, {len(self.explained):,} users explained from their last {task.settings.max_length - 1} films",
            "data_origin": task.ratings.origin,
            "data_fingerprint": digest(task.ratings.recipe()),
            "rows": {"test": len(order)},
            "rows_dropped": {"ratings": histories.dropped},
            "rows_shortened": {"test": self._inputs.texts.shortened},
        }

    def cases(self) -> list[Case]:
        return [
            RecommendationCase(self._inputs.select([row]), self.predicted[row], self._excluded[row])
            for row in self.explained.tolist()
        ]

    def store(self, directory: Path) -> Path:
        return self.task.runtime.cache.export(
            self._trained, (CONFIG, WEIGHTS), directory / str(self.provenance["subject"])
        )

    def _train(self, folder: Path) -> None:
        histories = self.histories
        require(
            max(len(set(sequence[:-1])) for sequence in histories.sequences)
            <= len(histories.titles) - len(SPECIAL) - 2,
            "A user has rated nearly every movie, which leaves no choice to recommend. Lower dataset.min_ratings.",
        )
        recommender = Bert4Rec(histories.titles, self.task.settings)
        write_json(folder / "history.json", recommender.learn(histories.training, self.task.runtime.device))
        recommender.save(folder)

    def _with_slots(self, pasts: list[np.ndarray], names: list[str]) -> Inputs:
        room = self.task.settings.max_length - 1
        ids = [torch.tensor([*past[-room:], MASK]) for past in pasts]
        tokenized = Tokenized(ids, [history != MASK for history in ids], sum(len(past) > room for past in pasts), PAD)
        return Inputs(Engine(self.recommender, self.task.runtime.batch_tokens), tokenized, names)


def rank_of(item: int, scores: Tensor, excluded: Tensor) -> int:
    """Return an item's place, from 1, among those that are not excluded. A tie counts against it."""
    ahead = (scores >= scores[item]).index_fill(0, excluded, False)
    ahead[item] = True
    return int(ahead.sum())
