"""ABCD (Rohekar, Gurwicz and Nisimov, NeurIPS 2023): a causal graph of one input's tokens, from its attention."""

from collections.abc import Sequence

import numpy as np

from benchmark.errors import require
from benchmark.kinds.token_sets.explanation import LearnedGraph, Positions
from benchmark.methods.causal.budget import Budget
from benchmark.methods.causal.cleann import Cleann
from benchmark.methods.causal.faithfulness import ambiguous_share
from benchmark.methods.causal.icd import Discovery, Icd
from benchmark.methods.causal.independence import FisherZ, Square, attention_correlation
from benchmark.methods.causal.pag import Pag, as_set
from benchmark.methods.causal.paths import distances
from benchmark.methods.causal.settings import AbcdSettings
from benchmark.tasks.classification.cases import Case


class Abcd(Cleann, settings=AbcdSettings):
    """Learns a causal graph from one input's attention, and tries the sets that the graph links to the prediction.

    1. A head computes A·V. If the rows of V are independent noises, its outputs have the covariance A·Aᵀ, as those of
       a linear structural model with total effects A do.
    2. The nodes are the content tokens and the target: the position that a classifier's head reads, or the slot that
       a recommender fills. Special and prompt tokens count as hidden causes.
    3. Iterative causal discovery (ICD) tests the correlations with Fisher's z, given sets of growing size, and orients
       the remaining edges by rules R0 to R10.
    4. CLEANN tries the sets whose members are all linked to the target inside the set, by size and then nearest first.
       The set that it finds is the smallest of these, and a smaller one may lie elsewhere.
    """

    def graphs(self, case: Case) -> Sequence[LearnedGraph]:
        maps = case.attention(self.layer, self.head)
        noises: list[Square | None] = [None] * len(maps)
        if self.noise == "values":
            noises = [values @ values.T / values.shape[1] for values in case.values(self.layer, self.head)]
        return [
            # From whole rows: the positions that are no nodes act as hidden causes.
            self._learn(case, attention_correlation(attention, noise), self.nodes(case, attention[case.target]))
            for attention, noise in zip(maps, noises, strict=True)
        ]

    def is_ordered(self, case: Case) -> bool:
        return case.causal if self.ordered is None else self.ordered

    def _learn(self, case: Case, correlation: Square, positions: Positions) -> LearnedGraph:
        order, ordered = np.arange(len(positions)), self.is_ordered(case)
        if self.numbering == "random":
            require(not ordered, "method.numbering=random needs method.ordered=false for a decoder.")
            order = case.generator(self.seed).permutation(order)
        correlation = correlation[np.ix_(positions, positions)]
        n_eff = self.n_eff or case.config.hidden_size
        test = FisherZ(correlation[np.ix_(order, order)], n_eff, self.alpha, self.one_sided)
        found = self._discover(test, ordered)
        marks, target = found.marks[np.ix_(order.argsort(), order.argsort())], positions.index(case.target)
        return LearnedGraph(
            positions,
            target,
            marks,
            correlation,
            found.tests,
            found.close_tests,
            found.stopped_by,
            reachable=len(distances(Pag.of(marks), target, as_set(range(len(marks))) ^ 1 << target)),
            # Discovered again when asked for: the separating sets of many long inputs would fill the memory.
            ambiguous_triples=lambda: ambiguous_share(self._discover(test, ordered), test),
        )

    def _discover(self, test: FisherZ, ordered: bool) -> Discovery:
        seconds = min(filter(None, (self.max_graph_seconds, self.max_seconds)), default=None)
        search = Icd(test, ordered, self.schedule, Budget(self.max_sets, seconds))
        return search.run(self.max_order, self.selection_rules)
