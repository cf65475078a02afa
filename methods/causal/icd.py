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
from benchmark.methods.causal.budget import Budget
from benchmark.methods.causal.independence import FisherZ, IndependenceTest
from benchmark.methods.causal.orientation import Orientation
from benchmark.methods.causal.pag import Marks, Nodes, Pag, as_set, members, row_sets
from benchmark.methods.causal.paths import by_cost, reachable, rooted_sets
from benchmark.methods.causal.settings import SCHEDULES

SETS_PER_CHUNK = 256


@dataclass(frozen=True)
class Discovery:
    marks: Marks
    """`marks[i, j]` is the mark at j on the edge of i and j: 0 no edge, 1 circle, 2 arrowhead, 3 tail."""
    separators: dict[tuple[int, int], tuple[int, ...]]
    """The set that separated each non-adjacent pair i < j."""
    tests: list[int]
    """How many were made at each order."""
    close_tests: int
    """Those whose p-value lay within a factor of 2 of alpha."""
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
    """Learn a partial ancestral graph from a correlation matrix, tested as if it came from `n_eff` samples.

    `ordered` says that no node causes an earlier one. The `sequential` schedule deletes an edge at the first
    independence; `frozen` tests all sets of the graph as the order began, so the numbering matters less.
    """
    test = FisherZ(correlation, n_eff, alpha, one_sided)
    return Icd(test, ordered, schedule, Budget(max_sets, max_seconds)).run(max_order, selection_rules)


class Icd:
    """One search, with any test of independence."""

    def __init__(self, test: IndependenceTest, ordered: bool, schedule: str, budget: Budget) -> None:
        require_choice("schedule", schedule, SCHEDULES)
        self.test, self.ordered, self.frozen, self.budget = test, ordered, schedule == "frozen", budget
        self.graph = Pag.complete(test.nodes)
        self.separators: dict[tuple[int, int], Nodes] = {}
        self.tests: list[int] = []
        self.close_tests = 0

    def run(self, max_order: int | None = None, selection_rules: bool = True) -> Discovery:
        require(max_order is None or max_order >= 0, f"max_order must be 0 or more, not {max_order}.")
        orientation, stopped_by = Orientation(self.graph, self.separators, self.budget), None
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
        self.source = self.graph.copy() if self.frozen else self.graph
        self.ancestors: dict[int, Nodes] = {}
        self.low, self.threshold, self.high = (self.test.threshold(order, times) for times in (2, 1, 0.5))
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
                if (hits := tested & separating[y]) and self.frozen:
                    self._separate(x, y, 1 << min(members(hits), key=strengths[y].__getitem__))
                elif hits:
                    earlier, group = (0, of_x) if hits & of_x else (of_x, of_y)
                    hit = hits & group & -(hits & group)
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
                if candidates and (separator := pick(x, y, candidates)):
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
        for start in range(0, len(candidates), SETS_PER_CHUNK):
            strengths = self.test.given(x, y, np.array(candidates[start : start + SETS_PER_CHUNK]))
            if len(hits := np.flatnonzero(strengths < self.threshold)):
                self._count(strengths[: hits[0] + 1])
                return candidates[start + hits[0]]
            self._count(strengths)
        return None

    def _weakest(self, x: int, y: int, candidates: list[tuple[int, ...]]) -> tuple[int, ...] | None:
        strengths = self.test.given(x, y, np.array(candidates))
        self._count(strengths)
        strength, weakest = min(zip(strengths.tolist(), candidates, strict=True))
        return weakest if strength < self.threshold else None

    def _nodes(self) -> Iterator[int]:
        return (node for node in range(len(self.graph)) if self.budget.has_time())

    def _partners(self, x: int) -> Iterator[int]:
        """Each pair is visited from its earlier node, or from its later one if the nodes are ordered."""
        earlier = (1 << x) - 1
        return members(self.graph.adjacent[x] & (earlier if self.ordered else ~earlier))

    def _allowed(self, x: int, y: int) -> Nodes:
        return ((1 << x) - 1 if self.ordered else ~(1 << x)) & ~(1 << y)

    def _ancestors(self, node: int) -> Nodes:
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
