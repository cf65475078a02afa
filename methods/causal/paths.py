"""Searches in a `Pag`: reachable nodes, walks, and the sets that are rooted at a node, within a `Budget`."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from benchmark.methods.causal.pag import Marks, Nodes, Pag, as_set, members

Walk = tuple[int, ...]
CostedSets = list[tuple[int, tuple[int, ...]]]
"""Sets of nodes, each after its cost."""


class Budget:
    """Limits on the sets that one search lists, and on its time. Reaching one is a result to report, never an error.

    None stands for no limit. The clock starts when the budget is made.
    """

    def __init__(self, max_sets: int | None = None, max_seconds: float | None = None) -> None:
        self.sets_left = math.inf if max_sets is None else max_sets
        self.deadline = math.inf if max_seconds is None else time.perf_counter() + max_seconds
        self.reached: str | None = None
        """The setting whose limit was reached. `max_seconds` takes precedence, as it makes a run unrepeatable."""

    def has_time(self) -> bool:
        """Return whether the deadline is still ahead, and record it as `reached` if not."""
        if time.perf_counter() > self.deadline:
            self.reached = "max_seconds"
        return self.reached != "max_seconds"

    def take_set(self) -> bool:
        """Count one more set, and return whether it is within the limit."""
        self.sets_left -= 1
        if self.sets_left < 0:
            self.reached = self.reached or "max_sets"
        return self.sets_left >= 0


def reachable(starts: Nodes, step: Callable[[int], Nodes]) -> Nodes:
    """Return `starts` and every node that repeated steps lead to. `step` gives the nodes that may follow one."""
    seen = layer = starts
    while layer:
        found = 0
        for node in members(layer):
            found |= step(node)
        layer = found & ~seen
        seen |= layer
    return seen


def walks(start: int, seconds: Nodes, onward: Callable[[int, int], Nodes], budget: Budget) -> Iterator[Walk]:
    """Yield a shortest walk to each step that can be taken, shortest first, never entering `start` again.

    A walk goes from `start` to one of `seconds`, and then `onward` gives the nodes that may follow its last two. Taking
    each step once keeps the search polynomial.
    """
    queue: deque[Walk] = deque((start, second) for second in members(seconds))
    taken: dict[int, Nodes] = defaultdict(lambda: 1 << start)
    while queue and budget.has_time():
        walk = queue.popleft()
        yield walk
        fresh = onward(walk[-2], walk[-1]) & ~taken[walk[-1]]
        taken[walk[-1]] |= fresh
        queue.extend((*walk, node) for node in members(fresh))


def distances(graph: Pag, root: int, wanted: Nodes) -> dict[int, int]:
    """Return the fewest edges on a PDS path from `root` to each `wanted` node that has such a path."""
    found: dict[int, int] = {}
    for walk in walks(root, graph.adjacent[root], graph.passable, Budget()):
        if wanted >> walk[-1] & 1:
            found[walk[-1]] = len(walk) - 1
            wanted ^= 1 << walk[-1]
        if not wanted:
            break
    return found


def rooted_sets(graph: Pag, root: int, pool: Nodes, budget: Budget) -> Iterator[list[Nodes]]:
    """Yield the subsets of `pool` that are rooted at `root`, size by size. The budget may cut the last size short.

    A set is rooted if each member ends a PDS path from the root that runs inside the set. Such a set grows by the
    nodes that prolong one of its paths. Those are the ones that prolong a path of a rooted subset, or a path through
    all of its members, so only the latter kind is followed, and each once.
    """
    pool &= ~(1 << root)
    growth = {0: graph.adjacent[root]}  # for each set of the current size, the nodes that it can grow by
    whole_paths = {(0, root): graph.adjacent[root]}  # by members and last node, the nodes that can come next
    while growth := _grow(growth, pool, budget):
        yield list(growth)
        longer: dict[tuple[Nodes, int], Nodes] = defaultdict(int)
        for (inside, last), following in whole_paths.items():
            if budget.reached or not budget.has_time():
                return
            for node in members(following & pool & ~inside):
                onward = graph.passable(last, node)
                longer[inside | 1 << node, node] |= onward
                growth[inside | 1 << node] |= onward
        whole_paths = longer


def _grow(growth: dict[Nodes, Nodes], pool: Nodes, budget: Budget) -> dict[Nodes, Nodes]:
    """Return the sets that have one more node from `pool`, each with the nodes that its subsets could grow by."""
    grown: dict[Nodes, Nodes] = {}
    for inside, following in growth.items():
        for node in members(following & pool & ~inside):
            larger = inside | 1 << node
            if larger not in grown and not (budget.has_time() and budget.take_set()):
                return grown
            grown[larger] = grown.get(larger, 0) | following
    return grown


def by_cost(graph: Pag, root: int, sets: list[Nodes]) -> CostedSets:
    """Return the cost and the members of each rooted set, cheapest first. The cost sums the distances from `root`."""
    wanted = 0
    for nodes in sets:
        wanted |= nodes
    distance = distances(graph, root, wanted)
    listed = (tuple(members(nodes)) for nodes in sets)
    return sorted((sum(distance[node] for node in nodes), nodes) for nodes in listed)


def pi_sets(marks: Marks, target: int, budget: Budget, max_range: int | None = None) -> Iterator[CostedSets]:
    """Yield CLEANN's potential-influence (PI) sets of `target`, size by size: those that are rooted at it.

    A size is listed only when it is asked for. `max_range` leaves out the nodes that lie more edges away.
    """
    graph = Pag.of(marks)
    pool = as_set(range(len(marks)))
    if max_range is not None:
        pool = as_set(node for node, distance in distances(graph, target, pool).items() if distance <= max_range)
    return (by_cost(graph, target, sets) for sets in rooted_sets(graph, target, pool, budget))
