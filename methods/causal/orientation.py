"""The orientation rules R0 to R10 of Zhang (2008), which turn a graph's circles into arrowheads and tails.

R1 to R10 each look at one circle, at `b` on the edge of `b` and `c`, and return whether they replaced it. In an edge
such as `a *→ b`, `*` is any mark. With noisy tests rules can conflict, so the order of the sweeps is fixed.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, pairwise

from benchmark.methods.causal.pag import Nodes, Pag, first, members
from benchmark.methods.causal.paths import Budget, Walk, walks

Rule = Callable[[int, int], bool]


class Orientation:
    """Writes marks into `graph`. `separators` has the set that separated each non-adjacent pair i < j."""

    def __init__(self, graph: Pag, separators: Mapping[tuple[int, int], Nodes], budget: Budget) -> None:
        self.graph = graph
        self.separators = separators
        self.budget = budget

    def start(self, ordered: bool) -> None:
        """Forget all marks, and apply the rules that find arrowheads."""
        self.graph.reset(ordered)
        self.r0()
        self.apply([self.r1, self.r2, self.r3, self.r4])

    def finish(self, selection_rules: bool) -> None:
        """Apply the rules that find the last tails. Any sooner, R5 to R7 could hide possible ancestors from ICD."""
        if selection_rules:
            self.apply([self.r5, self.r6, self.r7])
        self.apply([self.r8, self.r9, self.r10])

    def apply(self, rules: Sequence[Rule]) -> None:
        """Try the rules on every circle, again and again, until none changes a mark."""
        graph = self.graph
        changed = True
        while changed:
            changed = False
            for rule in rules:
                for b in range(len(graph)):
                    for c in members(graph.near_circle(b)):
                        if graph.near_circle(b) >> c & 1:  # R4 and R5 write to other edges too
                            changed |= rule(b, c)

    def r0(self) -> None:
        """Make the middle of each unshielded triple a collider, unless it helps to separate the ends."""
        graph = self.graph
        colliders = [0] * len(graph)
        for (a, c), separator in self.separators.items():
            middles = graph.adjacent[a] & graph.adjacent[c] & ~separator
            colliders[a] |= middles
            colliders[c] |= middles
        for a, middles in enumerate(colliders):
            for b in members(middles):
                graph.put_arrow(a, at=b)

    def r1(self, b: int, c: int) -> bool:
        """Orient b → c in an unshielded a *→ b o-* c, since b is no collider there."""
        return self._direct_if(self.graph.near_arrow[b] & self.graph.non_adjacent(c), b, c)

    def r2(self, b: int, c: int) -> bool:
        """Put an arrowhead at b if c → a *→ b or c *→ a → b, since b is then no ancestor of c."""
        graph = self.graph
        return self._arrow_if(graph.children(c) & graph.near_arrow[b] | graph.far_arrow[c] & graph.parents(b), b, c)

    def r3(self, b: int, c: int) -> bool:
        """Put an arrowhead at b if two non-adjacent nodes collide at b and meet in circles at c."""
        both = self.graph.near_arrow[b] & self.graph.near_circle(c)
        return self._arrow_if(any(both & self.graph.non_adjacent(a) for a in members(both)), b, c)

    def r4(self, b: int, c: int) -> bool:
        """Decide whether b is a collider, by a discriminating path d, ..., a, b, c."""
        graph = self.graph
        for a in members(graph.parents(c) & graph.far_arrow[b]):
            d = self._discriminating_start(a, c)
            if d is None:
                continue
            if self.separators[min(c, d), max(c, d)] >> b & 1:
                graph.direct(b, c)
            else:
                for other, at in ((a, b), (c, b), (b, c)):
                    graph.put_arrow(other, at)
            return True
        return False

    def r5(self, b: int, c: int) -> bool:
        """Make an uncovered cycle of o-o edges through b and c undirected."""
        graph = self.graph

        def undecided(node: int) -> Nodes:
            return 0 if node == c else graph.near_circle(node) & graph.far_circle(node)

        if graph.far_circle(b) >> c & 1:
            for walk in self._uncovered(b, undecided(b) & graph.non_adjacent(c), undecided):
                if walk[-1] == c and graph.non_adjacent(b) >> walk[-2] & 1:
                    for u, v in pairwise((*walk, b)):
                        graph.put_tail(u, at=v)
                        graph.put_tail(v, at=u)
                    return True
        return False

    def r6(self, b: int, c: int) -> bool:
        """Put a tail at b if it has an undirected edge, since no arrowhead meets one."""
        return self._tail_if(self.graph.near_tail[b] & self.graph.far_tail[b], b, c)

    def r7(self, b: int, c: int) -> bool:
        """Put a tail at b in an unshielded a -o b o-* c."""
        graph = self.graph
        return self._tail_if(graph.near_circle(b) & graph.far_tail[b] & graph.non_adjacent(c), b, c)

    def r8(self, b: int, c: int) -> bool:
        """Turn b o→ c into b → c if b → a → c or b -o a → c."""
        graph = self.graph
        between = graph.near_tail[b] & ~graph.far_tail[b] & graph.parents(c)
        return self._tail_if(graph.far_arrow[b] >> c & 1 and between, b, c)

    def r9(self, b: int, c: int) -> bool:
        """Turn b o→ c into b → c if an uncovered, possibly directed path to c has a second node not adjacent to c."""
        graph = self.graph
        paths = self._uncovered(b, graph.possible_children(b) & graph.non_adjacent(c), graph.possible_children)
        return self._tail_if(graph.far_arrow[b] >> c & 1 and any(walk[-1] == c for walk in paths), b, c)

    def r10(self, b: int, c: int) -> bool:
        """Turn b o→ c into b → c if uncovered, possibly directed paths lead from b to two parents of c.

        The second nodes of the two paths must not be adjacent.
        """
        graph = self.graph
        parents = graph.parents(c)
        if not graph.far_arrow[b] >> c & 1 or parents.bit_count() < 2:
            return False

        def avoiding_c(node: int) -> Nodes:
            return graph.possible_children(node) & ~(1 << c)

        reached = {
            second: {walk[-1] for walk in self._uncovered(b, 1 << second, avoiding_c) if parents >> walk[-1] & 1}
            for second in members(avoiding_c(b))
        }
        pairs = combinations([second for second, ends in reached.items() if ends], 2)
        return self._tail_if(
            any(graph.non_adjacent(u) >> v & 1 and len(reached[u] | reached[v]) > 1 for u, v in pairs), b, c
        )

    def _discriminating_start(self, a: int, c: int) -> int | None:
        """Return a node, not adjacent to c, with an arrowhead into a chain of ↔ edges from `a` among c's parents."""
        graph = self.graph
        seen = layer = 1 << a
        while layer and self.budget.has_time():
            starts = onward = 0
            for node in members(layer):
                starts |= graph.near_arrow[node] & graph.non_adjacent(c)
                onward |= graph.spouses(node) & graph.parents(c)
            if starts:
                return first(starts)
            layer = onward & ~seen
            seen |= layer
        return None

    def _uncovered(self, start: int, seconds: Nodes, step: Callable[[int], Nodes]) -> Iterator[Walk]:
        """Yield the walks from `start` by one of `seconds`, in which nodes two steps apart are not adjacent."""
        return walks(start, seconds, lambda previous, node: step(node) & self.graph.non_adjacent(previous), self.budget)

    def _arrow_if(self, condition: int, b: int, c: int) -> bool:
        if condition:
            self.graph.put_arrow(c, at=b)
        return bool(condition)

    def _tail_if(self, condition: int, b: int, c: int) -> bool:
        if condition:
            self.graph.put_tail(c, at=b)
        return bool(condition)

    def _direct_if(self, condition: int, b: int, c: int) -> bool:
        if condition:
            self.graph.direct(b, c)
        return bool(condition)
