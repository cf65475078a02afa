"""A check of faithfulness: under it, all sets that separate two nodes agree on which of their neighbours collide."""

import math
from itertools import chain, combinations, islice

import numpy as np

from benchmark.methods.causal.icd import Discovery
from benchmark.methods.causal.independence import IndependenceTest
from benchmark.methods.causal.pag import Pag, members

SETS_PER_END = 1000


def ambiguous_share(found: Discovery, test: IndependenceTest) -> float:
    """Return the share of unshielded triples whose middle is in some separating sets of their ends, but not in all.

    As in conservative PC, the sets are the stored one and those of its size among either end's neighbours.
    """
    adjacent, ambiguous, triples = Pag.of(found.marks).adjacent, 0, 0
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
