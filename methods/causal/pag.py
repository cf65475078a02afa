"""`Pag`, a partial ancestral graph, on bitsets: a set of nodes is an integer whose bit v stands for node v.

Each end of an edge has a mark. An arrowhead says that its node is no ancestor of the other, a tail that it is one, and
a circle that this is not known.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Int

from benchmark.kinds.token_sets.explanation import ARROW, CIRCLE, TAIL

Nodes = int
Marks = Int[np.ndarray, "node node"]


def members(nodes: Nodes) -> Iterator[int]:
    """Yield a set's nodes in ascending order."""
    while nodes:
        lowest = nodes & -nodes
        yield lowest.bit_length() - 1
        nodes ^= lowest


def first(nodes: Nodes) -> int:
    """Return a set's lowest node."""
    return (nodes & -nodes).bit_length() - 1


def as_set(nodes: Iterable[int]) -> Nodes:
    """Return the bitset of some distinct nodes."""
    return sum(1 << node for node in nodes)


def row_sets(matrix: np.ndarray) -> list[Nodes]:
    """Return, for each row of a boolean matrix, the bitset of its true columns."""
    return [int.from_bytes(row.tobytes(), "little") for row in np.packbits(matrix, axis=1, bitorder="little")]


@dataclass
class Pag:
    """A graph that lists each node's neighbours by the mark at the `near` end of the edge (its own) and the `far` end.

    An end with neither an arrowhead nor a tail has a circle.
    """

    adjacent: list[Nodes]
    near_arrow: list[Nodes]
    far_arrow: list[Nodes]
    near_tail: list[Nodes]
    far_tail: list[Nodes]

    @classmethod
    def complete(cls, size: int) -> Self:
        """Return the graph in which an edge with two circles joins every two of `size` nodes."""
        return cls.of(CIRCLE * (1 - np.eye(size, dtype=int)))

    @classmethod
    def of(cls, marks: Marks) -> Self:
        """Return the graph in which `marks[i, j]` is the mark at j on the edge of i and j."""
        arrows, tails = marks == ARROW, marks == TAIL
        return cls(*map(row_sets, (marks > 0, arrows.T, arrows, tails.T, tails)))

    def __len__(self) -> int:
        return len(self.adjacent)

    @property
    def marks(self) -> Marks:
        """The graph as a matrix, as `of` takes it."""
        marks = np.zeros((len(self), len(self)), dtype=int)
        for mark, rows in ((CIRCLE, self.adjacent), (ARROW, self.far_arrow), (TAIL, self.far_tail)):
            for node, others in enumerate(rows):
                marks[node, list(members(others))] = mark
        return marks

    def copy(self) -> Self:
        return type(self)(*map(list, vars(self).values()))

    def delete(self, a: int, b: int) -> None:
        """Remove the edge of a and b."""
        for rows in vars(self).values():
            rows[a] &= ~(1 << b)
            rows[b] &= ~(1 << a)

    def reset(self, ordered: bool) -> None:
        """Make all marks circles, but for an arrowhead at the later end of each edge if the nodes are `ordered`."""
        self.near_arrow = [others & (1 << node) - 1 if ordered else 0 for node, others in enumerate(self.adjacent)]
        self.far_arrow = [others >> node << node if ordered else 0 for node, others in enumerate(self.adjacent)]
        self.near_tail, self.far_tail = [0] * len(self), [0] * len(self)

    def put_arrow(self, other: int, at: int) -> None:
        """Put an arrowhead at the node `at`, on its edge with `other`."""
        self.near_arrow[at] |= 1 << other
        self.far_arrow[other] |= 1 << at
        self.near_tail[at] &= ~(1 << other)
        self.far_tail[other] &= ~(1 << at)

    def put_tail(self, other: int, at: int) -> None:
        """Put a tail at the node `at`, on its edge with `other`."""
        self.near_tail[at] |= 1 << other
        self.far_tail[other] |= 1 << at
        self.near_arrow[at] &= ~(1 << other)
        self.far_arrow[other] &= ~(1 << at)

    def direct(self, cause: int, effect: int) -> None:
        """Orient an edge as cause → effect."""
        self.put_tail(effect, at=cause)
        self.put_arrow(cause, at=effect)

    def near_circle(self, node: int) -> Nodes:
        return self.adjacent[node] & ~self.near_arrow[node] & ~self.near_tail[node]

    def far_circle(self, node: int) -> Nodes:
        return self.adjacent[node] & ~self.far_arrow[node] & ~self.far_tail[node]

    def parents(self, node: int) -> Nodes:
        return self.near_arrow[node] & self.far_tail[node]

    def children(self, node: int) -> Nodes:
        return self.near_tail[node] & self.far_arrow[node]

    def spouses(self, node: int) -> Nodes:
        """Return the nodes that a ↔ edge joins to this one."""
        return self.near_arrow[node] & self.far_arrow[node]

    def possible_parents(self, node: int) -> Nodes:
        return self.adjacent[node] & ~self.far_arrow[node] & ~self.near_tail[node]

    def possible_children(self, node: int) -> Nodes:
        return self.adjacent[node] & ~self.near_arrow[node] & ~self.far_tail[node]

    def non_adjacent(self, node: int) -> Nodes:
        """Return a mask that keeps the nodes that are neither this one nor adjacent to it."""
        return ~(self.adjacent[node] | 1 << node)

    def passable(self, previous: int, node: int) -> Nodes:
        """Return the nodes that can follow these two on a possible-d-separation (PDS) path.

        Such a path goes on only past a collider, or around a triangle.
        """
        colliding = self.near_arrow[node] if self.near_arrow[node] >> previous & 1 else 0
        return self.adjacent[node] & (self.adjacent[previous] | colliding) & ~(1 << previous)
