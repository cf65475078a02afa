"""The parentheses dataset: a training set and two test sets, all generated."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from benchmark.errors import require, require_non_negative
from benchmark.runtime.device import Runtime

if TYPE_CHECKING:
    from benchmark.tasks.parentheses.strings import Steps

VERSION = 1  # raise it when the strings change


class Splits(NamedTuple):
    train: Steps
    """Half nested, half unbalanced: counting and nesting both explain the labels."""
    id: Steps
    """In distribution: drawn as the training set is."""
    ood: Steps
    """Out of distribution: balanced, but not nested."""


@dataclass
class ParenthesesSettings:
    train_size: int = 200_000
    """Training strings."""
    test_size: int = 1000
    """Strings in each of the ID and the OOD test."""
    seed: int = 0
    """Seeds the strings."""

    def generate(self) -> Splits:
        """No string occurs twice. The test sets come first, so that they do not depend on `train_size`."""
        import numpy as np

        from benchmark.tasks.parentheses.strings import distinct, misordered, nested, unbalanced

        generator, taken = np.random.default_rng(self.seed), set[bytes]()

        def both_classes(count: int) -> Steps:
            accepted = distinct(nested, count // 2, generator, taken)
            rejected = distinct(unbalanced, count - count // 2, generator, taken)
            return generator.permutation(np.concatenate([accepted, rejected]))

        familiar = both_classes(self.test_size)
        unfamiliar = distinct(misordered, self.test_size, generator, taken)
        return Splits(both_classes(self.train_size), familiar, unfamiliar)


class Parentheses:
    def __init__(self, name: str, runtime: Runtime, **settings: Any) -> None:
        self.runtime, self.settings = runtime, ParenthesesSettings(**settings)
        require(self.settings.train_size >= 2, "dataset.train_size must be at least 2: a string of each class.")
        require(self.settings.test_size >= 20, "dataset.test_size must be at least 20, to tell the rules apart.")
        require_non_negative("dataset", seed=self.settings.seed)

    def recipe(self) -> dict[str, Any]:
        return {"version": VERSION, **asdict(self.settings)}

    def load(self) -> Splits:
        import numpy as np

        def build(folder: Path) -> None:
            np.savez(folder / "strings.npz", **self.settings.generate()._asdict())

        with np.load(self.runtime.cache.get("parentheses", self.recipe(), build).path / "strings.npz") as stored:
            return Splits(**stored)
