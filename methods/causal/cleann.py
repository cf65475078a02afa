"""CLEANN's candidates: the sets that may influence the target according to a graph, smallest first."""

from collections.abc import Iterator

from benchmark.methods.causal.budget import Budget
from benchmark.methods.causal.pag import Marks, Pag, as_set
from benchmark.methods.causal.paths import by_cost, distances, rooted_sets


def pi_sets(
    marks: Marks, target: int, budget: Budget, max_range: int | None = None
) -> Iterator[list[tuple[int, tuple[int, ...]]]]:
    """Yield the potential-influence sets of each size with their costs, cheapest first, one size at a time."""
    graph, pool = Pag.of(marks), (1 << len(marks)) - 1
    if max_range is not None:
        pool = as_set(node for node, distance in distances(graph, target, pool).items() if distance <= max_range)
    return (by_cost(graph, target, sets) for sets in rooted_sets(graph, target, pool, budget))
