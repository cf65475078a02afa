"""ABCD's two controls: the same search on the complete graph, and on a shuffled one.

The learned graph earns credit only for what it gains over both.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmark.kinds.token_sets.explanation import Graph, LearnedGraph
from benchmark.methods.causal.abcd import Abcd
from benchmark.methods.causal.cleann import Cleann
from benchmark.methods.causal.pag import Pag
from benchmark.tasks.classification.cases import Case


class ExhaustiveSearch(Cleann):
    """CLEANN on the complete graph. Every set is a candidate, so one that is found is the smallest among the nodes."""

    uses_seed = False

    def graphs(self, case: Case) -> Sequence[Graph]:
        all_fit = len(case.removable) < self.settings.max_nodes
        positions = self.nodes(case, np.zeros(len(case.ids)) if all_fit else self.attention_weights(case))
        return [Graph(positions, positions.index(case.target), Pag.complete(len(positions)).marks)]


class ShuffledGraph(Abcd):
    """The learned graph with its tokens dealt to the nodes at random: as many sets of each size, but other ones."""

    def graphs(self, case: Case) -> Sequence[LearnedGraph]:
        generator = case.generator(self.seed)
        shuffled = []
        for graph in super().graphs(case):
            others = np.delete(np.arange(len(graph.positions)), graph.target)
            order = np.insert(generator.permutation(others), graph.target, graph.target)
            shuffled.append(replace(graph, marks=graph.marks[np.ix_(order, order)]))
        return shuffled
