"""The generated `topics` corpus: four classes of five sub-topics each, so the right concepts are known.

A row has an actor, an action and a theme, each from its sub-topic or neutral. Sometimes a theme of another
class joins as an aside. The city is exactly independent of the sub-topic, so no concept should follow it.
"""

from __future__ import annotations

import random
import re
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from benchmark.errors import require
from benchmark.runtime.device import Runtime
from benchmark.storage.files import file_digest
from benchmark.tasks.datasets.corpus import HOLD_OUT_ADVICE, Corpus, SampleSettings

if TYPE_CHECKING:
    import pandas as pd

VERSION = 1
PHRASES = Path(__file__).with_name("topics.yaml")
SLOTS = ("actor", "action", "theme")
OWN_PHRASE_CHANCE = 0.65
ASIDE_CHANCE = 0.3
COMBINATIONS = 100  # 20 sub-topics × 5 places
CLAUSE_ORDERS = (
    "{actor} {action} in {place} on {day} {link} {themes}.",
    "in {place}, {actor} {action} on {day} {link} {themes}.",
    "{link} {themes}, {actor} {action} in {place} on {day}.",
)


@cache
def _phrases() -> dict[str, Any]:
    return dict(yaml.safe_load(PHRASES.read_text(encoding="utf-8")))


class Topics(Corpus):
    """Generated news sentences. Each row names its `subtopic`, `place` and `evidence`, and any `aside`."""

    longest = 48
    origin = "generated"

    def __init__(self, name: str, runtime: Runtime, **settings: Any) -> None:
        self.settings = SampleSettings(**settings)
        self.settings.check()
        require(
            self.settings.evaluate_on != "validation_file", f"{name} is generated, and has no files. {HOLD_OUT_ADVICE}"
        )
        for split in ("train", "test"):
            size = self.settings.size_of(split)
            require(
                size and size % COMBINATIONS == 0 and size <= 10**6,
                f"dataset.{split}_size must be a multiple of {COMBINATIONS} up to a million for {name}, so that every "
                f"sub-topic meets every place equally often; {size} is not.",
            )
        self.phrases = _phrases()
        self.class_names = list(self.phrases["classes"])
        self.subtopics = {
            name: (label, slots)
            for label, subtopics in enumerate(self.phrases["classes"].values())
            for name, slots in subtopics.items()
        }

    def recipe(self, split: str) -> dict[str, Any]:
        return {"version": VERSION, "split": split, "source": file_digest(PHRASES), **self.settings.row_settings()}

    def expected_rows(self, split: str) -> int:
        return self.settings.size_of(split) or 0

    def load(self, split: str) -> pd.DataFrame:
        import pandas as pd

        table = pd.DataFrame(self._splits["train" if split == "train" else self.settings.evaluate_on])
        table.attrs = {"dropped": 0}
        return table

    @cached_property
    def _splits(self) -> dict[str, list[dict[str, Any]]]:
        """The rows of all three splits. The test split comes first, so that it does not depend on the others."""
        seen: set[str] = set()
        test, train = self.expected_rows("test"), self.expected_rows("train")
        sizes = {"test": test, "train": train, "validation": test}
        return {split: self._generate(split, size, seen) for split, size in sizes.items()}

    def _generate(self, split: str, size: int, seen: set[str]) -> list[dict[str, Any]]:
        """Return rows whose texts are not among those `seen`, and add their texts to those."""
        generator = random.Random(f"{self.settings.seed}/{split}")
        combinations = [(subtopic, place) for subtopic in self.subtopics for place in self.phrases["places"]]
        rows = []
        for subtopic, place in combinations * (size // COMBINATIONS):
            row = self._draw(subtopic, place, generator)
            while row["text"] in seen:
                row = self._draw(subtopic, place, generator)
            seen.add(row["text"])
            rows.append(row)
        generator.shuffle(rows)
        return [{"example_id": f"{split}-{number}", **row} for number, row in enumerate(rows)]

    def _draw(self, subtopic: str, place: str, generator: random.Random) -> dict[str, Any]:
        """Return one random row of a sub-topic. At least one of its slots has a phrase of that sub-topic."""
        label, slots = self.subtopics[subtopic]
        topical_slots: list[str] = []
        while not topical_slots:
            topical_slots = [slot for slot in SLOTS if generator.random() < OWN_PHRASE_CHANCE]
        chosen = {
            slot: generator.choice((slots if slot in topical_slots else self.phrases["neutral"])[slot])
            for slot in SLOTS
        }
        themes = [chosen["theme"]]
        aside = None
        if generator.random() < ASIDE_CHANCE:
            aside = generator.choice([name for name, (other, _) in self.subtopics.items() if other != label])
            themes.insert(generator.randrange(2), generator.choice(self.subtopics[aside][1]["theme"]))
        day = generator.choice(self.phrases["days"])
        link = generator.choice(self.phrases["links"])
        text = generator.choice(CLAUSE_ORDERS).format(
            **chosen, themes=" and ".join(themes), place=place, day=day, link=link
        )
        evidence = [
            [text.index(chosen[slot]) + word.start(), text.index(chosen[slot]) + word.end()]
            for slot in topical_slots
            for word in re.finditer(r"\S+", chosen[slot])
            if word[0] not in self.phrases["function_words"]
        ]
        return {
            "text": text[0].upper() + text[1:],
            "label": label,
            "subtopic": subtopic,
            "place": place,
            "evidence": sorted(evidence),
            "aside": aside,
            "ambiguous": aside is not None and topical_slots == ["theme"],
        }
