"""What a search for token sets returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float, Int

from benchmark.tasks.classification.cases import Positions as Positions

CIRCLE, ARROW, TAIL = 1, 2, 3
FOUND = "found"


@dataclass
class Graph:
    """A partial ancestral graph over some of an input's tokens."""

    positions: Positions
    """Of each node, ascending."""
    target: int
    """The node that the prediction is read from."""
    marks: Int[np.ndarray, "node node"]
    """`marks[i, j]` is the mark at j on the edge of i and j, or 0."""


@dataclass
class LearnedGraph(Graph):
    """With what the evaluator needs to check the assumptions behind it."""

    correlation: Float[np.ndarray, "node node"]
    tests: list[int]
    """By order."""
    close_tests: int
    stopped_by: str | None
    reachable: int
    """How many other nodes can influence the target."""
    ambiguous_triples: Callable[[], float]
    """Compute the share of unshielded triples that another separating set would orient differently."""


@dataclass
class TokenSet:
    """What one search found, and what it cost."""

    positions: Positions | None
    """The tokens whose removal flips the prediction, or None."""
    status: str
    """`found`, or why not: `isolated_target`, `exhausted`, or the setting whose limit ended the search."""
    queries: int
    """Sets tried, whether or not their outcome was known from an earlier search."""
    other_passes: int = 0
    """Sequences run to get the attention or the ranking."""
    seconds: float = 0.0
    budgets: frozenset[str] = frozenset()
    """Every limit that was reached, also where a set was found."""
    alternatives: list[Positions] = field(default_factory=list)
    """Further sets of the same size, if they were asked for."""
    graphs: list[LearnedGraph] = field(default_factory=list)


@dataclass
class TokenSets:
    """A search's outcome for every input."""

    sets: list[TokenSet]
    removal: str
    """`pad`, `mask` or `delete`."""
    max_queries: int | None
