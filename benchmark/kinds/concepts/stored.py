"""A finished result's concepts, as its test texts show them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from benchmark.kinds.concepts.coherence import Sets, upper_group
from benchmark.kinds.concepts.errors import error_concepts
from benchmark.kinds.concepts.keywords import keywords
from benchmark.results import Result
from benchmark.tasks.datasets.copies import text_key

SMALLEST_SHARE = 0.005


class StoredConcepts:
    def __init__(self, result: Result) -> None:
        self.result, self.class_names = result, result.provenance["class_names"]

    @cached_property
    def examples(self) -> pd.DataFrame:
        return self.result.distinct_examples

    @cached_property
    def cards(self) -> dict[int, dict[str, Any]]:
        """The living concepts, by number."""
        return {card["index"]: card for card in self.result.details["concepts"]}

    @cached_property
    def codes(self) -> Float[np.ndarray, "example concept"]:
        return np.stack(self.examples["concepts"].tolist())

    @cached_property
    def shown(self) -> Sets:
        """The texts that show each concept: of its two natural groups, the one that holds its strongest text."""
        shown = np.zeros(self.codes.shape, dtype=bool)
        for concept, card in self.cards.items():
            if card["strongest"]:
                upper = upper_group(self.codes[:, concept])
                shown[:, concept] = upper == upper[card["strongest"][0]]
        return shown

    @cached_property
    def errors(self) -> pd.DataFrame:
        return error_concepts(self.shown, self.examples)

    def typical(self, concept: int) -> float:
        """Return its mean activation on the texts that show it, or 0 if none does."""
        shown = self.shown[:, concept]
        return float(self.codes[shown, concept].mean()) if shown.any() else 0.0

    def words(self, concepts: Sequence[int]) -> list[dict[str, float]]:
        """Return each concept's distinctive words with their weights, the strongest first."""
        found = keywords(self.examples["text"].tolist(), [self.cards[concept]["strongest"] for concept in concepts])
        return [{word.replace("_", " "): weight for word, weight in words.items()} for words in found]

    def texts(self, concept: int, count: int) -> list[str]:
        """Return a concept's strongest texts, each in one spelling."""
        texts = self.examples["text"].iloc[self.cards[concept]["strongest"]]
        return texts[~texts.map(text_key).duplicated()].head(count).tolist()

    def classes(self, concept: int) -> dict[str, float]:
        """Return the visible shares of the predicted classes among a concept's texts, the largest first."""
        predictions = self.examples["prediction"][self.shown[:, concept]]
        on_train = zip(self.class_names, self.cards[concept]["class_shares"], strict=True)
        shares: Any = predictions.value_counts(normalize=True).items() if len(predictions) else on_train
        return dict(sorted((item for item in shares if item[1] >= SMALLEST_SHARE), key=lambda item: -item[1]))
