"""`TokenSets`, which a search for token sets returns, and the causal graphs that it may have learnt on the way."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float, Int

from benchmark.tasks.classification.cases import Positions

CIRCLE, ARROW, TAIL = 1, 2, 3  # the marks at the end of an edge
FOUND = "found"


@dataclass
class Graph:
    """A partial ancestral graph over some of an input's tokens."""

    positions: Positions
    """The token position of each node, ascending."""
    target: int
    """The node that the prediction is read from."""
    marks: Int[np.ndarray, "node node"]
    """`marks[i, j]` is the mark at j on the edge of i and j, or 0."""


@dataclass
class LearnedGraph(Graph):
    """A graph with the records of its discovery, from which the assumptions behind it are checked."""

    correlation: Float[np.ndarray, "node node"]
    tests: list[int]
    """The number of independence tests, by the size of the conditioning set."""
    close_tests: int
    """How many of them had a p-value within a factor of 2 of alpha."""
    stopped_by: str | None
    """The setting whose limit ended the discovery early, if any."""
    reachable: int
    """How many other nodes can influence the target."""
    ambiguous_triples: Callable[[], float]
    """Compute the share of unshielded triples that another separating set would orient differently."""


@dataclass
class TokenSet:
    """What the search of one input found, and what it cost.

    Args:
        positions: The token positions in the set, or None.
        status: How the search ended.
        queries: The number of sets that it tried.
        other_passes: The sequences that it ran to get the attention or the ranking.
        seconds: The time that it took.
        budgets: The settings whose limits it reached, also where it found a set.
        alternatives: Further sets of the same size, if they were asked for.
        graphs: The causal graphs that it learnt, if any.
    """

    positions: Positions | None
    """The tokens whose removal flips the prediction, or None."""
    status: str
    """`found`, or why not: `isolated_target`, `exhausted`, or the setting whose limit ended the search."""
    queries: int
    """Sets tried, whether or not their outcome was known from an earlier search."""
    other_passes: int = 0
    seconds: float = 0.0
    budgets: frozenset[str] = frozenset()
    alternatives: list[Positions] = field(default_factory=list)
    graphs: list[LearnedGraph] = field(default_factory=list)


@dataclass
class TokenSets:
    """A search's outcome for every input.

    Args:
        sets: One `TokenSet` for each input.
        removal: How tokens were removed: `pad`, `mask` or `delete`.
        max_queries: The most sets that it could try for one input, or None for no limit.
    """

    sets: list[TokenSet]
    removal: str
    max_queries: int | None
