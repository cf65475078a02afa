"""The metrics of predicted maps.

P is the teacher's map with rows that sum to 1, and Q is the prediction.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from benchmark.evaluator.bootstrap import ratio
from benchmark.evaluator.catalogue import built_in, catalogue_of
from benchmark.evaluator.explained import Values
from benchmark.evaluator.metric import POSITIVE, SIGNED, Metric
from benchmark.kinds.translations.metrics import aer

if TYPE_CHECKING:
    from benchmark.kinds.predicted_maps.explained import ExplainedMaps

DEFINITIONS = catalogue_of("predicted_maps")
metric = built_in("predicted_maps", "sentences")
FLAT = 1e-6  # a KL from uniform below this is rounding


@metric("kl", label="KL", better="lower", bounds=POSITIVE, headline=True)
def kl(maps: ExplainedMaps) -> Metric:
    """KL(P ‖ Q) of a row, in nats. Flat maps get a low one for free."""
    return maps.estimate("kl", maps.mean_over_rows("kl"))


@metric("skill", label="Skill", better="higher", bounds=(-np.inf, 1), ours=True, headline=True, margin=0.02)
def skill(maps: ExplainedMaps) -> Metric:
    """1 − KL(P ‖ Q) / KL(P ‖ uniform): 0 for a uniform guess, 1 for a perfect one."""
    uniform = maps.mean_over_rows("kl_uniform")
    return maps.estimate("skill", 1 - ratio(maps.mean_over_rows("kl"), uniform * (uniform > FLAT)))


@metric("overlap_at_3", label="Overlap@3", better="higher", headline=True)
def overlap_at_3(maps: ExplainedMaps) -> Values:
    """The share of a row's top three source tokens that Q's top three hold."""
    return maps.by_sentence["overlap_at_3"]


@metric("tau_at_3", label="τ@3", better="higher", bounds=SIGNED, headline=True)
def tau_at_3(maps: ExplainedMaps) -> Values:
    """Kendall's τ-b between P and Q on P's top three."""
    return maps.by_sentence["tau_at_3"]


@metric("frobenius", label="Frobenius", better="lower", bounds=POSITIVE)
def frobenius(maps: ExplainedMaps) -> Values:
    """The norm of P − Q for one sentence."""
    return maps.by_sentence["frobenius"]


@metric("map_entropy", label="Entropy of P", better="neither", bounds=POSITIVE, ours=True, headline=True, ranked=False)
def map_entropy(maps: ExplainedMaps) -> Metric:
    """Of a row, in nats."""
    return maps.estimate("map_entropy", maps.mean_over_rows("map_entropy"))


metric("aer", label="AER", better="lower", ours=True)(aer)
