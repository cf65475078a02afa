"""CLEANN: try the sets that may influence the target according to a graph, smallest first, until one flips it."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import islice, zip_longest

import numpy as np
from jaxtyping import Float

from benchmark.kinds.token_sets.explanation import FOUND, Graph, LearnedGraph, TokenSet
from benchmark.methods.causal.base import Queries, SetMethod, by_weight
from benchmark.methods.causal.paths import Budget, pi_sets
from benchmark.methods.causal.settings import CleannSettings
from benchmark.tasks.classification.cases import Case, Positions


class Cleann(SetMethod):
    """Searches the sets that the graphs of a subclass propose.

    It finds the smallest of those that flips the prediction. A smaller one may lie elsewhere.
    """

    settings: CleannSettings

    @property
    def max_range(self) -> int | None:
        """The most edges between the target and a member of a set, or None for no limit."""
        return None

    @abstractmethod
    def graphs(self, case: Case) -> Sequence[Graph]:
        """Return the graphs over an input's tokens: one, or one for each head."""

    def nodes(self, case: Case, weights: Float[np.ndarray, "token"]) -> Positions:
        """Return the positions of a graph's nodes, in order: the target, and the tokens with the largest `weights`."""
        heaviest = by_weight(case.removable, weights)[: self.settings.max_nodes - 1]
        return tuple(sorted([case.target, *heaviest]))

    def search(self, case: Case, queries: Queries) -> TokenSet:
        graphs = self.graphs(case)
        sets, status, reached = self.try_sets(graphs, queries)
        learned = [graph for graph in graphs if isinstance(graph, LearnedGraph)]
        reached |= {graph.stopped_by for graph in learned if graph.stopped_by}
        if len(case.removable) >= self.settings.max_nodes:
            reached.add("max_nodes")
        return TokenSet(
            sets[0] if sets else None,
            status,
            queries.made,
            other_passes=1 if learned or "max_nodes" in reached else 0,  # the pass that gave the attention
            budgets=frozenset(reached),
            alternatives=sets[1:],
            graphs=learned,
        )

    def try_sets(self, graphs: Sequence[Graph], queries: Queries) -> tuple[list[Positions], str, set[str]]:
        """Try the sets of all graphs together, size by size. Return those found, the status and the limits reached."""
        budgets = [Budget(self.settings.max_sets, queries.seconds_left) for _ in graphs]
        listings = (
            pi_sets(graph.marks, graph.target, budget, self.max_range)
            for graph, budget in zip(graphs, budgets, strict=True)
        )
        found: list[Positions] = []
        size = 0
        for listed in islice(zip_longest(*listings, fillvalue=[]), self.settings.max_set_size):
            size += 1
            candidates = sorted(
                (cost, tuple(graph.positions[node] for node in nodes))
                for graph, sets in zip(graphs, listed, strict=True)
                for cost, nodes in sets
            )
            flipping = queries.flipping(dict.fromkeys(positions for _, positions in candidates))
            found = list(islice(flipping, None if self.settings.returns == "all_minimal" else 1))
            if found or queries.stopped_by or any(budget.reached for budget in budgets):
                break
        reached = [limit for limit in (queries.stopped_by, *(budget.reached for budget in budgets)) if limit]
        if not found and not reached and size == self.settings.max_set_size and size < len(graphs[0].positions) - 1:
            reached = ["max_set_size"]
        if found:
            status = FOUND
        elif reached:
            status = reached[0]
        else:
            status = "exhausted" if size else "isolated_target"
        return found, status, set(reached)
