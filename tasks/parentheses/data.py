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
    """The three sets of strings."""

    train: Steps
    """Half nested, half unbalanced: counting and nesting both explain the labels."""
    id: Steps
    """In distribution: drawn as the training set is."""
    ood: Steps
    """Out of distribution: balanced, but not nested."""


@dataclass
class ParenthesesSettings:
    """The `dataset.*` settings of the parentheses task."""

    train_size: int = 200_000
    """Training strings."""
    test_size: int = 1000
    """Strings in each of the ID and the OOD test."""
    seed: int = 0
    """Seeds the strings."""

    def generate(self) -> Splits:
        """Draw all three sets, with no string twice. The test sets come first, so `train_size` cannot change them."""
        import numpy as np

        from benchmark.tasks.parentheses.strings import distinct, misordered, nested, unbalanced

        generator = np.random.default_rng(self.seed)
        taken: set[bytes] = set()

        def both_classes(count: int) -> Steps:
            accepted = distinct(nested, count // 2, generator, taken)
            rejected = distinct(unbalanced, count - count // 2, generator, taken)
            return generator.permutation(np.concatenate([accepted, rejected]))

        in_distribution = both_classes(self.test_size)
        out_of_distribution = distinct(misordered, self.test_size, generator, taken)
        return Splits(both_classes(self.train_size), in_distribution, out_of_distribution)


class Parentheses:
    """The dataset. Its strings are generated on first use, and cached."""

    def __init__(self, name: str, runtime: Runtime, **settings: Any) -> None:
        self.runtime = runtime
        self.settings = ParenthesesSettings(**settings)
        require(self.settings.train_size >= 2, "dataset.train_size must be at least 2: a string of each class.")
        require(self.settings.test_size >= 20, "dataset.test_size must be at least 20, to tell the rules apart.")
        require_non_negative("dataset", seed=self.settings.seed)

    def recipe(self) -> dict[str, Any]:
        """Return everything that decides the strings."""
        return {"version": VERSION, **asdict(self.settings)}

    def load(self) -> Splits:
        import numpy as np

        def build(folder: Path) -> None:
            np.savez(folder / "strings.npz", **self.settings.generate()._asdict())

        with np.load(self.runtime.cache.get("parentheses", self.recipe(), build).path / "strings.npz") as stored:
            return Splits(**stored)
