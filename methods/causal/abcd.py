"""ABCD (Rohekar, Gurwicz and Nisimov, NeurIPS 2023): a causal graph of one input's tokens, from its attention."""

import math
from collections.abc import Sequence
from itertools import chain, combinations, islice

import numpy as np

from benchmark.errors import require
from benchmark.kinds.token_sets.explanation import LearnedGraph
from benchmark.methods.causal.cleann import Cleann
from benchmark.methods.causal.icd import Discovery, Icd
from benchmark.methods.causal.independence import FisherZ, IndependenceTest, Square, attention_correlation
from benchmark.methods.causal.pag import Pag, as_set, members
from benchmark.methods.causal.paths import Budget, distances
from benchmark.methods.causal.settings import AbcdSettings
from benchmark.tasks.classification.cases import Case, Positions

SETS_PER_END = 1000  # the most sets of neighbours that `ambiguous_share` tries at each end of a triple


class Abcd(Cleann):
    """Rohekar et al. (2023): learns a causal graph from one input's attention, and tries the sets that it proposes.

    1. A head computes A·V. If the rows of V are independent noises, its outputs have the covariance A·Aᵀ, as those of
       a linear structural model with total effects A do.
    2. The nodes are the content tokens and the target: the position that a classifier's head reads, or the slot that
       a recommender fills. Special and prompt tokens count as hidden causes.
    3. Iterative causal discovery (ICD) tests the correlations with Fisher's z, given sets of growing size, and orients
       the remaining edges by rules R0 to R10.
    4. CLEANN tries the sets whose members are all linked to the target inside the set, by size and then nearest first.
       The set that it finds is the smallest of these, and a smaller one may lie elsewhere.
    """

    settings: AbcdSettings

    @property
    def uses_seed(self) -> bool:
        return self.settings.numbering == "random"

    @property
    def max_range(self) -> int | None:
        return self.settings.max_range

    def graphs(self, case: Case) -> Sequence[LearnedGraph]:
        layer, head = self.settings.layer, self.settings.head
        maps = case.attention(layer, head)
        noises: list[Square | None] = [None] * len(maps)
        if self.settings.noise == "values":
            noises = [values @ values.T / values.shape[1] for values in case.values(layer, head)]
        graphs = []
        for attention, noise in zip(maps, noises, strict=True):
            # From whole rows of attention, so the positions that are no nodes act as hidden causes.
            correlation = attention_correlation(attention, noise)
            graphs.append(self._learn(case, correlation, self.nodes(case, attention[case.target])))
        return graphs

    def is_ordered(self, case: Case) -> bool:
        """Return whether no token can cause an earlier one, which by default holds in a decoder."""
        return case.causal if self.settings.ordered is None else self.settings.ordered

    def _learn(self, case: Case, correlation: Square, positions: Positions) -> LearnedGraph:
        """Return the graph over `positions`, from the correlations among all positions."""
        ordered = self.is_ordered(case)
        order = np.arange(len(positions))
        if self.settings.numbering == "random":
            require(not ordered, "method.numbering=random needs method.ordered=false for a decoder.")
            order = case.generator(self.seed).permutation(order)
        correlation = correlation[np.ix_(positions, positions)]
        n_eff = self.settings.n_eff or case.config.hidden_size
        test = FisherZ(correlation[np.ix_(order, order)], n_eff, self.settings.alpha, self.settings.one_sided)
        found = self._discover(test, ordered)
        marks = found.marks[np.ix_(order.argsort(), order.argsort())]
        target = positions.index(case.target)
        other_nodes = as_set(node for node in range(len(marks)) if node != target)
        return LearnedGraph(
            positions,
            target,
            marks,
            correlation,
            found.tests,
            found.close_tests,
            found.stopped_by,
            reachable=len(distances(Pag.of(marks), target, other_nodes)),
            # Discovered again when asked for: the separating sets of many long inputs would fill the memory.
            ambiguous_triples=lambda: ambiguous_share(self._discover(test, ordered), test),
        )

    def _discover(self, test: FisherZ, ordered: bool) -> Discovery:
        settings = self.settings
        seconds = min(filter(None, (settings.max_graph_seconds, settings.max_seconds)), default=None)
        search = Icd(test, ordered, settings.schedule, Budget(settings.max_sets, seconds))
        return search.run(settings.max_order, settings.selection_rules)


def ambiguous_share(found: Discovery, test: IndependenceTest) -> float:
    """Return the share of unshielded triples whose middle is in some separating sets of their ends, but not in all.

    This checks faithfulness, under which all those sets agree. As in conservative PC, the sets are the one that was
    `found` and those of its size among either end's neighbours.
    """
    adjacent = Pag.of(found.marks).adjacent
    ambiguous = triples = 0
    for (a, c), stored in found.separators.items():
        middles = list(members(adjacent[a] & adjacent[c]))
        triples += len(middles)
        if middles and stored:
            rivals = (islice(combinations(members(adjacent[end]), len(stored)), SETS_PER_END) for end in (a, c))
            sets = np.array([stored, *chain(*rivals)])
            separating = sets[test.given(a, c, sets) < test.threshold(len(stored))]
            inside = (separating[:, :, None] == middles).any(axis=1)
            ambiguous += int((inside.any(axis=0) & ~inside.all(axis=0)).sum())
    return ambiguous / triples if triples else math.nan
