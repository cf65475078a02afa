"""Iterative causal discovery (Rohekar, Nisimov, Gurwicz and Novik, NeurIPS 2021).

Order r deletes each edge whose ends are independent given some set of r nodes. From order 2 on, the sets come from
the graph of the order before, so stopping early leaves a graph that is valid but says less.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice

import numpy as np
from numpy.typing import ArrayLike

from benchmark.errors import require, require_choice
from benchmark.methods.causal.independence import FisherZ, IndependenceTest
from benchmark.methods.causal.orientation import Orientation
from benchmark.methods.causal.pag import Marks, Nodes, Pag, as_set, members, row_sets
from benchmark.methods.causal.paths import Budget, by_cost, reachable, rooted_sets
from benchmark.methods.causal.settings import SCHEDULES

SETS_PER_CHUNK = 256


@dataclass(frozen=True)
class Discovery:
    """A learned partial ancestral graph, with the evidence behind it."""

    marks: Marks
    """`marks[i, j]` is the mark at j on the edge of i and j: 0 no edge, 1 circle, 2 arrowhead, 3 tail."""
    separators: dict[tuple[int, int], tuple[int, ...]]
    """The set that separated each non-adjacent pair i < j."""
    tests: list[int]
    """How many tests of independence were made at each order, which is the size of the set that they condition on."""
    close_tests: int
    """How many tests had a p-value within a factor of 2 of alpha."""
    stopped_by: str | None
    """The budget that ended the search, if one did."""


def discover_graph(
    correlation: ArrayLike,
    *,
    n_eff: float,
    alpha: float = 0.01,
    ordered: bool = False,
    selection_rules: bool = True,
    schedule: str = "sequential",
    one_sided: bool = False,
    max_order: int | None = 8,
    max_sets: int | None = 100_000,
    max_seconds: float | None = None,
) -> Discovery:
    """Learn a partial ancestral graph from a correlation matrix, by iterative causal discovery with Fisher's z.

    Args:
        correlation: A symmetric matrix with ones on its diagonal, such as `attention_correlation` returns.
        n_eff: The number of samples that the tests assume.
        alpha: The level of the tests.
        ordered: Whether no node can cause an earlier one.
        selection_rules: Whether to orient edges by rules R5 to R7 too, which allow for selection bias.
        schedule: `sequential` deletes an edge at the first independence. `frozen` tests all sets of the graph as the
            order began, so the nodes' numbering matters less.
        one_sided: Whether a negative correlation counts as none.
        max_order: The largest set that a test conditions on. None sets no limit, here and below.
        max_sets: The most conditioning sets to list.
        max_seconds: The time after which the graph is returned as it is.
    """
    test = FisherZ(correlation, n_eff, alpha, one_sided)
    return Icd(test, ordered, schedule, Budget(max_sets, max_seconds)).run(max_order, selection_rules)


class Icd:
    """One run of iterative causal discovery, with any `test` of independence. `discover_graph` explains the options."""

    def __init__(self, test: IndependenceTest, ordered: bool, schedule: str, budget: Budget) -> None:
        require_choice("schedule", schedule, SCHEDULES)
        self.test = test
        self.ordered = ordered
        self.frozen = schedule == "frozen"
        self.budget = budget
        self.graph = Pag.complete(test.nodes)
        self.separators: dict[tuple[int, int], Nodes] = {}
        self.tests: list[int] = []
        self.close_tests = 0

    def run(self, max_order: int | None = None, selection_rules: bool = True) -> Discovery:
        """Delete edges order by order, from the complete graph on, and then orient those that are left."""
        require(max_order is None or max_order >= 0, f"max_order must be 0 or more, not {max_order}.")
        orientation = Orientation(self.graph, self.separators, self.budget)
        stopped_by = None
        for order in count():
            if order > self.test.max_order or self.budget.reached:
                break
            if max_order is not None and order > max_order:
                stopped_by = "max_order"
                break
            if order >= 2:  # the lower orders read no marks
                orientation.start(self.ordered)
            if not self._prune(order):
                break
        orientation.start(self.ordered)
        orientation.finish(selection_rules)
        separators = {pair: tuple(members(nodes)) for pair, nodes in self.separators.items()}
        tests = [made for made in self.tests if made]
        return Discovery(self.graph.marks, separators, tests, self.close_tests, self.budget.reached or stopped_by)

    def _prune(self, order: int) -> bool:
        """Run one order, and return whether any pair had a candidate."""
        self.tests.append(0)
        self.source = self.graph.copy() if self.frozen else self.graph  # where the candidates come from
        self.ancestors: dict[int, Nodes] = {}
        self.threshold = self.test.threshold(order)
        # A test is close if twice or half of alpha would turn it.
        self.low, self.high = self.test.threshold(order, 2), self.test.threshold(order, 0.5)
        if order == 0:
            self._prune_given_none()
        elif order == 1:
            self._prune_given_one()
        else:
            self._prune_given_sets(order)
        return self.tests[-1] > 0

    def _prune_given_none(self) -> None:
        xs, ys = np.triu_indices(len(self.graph), 1)
        strengths = self.test.given_none()[xs, ys]
        self._count(strengths)
        for x, y in np.stack([xs, ys], axis=1)[strengths < self.threshold].tolist():
            self._separate(x, y, 0)

    def _prune_given_one(self) -> None:
        """Compute all tests of a node at once, then replay on bitsets those that the schedule would have made."""
        adjacent = self.source.adjacent
        for x in self._nodes():
            strengths = self.test.given_one(x)
            separating, close = row_sets(strengths < self.threshold), row_sets(self._is_close(strengths))
            for y in self._partners(x):
                of_x = adjacent[x] & self._allowed(x, y)
                of_y = 0 if self.ordered else adjacent[y] & self._allowed(x, y) & ~of_x
                tested = of_x | of_y
                hits = tested & separating[y]
                if hits and self.frozen:
                    self._separate(x, y, 1 << min(members(hits), key=strengths[y].__getitem__))
                elif hits:
                    # One at a time, x's neighbours would be tested before y's, in rising order up to the first hit.
                    earlier, group = (0, of_x) if hits & of_x else (of_x, of_y)
                    hit = hits & group & -(hits & group)  # the lowest bit
                    tested = earlier | group & (2 * hit - 1)
                    self._separate(x, y, hit)
                self.tests[-1] += tested.bit_count()
                self.close_tests += (tested & close[y]).bit_count()

    def _prune_given_sets(self, order: int) -> None:
        for x in self._nodes():
            for y in self._partners(x):
                candidates = self._candidates(x, y, order)
                if self.budget.reached:
                    return
                pick = self._weakest if self.frozen else self._earliest
                separator = pick(x, y, candidates) if candidates else None
                if separator:
                    self._separate(x, y, as_set(separator))

    def _candidates(self, x: int, y: int, order: int) -> list[tuple[int, ...]]:
        """List the sets of possible ancestors of the pair that are rooted at one of its ends, nearest first."""
        pool = (self._ancestors(x) | self._ancestors(y)) & self._allowed(x, y)
        if pool.bit_count() < order:
            return []
        listed = [
            (cost, root, nodes)
            for root in ((x,) if self.ordered else (x, y))
            for sets in islice(rooted_sets(self.source, root, pool, self.budget), order - 1, order)
            for cost, nodes in by_cost(self.source, root, sets)
        ]
        return list(dict.fromkeys(nodes for _, _, nodes in sorted(listed)))

    def _earliest(self, x: int, y: int, candidates: list[tuple[int, ...]]) -> tuple[int, ...] | None:
        """Return the first candidate that makes x and y independent, if any does."""
        for start in range(0, len(candidates), SETS_PER_CHUNK):
            strengths = self.test.given(x, y, np.array(candidates[start : start + SETS_PER_CHUNK]))
            hits = np.flatnonzero(strengths < self.threshold)
            if len(hits):
                self._count(strengths[: hits[0] + 1])
                return candidates[start + hits[0]]
            self._count(strengths)
        return None

    def _weakest(self, x: int, y: int, candidates: list[tuple[int, ...]]) -> tuple[int, ...] | None:
        """Return the candidate that leaves x and y least dependent, if it makes them independent."""
        strengths = self.test.given(x, y, np.array(candidates))
        self._count(strengths)
        strength, weakest = min(zip(strengths.tolist(), candidates, strict=True))
        return weakest if strength < self.threshold else None

    def _nodes(self) -> Iterator[int]:
        """Yield the nodes, while there is time."""
        return (node for node in range(len(self.graph)) if self.budget.has_time())

    def _partners(self, x: int) -> Iterator[int]:
        """Yield the neighbours that are paired with x: the later ones, or the earlier ones if the nodes are ordered."""
        earlier = (1 << x) - 1
        return members(self.graph.adjacent[x] & (earlier if self.ordered else ~earlier))

    def _allowed(self, x: int, y: int) -> Nodes:
        """Return a mask of the nodes that a set to separate x and y may hold."""
        return ((1 << x) - 1 if self.ordered else ~(1 << x)) & ~(1 << y)

    def _ancestors(self, node: int) -> Nodes:
        """Return a node with its possible ancestors."""
        if node not in self.ancestors:
            self.ancestors[node] = reachable(1 << node, self.source.possible_parents)
        return self.ancestors[node]

    def _separate(self, x: int, y: int, separator: Nodes) -> None:
        self.graph.delete(x, y)
        self.separators[min(x, y), max(x, y)] = separator
        self.ancestors.clear()

    def _count(self, strengths: np.ndarray) -> None:
        self.tests[-1] += len(strengths)
        self.close_tests += int(self._is_close(strengths).sum())

    def _is_close(self, strengths: np.ndarray) -> np.ndarray:
        return (self.low < strengths) & (strengths < self.high)
